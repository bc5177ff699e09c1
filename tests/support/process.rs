//! Child processes, whose output is collected and which never outlive their test.

use std::io::{Read, Write};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rustix::process::{Pid, kill_process};

use super::{Signal, eventually, wait_until};

/// The real binary, or the one that `LARDER_TEST_BINARY` names, with none of the caller's settings.
pub fn larder_command() -> Command {
    let binary = std::env::var_os("LARDER_TEST_BINARY");
    let binary = binary.unwrap_or(env!("CARGO_BIN_EXE_larder").into());
    let mut command = Command::new(std::path::absolute(binary).unwrap());
    for (name, _) in std::env::vars_os() {
        if name.as_encoded_bytes().starts_with(b"LARDER_") {
            command.env_remove(name);
        }
    }
    command
}

/// `command`, run by a program that takes it as its last arguments, as `env` does.
pub fn wrapped(wrapper: &[&str], command: &Command) -> Command {
    let mut wrapped = Command::new(wrapper[0]);
    wrapped.args(&wrapper[1..]);
    wrapped.arg(command.get_program()).args(command.get_args());
    if let Some(directory) = command.get_current_dir() {
        wrapped.current_dir(directory);
    }
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => wrapped.env(name, value),
            None => wrapped.env_remove(name),
        };
    }
    wrapped
}

/// Runs any program to its end.
#[track_caller]
pub fn run(command: &mut Command) -> Output {
    Process::spawn(command).wait()
}

#[derive(Debug)]
pub struct Output {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    #[track_caller]
    pub fn assert_success(&self) -> &Output {
        assert!(self.status.success(), "{self:#?}");
        self
    }

    /// Asserts a non-zero exit, not by a signal or a panic, whose stderr contains `cause`.
    #[track_caller]
    pub fn assert_failure(&self, cause: &str) -> &Output {
        let has_failed = self
            .status
            .code()
            .is_some_and(|code| !matches!(code, 0 | 101));
        assert!(
            has_failed && self.stderr.contains(cause),
            "no {cause:?} in {self:#?}"
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

/// Killed when dropped. If the test is failing, its stderr is shown.
pub struct Process {
    child: Child,
    stdout: Collector,
    stderr: Collector,
}

impl Process {
    #[track_caller]
    pub fn spawn(command: &mut Command) -> Process {
        Process::spawn_with_input(command, "")
    }

    #[track_caller]
    pub fn spawn_with_input(command: &mut Command, input: impl Into<Vec<u8>>) -> Process {
        let mut process = Process::spawn_reading(command, Stdio::piped());
        let (mut stdin, input) = (process.child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        process
    }

    #[track_caller]
    pub fn spawn_reading(command: &mut Command, stdin: Stdio) -> Process {
        command.stdin(stdin).stdout(Stdio::piped());
        let mut child = match command.stderr(Stdio::piped()).spawn() {
            Ok(child) => child,
            Err(error) => panic!("cannot run {:?}: {error}", command.get_program()),
        };
        Process {
            stdout: Collector::start(child.stdout.take().unwrap()),
            stderr: Collector::start(child.stderr.take().unwrap()),
            child,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn stdout(&self) -> String {
        self.stdout.text()
    }

    pub fn stderr(&self) -> String {
        self.stderr.text()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    #[track_caller]
    pub fn wait(&mut self) -> Output {
        let status = eventually("the process to exit", || self.child.try_wait().unwrap());
        wait_until("the end of its output", || {
            self.stdout.thread.is_finished() && self.stderr.thread.is_finished()
        });
        Output {
            status,
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }

    /// By `write` and `sendfile`. The kernel does not count `send` and `sendmsg`.
    pub fn bytes_written(&self) -> u64 {
        let counts = std::fs::read_to_string(format!("/proc/{}/io", self.id())).unwrap();
        let written = counts.lines().find_map(|line| line.strip_prefix("wchar: "));
        written.unwrap().parse().unwrap()
    }

    /// A size from `/proc/PID/status`, such as `VmRSS`, in bytes.
    pub fn memory(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace()
            .nth(1)
            .unwrap()
            .parse::<u64>()
            .unwrap()
            << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            eprintln!("--- stderr of process {}:\n{}", self.id(), self.stderr());
        }
    }
}

struct Collector {
    bytes: Arc<Mutex<Vec<u8>>>,
    thread: JoinHandle<()>,
}

impl Collector {
    fn start(mut pipe: impl Read + Send + 'static) -> Collector {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let collected = Arc::clone(&bytes);
        let thread = thread::spawn(move || {
            let mut piece = [0; 16 << 10];
            while let Ok(count @ 1..) = pipe.read(&mut piece) {
                collected.lock().extend_from_slice(&piece[..count]);
            }
        });
        Collector { bytes, thread }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }
}
