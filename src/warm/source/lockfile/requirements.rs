//! pip's requirements files. Markers are not evaluated: every line is taken, for any platform.

use pep440_rs::{Operator, VersionSpecifiers};

use super::{Entry, FROM_PATH, Item, Registry, why_elsewhere};
use crate::inspect::address::{excerpt, trim};
use crate::mirror::normalised_project;
use crate::warm::package::{Form, Package, pypi};

/// Options that have no bearing on which files there are.
const SWITCHES: [&str; 4] = ["--pre", "--prefer-binary", "--require-hashes", "--no-index"];
const SETTINGS: [&str; 10] = [
    "--no-binary",
    "--only-binary",
    "--all-releases",
    "--only-final",
    "--trusted-host",
    "--use-feature",
    "--config-settings",
    "-C",
    "--global-option",
    "--install-option",
];
const ARCHIVES: [&str; 4] = [".whl", ".zip", ".tar.gz", ".tar.bz2"];

/// Whether this is surely a line of requirements.
pub fn is_pin(line: &str) -> bool {
    let line = line.trim_end_matches('\\');
    line.contains("==") && matches!(&items(without_comment(line))[..], [Item::Package(..)])
}

/// Whether it may be one: an option, or a name with versions.
pub fn is_line(line: &str) -> bool {
    match &items(without_comment(line))[..] {
        [Item::Include { .. } | Item::IndexUrl(_), ..] => true,
        [Item::Unpinned(_)] => line.contains(['=', '<', '>']),
        _ => false,
    }
}

/// Splits a line before the first word that starts with `mark`.
fn split_before(line: &str, mark: char) -> (&str, &str) {
    let starts_word = |&at: &usize| {
        line[..at]
            .chars()
            .next_back()
            .is_none_or(char::is_whitespace)
    };
    let found = line.match_indices(mark).map(|(at, _)| at).find(starts_word);
    line.split_at(found.unwrap_or(line.len()))
}

fn without_comment(line: &str) -> &str {
    trim(split_before(line, '#').0)
}

pub fn parse(text: &str) -> Vec<Entry> {
    let (mut entries, mut lines) = (Vec::new(), (1..).zip(text.lines()));
    while let Some((number, mut part)) = lines.next() {
        let mut joined = String::new();
        while let Some(start) = part
            .trim_end()
            .strip_suffix('\\')
            .filter(|_| !trim(part).starts_with('#'))
        {
            joined.push_str(start);
            part = lines.next().map_or("", |(_, next)| next);
        }
        joined.push_str(if trim(part).starts_with('#') {
            ""
        } else {
            part
        });
        let line = Some(number);
        entries.extend(
            items(without_comment(&joined))
                .into_iter()
                .map(|item| Entry { line, item }),
        );
    }
    entries
}

fn items(line: &str) -> Vec<Item> {
    try_items(line).unwrap_or_else(|cause| vec![Item::Bad(cause)])
}

/// A line is a requirement, options, or the one and then the others.
fn try_items(line: &str) -> Result<Vec<Item>, String> {
    let (requirement, options) = split_before(line, '-');
    let mut words = shlex::split(options)
        .ok_or("a quotation is not closed")?
        .into_iter();
    let (mut items, mut hashes) = (Vec::new(), Vec::new());
    while let Some(word) = words.next() {
        let (option, attached) = match word.split_at_checked(2) {
            Some(("--", _)) => word.split_once('=').unwrap_or((&word, "")),
            halves => halves.unwrap_or((&word, "")),
        };
        if SWITCHES.contains(&option) {
            continue;
        }
        let mut value = || {
            let attached = Some(attached.to_owned()).filter(|it| !it.is_empty());
            attached
                .or_else(|| words.next())
                .ok_or_else(|| format!("{option} needs a value"))
        };
        match option {
            "--hash" => hashes.push(value()?.parse()?),
            "-r" | "--requirement" | "-c" | "--constraint" => items.push(Item::Include {
                path: value()?,
                is_constraints: matches!(option, "-c" | "--constraint"),
            }),
            "-i" | "--index-url" => items.push(Item::IndexUrl(value()?)),
            "-e" | "--editable" => items.push(elsewhere(&value()?)),
            "--extra-index-url" | "-f" | "--find-links" => {
                value()?;
                items.push(Item::Note(format!(
                    "{option} is not followed: every package is asked of one mirror"
                )));
            }
            _ if SETTINGS.contains(&option) => drop(value()?),
            _ if option.starts_with('-') => {
                return Err(format!("{:?} is not an option of pip's", excerpt(option)));
            }
            _ => return Err("only options may follow an option".to_owned()),
        }
    }
    if !requirement.is_empty() {
        let mut item = self::requirement(requirement.trim_end())?;
        if let Item::Package(package, _) = &mut item {
            package.hashes = hashes;
        }
        items.push(item);
    } else if !hashes.is_empty() {
        return Err(
            "--hash has no requirement; end the line before it with a backslash".to_owned(),
        );
    }
    Ok(items)
}

fn requirement(text: &str) -> Result<Item, String> {
    let text = text.split(';').next().unwrap_or_default().trim_end();
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    let (name, rest) = text.split_at(text.find(|c| !is_in_name(c)).unwrap_or(text.len()));
    let after_extras = rest
        .trim_start()
        .strip_prefix('[')
        .and_then(|it| it.split_once(']'));
    let rest = after_extras.map_or(rest, |(_, rest)| rest).trim();
    if let Some(location) = rest.strip_prefix('@') {
        return Ok(Item::LeftOut(
            name.to_owned(),
            why_elsewhere(location.trim()),
        ));
    }
    if name.starts_with('.')
        || text.contains(['/', '\\'])
        || ARCHIVES.iter().any(|end| name.ends_with(end))
    {
        return Ok(elsewhere(text));
    }
    let versions = rest.trim_start_matches('(').trim_end_matches(')');
    let specifiers = versions
        .parse::<VersionSpecifiers>()
        .ok()
        .filter(|_| !name.is_empty());
    let specifiers =
        specifiers.ok_or_else(|| format!("{:?} is not a requirement", excerpt(text)))?;
    let pin = specifiers
        .iter()
        .find(|it| matches!(it.operator(), Operator::Equal | Operator::ExactEqual));
    let package = |version| Package {
        name: normalised_project(name).into_owned(),
        version,
        hashes: Vec::new(),
        form: Form::Python { files: Vec::new() },
    };
    Ok(match pin {
        Some(pin) => Item::Package(package(pin.version().to_string()), Registry::Default),
        None => Item::Unpinned(normalised_project(name).into_owned()),
    })
}

/// A URL may hold a password, so only its last part names it.
fn elsewhere(location: &str) -> Item {
    match url::Url::parse(location) {
        Ok(url) => Item::LeftOut(pypi::file_name(url.path()), why_elsewhere(location)),
        Err(_) => Item::LeftOut(
            location.rsplit('@').next().unwrap_or_default().to_owned(),
            FROM_PATH,
        ),
    }
}
