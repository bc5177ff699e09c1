//! Bodies that the daemon derives others from: text to compress, and indexes with links to rewrite.

use std::fmt::Write;
use std::io::Read;
use std::sync::LazyLock;

use crate::support::*;

const LINE: usize = 400;

static NOISE: LazyLock<String> =
    LazyLock::new(|| hex::encode(Pattern::new("text", 0, MIB).to_vec()));

/// About as long as the pattern, and different for each.
fn lines(pattern: Pattern) -> impl Iterator<Item = &'static str> {
    let seed = u64::from_str_radix(pattern.etag().trim_matches('"'), 16).unwrap();
    let mut random = fastrand::Rng::with_seed(seed);
    (0..=pattern.length() / LINE as u64)
        .map(move |_| &NOISE[random.usize(..NOISE.len() - LINE)..][..LINE])
}

pub fn plain(pattern: Pattern) -> String {
    Vec::from_iter(lines(pattern)).join("\n")
}

/// With its links at `host`. A note that looks like a link must stay as it is.
pub fn index(pattern: Pattern, host: &str) -> String {
    let mut page = String::from(r#"{"files": [{"note": "http://origin.test/pypi/"}"#);
    for (nth, line) in lines(pattern).enumerate() {
        let url = format!("http://{host}/pypi/files/{nth}.whl");
        write!(page, ",\n {{\"url\": \"{url}\", \"note\": \"{line}\"}}").unwrap();
    }
    page + "]}"
}

pub fn decode(coding: &str, body: &[u8]) -> Vec<u8> {
    let mut plain = Vec::new();
    let decoded = match coding {
        "zstd" => zstd::Decoder::new(body).unwrap().read_to_end(&mut plain),
        "br" => brotli::Decompressor::new(body, 4096).read_to_end(&mut plain),
        "gzip" => flate2::read::GzDecoder::new(body).read_to_end(&mut plain),
        _ => panic!("an unknown coding"),
    };
    decoded.expect("a body that decodes");
    plain
}
