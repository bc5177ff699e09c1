//! `pnpm-lock.yaml`, in versions 6 and 9.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_saphyr::Spanned;

use super::{Entry, FROM_GIT, FROM_PATH, IN_WORKSPACE, Item, Unreadable, npm, why_elsewhere};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Header {
    lockfile_version: String,
}

/// In version 6, a project with no workspace has its dependencies at the top.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Project {
    dependencies: Option<Dependencies>,
    dev_dependencies: Option<Dependencies>,
    optional_dependencies: Option<Dependencies>,
    importers: Option<BTreeMap<String, Project>>,
    packages: Option<BTreeMap<String, Locked>>,
}

type Dependencies = BTreeMap<String, Dependency>;

#[derive(Deserialize)]
struct Dependency {
    version: Spanned<String>,
}

#[derive(Deserialize)]
struct Locked {
    resolution: Spanned<Resolution>,
    name: Option<String>,
    version: Option<String>,
}

#[derive(Deserialize)]
struct Resolution {
    integrity: Option<String>,
    tarball: Option<String>,
    #[serde(rename = "type")]
    kind: Option<String>,
}

/// A lockfile may start with a document for pnpm's own packages.
fn documents<T: serde::de::DeserializeOwned>(text: &str) -> Result<Vec<T>, Unreadable> {
    // The text's own limit is the only one, but aliases, which pnpm does not write, keep theirs.
    let options = serde_saphyr::options! {
        with_snippet: false,
        budget: serde_saphyr::budget! {
            max_events: usize::MAX,
            max_nodes: usize::MAX,
        },
    };
    serde_saphyr::from_multiple_with_options(text, options).map_err(|error| Unreadable {
        line: error.location().map(|place| place.line()),
        cause: error.to_string(),
    })
}

pub fn parse(text: &str) -> Result<Vec<Entry>, Unreadable> {
    for Header {
        lockfile_version: version,
    } in documents(text)?
    {
        if !matches!(version.split('.').next(), Some("6" | "9")) {
            let cause = format!(
                "its version is {version}, and only 6 and 9 are read; `pnpm install` updates it"
            );
            return Err(Unreadable::whole(cause));
        }
    }
    let (mut projects, mut entries) = (documents::<Project>(text)?, Vec::new());
    while let Some(project) = projects.pop() {
        let groups = [
            project.dependencies,
            project.dev_dependencies,
            project.optional_dependencies,
        ];
        for (name, Dependency { version }) in groups.into_iter().flatten().flatten() {
            entries.extend(version.value.starts_with("link:").then(|| Entry {
                line: Some(version.referenced.line()),
                item: Item::LeftOut(name, IN_WORKSPACE),
            }));
        }
        entries.extend(
            project
                .packages
                .iter()
                .flatten()
                .map(|(key, locked)| Entry {
                    line: Some(locked.resolution.referenced.line()),
                    item: item(key, locked),
                }),
        );
        projects.extend(
            project
                .importers
                .into_iter()
                .flat_map(BTreeMap::into_values),
        );
    }
    Ok(entries)
}

/// A key is `NAME@VERSION`. In version 6 a slash comes first, and the peers' versions follow in brackets.
fn item(key: &str, locked: &Locked) -> Item {
    let key = key
        .trim_start_matches('/')
        .split('(')
        .next()
        .unwrap_or_default();
    let at = key.match_indices('@').map(|(at, _)| at).find(|&at| at > 0);
    let (name, reference) = at.map_or((key, ""), |at| (&key[..at], &key[at + 1..]));
    let name = locked.name.as_deref().unwrap_or(name);
    let Resolution {
        integrity,
        tarball,
        kind,
    } = &locked.resolution.value;
    let why = match kind.as_deref() {
        Some("git") => FROM_GIT,
        Some("directory") => FROM_PATH,
        Some(_) => "not from a registry",
        None if reference.contains(':') => why_elsewhere(reference),
        None => {
            let version = locked.version.as_deref().unwrap_or(reference);
            return npm::item(name, version, tarball.as_deref(), integrity.as_deref());
        }
    };
    Item::LeftOut(name.to_owned(), why)
}
