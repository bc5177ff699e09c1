//! Resolves `[fleet]`.

use super::{KeyResolver, is_word};
use crate::config::{ConfigError, Nats, read_text};

const LARGEST_FILE: u64 = 16 << 20;

impl KeyResolver<'_> {
    pub(super) fn nats(&self) -> Result<Option<Nats>, ConfigError> {
        let Some(fleet) = &self.keys.fleet else {
            return Ok(None);
        };
        self.require(
            is_word(&fleet.stream) && !fleet.stream.contains('.'),
            "/fleet/stream",
            "`stream` has only letters, digits, `-` and `_`",
        )?;
        self.require(
            fleet.user.is_none() || fleet.password.is_some(),
            "/fleet/user",
            "`user` needs a `password`",
        )?;
        for (key, path) in [
            ("credentials_file", &fleet.credentials_file),
            ("ca_file", &fleet.ca_file),
            ("client_certificate", &fleet.client_certificate),
        ] {
            // They are used only once NATS answers, too late for a start or a check to fail.
            if let Some(path) = path
                && let Err(error) = read_text(path, LARGEST_FILE)
            {
                let cause = format!("cannot read {}: {error}", path.display());
                (self.unready).get_or_init(|| self.source.error(&format!("/fleet/{key}"), cause));
            }
        }
        let password = fleet.password.as_ref();
        let password = password.and_then(|source| self.secret(source, "/fleet/password"));
        Ok((!fleet.nats.is_empty()).then(|| Nats {
            servers: fleet.nats.0.iter().map(|url| url.0.clone()).collect(),
            stream: fleet.stream.clone(),
            replicas: fleet.replicas,
            retention: fleet.retention,
            user: fleet.user.clone(),
            password,
            credentials_file: fleet.credentials_file.clone(),
            ca_file: fleet.ca_file.clone(),
            client_certificate: fleet.client_certificate.clone(),
        }))
    }
}
