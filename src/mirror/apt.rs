//! Debian repositories. Their indexes are signed, so nothing is rewritten.

use std::sync::LazyLock;

use super::table::{Life, Row, Table};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    Table::of([
        Row::new(
            "indexes by hash",
            Life::Fixed,
            "(?:^|/)by-hash/(?:SHA256/(?<sha256>[0-9a-f]{64})|SHA512/(?<sha512>[0-9a-f]{128})|(?:MD5Sum|SHA1)/[0-9a-f]+)$",
        ),
        // A flat repository may keep its indexes in a pool too, and overwrite its packages.
        Row::new(
            "packages in the pool",
            Life::Fixed,
            r"(?:^|/)pool/.+\.(?:deb|udeb|ddeb|dsc|tar\.[a-z0-9.]+|diff\.gz)$",
        ),
        Row::new("indexes", Life::Matched, ""),
    ])
});
