//! The settings that a reload cannot change.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Config, Overrides};

pub(super) const FIXED_KEYS: [&str; 17] = [
    "access_log",
    "access_log_format",
    "access_log_parameters",
    "admin",
    "aio",
    "cache_dir",
    "disk",
    "fleet",
    "limits.buffers",
    "listen",
    "log_level",
    "max_objects",
    "memory",
    "min_free",
    "name",
    "thread_pool",
    "workers",
];

/// What a daemon started with, by key. `larder check` asks for it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Fixed(Map<String, Value>);

impl Config {
    /// Leaves out the keys that `overrides` set, since no edit of the file changes those.
    pub fn fixed(&self, overrides: &Overrides) -> Fixed {
        let mut keys = (self.keys).pick(FIXED_KEYS.into_iter().filter(|key| !overrides.sets(key)));
        if !overrides.sets("disk") {
            // A reload applies their sizes.
            let disks = self
                .keys
                .disk
                .iter()
                .map(|it| json!([it.path, it.thread_pool]));
            keys.insert("disk".to_owned(), disks.collect());
        }
        Fixed(keys)
    }

    /// The keys in which this differs from a running daemon, and that a reload cannot change.
    pub fn needs_restart(&self, running: &Fixed) -> Vec<&'static str> {
        let Fixed(own) = self.fixed(&Overrides::default());
        let differs = |key: &&str| {
            running
                .0
                .get(*key)
                .is_some_and(|value| Some(value) != own.get(*key))
        };
        FIXED_KEYS.into_iter().filter(differs).collect()
    }
}
