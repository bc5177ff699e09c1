//! Cargo's sparse index.

use std::sync::LazyLock;

use serde_json::Value;
use url::Url;

use super::links::{Linker, Links};
use super::table::{Life, Row, Table};

const MARKERS: [&str; 5] = [
    "{crate}",
    "{version}",
    "{prefix}",
    "{lowerprefix}",
    "{sha256-checksum}",
];

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    files_lie_beside: true,
    links_name_digests: true,
    ..Table::of([
        Row::new(
            "crates",
            Life::Fixed,
            "^_files/(?:sha256-(?<sha256>[0-9a-f]{64})/)?",
        ),
        Row::new("config.json", Life::Moving, r"^config\.json$").with(|row| {
            row.links = Some(Links {
                json: &[&["dl"], &["auth-required"]],
                rewrite,
                is_known_by_path: true,
                ..Links::NONE
            });
        }),
        Row::new("index files", Life::Moving, ""),
    ])
});

fn rewrite(linker: &Linker, value: &Value) -> Option<Value> {
    match value {
        Value::String(template) => download_template(linker, template).map(Value::from),
        // Cargo would demand a token, which the mirror would drop.
        _ => (!linker.mirror.reach.wants_credentials).then_some(Value::Bool(false)),
    }
}

/// The origin's own template, behind the checksum, so that Cargo puts that in each URL.
fn download_template(linker: &Linker, template: &str) -> Option<String> {
    let template = match MARKERS.iter().any(|marker| template.contains(marker)) {
        true => template.to_owned(),
        false => format!("{template}/{{crate}}/{{version}}/download"),
    };
    let (_, rest) = template.split_once("://")?;
    let path = &rest[rest.find('/')?..];
    let server = Url::parse(&template).ok()?;
    let server = linker.mirror.reach.upgraded(&server);
    let rest = linker
        .mirror
        .file_link(&server, "sha256-{sha256-checksum}/", path)?;
    Some([&linker.base[..], &rest].concat())
}
