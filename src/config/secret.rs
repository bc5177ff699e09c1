//! Text that must never be printed, and where it is read from.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::read_text;

/// A password, key or token. It has no `Display` and no `Serialize`, and `Debug` hides it.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(value: &str) -> Self {
        Self(value.into())
    }

    /// One that the configuration read is a valid header value.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// The schema's title for a [`SecretSource`].
pub(super) const SECRET: &str = "secret";
const LARGEST_FILE: u64 = 64 << 10;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(title = SECRET)]
pub(super) struct SecretSource {
    /// The environment variable that holds it.
    pub env: Option<String>,
    /// The file that holds it.
    pub file: Option<PathBuf>,
}

impl SecretSource {
    pub fn variable(name: &str) -> Self {
        Self {
            env: Some(name.to_owned()),
            file: None,
        }
    }

    pub fn read(&self) -> Result<Secret, String> {
        let (text, holder) = match (&self.env, &self.file) {
            (Some(name), None) => (
                std::env::var(name)
                    .map_err(|_| format!("the environment variable {name} is not set"))?,
                format!("the environment variable {name}"),
            ),
            (None, Some(path)) => (
                read_text(path, LARGEST_FILE)
                    .map_err(|error| format!("cannot read {}: {error}", path.display()))?,
                path.display().to_string(),
            ),
            _ => return Err("a secret takes one of `env` and `file`".to_owned()),
        };
        match text.trim() {
            "" => Err(format!("{holder} is empty")),
            text if text.bytes().all(|byte| matches!(byte, b' '..=b'~')) => Ok(Secret::new(text)),
            _ => Err(format!(
                "{holder} must hold the secret alone, as one line of ASCII"
            )),
        }
    }
}
