//! Maven repositories.

use std::sync::LazyLock;

use super::table::{Life, Row, Table};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    Table::of([
        // Each stands beside its checksums, and the two must not be of different versions.
        Row::new(
            "metadata and snapshots",
            Life::Matched,
            r"(?:^|/)maven-metadata[^/]*$|-SNAPSHOT/",
        ),
        Row::new(
            "released files",
            Life::Fixed,
            r"^[^./][^/]*(?:/[^/]+){2,}/[^/]+-[^/]+\.[^/]+$",
        ),
        Row::new("listings", Life::Moving, ""),
    ])
});
