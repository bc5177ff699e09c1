//! Turns keys into a [`Config`], checking what no single value shows.

mod disks;
mod fleet;
mod identity;
mod mirror;
mod mistakes;
mod origin;
mod private;
mod routes;
mod rules;
mod shadows;
mod site;

use std::cell::OnceCell;
use std::num::NonZero;
use std::time::Duration;

use super::keys::Keys;
use super::secret::SecretSource;
use super::source::ConfigFile;
use super::{AccessLogConfig, Config, ConfigError, LogTarget, Secret, StatedThreads};
use crate::buffers::default_size;
use crate::policy::Networks;
use crate::pool::{DEFAULT_POOL, PoolSpec};

const DEFAULT_MEMORY: u64 = 128 << 20;
/// Each worker keeps its own copy of a hot object, so with many the default grows.
const MEMORY_A_WORKER: u64 = 16 << 20;
const POOL_NAME: &str = "a pool's name has only letters, digits, `-`, `_` and `.`";

struct KeyResolver<'a> {
    keys: &'a Keys,
    source: &'a ConfigFile,
    /// The first reason why origins cannot be asked.
    unready: OnceCell<ConfigError>,
}

pub(super) fn resolve(mut keys: Keys, source: &ConfigFile) -> Result<Config, ConfigError> {
    keys.thread_pool.entry(DEFAULT_POOL.to_owned()).or_default();
    for (index, disk) in keys.disk.iter().enumerate() {
        keys.thread_pool.entry(disk.pool(index)).or_default();
    }
    let resolver = KeyResolver {
        keys: &keys,
        source,
        unready: OnceCell::new(),
    };
    let disks = resolver.disks()?;
    resolver.check_server()?;
    let (routes, router) = resolver.routes()?;
    let warnings = resolver.review(&routes);
    let admin_token = keys
        .admin_token
        .as_ref()
        .and_then(|token| resolver.secret(token, "/admin_token"));
    let nats = resolver.nats()?;
    let no_route = || {
        source.error(
            "",
            "no origin: give --origin URL, or a --config file with a [[route]]",
        )
    };
    let unready = resolver
        .unready
        .into_inner()
        .or_else(|| routes.is_empty().then(no_route));
    let cores = || std::thread::available_parallelism().map_or(1, NonZero::get);
    let workers = keys.workers.unwrap_or_else(cores);
    let default_memory = || default_size(DEFAULT_MEMORY.max(MEMORY_A_WORKER * workers as u64));
    // The keys are shown and compared in other working directories.
    keys.cache_dir = match keys.disk.is_empty() {
        true => {
            std::path::absolute(&keys.cache_dir).map_err(|it| source.error("/cache_dir", it))?
        }
        false => Default::default(),
    };
    Ok(Config {
        file: source.path.clone(),
        listeners: keys.listen.0.clone(),
        certificates: keys.certificate.clone(),
        admin: keys.admin.0,
        admin_token,
        disks,
        min_free: keys.min_free.map(|size| size.0),
        max_objects: keys.max_objects,
        memory: (keys.memory).map_or_else(default_memory, |size| size.0),
        aio: keys.aio,
        workers,
        access_log: keys.access_log.clone().map(|path| AccessLogConfig {
            target: if path.as_os_str() == "-" {
                LogTarget::Stdout
            } else {
                LogTarget::File(path)
            },
            format: keys.access_log_format,
            parameters: keys.access_log_parameters.clone().unwrap_or_default().0,
        }),
        log_level: keys.log_level.into(),
        thread_pools: (keys.thread_pool.iter())
            .map(|(name, pool)| PoolSpec {
                name: name.clone(),
                threads: pool.threads.unwrap_or(PoolSpec::default().threads),
                max_queue: pool.max_queue,
            })
            .collect(),
        stated_threads: stated_threads(&keys, source),
        trusted_proxies: keys
            .trusted_proxies
            .0
            .iter()
            .map(|network| network.0)
            .collect(),
        purge_from: Networks::of(keys.purge_from.0.iter().map(|network| network.0)),
        restricts_paths: super::lookalikes::restricts_paths(&routes),
        name: keys.name.clone(),
        via: keys.via,
        limits: keys.limits,
        nats,
        drain_delay: (keys.fleet.as_ref()).map_or(Duration::ZERO, |fleet| fleet.drain_delay.0),
        mirrors: (routes
            .iter()
            .filter(|it| it.mirror.is_some())
            .map(|it| it.index))
        .collect(),
        routes,
        warnings,
        router,
        unready,
        keys,
    })
}

fn stated_threads(keys: &Keys, source: &ConfigFile) -> StatedThreads {
    let pools = keys.thread_pool.iter().filter_map(|(name, pool)| {
        let setting = format!("`thread_pool.{name}.threads` = {}", pool.threads?);
        let placed = source.error(&format!("/thread_pool/{name}/threads"), setting);
        Some((name.clone(), placed.to_string()))
    });
    StatedThreads {
        workers: keys.workers.is_some(),
        pools: pools.collect(),
    }
}

impl KeyResolver<'_> {
    fn require(&self, holds: bool, at: &str, cause: &str) -> Result<(), ConfigError> {
        if holds {
            Ok(())
        } else {
            Err(self.source.error(at, cause))
        }
    }

    fn check_server(&self) -> Result<(), ConfigError> {
        let keys = self.keys;
        self.require(
            !keys.listen.is_empty(),
            "/listen",
            "`listen` needs at least one address",
        )?;
        let mut taken = vec![keys.admin.0];
        for (index, listener) in keys.listen.0.iter().enumerate() {
            let at = format!("/listen/{index}");
            let address = listener.address;
            let is_free = address.port() == 0 || !taken.contains(&address);
            self.require(
                is_free,
                &at,
                &format!("{address} is given twice among `listen` and `admin`"),
            )?;
            taken.push(address);
            let has_certificate = !listener.tls || !keys.certificate.is_empty();
            self.require(
                has_certificate,
                &at,
                "a `tls` listener needs a [[certificate]] with `chain` and `key`",
            )?;
            let knows_balancers = address.ip().is_loopback() || !keys.trusted_proxies.is_empty();
            self.require(
                !listener.proxy_protocol || knows_balancers,
                &at,
                "a `proxy_protocol` listener needs its balancers' addresses in `trusted_proxies`, or any client could claim to be another",
            )?;
        }
        let is_token =
            is_word(&keys.name) && keys.name.starts_with(|c: char| c.is_ascii_alphabetic());
        self.require(
            is_token,
            "/name",
            "`name` must start with a letter, and have only letters, digits, `-`, `_` and `.`",
        )?;
        for name in keys.thread_pool.keys() {
            let at = format!("/thread_pool/{name}");
            self.require(is_word(name), &at, POOL_NAME)?;
        }
        Ok(())
    }

    fn secret(&self, source: &SecretSource, at: &str) -> Option<Secret> {
        source
            .read()
            .map_err(|cause| self.unready.get_or_init(|| self.source.error(at, cause)))
            .ok()
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty()
        && text
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}
