//! The flags of `larder serve`, and their `LARDER_*` variables.

use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum, ValueHint};

use super::ConfigError;
use super::keys::{Keys, MOST_WORKERS};
use super::origin::{OriginAddress, OriginUrl};
use super::text::List;

// Values stay text until `apply`, so that a bad one gets the file's one-line message, which clap's
// is not, and so that a password in a URL is not repeated.
#[derive(Args, Clone, Debug, Default)]
pub struct Overrides {
    /// The server to cache: http://HOST[:PORT][/PATH], https://... or unix:SOCKET. Repeat it for fallbacks
    #[arg(long, env = "LARDER_ORIGIN", hide_env_values = true, value_name = "URL", value_hint = ValueHint::Url)]
    pub origin: Vec<String>,
    /// How long a response that states no lifetime is fresh, such as 10m; or guess, to go by its Last-Modified [default: ask the origin each time]
    #[arg(long, env = "LARDER_DEFAULT_TTL", value_name = "TIME|guess")]
    pub default_ttl: Option<String>,
    /// Tell the origin the client's host and scheme, for the links that it writes
    #[arg(
        long,
        env = "LARDER_PRESERVE_HOST",
        value_name = "true|false",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true"
    )]
    pub preserve_host: Option<String>,
    /// Contact no origin, and serve what is stored at any age
    #[arg(
        long,
        env = "LARDER_OFFLINE",
        value_name = "true|false",
        num_args = 0..=1,
        require_equals = true,
        default_missing_value = "true"
    )]
    pub offline: Option<String>,
    /// Where clients connect; may be repeated [default: 127.0.0.1:8080]
    #[arg(
        long,
        env = "LARDER_LISTEN",
        value_name = "ADDRESS",
        value_delimiter = ','
    )]
    pub listen: Vec<String>,
    /// Where the admin API, metrics and dashboard are served [default: 127.0.0.1:9180]
    #[arg(long, env = "LARDER_ADMIN", value_name = "ADDRESS")]
    pub admin: Option<String>,
    /// The cache directory [default: cache]
    #[arg(long, env = "LARDER_CACHE_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub cache_dir: Option<PathBuf>,
    /// The most disk space to take [default: the directory's last size, or 10GiB]
    #[arg(long, env = "LARDER_MAX_SIZE", value_name = "SIZE")]
    pub max_size: Option<String>,
    /// Memory for the hottest small objects [default: 128MiB, and at least 16MiB a worker]
    #[arg(long, env = "LARDER_MEMORY", value_name = "SIZE")]
    pub memory: Option<String>,
    /// Which reads go to the thread pool: those that would wait for the disk, or all [default: auto]
    #[arg(long, env = "LARDER_AIO", value_name = "auto|threads")]
    pub aio: Option<String>,
    /// Event loops [default: one for each core]
    #[arg(long, env = "LARDER_WORKERS", value_name = "N")]
    pub workers: Option<String>,
    /// Write a line for each request to this file, or to standard output for -
    #[arg(long, env = "LARDER_ACCESS_LOG", value_name = "PATH", value_hint = ValueHint::FilePath)]
    pub access_log: Option<String>,
    /// How much to say on standard error: error, warn, info or debug [default: info]
    #[arg(long, env = "LARDER_LOG_LEVEL", value_name = "LEVEL")]
    pub log_level: Option<String>,
    /// A TOML file of settings. Flags override variables, which override the file
    #[arg(long, short, env = "LARDER_CONFIG", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
}

impl Overrides {
    /// Whether a flag or variable gives this key of the file.
    pub(super) fn sets(&self, key: &str) -> bool {
        let values = match key {
            "cache_dir" | "disk" => return self.cache_dir.is_some(),
            "listen" => &self.listen,
            "admin" => self.admin.as_slice(),
            "memory" => self.memory.as_slice(),
            "aio" => self.aio.as_slice(),
            "workers" => self.workers.as_slice(),
            "access_log" => self.access_log.as_slice(),
            "log_level" => self.log_level.as_slice(),
            _ => return false,
        };
        values.iter().any(|value| !value.trim().is_empty())
    }

    pub(super) fn apply(&self, keys: &mut Keys) -> Result<(), ConfigError> {
        let origins = all("origin", &self.origin, origin)?;
        if !origins.is_empty() {
            keys.set_main_origin(List(origins));
        }
        let flags = &mut keys.flags;
        flags.default_ttl =
            one("default-ttl", &self.default_ttl, FromStr::from_str)?.or(flags.default_ttl);
        flags.preserve_host =
            one("preserve-host", &self.preserve_host, switch)?.or(flags.preserve_host);
        keys.route.iter_mut().for_each(|route| flags.apply(route));
        keys.offline = one("offline", &self.offline, switch)?.unwrap_or(keys.offline);
        let listeners = all("listen", &self.listen, FromStr::from_str)?;
        if !listeners.is_empty() {
            keys.listen = List(listeners);
        }
        if let Some(directory) = &self.cache_dir {
            keys.cache_dir.clone_from(directory);
            keys.disk.clear();
        }
        keys.admin = one("admin", &self.admin, FromStr::from_str)?.unwrap_or(keys.admin);
        keys.max_size = one("max-size", &self.max_size, FromStr::from_str)?.or(keys.max_size);
        keys.memory = one("memory", &self.memory, FromStr::from_str)?.or(keys.memory);
        keys.aio = one("aio", &self.aio, word)?.unwrap_or(keys.aio);
        keys.workers = one("workers", &self.workers, workers)?.or(keys.workers);
        keys.access_log =
            one("access-log", &self.access_log, |path| Ok(path.into()))?.or(keys.access_log.take());
        keys.log_level = one("log-level", &self.log_level, word)?.unwrap_or(keys.log_level);
        Ok(())
    }
}

type Parser<T> = fn(&str) -> Result<T, String>;

/// An empty value counts as none, since that is how a variable is often unset.
fn all<T>(flag: &str, values: &[String], parse: Parser<T>) -> Result<Vec<T>, ConfigError> {
    let variable = format!("LARDER_{}", flag.to_ascii_uppercase().replace('-', "_"));
    let place = |value: &str| match std::env::var(&variable) {
        Ok(text) if text.split(',').any(|part| part.trim() == value) => variable.clone(),
        _ => format!("--{flag}"),
    };
    values
        .iter()
        .map(|value| value.trim())
        .filter(|value| !value.is_empty())
        .map(|value| parse(value).map_err(|cause| ConfigError::at(place(value), cause)))
        .collect()
}

fn one<T>(flag: &str, value: &Option<String>, parse: Parser<T>) -> Result<Option<T>, ConfigError> {
    Ok(all(flag, value.as_slice(), parse)?.pop())
}

fn origin(text: &str) -> Result<OriginUrl, String> {
    let mut url: OriginUrl = text.parse()?;
    // The directory remembers it, for verbs run from anywhere.
    if let OriginAddress::Unix(socket) = &mut url.address {
        *socket = std::path::absolute(&socket).map_err(|error| error.to_string())?;
    }
    Ok(url)
}

fn word<T: ValueEnum>(text: &str) -> Result<T, String> {
    T::from_str(text, true).map_err(|_| {
        let words = T::value_variants().iter().filter_map(T::to_possible_value);
        let words: Vec<_> = words.map(|word| word.get_name().to_owned()).collect();
        format!("{text:?} is not {}", words.join(" or "))
    })
}

fn switch(text: &str) -> Result<bool, String> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err(format!("{text:?} is not true or false")),
    }
}

fn workers(text: &str) -> Result<usize, String> {
    match text.parse() {
        Ok(count @ 1..=MOST_WORKERS) => Ok(count),
        _ => Err(format!("{text:?} is not a number from 1 to {MOST_WORKERS}")),
    }
}
