//! A temporary directory, and how `larder serve` is to be started in it.

use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use tempfile::TempDir;

use super::{Larder, Origin, Output, Process, larder_command, run, wrapped};

/// Used unless the test gives the same flag. Two workers, however many cores the machine has.
const DEFAULT_FLAGS: [(&str, &str); 3] = [
    ("--listen", "127.0.0.1:0"),
    ("--admin", "127.0.0.1:0"),
    ("--workers", "2"),
];

/// Every command runs in the directory, so the cache is at its default place, `cache`, and verbs
/// need no flag to find it. Clones share the directory.
#[derive(Clone)]
pub struct Setup {
    directory: Arc<TempDir>,
    flags: Vec<String>,
    defaults: Vec<(&'static str, &'static str)>,
    variables: Vec<(String, String)>,
}

impl Setup {
    pub fn new() -> Setup {
        // Not under /tmp, which may be in memory and have no page cache to speak of.
        let directory = TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        Setup {
            directory: Arc::new(directory),
            flags: Vec::new(),
            defaults: DEFAULT_FLAGS.to_vec(),
            variables: Vec::new(),
        }
    }

    pub fn origin(self, origin: &Origin) -> Setup {
        self.flags(["--origin", &origin.url()])
    }

    pub fn flags(mut self, flags: impl IntoIterator<Item = impl AsRef<str>>) -> Setup {
        for flag in flags {
            self.defaults.retain(|(name, _)| *name != flag.as_ref());
            self.flags.push(flag.as_ref().to_owned());
        }
        self
    }

    /// Drops a flag and its value: a default one, so that the config file can set it, or one that
    /// was given before.
    pub fn without(mut self, flag: &str) -> Setup {
        self.defaults.retain(|(name, _)| *name != flag);
        while let Some(at) = self.flags.iter().position(|given| given == flag) {
            self.flags.drain(at..at + 2);
        }
        self
    }

    /// Writes `larder.toml` and serves with it.
    pub fn config(self, text: impl AsRef<str>) -> Setup {
        self.write("larder.toml", text.as_ref());
        self.without("--config").flags(["--config", "larder.toml"])
    }

    /// A config of one route to `url`, with these further keys.
    pub fn route(self, url: &str, keys: &str) -> Setup {
        self.config(format!("[[route]]\norigin = '{url}'\n{keys}"))
    }

    /// For the daemon and for verbs.
    pub fn env(mut self, name: &str, value: &str) -> Setup {
        self.variables.push((name.to_owned(), value.to_owned()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn cache_dir(&self) -> PathBuf {
        self.path("cache")
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, contents).unwrap();
        path
    }

    /// `larder ARGUMENTS`, in the directory.
    pub fn command(&self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Command {
        let mut command = larder_command();
        command.current_dir(self.directory.path());
        command.envs(self.variables.iter().cloned());
        command.args(arguments.into_iter().map(|a| a.as_ref().to_owned()));
        command
    }

    /// Runs a verb to its end.
    #[track_caller]
    pub fn run(&self, arguments: impl IntoIterator<Item = impl AsRef<str>>) -> Output {
        run(&mut self.command(arguments))
    }

    pub fn serve_command(&self) -> Command {
        let mut command = self.command(["serve"]);
        let defaults = self.defaults.iter().flat_map(|(name, value)| [name, value]);
        command.args(&self.flags).args(defaults);
        command
    }

    #[track_caller]
    pub fn start(&self) -> Larder {
        Larder::adopt(self.clone(), Process::spawn(&mut self.serve_command()))
    }

    #[track_caller]
    pub fn start_under(&self, wrapper: &[&str]) -> Larder {
        let mut command = wrapped(wrapper, &self.serve_command());
        Larder::adopt(self.clone(), Process::spawn(&mut command))
    }

    #[track_caller]
    pub fn start_with_descriptors(&self, limit: usize) -> Larder {
        self.start_under(&[
            "sh",
            "-c",
            &format!("ulimit -n {limit} && exec \"$@\""),
            "sh",
        ])
    }

    /// Starts the daemon as systemd would: the socket is descriptor 3.
    #[track_caller]
    pub fn start_activated(&self, socket: &TcpListener) -> Larder {
        let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$@" 3<&0 </dev/null"#;
        let mut command = wrapped(&["sh", "-c", script, "sh"], &self.serve_command());
        let socket = OwnedFd::from(socket.try_clone().unwrap());
        Larder::adopt(
            self.clone(),
            Process::spawn_reading(&mut command, socket.into()),
        )
    }

    /// Runs a `serve` that is expected to refuse to start.
    #[track_caller]
    pub fn refusal(&self) -> Output {
        run(&mut self.serve_command())
    }
}
