//! Settings: read from flags, variables and a TOML file, checked, and resolved into one immutable value.
//!
//! `keys` defines each key once, as the user writes it, and the schema and the reference are made
//! from that. `source` reads a file into those keys, once `shape` has checked it against the schema.
//! `overrides` lays the flags over them, and `resolve` turns them into a [`Config`], whose parts are
//! the other modules. [`Config::find`] gives a request its route and rule.

mod access_log;
mod ambiguous;
mod error;
mod file;
mod fleet;
mod globs;
mod headers;
mod host;
mod keys;
mod lifetime_headers;
mod limits;
mod listener;
mod lookalikes;
mod origin;
mod overrides;
mod path;
mod readings;
mod resolve;
mod restart;
mod route;
mod router;
mod rule;
mod schema;
mod secret;
mod shape;
mod source;
#[cfg(test)]
mod tests;
mod text;
mod units;
mod variables;

use std::borrow::Cow;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use ipnet::IpNet;

pub use access_log::{AccessLogConfig, LogFormat, LogTarget};
pub use error::ConfigError;
pub use file::read_text;
pub use fleet::Nats;
pub use headers::HeaderEdits;
pub use host::{FileHost, HostPattern};
pub use limits::Limits;
pub use listener::{Certificate, Listener};
pub use origin::{CredentialsConfig, OriginAddress, OriginConfig};
pub use overrides::Overrides;
pub use restart::Fixed;
pub use route::Route;
pub use rule::{RouteRule, RuleMatch};
pub use schema::json_schema;
pub use secret::Secret;
pub use units::{Period, Size};

use crate::policy::Networks;
use crate::pool::{Aio, PoolSpec};
use keys::Keys;
use router::Router;
use source::ConfigFile;

#[derive(Clone, Debug, PartialEq)]
pub struct DiskConfig {
    pub path: PathBuf,
    /// Only a size that the user stated.
    pub max_size: Option<u64>,
    /// `None` leaves the choice to each route.
    pub thread_pool: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Config {
    /// The file that this was read from, if any.
    pub file: Option<PathBuf>,
    pub listeners: Vec<Listener>,
    pub certificates: Vec<Certificate>,
    pub admin: SocketAddr,
    pub admin_token: Option<Secret>,
    /// At least one.
    pub disks: Vec<DiskConfig>,
    pub min_free: Option<u64>,
    pub max_objects: Option<u64>,
    pub memory: u64,
    pub aio: Aio,
    pub workers: usize,
    pub access_log: Option<AccessLogConfig>,
    pub log_level: tracing::Level,
    /// Always has the default pool.
    pub thread_pools: Vec<PoolSpec>,
    pub stated_threads: StatedThreads,
    pub trusted_proxies: Vec<IpNet>,
    /// Empty leaves `PURGE` to the origin.
    pub purge_from: Networks,
    /// A token, fit for `CDN-Loop`, `Cache-Status` and `Via`.
    pub name: String,
    pub via: bool,
    pub limits: Limits,
    pub nats: Option<Nats>,
    /// Zero outside a fleet.
    pub drain_delay: Duration,
    pub routes: Vec<Route>,
    /// The indexes of the routes that are mirrors.
    pub mirrors: Vec<usize>,
    /// Settings that load, but may not do what was meant.
    pub warnings: Vec<ConfigError>,
    router: Router,
    restricts_paths: bool,
    keys: Keys,
    /// Why origins cannot be asked. Verbs that only look at the directory do not mind.
    unready: Option<ConfigError>,
}

/// Which numbers of threads the user chose. The others may shrink to fit a task limit.
#[derive(Clone, Debug)]
pub struct StatedThreads {
    pub workers: bool,
    /// By pool: its setting, with file and line, for a message.
    pub pools: std::collections::BTreeMap<String, String>,
}

impl Config {
    /// The settings of a daemon: flags over variables over the file. Blocks.
    pub fn load(overrides: &Overrides) -> Result<Config, ConfigError> {
        let config = Config::for_directory(overrides, None)?;
        config.require_origins()?;
        Ok(config)
    }

    /// The settings of a verb. With no `--config`, what the directory remembers stands in for the
    /// file; with one, only the remembered flags apply.
    /// No route and unreadable secrets are errors only in [`Config::require_origins`].
    pub fn for_directory(
        overrides: &Overrides,
        remembered: Option<&str>,
    ) -> Result<Config, ConfigError> {
        let (mut keys, source) = match (&overrides.config, remembered) {
            (Some(path), _) => ConfigFile::read(path)?,
            (None, Some(text)) => (Keys::recall(text)?, ConfigFile::default()),
            (None, None) => (Keys::default(), ConfigFile::default()),
        };
        keys.flags = remembered.map(Keys::recall_flags).unwrap_or_default();
        overrides.apply(&mut keys)?;
        resolve::resolve(keys, &source)
    }

    /// Like [`Config::load`] with no flags, as though `text` were the file at `path`.
    pub fn from_toml(text: &str, path: impl AsRef<Path>) -> Result<Config, ConfigError> {
        let (keys, source) = ConfigFile::parse(text.to_owned(), path.as_ref())?;
        let config = resolve::resolve(keys, &source)?;
        config.require_origins()?;
        Ok(config)
    }

    /// Fails unless there is a route, every secret was read, and no setting is surely a mistake.
    pub fn require_origins(&self) -> Result<(), ConfigError> {
        self.unready.clone().map_or(Ok(()), Err)
    }

    pub fn directories(&self) -> Vec<PathBuf> {
        self.disks.iter().map(|disk| disk.path.clone()).collect()
    }

    /// The size that is stated for the disk at `path`.
    pub fn size_of(&self, path: &Path) -> Option<u64> {
        self.disks.iter().find(|disk| disk.path == path)?.max_size
    }

    pub fn log_warnings(&self) {
        for warning in &self.warnings {
            tracing::warn!("{warning}");
        }
    }

    /// What the cache directory keeps for [`Config::for_directory`]. It names secrets' sources only.
    pub fn remembered(&self) -> String {
        self.keys.remembered()
    }

    /// The keys in force, as the file would have them. It names secrets' sources only.
    pub fn effective(&self) -> &impl serde::Serialize {
        &self.keys
    }

    /// `host` may have a port and any letter case; `path` is as it was sent, with no query.
    /// Allocates only for a path with escapes or other oddities.
    pub fn find(&self, host: &str, path: &str) -> Option<(&Route, RuleMatch<'_>)> {
        let read = path::RequestPath::read(path);
        let route = &self.routes[self.router.find(host, read.decoded())?];
        Some((route, self.rule_for(host, route, path, read)?))
    }

    /// The rule that `route` has for a path under its prefix.
    pub fn rule_in<'a>(
        &'a self,
        host: &str,
        route: &'a Route,
        path: &str,
    ) -> Option<RuleMatch<'a>> {
        self.rule_for(host, route, path, path::RequestPath::read(path))
    }

    #[inline]
    fn rule_for<'a>(
        &'a self,
        host: &str,
        route: &'a Route,
        path: &str,
        read: path::RequestPath,
    ) -> Option<RuleMatch<'a>> {
        let canonical = route.mirror.as_ref().map(|mirror| mirror.canonical(path));
        let (path, read) = match &canonical {
            Some(Cow::Owned(canonical)) => (&canonical[..], path::RequestPath::read(canonical)),
            _ => (path, read),
        };
        let rule = match read.is_ambiguous() {
            false => RuleMatch::Listed(route.rule_for(&read)),
            true if route.origin_prefix() != "/" && read.climbs() => return None,
            true => self.rule_for_ambiguous(host, route, path),
        };
        Some(match self.restricts_paths {
            true => self.restricted_as_lookalikes(host, route, (path, &read), rule),
            false => rule,
        })
    }
}
