//! How a verb reaches its cache: through the daemon that holds it, or else by opening the directory.

use std::error::Error;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Args, ValueHint};
use tokio::runtime::{Builder, LocalOptions};

use crate::admin::{Admin, AdminClient, Contact, Remote};
use crate::config::{Config, Overrides, read_text};
use crate::server::{Running, Seams, StartError, fit_threads, open_engine, run_worker};
use crate::store::{LOCK_FILE, OpenError, Store};

pub type Fallible<T> = Result<T, Box<dyn Error>>;

/// How long to wait for another verb to finish, or for a starting daemon to say where it listens.
const LOCK_WAIT: Duration = Duration::from_secs(5);
pub const HEADING: &str = "Which cache";
const TOKEN_LIMIT: u64 = 4096;

#[derive(Args, Clone, Debug, Default)]
pub struct CacheLocation {
    /// The cache directory. If a daemon is running on it, the daemon is asked [default: cache]
    #[arg(long, help_heading = HEADING, env = "LARDER_CACHE_DIR", value_name = "DIR", value_hint = ValueHint::DirPath)]
    pub cache_dir: Option<PathBuf>,
    /// The config file that names the cache directory
    #[arg(long, help_heading = HEADING, short, env = "LARDER_CONFIG", value_name = "FILE", value_hint = ValueHint::FilePath)]
    pub config: Option<PathBuf>,
    /// The admin port of a daemon elsewhere, such as http://cache1:9180
    #[arg(long, help_heading = HEADING, value_name = "URL", value_hint = ValueHint::Url)]
    pub admin: Vec<String>,
    /// A file that holds that daemon's admin_token
    #[arg(long, help_heading = HEADING, value_name = "FILE", requires = "admin", value_hint = ValueHint::FilePath)]
    pub token_file: Option<PathBuf>,
}

/// What a verb needs of a stopped directory.
#[derive(Clone, Copy, PartialEq)]
pub enum Need {
    Contents,
    /// Working origins too, with their secrets.
    Origins,
    /// Working origins, and a new directory if there is none.
    Room,
}

impl CacheLocation {
    pub fn overrides(&self) -> Overrides {
        Overrides {
            cache_dir: self.cache_dir.clone(),
            config: self.config.clone(),
            ..Overrides::default()
        }
    }

    /// For a verb that only a running daemon can answer.
    pub fn daemon(&self) -> Fallible<AdminClient> {
        Ok(AdminClient::Remote(only(self.daemons()?)?))
    }

    /// Each `--admin`, or else the daemon on the directory.
    pub fn daemons(&self) -> Fallible<Vec<Remote>> {
        if !self.admin.is_empty() {
            let token = self.token_file.as_deref().map(read_token).transpose()?;
            let remote = |address: &String| Remote::new(address, token.clone());
            return Ok(self.admin.iter().map(remote).collect::<Result<_, _>>()?);
        }
        let directories = directories(&self.overrides())?;
        match Contact::find(&directories)? {
            Some(remote) => Ok(vec![remote]),
            None => Err(format!(
                "no daemon is running on {}; name its directory with --cache-dir or --config, or its port with --admin",
                absolute(&directories[0]).display()
            )
            .into()),
        }
    }

    /// The running daemon or, with none, the settings that one would have. It opens no directory.
    pub fn daemon_or_config(&self) -> Fallible<Result<AdminClient, Config>> {
        if !self.admin.is_empty() {
            return Ok(Ok(self.daemon()?));
        }
        let overrides = self.overrides();
        let directories = directories(&overrides)?;
        match Contact::find(&directories) {
            Ok(Some(remote)) => Ok(Ok(AdminClient::Remote(remote))),
            // The directory may be another user's, and the file says enough.
            _ if self.config.is_some() => Ok(Err(Config::for_directory(&overrides, None)?)),
            Ok(None) => {
                let remembered = Store::remembered_settings(&directories[0])?;
                Ok(Err(Config::for_directory(
                    &overrides,
                    remembered.as_deref(),
                )?))
            }
            Err(error) => Err(error.into()),
        }
    }

    pub fn run<T>(
        &self,
        need: Need,
        job: impl AsyncFnOnce(AdminClient) -> Fallible<T>,
    ) -> Fallible<T> {
        self.run_with(self.overrides(), need, job)
    }

    /// `overrides` apply only if the directory is opened here.
    pub fn run_with<T>(
        &self,
        overrides: Overrides,
        need: Need,
        job: impl AsyncFnOnce(AdminClient) -> Fallible<T>,
    ) -> Fallible<T> {
        if !self.admin.is_empty() {
            return block_on(job(self.daemon()?));
        }
        let directories = directories(&overrides)?;
        let _log = crate::metrics::log::init(tracing::Level::WARN)?;
        let started = Instant::now();
        let engine = loop {
            if let Some(remote) = Contact::find(&directories)? {
                return block_on(job(AdminClient::Remote(remote)));
            }
            let mut config = stopped_config(&directories, &overrides, need)?;
            fit_threads(&mut config, Running::Command)?;
            match open_engine(config, Seams::default(), None) {
                Err(StartError::Store(OpenError::Locked(_))) if started.elapsed() < LOCK_WAIT => {
                    std::thread::sleep(Duration::from_millis(50));
                }
                opened => break opened?,
            }
        };
        let local = async |proxy| job(AdminClient::Local(Admin::new(proxy, None))).await;
        let outcome = run_worker(engine.clone(), 0, 0, local);
        engine.disks.close();
        outcome?
    }
}

/// Runs `job`, which talks to a daemon, to its end.
pub fn block_on<T, E: From<io::Error>>(job: impl Future<Output = Result<T, E>>) -> Result<T, E> {
    let runtime = Builder::new_current_thread()
        .enable_all()
        .build_local(LocalOptions::default())?;
    runtime.block_on(job)
}

fn only(mut remotes: Vec<Remote>) -> Fallible<Remote> {
    let remote = remotes.pop().filter(|_| remotes.is_empty());
    Ok(remote.ok_or("this command takes one --admin")?)
}

/// A stated directory stands even if the config file is broken, since a daemon may be running on it.
fn directories(overrides: &Overrides) -> Fallible<Vec<PathBuf>> {
    match &overrides.cache_dir {
        Some(directory) => Ok(vec![directory.clone()]),
        None => Ok(Config::for_directory(overrides, None)?.directories()),
    }
}

/// For a message, where it shows that the verb was run from the wrong place.
fn absolute(directory: &Path) -> PathBuf {
    std::path::absolute(directory).unwrap_or_else(|_| directory.to_owned())
}

/// One disk of a cache stands for them all. A copy of it elsewhere stands alone.
fn config_with(
    directory: &Path,
    overrides: &Overrides,
    remembered: Option<&str>,
) -> Fallible<Config> {
    let with = |cache_dir| Overrides {
        cache_dir,
        ..overrides.clone()
    };
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| absolute(path));
    let config = Config::for_directory(&with(None), remembered)?;
    if config
        .disks
        .iter()
        .any(|disk| real(&disk.path) == real(directory))
    {
        return Ok(config);
    }
    Ok(Config::for_directory(
        &with(Some(directory.into())),
        remembered,
    )?)
}

fn stopped_config(directories: &[PathBuf], overrides: &Overrides, need: Need) -> Fallible<Config> {
    let is_cache = |path: &Path| path.join(LOCK_FILE).exists();
    let works = |path: &&PathBuf| is_cache(path) && Store::remembered_settings(path).is_ok();
    let directory = directories.iter().find(works).unwrap_or(&directories[0]);
    let shown = absolute(directory);
    let shown = shown.display();
    let remembered =
        Store::remembered_settings(directory).map_err(|error| format!("{shown}: {error}"))?;
    match directory
        .join(LOCK_FILE)
        .metadata()
        .ok()
        .map(|lock| lock.uid())
    {
        // Files that root made here would be unreadable to the daemon, a purge's journal among them.
        Some(owner) if owner != rustix::process::geteuid().as_raw() => {
            return Err(format!("{shown} belongs to user {owner}; run this as that user: sudo -u '#{owner}' larder ...").into());
        }
        None if remembered.is_none() && need != Need::Room => {
            return Err(format!(
                "there is no cache in {shown}; name one with --cache-dir or --config"
            )
            .into());
        }
        _ => {}
    }
    let mut config = config_with(directory, overrides, remembered.as_deref())?;
    if need != Need::Room {
        // The daemon's flags may have overridden the file, and a verb that only reads must evict
        // nothing.
        config.max_objects = None;
        if config.disks.iter().any(|disk| is_cache(&disk.path)) && config.disks.len() > 1 {
            // A disk that only the file has so far would take its share from the others.
            let known = Config::for_directory(&Overrides::default(), remembered.as_deref())?;
            let known = known.directories();
            (config.disks).retain(|disk| is_cache(&disk.path) || known.contains(&disk.path));
        }
        config
            .disks
            .iter_mut()
            .for_each(|disk| disk.max_size = None);
    }
    if need != Need::Contents {
        config.require_origins()?;
    }
    Ok(config)
}

fn read_token(path: &Path) -> Fallible<String> {
    let text =
        read_text(path, TOKEN_LIMIT).map_err(|error| format!("{}: {error}", path.display()))?;
    let token = text.trim();
    if token.is_empty() || token.contains(char::is_control) {
        return Err(format!(
            "{} must hold the token and nothing else, on one line",
            path.display()
        )
        .into());
    }
    Ok(token.to_owned())
}
