//! A reader's terminal in an empty directory, into which a guide is typed.
//!
//! A `toml` block is saved under the name in its first line. In a `console` block, the lines
//! after a command are its output: `...` stands for any text, and times may differ.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;

use regex::{Captures, Regex};

use super::PROJECT;
use super::page::Page;
use crate::support::*;

/// Commands that only look at what the daemon publishes a moment after a response.
const OBSERVERS: [&str; 3] = ["larder stats", "larder ls", "grep "];

pub struct Terminal {
    /// By program, as `kill %larder` names them. They end before their directory goes.
    jobs: HashMap<String, Process>,
    setup: Setup,
    /// By the port that the guides use.
    ports: HashMap<&'static str, Port>,
    /// What a guide tells the reader to replace, and what stands for it here.
    substitutes: Vec<(&'static str, String)>,
}

impl Terminal {
    pub fn new(substitutes: impl Into<Vec<(&'static str, String)>>) -> Terminal {
        let setup = Setup::new();
        setup.write(".shell/state", "");
        let larder = setup.path(".shell/larder");
        std::os::unix::fs::symlink(larder_command().get_program(), larder).unwrap();
        let ports = ["8080", "9000", "9180"].map(|port| (port, Port::reserve()));
        Terminal {
            jobs: HashMap::new(),
            setup,
            ports: ports.into(),
            substitutes: substitutes.into(),
        }
    }

    pub fn follow(mut self, guide: &str) {
        let path = Path::new(PROJECT).join(format!("docs/guides/{guide}.md"));
        for block in Page::read(&path).blocks {
            let (place, text) = (&block.place, self.localised(&block.text));
            match block.language.as_str() {
                "toml" => {
                    require_loopback(&text);
                    let name = text.lines().next().and_then(|it| it.strip_prefix("# "));
                    self.setup.write(name.expect(place), &text);
                }
                "console" => {
                    for step in format!("\n{text}").split("\n$ ").skip(1) {
                        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
                        println!("{place}: {command}");
                        self.enter(command, shown);
                    }
                }
                _ => panic!("nothing tests the block at {place}"),
            }
        }
        assert!(self.jobs.is_empty(), "{guide} leaves a server running");
    }

    fn enter(&mut self, command: &str, shown: &str) {
        require_loopback(command);
        if let Some(jobs) = command.strip_prefix("kill %") {
            for program in jobs.trim_end_matches("; wait").split(" %") {
                let mut job = self.jobs.remove(program).expect(command);
                job.signal(Signal::TERM);
                job.wait();
            }
        } else if let Some(server) = command.strip_suffix(" &") {
            let job = Process::spawn(&mut self.shell(&format!("exec {server}")));
            await_output(shown, || job.stdout());
            let program = server.split(' ').next().unwrap();
            self.jobs.insert(program.to_owned(), job);
        } else if OBSERVERS.iter().any(|start| command.starts_with(start)) {
            await_output(shown, || run(&mut self.shell(command)).stdout);
        } else {
            let output = run(&mut self.shell(command));
            let printed = &output.assert_success().stdout;
            assert!(is_shown(printed, shown), "it printed:\n{printed}");
        }
    }

    /// Each command has a shell of its own, which inherits the last one's variables and functions.
    fn shell(&self, command: &str) -> Command {
        let script = format!(
            "exec 2>&1; source .shell/state; \
             trap '{{ declare -px; declare -f; }} >.shell/state' EXIT; {command}"
        );
        let (own, others) = (self.setup.path(".shell"), std::env::var("PATH").unwrap());
        let mut shell = Command::new("bash");
        shell
            .args(["-c", &script])
            .current_dir(self.setup.path(""))
            .env_clear()
            .env("PATH", format!("{}:{others}", own.display()))
            .env("HOME", own)
            .env("LARDER_LISTEN", self.ports["8080"].address().to_string())
            .env("LARDER_ADMIN", self.ports["9180"].address().to_string())
            // Until the guide names an index, pip has none that answers.
            .env("PIP_INDEX_URL", self.ports["9000"].url())
            .env("PIP_CONFIG_FILE", "/dev/null")
            .env("PIP_DISABLE_PIP_VERSION_CHECK", "1")
            .env("PYTHONUNBUFFERED", "1");
        shell
    }

    fn localised(&self, text: &str) -> String {
        let own_port = |number: &Captures| match self.ports.get(&number[0]) {
            Some(port) => port.address().port().to_string(),
            None => number[0].to_owned(),
        };
        let text = Regex::new("[0-9]+").unwrap().replace_all(text, own_port);
        let substitutes = self.substitutes.iter();
        substitutes.fold(text.into_owned(), |text, (example, own)| {
            text.replace(example, own)
        })
    }
}

/// Keeps a guide from reaching any server but the test's own. A sitemap only names its links.
fn require_loopback(text: &str) {
    for (start, _) in text.match_indices("://") {
        let is_own = text[start..].starts_with("://127.0.0.1:");
        let is_link = text[..start].ends_with("<loc>https");
        assert!(is_own || is_link, "{text} names another server");
    }
}

fn await_output(shown: &str, mut output: impl FnMut() -> String) {
    let mut last = String::new();
    wait_until(shown, || {
        let printed = output();
        if printed != last {
            println!("{printed}");
        }
        last = printed;
        is_shown(&last, shown)
    });
}

fn is_shown(printed: &str, shown: &str) -> bool {
    let time = Regex::new("ttl=[0-9]+|[0-9.]+ (µs|ms|s|min)(?-u:\\b)").unwrap();
    let normalised = |text: &str| {
        let text = time.replace_all(text, "TIME");
        text.split_whitespace().collect::<Vec<_>>().join(" ")
    };
    let parts: Vec<_> = (normalised(shown).split("..."))
        .map(|part| regex::escape(part.trim()))
        .collect();
    let pattern = Regex::new(&format!("^{}$", parts.join(".*"))).unwrap();
    pattern.is_match(&normalised(printed))
}

#[test]
fn output_may_differ_only_in_times_and_where_it_is_left_out() {
    assert!(is_shown("hit;  ttl=59\r\n", "hit; ttl=60"));
    assert!(is_shown("a\nb\nin 12 ms\n", "a\n...\nin 0.1 s"));
    assert!(!is_shown("2 stored", "1 stored"));
    assert!(!is_shown("a\nb\n", "a"));
    assert!(!is_shown("an error", ""));
}
