//! `uv.lock`.

use serde::Deserialize;
use toml::Spanned;

use super::{
    Entry, FROM_GIT, FROM_PATH, FROM_URL, IN_WORKSPACE, Item, LineEnds, Registry, Unreadable,
    from_toml,
};
use crate::inspect::address::has_scheme;
use crate::warm::package::{Form, LockedFile, Package, pypi};

#[derive(Deserialize)]
struct Lock {
    version: u32,
    #[serde(default, alias = "distribution")]
    package: Vec<Locked>,
}

#[derive(Deserialize)]
struct Locked {
    name: Spanned<String>,
    #[serde(default)]
    version: String,
    source: toml::Table,
    sdist: Option<File>,
    #[serde(default)]
    wheels: Vec<File>,
}

#[derive(Deserialize)]
struct File {
    #[serde(default)]
    url: String,
    hash: Option<String>,
}

pub fn parse(text: &str) -> Result<Vec<Entry>, Unreadable> {
    let lines = LineEnds::of(text);
    let Lock { version, package } = from_toml(text, &lines)?;
    if version != 1 {
        return Err(Unreadable::whole(format!(
            "its version is {version}, and only 1 is read"
        )));
    }
    let mut entries = Vec::new();
    for locked in &package {
        let line = Some(lines.line_at(locked.name.span().start));
        let mut push = |item| entries.push(Entry { line, item });
        let item = item(locked, &mut push);
        push(item.unwrap_or_else(Item::Bad));
    }
    Ok(entries)
}

fn item(locked: &Locked, note: &mut impl FnMut(Item)) -> Result<Item, String> {
    let (name, source) = (locked.name.get_ref().clone(), &locked.source);
    let registry = source.get("registry").and_then(toml::Value::as_str);
    let Some(registry) = registry.filter(|registry| has_scheme(registry)) else {
        let whys = [
            ("git", FROM_GIT),
            ("url", FROM_URL),
            ("editable", IN_WORKSPACE),
            ("virtual", IN_WORKSPACE),
        ];
        let why = whys.into_iter().find(|(key, _)| source.contains_key(*key));
        return Ok(Item::LeftOut(name, why.map_or(FROM_PATH, |(_, why)| why)));
    };
    let mut files = Vec::new();
    for file in locked.sdist.iter().chain(&locked.wheels) {
        let name = pypi::file_name(&file.url);
        let hash = match file.hash.as_deref() {
            // uv records whatever the index offers.
            Some(hash) if hash.starts_with("md5:") || hash.starts_with("blake2b:") => {
                note(Item::Note(format!(
                    "{name} is not checked, since its hash is no SHA"
                )));
                None
            }
            hash => hash.map(str::parse).transpose()?,
        };
        files.push(LockedFile { name, hash });
    }
    if files.is_empty() {
        return Ok(Item::LeftOut(name, "locked with no file"));
    }
    let package = Package {
        name,
        version: locked.version.clone(),
        hashes: Vec::new(),
        form: Form::Python { files },
    };
    Ok(Item::Package(package, Registry::At(registry.to_owned())))
}
