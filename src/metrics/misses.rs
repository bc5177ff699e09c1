//! The costliest misses, by path prefix and reason, in fixed memory.
//!
//! This is the Space-Saving algorithm of Metwally, Agrawal and El Abbadi: a newcomer to a full
//! table takes over the lightest row and inherits its weight. A row weighs its share of the bytes
//! or of the requests, whichever is larger. Only what a row saw itself is reported.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::BuildHasher;

use serde::{Deserialize, Serialize};

use super::redact::redact_target;
use super::{Exchange, Outcome};
use crate::policy::Reason;

const ROWS: usize = 128;
const PREFIX_DIRECTORIES: usize = 2;
const PATH_LIMIT: usize = 200;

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

impl Miss {
    /// Its reason in a sentence. Empty for a word that only a newer node knows.
    pub fn meaning(&self) -> &'static str {
        match self.reason.as_str() {
            NOT_CACHED => "It was new, expired, purged or evicted.",
            PARTIAL => "Some of its chunks had to be fetched.",
            word => word.parse().map_or("", Reason::meaning),
        }
    }
}

/// Adds up equal groups, and keeps those with the most bytes and those with the most requests.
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
    let by_bytes = |miss: &Miss| Reverse((miss.origin_bytes, miss.requests));
    ranked.sort_by_key(by_bytes);
    if ranked.len() > ROWS {
        ranked[ROWS / 2..].sort_by_key(|miss| Reverse(miss.requests));
        ranked.truncate(ROWS);
        ranked.sort_by_key(by_bytes);
    }
    ranked
}

/// The three vectors run in parallel, so that a scan reads only what it compares.
#[derive(Default)]
pub(super) struct MissTable {
    hashes: Vec<u64>,
    /// Bytes and requests.
    weights: Vec<[f64; 2]>,
    totals: [f64; 2],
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
        write_prefix(&path[..path.len().min(PATH_LIMIT)], &mut self.prefix);
        let site = &exchange.name[..exchange.path_start.min(PATH_LIMIT)];
        let hash = self.hasher.hash_one((route, site, &self.prefix, reason));
        let index = self
            .hashes
            .iter()
            .position(|&known| known == hash)
            .unwrap_or_else(|| {
                let shown = |path: &[u8]| {
                    let path = String::from_utf8_lossy(path);
                    // Redacted before it is cut, since half a token no longer looks like one.
                    let path = redact_target(&path, exchange.visibility(), &[]);
                    let path = &path[..path.floor_char_boundary(PATH_LIMIT)];
                    [&String::from_utf8_lossy(site), path].concat()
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
        for [bytes, requests] in [&mut self.weights[index], &mut self.totals] {
            *bytes += exchange.origin_bytes as f64;
            *requests += 1.0;
        }
        self.rows[index].requests += 1;
        self.rows[index].personal += u64::from(exchange.is_personal);
        self.rows[index].origin_bytes += exchange.origin_bytes;
    }

    fn insert(&mut self, hash: u64, row: Miss) -> usize {
        if self.rows.len() < ROWS {
            self.hashes.push(hash);
            self.weights.push([0.0; 2]);
            self.rows.push(row);
            return self.rows.len() - 1;
        }
        let bytes_a_request = self.totals[0].max(1.0) / self.totals[1];
        // Positive floats are in the order of their bits.
        let weight = |[bytes, requests]: [f64; 2]| bytes.max(requests * bytes_a_request).to_bits();
        let lightest = (0..ROWS)
            .min_by_key(|&index| weight(self.weights[index]))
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

    #[test]
    fn a_frequent_small_group_is_kept_among_endless_large_ones() {
        let mut table = MissTable::default();
        for round in 0..3000 {
            table.record(
                "site",
                &exchange(Outcome::Miss, &format!("/d{round}/x"), 1 << 20),
            );
            if round % 10 == 0 {
                table.record("site", &exchange(Outcome::Miss, "/account/a", 10));
            }
        }
        let others = (0..ROWS).map(|index| Miss {
            route: index.to_string(),
            origin_bytes: 1 << 20,
            ..Miss::default()
        });
        let last = rank(table.take().into_iter().chain(others)).pop().unwrap();
        assert_eq!((last.prefix.as_str(), last.requests), ("/account/", 300));
    }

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
