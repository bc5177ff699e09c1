//! The costliest misses, by path prefix and reason, in fixed memory.
//!
//! This is the Space-Saving algorithm of Metwally, Agrawal and El Abbadi: a newcomer to a full
//! table takes over the lightest row and inherits its weight, so any group with more than
//! 1/`ROWS` of the cost is certain to be there. Only what a row saw itself is reported.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

use super::redact::redact_target;
use super::{Exchange, Outcome};

const ROWS: usize = 128;
const PREFIX_DIRECTORIES: usize = 2;
const PATH_LIMIT: usize = 200;
/// What a request weighs besides its body, so that floods of empty answers are noticed too.
const HEAD_WEIGHT: u64 = 256;

/// The reason of a miss that was then stored: new, expired, purged or evicted.
const NOT_CACHED: &str = "not_cached";
/// The reason of a response that lacked some of its chunks.
const PARTIAL: &str = "partial";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Miss {
    pub route: String,
    /// Empty for readers without the token.
    pub prefix: String,
    pub reason: String,
    pub requests: u64,
    /// Those of them that carried credentials or cookies.
    #[serde(default)]
    pub personal: u64,
    pub origin_bytes: u64,
    /// One of the paths, to hand to `larder explain`. Empty for readers without the token.
    pub example: String,
}

/// Adds up equal groups and keeps the costliest.
pub(super) fn rank(misses: impl IntoIterator<Item = Miss>) -> Vec<Miss> {
    let mut groups = BTreeMap::new();
    for miss in misses {
        groups
            .entry((miss.route.clone(), miss.prefix.clone(), miss.reason.clone()))
            .and_modify(|group: &mut Miss| {
                group.requests += miss.requests;
                group.personal += miss.personal;
                group.origin_bytes += miss.origin_bytes;
            })
            .or_insert(miss);
    }
    let mut ranked: Vec<Miss> = groups.into_values().collect();
    ranked.sort_by_key(|miss| Reverse((miss.origin_bytes, miss.requests)));
    ranked.truncate(ROWS);
    ranked
}

/// The three vectors run in parallel, so that a scan reads only what it compares.
#[derive(Default)]
pub(super) struct MissTable {
    hashes: Vec<u64>,
    weights: Vec<u64>,
    rows: Vec<Miss>,
    hasher: foldhash::fast::RandomState,
    prefix: Vec<u8>,
}

impl MissTable {
    pub fn record(&mut self, route: &str, exchange: &Exchange) {
        let reason = match (exchange.reason, exchange.outcome) {
            (Some(reason), _) => reason.as_str(),
            (None, Outcome::Partial) => PARTIAL,
            (None, Outcome::Bypass) => Outcome::Bypass.as_str(),
            (None, _) => NOT_CACHED,
        };
        let path = exchange.path();
        let path = &path[..path.len().min(PATH_LIMIT)];
        write_prefix(path, &mut self.prefix);
        let hash = self.hasher.hash_one((route, &self.prefix, reason));
        let index = self
            .hashes
            .iter()
            .position(|&known| known == hash)
            .unwrap_or_else(|| {
                let shown = |path: &[u8]| {
                    redact_target(&String::from_utf8_lossy(path), exchange.visibility(), &[])
                        .into_owned()
                };
                let row = Miss {
                    route: route.to_owned(),
                    prefix: shown(&self.prefix),
                    reason: reason.to_owned(),
                    example: shown(path),
                    ..Miss::default()
                };
                self.insert(hash, row)
            });
        self.weights[index] += exchange.origin_bytes + HEAD_WEIGHT;
        self.rows[index].requests += 1;
        self.rows[index].personal += u64::from(exchange.is_personal);
        self.rows[index].origin_bytes += exchange.origin_bytes;
    }

    fn insert(&mut self, hash: u64, row: Miss) -> usize {
        if self.rows.len() < ROWS {
            self.hashes.push(hash);
            self.weights.push(0);
            self.rows.push(row);
            return self.rows.len() - 1;
        }
        let lightest = (0..ROWS)
            .min_by_key(|&index| self.weights[index])
            .unwrap_or(0);
        self.hashes[lightest] = hash;
        self.rows[lightest] = row;
        lightest
    }

    pub fn rows(&self) -> Vec<Miss> {
        self.rows.clone()
    }

    pub fn take(&mut self) -> Vec<Miss> {
        std::mem::take(self).rows
    }
}

/// The path's first directories. Ids become `*`, or each user and build would be its own group.
fn write_prefix(path: &[u8], prefix: &mut Vec<u8>) {
    prefix.clear();
    let segments = path.split_inclusive(|&byte| byte == b'/');
    for directory in segments
        .filter_map(|it| it.strip_suffix(b"/"))
        .take(1 + PREFIX_DIRECTORIES)
    {
        prefix.extend_from_slice(if is_id(directory) { b"*" } else { directory });
        prefix.push(b'/');
    }
}

fn is_id(segment: &[u8]) -> bool {
    let digits = segment.iter().filter(|byte| byte.is_ascii_digit()).count();
    let is_hex = || {
        segment
            .iter()
            .all(|&byte| byte.is_ascii_hexdigit() || byte == b'-')
    };
    digits > 0 && (digits == segment.len() || segment.len() >= 32 || segment.len() >= 7 && is_hex())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metrics::tests::exchange;
    use crate::policy::Reason;

    #[test]
    fn prefixes_are_two_directories_with_ids_folded() {
        for (path, expected) in [
            ("/logo.png", "/"),
            ("/img/logo.png", "/img/"),
            ("/v2/library/debian/blobs", "/v2/library/"),
            ("/users/1234/avatar.png", "/users/*/"),
            ("/3f2a9c1/app.js", "/*/"),
            ("*", ""),
        ] {
            let mut prefix = Vec::new();
            write_prefix(path.as_bytes(), &mut prefix);
            assert_eq!(String::from_utf8(prefix).unwrap(), expected);
        }
    }

    #[test]
    fn a_private_link_is_no_example() {
        let mut table = MissTable::default();
        let mut reset = exchange(Outcome::Miss, "/reset/k7Qx2mPz9LwR4tYv/form", 10);
        reset.reason = Some(Reason::NoStore);
        table.record("site", &reset);
        let Miss {
            prefix, example, ..
        } = &table.rows[0];
        assert_eq!(
            [prefix, example],
            ["/reset/REDACTED/", "/reset/REDACTED/form"]
        );
    }

    #[test]
    fn a_costly_group_stays_on_top_among_endless_others() {
        let mut table = MissTable::default();
        for round in 0..5000 {
            table.record(
                "site",
                &exchange(Outcome::Miss, &format!("/d{round}/x"), 1000),
            );
            if round % 10 == 0 {
                let mut costly = exchange(Outcome::Miss, "/video/a.mp4?token=hush", 5000);
                costly.reason = Some(Reason::SetCookie);
                table.record("site", &costly);
            }
        }
        assert_eq!(table.rows.len(), ROWS);
        let expected = Miss {
            route: "site".into(),
            prefix: "/video/".into(),
            reason: "set_cookie".into(),
            requests: 500,
            personal: 0,
            origin_bytes: 2_500_000,
            example: "/video/a.mp4".into(),
        };
        assert_eq!(rank(table.take())[0], expected);
    }
}
