//! The npm registry.

use std::borrow::Cow;
use std::sync::LazyLock;

use http::{HeaderMap, HeaderValue};

use super::links::Links;
use super::table::{Life, Row, Table, accepts};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    canonical,
    for_origin,
    ..Table::of([
        Row::new(
            "tarballs",
            Life::Fixed,
            r"^_files/|/-/.+\.tgz$|^download/@[^/]+/[^/]+/[^/]+/[0-9a-f]+$",
        ),
        Row::refused(
            "accounts and tokens",
            "^-/(?:npm/v1/(?:tokens|user)|user|whoami|v1/(?:login|done))|^auth/[@A-Za-z]",
        ),
        Row::new("audits", Life::Moving, "^-/npm/v1/security/").with(|row| row.is_query = true),
        Row::new("package documents", Life::Moving, "").with(|row| {
            row.form = Some(form);
            row.links = Some(Links {
                json: &[&["versions", "*", "dist", "tarball"], &["dist", "tarball"]],
                ..Links::NONE
            });
        }),
    ])
});

fn form(request: &HeaderMap) -> HeaderValue {
    HeaderValue::from_static(
        match accepts(request, "application/vnd.npm.install-v1+json") {
            true => "application/vnd.npm.install-v1+json; q=1.0, application/json; q=0.8, */*",
            false => "application/json",
        },
    )
}

/// `@scope%2fname` as `@scope/name`.
fn canonical(rest: &str) -> Cow<'_, str> {
    let Some(scoped) = rest.strip_prefix('@').or_else(|| rest.strip_prefix("%40")) else {
        return rest.into();
    };
    let (scope, name) = scoped.split_at(scoped.find(['%', '/']).unwrap_or(scoped.len()));
    let name = ["/", "%2f", "%2F"]
        .iter()
        .find_map(|slash| name.strip_prefix(slash));
    name.map_or(rest.into(), |name| format!("@{scope}/{name}").into())
}

/// Registries want the slash escaped in a document's path, and plain in a tarball's.
fn for_origin(rest: &str) -> Option<String> {
    (rest.starts_with('@') && !rest.contains("/-/")).then(|| rest.replacen('/', "%2f", 1))
}
