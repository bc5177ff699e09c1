//! The disks: each `[[disk]]`, or the one that `cache_dir` is short for.

use super::{KeyResolver, is_word};
use crate::config::{ConfigError, DiskConfig};
use crate::pool::DEFAULT_POOL;

impl KeyResolver<'_> {
    pub(super) fn disks(&self) -> Result<Vec<DiskConfig>, ConfigError> {
        let keys = self.keys;
        if keys.disk.is_empty() {
            return Ok(vec![DiskConfig {
                path: keys.cache_dir.clone(),
                max_size: keys.max_size.map(|size| size.0),
                thread_pool: None,
            }]);
        }
        self.require(
            self.source.line("/cache_dir").is_none(),
            "/cache_dir",
            "`cache_dir` is short for one [[disk]]; make it a [[disk]] like the others",
        )?;
        self.require(
            keys.max_size.is_none(),
            "/max_size",
            "with [[disk]], each disk has a `max_size` of its own, and the cache has none",
        )?;
        for (index, route) in keys.route.iter().enumerate() {
            self.require(
                route.thread_pool == DEFAULT_POOL,
                &format!("/route/{index}/thread_pool"),
                "with [[disk]], a pool belongs to a disk, so that one slow disk cannot hold up the rest; move `thread_pool` there",
            )?;
        }
        let mut disks: Vec<DiskConfig> = Vec::new();
        for (index, disk) in keys.disk.iter().enumerate() {
            let overlaps = |other: &DiskConfig| {
                disk.path.starts_with(&other.path) || other.path.starts_with(&disk.path)
            };
            self.require(
                !disks.iter().any(overlaps),
                &format!("/disk/{index}/path"),
                "an earlier [[disk]] has this path, or one of the two lies inside the other",
            )?;
            let pool = disk.pool(index);
            self.require(
                is_word(&pool),
                &format!("/disk/{index}/thread_pool"),
                super::POOL_NAME,
            )?;
            disks.push(DiskConfig {
                path: disk.path.clone(),
                max_size: disk.max_size.map(|size| size.0),
                thread_pool: Some(pool),
            });
        }
        Ok(disks)
    }
}
