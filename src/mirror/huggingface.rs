//! The Hugging Face hub.

use std::sync::LazyLock;

use http::HeaderMap;

use super::table::{Life, Row, Table};

const REPOSITORY: &str = "^(?:(?:datasets|spaces)/)?[^/]+(?:/[^/]+)??";
/// They would have the client fetch the file from Xet storage.
const XET_HEADERS: &[&str] = &["x-xet-hash", "x-xet-refresh-route", "link"];

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    kept_headers: &["x-repo-commit", "x-linked-etag", "x-linked-size"],
    ..Table::of([
        Row::refused(
            "tokens and secrets",
            "^api/.+/(?:xet-[a-z]+-token/|(?:jwt|secrets)/?$)",
        ),
        Row::new("path queries", Life::Moving, "^api/.+/paths-info/")
            .with(|row| row.is_query = true),
        Row::new(
            "the API",
            Life::Moving,
            "^api/(?:models|datasets|spaces|resolve-cache)(?:/|$)",
        )
        .with(|row| row.has_pages = true),
        Row::new(
            "files at a commit",
            Life::Fixed,
            &format!("{REPOSITORY}/resolve/[0-9a-f]{{40}}/"),
        )
        .with(|row| {
            row.dropped_headers = XET_HEADERS;
            row.digest_header = Some("x-linked-etag");
        }),
        Row::new(
            "files on a branch",
            Life::Moving,
            &format!("{REPOSITORY}/(?:resolve|raw)/"),
        )
        .with(|row| {
            row.dropped_headers = XET_HEADERS;
            row.alias = Some(at_commit);
        }),
        Row::refused("other paths", ""),
    ])
});

fn at_commit(rest: &str, answer: &HeaderMap) -> Option<String> {
    let commit = answer.get("x-repo-commit")?.to_str().ok()?;
    let (repository, revision_and_file) = rest.split_once("/resolve/")?;
    let (revision, file) = revision_and_file.split_once('/')?;
    // `refs/pr/1` may have plain slashes, and then there is no telling where the file's name starts.
    (revision != "refs" && commit.bytes().all(|byte| byte.is_ascii_hexdigit()))
        .then(|| format!("{repository}/resolve/{commit}/{file}"))
}
