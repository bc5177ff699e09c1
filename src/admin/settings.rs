//! `GET /settings`.

use serde::{Deserialize, Serialize};

use super::{Admin, ApiResponse, response};
use crate::config::Config;
use crate::inspect::MirrorSummary;

/// What a verb needs to know of the config in force.
#[derive(Serialize, Deserialize)]
pub struct SettingsResponse {
    pub origins: Vec<String>,
    pub max_size: u64,
    #[serde(default)]
    pub mirrors: Vec<MirrorSummary>,
}

/// Each origin's URL, with the path prefix that its route sends there.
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
    pub(super) fn settings(&self) -> ApiResponse {
        response::json(&SettingsResponse {
            origins: origins(&self.proxy.setup().config),
            max_size: self.proxy.engine.disks.stats().capacity,
            mirrors: self.mirrors(),
        })
    }

    pub(super) fn mirrors(&self) -> Vec<MirrorSummary> {
        let config = &self.proxy.setup().config;
        let bound = self.daemon.as_ref().map(|daemon| daemon.listeners());
        MirrorSummary::all(config, bound.unwrap_or(&config.listeners))
    }
}
