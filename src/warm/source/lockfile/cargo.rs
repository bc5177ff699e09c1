//! `Cargo.lock`, in versions 1 to 4.

use std::collections::HashMap;

use serde::Deserialize;
use toml::Spanned;

use super::{Entry, IN_WORKSPACE, Item, LineEnds, Registry, Unreadable, from_toml, why_elsewhere};
use crate::warm::package::{Form, Package};

/// How cargo names its default registry, whichever source replaces it.
const DEFAULT_INDEX: &str = "/crates.io-index";

#[derive(Deserialize)]
struct Lock {
    #[serde(default)]
    package: Vec<Locked>,
    /// Where version 1 has the checksums.
    #[serde(default)]
    metadata: HashMap<String, String>,
}

#[derive(Deserialize)]
struct Locked {
    name: Spanned<String>,
    version: String,
    source: Option<String>,
    checksum: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Entry>, Unreadable> {
    let lines = LineEnds::of(text);
    let lock: Lock = from_toml(text, &lines)?;
    let entry = |locked: &Locked| Entry {
        line: Some(lines.line_at(locked.name.span().start)),
        item: item(locked, &lock.metadata).unwrap_or_else(Item::Bad),
    };
    Ok(lock.package.iter().map(entry).collect())
}

fn item(locked: &Locked, metadata: &HashMap<String, String>) -> Result<Item, String> {
    let (name, version) = (locked.name.get_ref().clone(), locked.version.clone());
    let Some(source) = &locked.source else {
        return Ok(Item::LeftOut(name, IN_WORKSPACE));
    };
    let registry = match source.split_once('+') {
        Some(("registry", index)) if index.ends_with(DEFAULT_INDEX) => Registry::Default,
        Some(("registry" | "sparse", index)) => Registry::At(index.to_owned()),
        _ => return Ok(Item::LeftOut(name, why_elsewhere(source))),
    };
    let checksum = (locked.checksum.as_ref())
        .or_else(|| metadata.get(&format!("checksum {name} {version} ({source})")))
        .filter(|checksum| *checksum != "<none>");
    let hash = checksum.map(|checksum| format!("sha256:{checksum}").parse());
    let package = Package {
        name,
        version,
        hashes: Vec::from_iter(hash.transpose()?),
        form: Form::Crate,
    };
    Ok(Item::Package(package, registry))
}
