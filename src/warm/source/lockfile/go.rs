//! `go.sum` and `go.work.sum`.

use super::{Entry, Item, Registry};
use crate::inspect::address::{excerpt, trim};
use crate::warm::package::{Form, Package};

fn fields(line: &str) -> Option<[&str; 3]> {
    let fields: [&str; 3] = Vec::from_iter(line.split_whitespace().take(4))
        .try_into()
        .ok()?;
    (fields[1].starts_with('v') && fields[2].starts_with("h1:")).then_some(fields)
}

pub fn is_line(line: &str) -> bool {
    fields(line).is_some()
}

pub fn parse(text: &str) -> Vec<Entry> {
    let lines = (1..)
        .zip(text.lines().map(trim))
        .filter(|(_, line)| !line.is_empty());
    let entry = |(number, line)| Entry {
        line: Some(number),
        item: item(line).unwrap_or_else(Item::Bad),
    };
    lines.map(entry).collect()
}

fn item(line: &str) -> Result<Item, String> {
    let [module, version, hash] = fields(line).ok_or_else(|| {
        format!(
            "{:?} is not a module, a version and an h1: hash",
            excerpt(line)
        )
    })?;
    let (version, form) = match version.strip_suffix("/go.mod") {
        Some(version) => (version, Form::GoMod),
        None => (version, Form::GoModule),
    };
    let package = Package {
        name: module.to_owned(),
        version: version.to_owned(),
        hashes: vec![hash.parse()?],
        form,
    };
    Ok(Item::Package(package, Registry::Default))
}
