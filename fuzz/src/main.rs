//! One fuzzer for every parser, so that there is one thing to build. `PARSER` names the target.

#![no_main]
#![allow(clippy::disallowed_methods, reason = "there is no event loop here")]

mod addresses;
mod config;
mod headers;
mod segments;
mod sidecars;
mod warm;

use std::sync::LazyLock;

type Target = fn(&[u8]);

/// Each has a directory of its name in `seeds`, which is where `run` finds them.
static TARGET: LazyLock<Target> =
    LazyLock::new(
        || match std::env::var("PARSER").unwrap_or_default().as_str() {
            "addresses" => addresses::urls,
            "cache_headers" => headers::caching,
            "config" => config::file,
            "config_values" => config::values,
            "dates" => headers::dates,
            "dead_lists" => sidecars::dead_lists,
            "footers" => segments::footers,
            "heads" => headers::stored_heads,
            "journal" => sidecars::journals,
            "ranges" => headers::ranges_and_conditions,
            "records" => segments::records,
            "slots" => sidecars::chunk_slots,
            "warm_sources" => warm::sources,
            other => panic!("PARSER is {other:?}: set it to a name in fuzz/seeds"),
        },
    );

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));
