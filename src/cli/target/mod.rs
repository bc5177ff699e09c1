//! How a verb reaches its cache: through the daemon that holds it, or else by opening the directory.

mod stopped;

use std::error::Error;
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use clap::{Args, ValueHint};
use tokio::runtime::{Builder, LocalOptions};

pub use self::stopped::Need;
use self::stopped::absolute;
use crate::admin::{Admin, AdminClient, Contact, Remote};
use crate::config::{Config, Overrides, read_text};
use crate::server::{Running, Seams, StartError, fit_threads, open_engine, run_worker};
use crate::store::{OpenError, Store, Watchdog};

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

/// Who can say what a cache's settings are.
pub enum SettingsSource {
    Daemon(AdminClient),
    Config(Box<Config>),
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
    pub fn daemon_or_config(&self) -> Fallible<SettingsSource> {
        if !self.admin.is_empty() {
            return Ok(SettingsSource::Daemon(self.daemon()?));
        }
        let overrides = self.overrides();
        let directories = directories(&overrides)?;
        let remembered = match Contact::find(&directories) {
            Ok(Some(remote)) => return Ok(SettingsSource::Daemon(AdminClient::Remote(remote))),
            // The directory may be another user's, and the file says enough.
            _ if self.config.is_some() => None,
            Ok(None) => {
                watchdog(&directories)?.time(|| Store::remembered_settings(&directories[0]))?
            }
            Err(error) => return Err(error.into()),
        };
        let config = Config::for_directory(&overrides, remembered.as_deref())?;
        Ok(SettingsSource::Config(Box::new(config)))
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
        let (started, watchdog) = (Instant::now(), watchdog(&directories)?);
        let engine = loop {
            if let Some(remote) = Contact::find(&directories)? {
                return block_on(job(AdminClient::Remote(remote)));
            }
            let mut config = watchdog.time(|| stopped::config(&directories, &overrides, need))?;
            fit_threads(&mut config, Running::Command)?;
            let mut seams = Seams::default();
            // Warming goes on without a disk that is taken out.
            if need != Need::Room || config.disks.len() == 1 {
                seams.disk = watchdog.watch(seams.disk);
            }
            match open_engine(config, seams, None) {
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

/// Ends the process if a disk stalls. The directory loses no more by that than by `kill -9`.
fn watchdog(directories: &[PathBuf]) -> io::Result<Watchdog> {
    let shown = directories
        .iter()
        .map(|it| absolute(it).display().to_string());
    let shown = Vec::from_iter(shown).join(" or ");
    Watchdog::start(move |time| {
        let seconds = time.as_secs();
        super::output::remark(format_args!(
            "the disk of {shown} has not answered for {seconds} s"
        ));
        std::process::exit(1)
    })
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
