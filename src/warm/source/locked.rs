//! Reads a lockfile with the files that it includes, and gives each package its mirror.

use std::collections::HashSet;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::choice::{Choice, Mirrors};
use super::lockfile::{Entry, Item, Lockfile, Registry, Unreadable};
use super::text::Text;
use super::{SourceLine, Stop, UrlSink};
use crate::inspect::address::{excerpt, has_scheme};
use crate::warm::package::Package;

/// A parsed lockfile takes several times its size in memory.
const LOCKFILE_LIMIT: usize = 64 << 20;
const INCLUDE_DEPTH_LIMIT: usize = 32;

/// A line of one of the files.
pub struct Place {
    source: Rc<str>,
    line: Option<u64>,
}

impl Place {
    pub fn as_line(&self) -> SourceLine<'_> {
        SourceLine {
            source: &self.source,
            line: self.line,
        }
    }
}

/// A package, and the name of its mirror.
pub type Served<'a> = (Place, &'a str, Package);

/// What is not served is told to `sink`.
pub fn read<'a>(
    name: &str,
    format: Lockfile,
    text: Text,
    mirrors: &'a Mirrors,
    sink: &mut dyn UrlSink,
) -> Result<Vec<Served<'a>>, Stop> {
    let mut files = Files {
        sink,
        packages: Vec::new(),
        unpinned: Vec::new(),
        index_url: None,
        seen: HashSet::from_iter(Path::new(name).canonicalize()),
    };
    files.read(name, format, text, 0, false)?;
    let Files {
        sink,
        mut packages,
        unpinned,
        index_url,
        ..
    } = files;

    let pinned: HashSet<_> = packages.iter().map(|(_, it, _)| &it.name).collect();
    for (place, name) in unpinned.iter().filter(|(_, name)| !pinned.contains(name)) {
        let cause = format!(
            "{name} is not pinned with ==; `pip-compile` or `uv pip compile` pins it and its dependencies"
        );
        sink.fault(place.as_line(), &cause);
    }
    if let Some(url) = index_url {
        packages
            .iter_mut()
            .for_each(|(.., registry)| *registry = Registry::At(url.clone()));
    }
    let Some((_, first, _)) = packages.first() else {
        return Ok(Vec::new());
    };
    let mirrors = mirrors.of_kind(first.kind()).map_err(Stop::unreadable)?;
    let choice = Choice::new(mirrors, packages.iter().map(|(.., registry)| registry));
    if let Some(assumption) = choice.assumption() {
        sink.note(SourceLine::whole(name), &assumption);
    }
    let mut served = Vec::new();
    for (place, package, registry) in packages {
        match choice.mirror(&registry).map_err(Stop::unreadable)? {
            Ok(mirror) => served.push((place, &mirror.name[..], package)),
            Err(why) => sink.left_out(place.as_line(), &package.name, &why),
        }
    }
    Ok(served)
}

struct Files<'a> {
    sink: &'a mut dyn UrlSink,
    packages: Vec<(Place, Package, Registry)>,
    unpinned: Vec<(Place, String)>,
    index_url: Option<String>,
    seen: HashSet<PathBuf>,
}

impl Files<'_> {
    fn read(
        &mut self,
        name: &str,
        format: Lockfile,
        text: Text,
        depth: usize,
        is_constraints: bool,
    ) -> Result<(), Stop> {
        let entries = match format.parse(&text.at_most(LOCKFILE_LIMIT)?.whole()?) {
            Ok(entries) => entries,
            Err(Unreadable { line, cause }) => {
                self.sink.fault(SourceLine { source: name, line }, &cause);
                return Ok(());
            }
        };
        let source = Rc::<str>::from(name);
        for Entry { line, item } in entries {
            let place = Place {
                source: source.clone(),
                line,
            };
            match item {
                Item::Package(package, registry) => self.packages.push((place, package, registry)),
                Item::LeftOut(name, why) => {
                    self.sink.left_out(place.as_line(), &excerpt(&name), why)
                }
                // A constraint installs nothing.
                Item::Unpinned(_) if is_constraints => {}
                Item::Unpinned(name) => self.unpinned.push((place, name)),
                Item::IndexUrl(url) => self.index_url = Some(url),
                Item::Note(note) => self.sink.note(place.as_line(), &note),
                Item::Bad(cause) => self.sink.fault(place.as_line(), &cause),
                Item::Include {
                    path,
                    is_constraints,
                } => {
                    if let Err(cause) = self.include(name, &path, depth + 1, is_constraints) {
                        self.sink.fault(place.as_line(), &cause);
                    }
                }
            }
        }
        Ok(())
    }

    fn include(
        &mut self,
        parent: &str,
        path: &str,
        depth: usize,
        is_constraints: bool,
    ) -> Result<(), String> {
        if has_scheme(path) {
            return Err(
                "a file at a URL is not included; download it, and give its path".to_owned(),
            );
        }
        if depth > INCLUDE_DEPTH_LIMIT {
            return Err(format!(
                "files are included over {INCLUDE_DEPTH_LIMIT} deep"
            ));
        }
        let path = Path::new(parent)
            .parent()
            .unwrap_or(Path::new(""))
            .join(path);
        let name = path.to_string_lossy();
        let mut read = || {
            // A device or a pipe might never end.
            if !path.metadata()?.is_file() {
                return Err(Stop::unreadable("this is not a file"));
            }
            if self.seen.insert(path.canonicalize()?) {
                let text = Text::open(File::open(&path)?)?;
                self.read(&name, Lockfile::Requirements, text, depth, is_constraints)?;
            }
            Ok(())
        };
        match read() {
            Err(Stop::Unreadable { cause, .. }) => Err(format!("{name}: {cause}")),
            _ => Ok(()),
        }
    }
}
