//! Every key of the file, defined once. Its comment here is its text in the reference and the schema.

mod disk;
mod fleet;
mod route;
mod site;
mod treatment;
mod values;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

pub(super) use disk::DiskKeys;
use fleet::FleetKeys;
pub(super) use route::{RouteFlags, RouteKeys};
pub(super) use treatment::{Authorizer, Treatment};
pub(super) use values::{Level, Network};

use super::listener::ListenAddress;
use super::origin::OriginUrl;
use super::secret::SecretSource;
use super::text::List;
use super::{Certificate, ConfigError, Limits, Listener, LogFormat, OriginAddress, Size};
use crate::pool::{Aio, PoolSpec};

pub(super) const MOST_WORKERS: usize = 1024;
/// Where [`RouteFlags`] stand among the remembered keys.
const FLAGS: &str = "flags";

/// The configuration file of larder, a reverse-proxy file cache.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(title = "larder.toml")]
pub(super) struct Keys {
    /// Short for a `[[route]]` with this `origin` and nothing else.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub origin: List<OriginUrl>,
    /// Where clients connect. The words `tls` and `proxy_protocol` may follow an address, as in `"[::]:443 tls"`.
    #[schemars(extend("maxItems" = 256))]
    pub listen: List<Listener>,
    /// Where the admin API, the metrics and the dashboard are served.
    pub admin: ListenAddress,
    /// The admin API's token, for use from other machines. By default each start makes a new one and leaves it in the cache directory.
    pub admin_token: Option<SecretSource>,
    /// The cache directory. The default is relative to the working directory.
    #[serde(skip_serializing_if = "is_unset")]
    pub cache_dir: PathBuf,
    /// The most disk space that the cache takes. By default, the size that the directory last had, or 10GiB.
    pub max_size: Option<Size>,
    /// Nothing more is stored while the file system has less than this free. By default 1% of it, and at most 1GiB.
    pub min_free: Option<Size>,
    /// The most objects kept, which bounds the memory of the index. By default, the number that the directory last had, or one for each KiB of `max_size`.
    #[schemars(range(min = 1))]
    pub max_objects: Option<u64>,
    /// Memory for the hottest small objects, over all workers. 0 keeps none in memory. By default 128MiB or 16MiB a worker, whichever is more, or an eighth of the memory limit of the control group if that is less.
    pub memory: Option<Size>,
    /// `auto` serves bytes that are in the page cache at once and gives other reads to the thread pool; `threads` gives it every read.
    pub aio: Aio,
    /// The number of event loops. By default, one for each core that the process may use, or fewer under a tight task limit.
    #[schemars(range(min = 1, max = MOST_WORKERS))]
    pub workers: Option<usize>,
    /// A file that gets a line for each request, or `-` for standard output.
    pub access_log: Option<PathBuf>,
    /// The format of the access log's lines.
    pub access_log_format: LogFormat,
    /// Query parameters whose values are always logged, or `"*"` for all. A name that marks a secret is still redacted.
    #[schemars(extend("maxItems" = 256))]
    pub access_log_parameters: Option<List<String>>,
    /// How much the daemon says on standard error.
    pub log_level: Level,
    /// Proxies that are trusted to report the client's address, host and scheme, such as `"10.0.0.0/8"`. Only they may use a `proxy_protocol` listener.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub trusted_proxies: List<Network>,
    /// Networks that may send `PURGE` to the public port: for a URL, a `/prefix*`, or the tags in `Surrogate-Key` or `Cache-Tag`. Without it, `PURGE` goes to the origin.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub purge_from: List<Network>,
    /// DNS servers for origins' names, such as `"10.0.0.2:53"`. By default, the system's.
    #[serde(skip_serializing_if = "List::is_empty")]
    #[schemars(extend("maxItems" = 64))]
    pub nameservers: List<ListenAddress>,
    /// This cache's name in `Cache-Status`, `CDN-Loop` and `Via`.
    pub name: String,
    /// Sends `Via` to origins. An nginx origin stops compressing when it sees one.
    pub via: bool,
    /// The URL at which clients reach this cache, for the links in mirrors' indexes. By default, each request's own scheme and host.
    pub public_url: Option<OriginUrl>,
    /// Contacts no origin, and serves what is stored at any age.
    pub offline: bool,
    /// Several cache directories, in place of `cache_dir` and `max_size`. `min_free` and `max_objects` apply to each.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("maxItems" = 64))]
    pub disk: Vec<DiskKeys>,
    /// Certificates for `tls` listeners. A client gets the one that names the host it asks for, or else the first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub certificate: Vec<Certificate>,
    /// What clients may ask of the daemon.
    pub limits: Limits,
    /// Makes this node one of several behind a balancer.
    pub fleet: Option<FleetKeys>,
    /// Named pools for disk work. Each worker has its own set, and `default` exists unless declared.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub thread_pool: BTreeMap<String, PoolKeys>,
    /// Sends a host and path to an origin. The most exact host wins, then the longest path.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("maxItems" = 10_000))]
    pub route: Vec<RouteKeys>,
    #[serde(skip)]
    pub flags: RouteFlags,
}

fn is_unset(path: &Path) -> bool {
    path.as_os_str().is_empty()
}

impl Default for Keys {
    fn default() -> Self {
        let loopback = |port| SocketAddr::from(([127, 0, 0, 1], port));
        Self {
            origin: List::default(),
            listen: List(vec![Listener {
                address: loopback(8080),
                tls: false,
                proxy_protocol: false,
            }]),
            admin: ListenAddress(loopback(9180)),
            admin_token: None,
            cache_dir: "cache".into(),
            max_size: None,
            min_free: None,
            max_objects: None,
            memory: None,
            aio: Aio::Auto,
            workers: None,
            access_log: None,
            access_log_format: LogFormat::default(),
            access_log_parameters: None,
            log_level: Level::Info,
            trusted_proxies: List::default(),
            purge_from: List::default(),
            nameservers: List::default(),
            name: "larder".to_owned(),
            via: false,
            public_url: None,
            offline: false,
            disk: Vec::new(),
            certificate: Vec::new(),
            limits: Limits::default(),
            fleet: None,
            thread_pool: BTreeMap::new(),
            route: Vec::new(),
            flags: RouteFlags::default(),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(super) struct PoolKeys {
    /// How many tasks can wait for the disk at once. By default 32, or fewer under a task limit.
    #[schemars(range(min = 1, max = 4096))]
    pub threads: Option<usize>,
    /// How many more may wait for a thread. Past that, a request gets 503.
    #[schemars(range(max = 100_000_000))]
    pub max_queue: usize,
}

impl Default for PoolKeys {
    fn default() -> Self {
        Self {
            threads: None,
            max_queue: PoolSpec::default().max_queue,
        }
    }
}

impl Keys {
    /// Makes every path but `cache_dir`, whose default is not the file's, relative to `directory`.
    pub fn anchor(&mut self, directory: &Path) {
        let mut paths: Vec<&mut PathBuf> = Vec::new();
        let mut secrets: Vec<&mut SecretSource> = self.admin_token.iter_mut().collect();
        let mut origins: Vec<&mut OriginUrl> = self.origin.0.iter_mut().collect();
        paths.extend(
            self.access_log
                .iter_mut()
                .filter(|path| path.as_os_str() != "-"),
        );
        paths.extend(
            self.certificate
                .iter_mut()
                .flat_map(|files| [&mut files.chain, &mut files.key]),
        );
        paths.extend(self.disk.iter_mut().map(|disk| &mut disk.path));
        if let Some(fleet) = &mut self.fleet {
            secrets.extend(&mut fleet.password);
            paths.extend(&mut fleet.credentials_file);
            paths.extend(&mut fleet.ca_file);
            paths.extend(&mut fleet.client_certificate);
        }
        for route in &mut self.route {
            origins.extend(&mut route.origin.0);
            paths.extend(&mut route.ca_file);
            secrets.extend(route.auth_header.iter_mut().map(|header| &mut header.value));
            if let Some(s3) = &mut route.s3 {
                secrets.extend(
                    [
                        &mut s3.access_key,
                        &mut s3.secret_key,
                        &mut s3.session_token,
                    ]
                    .into_iter()
                    .flatten(),
                );
            }
        }
        paths.extend(secrets.into_iter().flat_map(|secret| &mut secret.file));
        paths.extend(
            origins
                .into_iter()
                .filter_map(|origin| match &mut origin.address {
                    OriginAddress::Unix(socket) => Some(socket),
                    OriginAddress::Tcp { .. } => None,
                }),
        );
        for path in paths {
            *path = directory.join(&path).components().collect();
        }
    }

    /// Gives `origin` to the route that has neither host nor path, which it adds if need be.
    pub fn set_main_origin(&mut self, origin: List<OriginUrl>) {
        match self.route.iter_mut().find(|route| route.takes_everything()) {
            Some(route) => route.origin = origin,
            None => self.route.push(RouteKeys {
                origin,
                ..RouteKeys::default()
            }),
        }
    }

    /// The keys that decide what is stored and under which name. JSON, read back leniently, so that
    /// one version's directory opens in another.
    pub fn remembered(&self) -> String {
        let kept = [
            "route",
            "disk",
            "thread_pool",
            "purge_from",
            "nameservers",
            "name",
            "via",
            "public_url",
            "min_free",
            "max_objects",
        ];
        let mut remembered = self.pick(kept);
        remembered.insert(FLAGS.to_owned(), json!(self.flags));
        Value::Object(remembered).to_string()
    }

    /// Some of the top-level keys. An empty list is left out.
    pub fn pick<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Map<String, Value> {
        // Only a path that is not UTF-8 has no JSON form.
        let mut all = serde_json::to_value(self).unwrap_or_default();
        let pointer = |name: &str| format!("/{}", name.replace('.', "/"));
        names
            .into_iter()
            .filter_map(|name| Some((name.to_owned(), all.pointer_mut(&pointer(name))?.take())))
            .collect()
    }

    /// The flags that the directory was last served with.
    pub fn recall_flags(remembered: &str) -> RouteFlags {
        let remembered: Value = serde_json::from_str(remembered).unwrap_or_default();
        RouteFlags::deserialize(&remembered[FLAGS]).unwrap_or_default()
    }

    pub fn recall(remembered: &str) -> Result<Self, ConfigError> {
        serde_json::from_str(remembered).map_err(|error| {
            ConfigError::new(format!(
                "the settings that the cache directory remembers are unreadable ({error}); give --config"
            ))
        })
    }
}
