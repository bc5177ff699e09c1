//! Stores all that a client needs to install a package, image or model from a mirror.
//!
//! One file a kind. Each acts as that kind's client would, through a [`client::MirrorClient`]: it
//! stores an index, reads it back, and follows its links.

mod cargo;
mod client;
mod dispatch;
pub mod go;
mod hash;
mod huggingface;
mod npm;
mod oci;
mod platform;
pub mod pypi;

use serde::{Deserialize, Serialize};

pub use dispatch::Packages;
pub use hash::Hash;
pub use platform::Platform;

use crate::inspect::address::excerpt;
use crate::mirror::Kind;

/// One line of `POST /warm`.
#[derive(Serialize, Deserialize)]
pub struct PackageRequest {
    /// The name of a route.
    pub mirror: String,
    /// What its problems are reported by.
    #[serde(default)]
    pub label: String,
    /// Empty means all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub platforms: Vec<Platform>,
    #[serde(flatten)]
    pub package: Package,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Package {
    pub name: String,
    /// Or an image's tag or digest, or a model's revision.
    pub version: String,
    /// A file must have one of these, if there are any.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<Hash>,
    #[serde(flatten)]
    pub form: Form,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "snake_case")]
pub enum Form {
    Npm {
        /// The lockfile sends its client to the tarball's usual path, whatever the index links to.
        #[serde(default)]
        at_usual_path: bool,
    },
    Python {
        /// Empty if the lockfile does not name them.
        #[serde(default)]
        files: Vec<LockedFile>,
    },
    Crate,
    GoModule,
    /// Only the `go.mod` of a module, which is read to choose versions.
    GoMod,
    Image,
    Model,
    Dataset,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LockedFile {
    pub name: String,
    #[serde(default)]
    pub hash: Option<Hash>,
}

impl Package {
    pub fn kind(&self) -> Kind {
        match self.form {
            Form::Npm { .. } => Kind::Npm,
            Form::Python { .. } => Kind::Pypi,
            Form::Crate => Kind::Cargo,
            Form::GoModule | Form::GoMod => Kind::Go,
            Form::Image => Kind::Oci,
            Form::Model | Form::Dataset => Kind::Huggingface,
        }
    }

    /// Both name and version become parts of a path, so neither may lead out of it.
    pub fn validate(&self) -> Result<(), String> {
        let is_path = |text: &str, marks: &str| {
            let is_allowed = |c: char| c.is_ascii_alphanumeric() || marks.contains(c);
            text.len() <= 1024
                && text.chars().all(is_allowed)
                && !text.split('/').any(|part| matches!(part, "" | "." | ".."))
        };
        let (in_name, in_version) = match self.form {
            Form::Npm { .. } => ("-_.@/~!*'()", "-_.+"),
            Form::Python { .. } => ("-_.", "-_.+!"),
            Form::Crate => ("-_", "-.+"),
            Form::GoModule | Form::GoMod => ("-_./~", "-.+"),
            Form::Image => ("-_./", "-_.:"),
            Form::Model | Form::Dataset => ("-_./", "-_./+=@"),
        };
        if !is_path(&self.name, in_name) {
            return Err(format!("{:?} is not a valid name", excerpt(&self.name)));
        }
        if !is_path(&self.version, in_version) {
            let version = excerpt(&self.version);
            return Err(format!("{version:?} is not a version of {}", self.name));
        }
        Ok(())
    }
}
