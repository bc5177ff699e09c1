//! The Go module proxy protocol.

use std::sync::LazyLock;

use super::table::{Life, Row, Table};

/// A query such as `master` or `v1.2` moves.
const VERSION: &str = r"v\d+\.\d+\.\d+(?:-[0-9a-z!.-]+)?(?:\+incompatible)?";

pub static TABLE: LazyLock<Table> = LazyLock::new(|| Table {
    // The go command escapes the `!` that marks a capital, and other clients do not.
    canonical: |rest| match rest.contains('!') {
        true => rest.replace('!', "%21").into(),
        false => rest.into(),
    },
    names_host: |rest| rest.strip_prefix("sumdb/"),
    ..Table::of([
        Row::new(
            "versions",
            Life::Fixed,
            &format!(r"/@v/{VERSION}\.(?:info|mod|zip)$"),
        ),
        Row::new(
            "the checksum database's tiles",
            Life::Fixed,
            "^sumdb/[^/]+/tile/",
        ),
        Row::new(
            "whether a checksum database is served",
            Life::Moving,
            "^sumdb/[^/]+/supported$",
        )
        .with(|row| row.is_probe = true),
        Row::new("lists and queries", Life::Moving, ""),
    ])
});
