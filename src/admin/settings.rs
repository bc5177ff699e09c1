//! `GET /settings`.

use serde::{Deserialize, Serialize};

use super::{Admin, Reply, reply};
use crate::config::Config;

/// What a verb compares its own flags with.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub origins: Vec<String>,
    pub max_size: u64,
}

/// Each origin's URL, as far as its route reaches into it.
pub fn origins(config: &Config) -> Vec<String> {
    let urls = config.routes.iter().flat_map(|route| {
        let path = route.origin_prefix().trim_end_matches('/');
        route
            .origin
            .addresses
            .iter()
            .map(move |address| format!("{address}{path}"))
    });
    urls.collect()
}

impl Admin {
    pub(super) fn settings(&self) -> Reply {
        reply::json(&Settings {
            origins: origins(&self.proxy.setup().config),
            max_size: self.proxy.engine.store.stats().capacity,
        })
    }
}
