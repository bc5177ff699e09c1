//! The keys of a `[[disk]]`.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::config::Size;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::config) struct DiskKeys {
    /// Its cache directory.
    pub path: PathBuf,
    /// The most space that the cache takes on it, which also sets its share of the names. By default, the size that the directory last had, or 10GiB.
    pub max_size: Option<Size>,
    /// The pool for its reads and writes, which need not be declared. By default one of its own: `disk-1` for the first, and so on.
    pub thread_pool: Option<String>,
}

impl DiskKeys {
    pub fn pool(&self, index: usize) -> String {
        (self.thread_pool.clone()).unwrap_or_else(|| format!("disk-{}", index + 1))
    }
}
