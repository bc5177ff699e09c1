//! Lockfiles. One file a format, each a pure function from its text to [`Entry`]s.

mod cargo;
mod go;
mod npm;
mod pnpm;
mod requirements;
#[cfg(test)]
mod tests;
mod uv;

use std::path::Path;

use serde::de::DeserializeOwned;

use super::Stop;
use crate::inspect::address;
use crate::warm::package::Package;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Lockfile {
    Npm,
    Pnpm,
    Uv,
    Requirements,
    Cargo,
    GoSum,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub line: Option<u64>,
    pub item: Item,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Item {
    Package(Package, Registry),
    /// Its name, and why no mirror can serve it.
    LeftOut(String, &'static str),
    /// A requirement that does not say which version. Another line may.
    Unpinned(String),
    /// A further file of requirements.
    Include {
        path: String,
        is_constraints: bool,
    },
    /// Where all the requirements come from.
    IndexUrl(String),
    Note(String),
    Bad(String),
}

/// Where a lockfile says that a package came from.
#[derive(Clone, Debug, PartialEq)]
pub enum Registry {
    /// Whichever the client is set to use.
    Default,
    At(String),
    /// A file's URL, which is laid out like no registry's.
    File(String),
}

const FROM_GIT: &str = "from git";
const FROM_PATH: &str = "from a path";
const FROM_URL: &str = "from a URL";
const IN_WORKSPACE: &str = "in the workspace";

/// Why a file cannot be read at all.
#[derive(Debug, PartialEq)]
pub struct Unreadable {
    pub line: Option<u64>,
    pub cause: String,
}

impl Unreadable {
    fn whole(cause: String) -> Unreadable {
        Unreadable { line: None, cause }
    }
}

impl Lockfile {
    /// By its first lines. Only requirements, which have no mark of their own, also go by `name`.
    pub(super) fn detect(name: &str, head: &[u8]) -> Result<Option<Lockfile>, Stop> {
        let text = String::from_utf8_lossy(head);
        let text = address::trim(&text);
        let lines = || text.split(['\n', '\r']).map(str::trim);
        let has = |start: &str| lines().any(|line| line.starts_with(start));
        let has_key =
            |key| lines().any(|line| line.split_once('=').is_some_and(|it| it.0.trim() == key));
        let name = Path::new(name).file_name().unwrap_or_default();
        let name = name.to_string_lossy().to_ascii_lowercase();
        let is_named_so =
            name.contains("requirements") && (name.ends_with(".txt") || name.ends_with(".in"));
        Ok(Some(if text.contains("\"lockfileVersion\"") {
            Lockfile::Npm
        } else if has("lockfileVersion:") {
            Lockfile::Pnpm
        } else if has("# yarn lockfile") || has("__metadata:") {
            return Err(Stop::unreadable(
                "yarn.lock is not read; install once through the mirror instead",
            ));
        } else if has("[[package]]") && has_key("description") || has("[[packages]]") {
            return Err(Stop::unreadable(
                "this kind of lockfile is not read; export it as requirements.txt",
            ));
        } else if has("[project]")
            || has("[package]")
            || has("[workspace]")
            || has("module ") && has("go 1.")
        {
            return Err(Stop::unreadable(
                "this is a project's manifest; give its lockfile",
            ));
        } else if has_key("requires-python") || has("source = {") {
            Lockfile::Uv
        } else if has("[[package]]") {
            Lockfile::Cargo
        } else if lines().any(go::is_line) {
            Lockfile::GoSum
        } else if lines().any(requirements::is_pin)
            || !lines().any(address::looks_like_address)
                && (is_named_so || lines().any(requirements::is_line))
        {
            Lockfile::Requirements
        } else {
            return Ok(None);
        }))
    }

    pub fn parse(self, text: &str) -> Result<Vec<Entry>, Unreadable> {
        let text = &text.replace("\r\n", "\n").replace('\r', "\n");
        let mut entries = match self {
            Lockfile::Npm => npm::parse(text)?,
            Lockfile::Pnpm => pnpm::parse(text)?,
            Lockfile::Uv => uv::parse(text)?,
            Lockfile::Requirements => requirements::parse(text),
            Lockfile::Cargo => cargo::parse(text)?,
            Lockfile::GoSum => go::parse(text),
        };
        for entry in &mut entries {
            if let Item::Package(package, _) = &entry.item
                && let Err(cause) = package.validate()
            {
                entry.item = Item::Bad(cause);
            }
        }
        entries.sort_by_key(|entry| entry.line);
        Ok(entries)
    }
}

/// Turns offsets in a text into line numbers.
struct LineEnds(Vec<usize>);

impl LineEnds {
    fn of(text: &str) -> LineEnds {
        LineEnds(memchr::memchr_iter(b'\n', text.as_bytes()).collect())
    }

    fn line_at(&self, offset: usize) -> u64 {
        self.0.partition_point(|&end| end < offset) as u64 + 1
    }
}

fn from_toml<T: DeserializeOwned>(text: &str, lines: &LineEnds) -> Result<T, Unreadable> {
    toml::from_str(text).map_err(|error| Unreadable {
        line: error.span().map(|span| lines.line_at(span.start)),
        cause: error.message().to_owned(),
    })
}

/// Why no mirror serves a location that is not a registry's.
fn why_elsewhere(location: &str) -> &'static str {
    let scheme = location.split_once(':').map_or("", |(scheme, _)| scheme);
    match scheme {
        "http" | "https" => FROM_URL,
        "link" | "workspace" => IN_WORKSPACE,
        "ssh" | "bitbucket" => FROM_GIT,
        _ if scheme.starts_with("git") => FROM_GIT,
        _ if scheme.contains('+') => FROM_URL,
        _ => FROM_PATH,
    }
}
