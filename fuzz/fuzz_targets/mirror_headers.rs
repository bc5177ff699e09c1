//! What mirrors read in heads. An input is a request and a response.

#![no_main]

use http::HeaderMap;
use http::header::ACCEPT;
use larder::internals::policy::accepts_codings;
use larder_fuzz::headers::{blocks, text};
use larder_fuzz::mirrors::CONFIG;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let [request, response, _] = blocks(input);
    let mirrors = CONFIG.routes.iter().flat_map(|route| &route.mirror);
    for row in mirrors.flat_map(|mirror| &mirror.table().rows) {
        if let Some(form) = row.form {
            // A cache in front of this one asks for the same form.
            let asked = form(&request);
            assert_eq!(
                form(&HeaderMap::from_iter([(ACCEPT, asked.clone())])),
                asked
            );
        }
        for rest in ["a/b/manifests/latest", "a/b/resolve/main/file"] {
            // The origin's answer changes one segment, and nothing else.
            if let Some(fixed) = row.alias.and_then(|alias| alias(rest, &response)) {
                assert!(fixed.starts_with("a/b/") && !fixed.contains(['.', '?', '%', '#']));
                assert_eq!(fixed.split('/').count(), rest.split('/').count());
            }
            let has_digest = row.digest(rest, &response).is_some();
            assert!(!has_digest || text(&response, "x-linked-etag").len() >= 64);
        }
    }
    let (codings, named) = (["zstd", "br", "gzip"], text(&request, "accept-encoding"));
    for (coding, verdict) in codings.into_iter().zip(accepts_codings(&request, codings)) {
        assert!(verdict.is_none() || named.contains(coding) || named.contains('*'));
    }
}
