//! conda channels (CEPs 15 and 16).

use std::sync::LazyLock;

use super::links::{Links, Packing};
use super::table::{Life, Row, Table};

const INDEX: Links = Links {
    json: &[&["info", "base_url"], &["info", "shards_base_url"]],
    is_known_by_path: true,
    is_rare: true,
    ..Links::NONE
};

pub static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let index = |name, pattern, packing| {
        Row::new(name, Life::Moving, pattern)
            .with(|row| row.links = Some(Links { packing, ..INDEX }))
    };
    Table::of([
        Row::new(
            "shards",
            Life::Fixed,
            r"(?:^|/)(?<sha256>[0-9a-f]{64})\.msgpack\.zst$",
        ),
        Row::new("packages", Life::Fixed, r"\.(?:conda|tar\.bz2)$"),
        index("repodata", r"repodata\.json$", Packing::Plain),
        index("packed repodata", r"repodata\.json\.zst$", Packing::Zstd),
        index(
            "shard indexes",
            r"repodata_shards\.msgpack\.zst$",
            Packing::ZstdMessagePack,
        ),
        Row::new("other files", Life::Moving, ""),
    ])
});
