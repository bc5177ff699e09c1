//! `package-lock.json` and `npm-shrinkwrap.json`, in versions 1 to 3.

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;

use super::{Entry, IN_WORKSPACE, Item, LineEnds, Registry, Unreadable, why_elsewhere};
use crate::inspect::address::has_scheme;
use crate::warm::package::{Form, Hash, Package};

/// A key that is borrowed from the text, as all but odd ones are, knows where it stands.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lock<'a> {
    lockfile_version: u32,
    #[serde(borrow)]
    packages: Option<BTreeMap<Key<'a>, Installed>>,
    #[serde(borrow, default)]
    dependencies: BTreeMap<Key<'a>, Dependency<'a>>,
}

/// From version 2, by its place in `node_modules`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Installed {
    name: Option<String>,
    version: Option<String>,
    /// Old versions of npm wrote `false` for none.
    resolved: Value,
    integrity: Option<String>,
    link: bool,
    in_bundle: bool,
}

/// In version 1, by its name.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Dependency<'a> {
    version: String,
    resolved: Value,
    integrity: Option<String>,
    bundled: bool,
    #[serde(borrow)]
    dependencies: BTreeMap<Key<'a>, Dependency<'a>>,
}

pub fn parse(text: &str) -> Result<Vec<Entry>, Unreadable> {
    let lock: Lock = serde_json::from_str(text).map_err(|error| Unreadable {
        line: Some(error.line() as u64),
        cause: error
            .to_string()
            .replace(&format!(" at line {} ", error.line()), " at "),
    })?;
    if let version @ 4.. = lock.lockfile_version {
        return Err(Unreadable::whole(format!(
            "its version is {version}, and only 1 to 3 are read"
        )));
    }
    let (lines, mut entries) = (LineEnds::of(text), Vec::new());
    let mut push = |Key(key): &Key, item: Option<Item>| {
        let offset = key.as_ptr().addr().wrapping_sub(text.as_ptr().addr());
        let line = (offset < text.len()).then(|| lines.line_at(offset));
        entries.extend(item.map(|item| Entry { line, item }));
    };
    if let Some(packages) = &lock.packages {
        packages
            .iter()
            .for_each(|(place, it)| push(place, installed(&place.0, it)));
    } else {
        let mut unread = Vec::from_iter(&lock.dependencies);
        while let Some((name, it)) = unread.pop() {
            push(name, dependency(&name.0, it));
            unread.extend(&it.dependencies);
        }
    }
    Ok(entries)
}

/// None for the project's own directories, and for what comes inside another package.
fn installed(place: &str, it: &Installed) -> Option<Item> {
    let (_, directory) = place.rsplit_once("node_modules/")?;
    let (name, resolved) = (
        it.name.as_deref().unwrap_or(directory),
        it.resolved.as_str(),
    );
    match (&it.version, resolved) {
        _ if it.link => Some(Item::LeftOut(name.to_owned(), IN_WORKSPACE)),
        (_, None) if it.in_bundle => None,
        (Some(version), _) => Some(item(name, version, resolved, it.integrity.as_deref())),
        (None, Some(location)) => Some(Item::LeftOut(name.to_owned(), why_elsewhere(location))),
        // npm leaves such a stub for an optional package that it could not get.
        (None, None) => Some(Item::LeftOut(name.to_owned(), "locked with no version")),
    }
}

fn dependency(name: &str, it: &Dependency) -> Option<Item> {
    let (resolved, integrity) = (it.resolved.as_str(), it.integrity.as_deref());
    let alias = it
        .version
        .strip_prefix("npm:")
        .and_then(|it| it.rsplit_once('@'));
    Some(match alias.unwrap_or((name, &it.version)) {
        _ if it.bundled && resolved.is_none() => return None,
        (name, version) if version.contains(':') => {
            Item::LeftOut(name.to_owned(), why_elsewhere(version))
        }
        (name, version) => item(name, version, resolved, integrity),
    })
}

pub(super) fn item(
    name: &str,
    version: &str,
    tarball: Option<&str>,
    integrity: Option<&str>,
) -> Item {
    let usual = |url: &str| {
        let url = url.replace("%2f", "/").replace("%2F", "/");
        Some(url.split_once(&format!("/{name}/-/"))?.0.to_owned())
    };
    let (registry, at_usual_path) = match tarball {
        None => (Registry::Default, true),
        Some(location) if !has_scheme(location) => {
            return Item::LeftOut(name.to_owned(), why_elsewhere(location));
        }
        // The lockfile was made through a mirror.
        Some(url) if let Some((base, _)) = url.split_once("/_files/") => {
            (Registry::At(base.to_owned()), false)
        }
        Some(url) if let Some(base) = usual(url) => (Registry::At(base), true),
        Some(url) => (Registry::File(url.to_owned()), false),
    };
    let package = |hashes| Package {
        name: name.to_owned(),
        version: version.to_owned(),
        hashes,
        form: Form::Npm { at_usual_path },
    };
    let hashes = Hash::from_integrity(integrity.unwrap_or_default());
    hashes.map_or_else(Item::Bad, |hashes| Item::Package(package(hashes), registry))
}
