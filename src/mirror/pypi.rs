//! Python's simple repository API (PEPs 503, 658 and 691).

use std::borrow::Cow;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::links::Links;
use super::table::{Life, Row, Table, accepts};

const JSON: &str = "application/vnd.pypi.simple.v1+json";
const HTML: &str = "application/vnd.pypi.simple.v1+html";
const FILE: &str = r"[^/]+\.(?:whl|egg|zip|tgz|tar|tar\.(?:gz|bz2|xz|zst))";
/// What pip escapes in a link's path. Other clients leave it as the index had it.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'_')
    .remove(b'.')
    .remove(b'~')
    .remove(b'@')
    .remove(b':');

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    canonical,
    files_lie_beside: true,
    ..Table::of([
        Row::new(
            "files named by their BLAKE2b",
            Life::Fixed,
            &format!(
                "(?:^|/)packages/(?<blake2b>[0-9a-f]{{2}}/[0-9a-f]{{2}}/[0-9a-f]{{60}})/{FILE}$"
            ),
        ),
        Row::new(
            "other files",
            Life::Fixed,
            &format!(r"^_files/|{FILE}(?:\.metadata)?$"),
        ),
        Row::new("index pages", Life::Moving, "").with(|row| {
            row.form = Some(form);
            row.links = Some(Links {
                json: &[
                    &["files", "*", "url"],
                    &["urls", "*", "url"],
                    &["releases", "*", "*", "url"],
                ],
                html: true,
                ..Links::NONE
            });
        }),
    ])
});

fn form(request: &HeaderMap) -> HeaderValue {
    HeaderValue::from_static(if accepts(request, JSON) {
        "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.01"
    } else if accepts(request, HTML) {
        "application/vnd.pypi.simple.v1+html, text/html;q=0.01"
    } else {
        "text/html, */*;q=0.01"
    })
}

/// A project's page under its normal name, and a file's path escaped as pip does.
fn canonical(rest: &str) -> Cow<'_, str> {
    let page = rest.strip_prefix("simple/").unwrap_or(rest);
    let is_in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    if let Some(name) = (page.strip_suffix('/')).filter(|name| name.bytes().all(is_in_name)) {
        let before = &rest[..rest.len() - page.len()];
        return match normalised(name) {
            Cow::Owned(name) if !name.is_empty() => format!("{before}{name}/").into(),
            _ => rest.into(),
        };
    }
    if !rest.contains(['%', '+', '!']) {
        return rest.into();
    }
    let escape =
        |segment| percent_encode(&Cow::from(percent_decode_str(segment)), ESCAPED).to_string();
    Vec::from_iter(rest.split('/').map(escape)).join("/").into()
}

/// PEP 503's form of a project's name.
pub fn normalised(name: &str) -> Cow<'_, str> {
    let is_odd = |mark: char| mark.is_ascii_uppercase() || "_.".contains(mark);
    if !name.contains("--") && !name.contains(is_odd) {
        return name.into();
    }
    let words = name.split(['-', '_', '.']).filter(|word| !word.is_empty());
    Vec::from_iter(words).join("-").to_ascii_lowercase().into()
}
