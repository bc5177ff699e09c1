//! No path leads a mirror to an unlisted server, and no challenge gives a URL without its realm.

#![no_main]

use http::header::WWW_AUTHENTICATE;
use http::{HeaderMap, Response};
use larder::internals::mirror::Location;
use larder::internals::origin::token_service;
use larder_fuzz::mirrors::CONFIG;

libfuzzer_sys::fuzz_target!(|input: &str| check(input));

fn check(input: &str) {
    for mirror in CONFIG.routes.iter().flat_map(|route| &route.mirror) {
        for rest in ["", "_files/https/", "sumdb/"].map(|start| [start, input].concat()) {
            if let Location::FileHost(url) = mirror.locate(&rest) {
                let host = url.host_str().unwrap().trim_end_matches('.');
                assert!(["origin.example", "files.example"].contains(&host));
                assert!(matches!(url.port_or_known_default(), Some(80 | 443)));
            }
            let path = [&mirror.path[..], &rest].concat();
            assert!(mirror.canonical(&path).starts_with(&mirror.path));
            for row in &mirror.table().rows {
                assert!(row.digest(&rest, &HeaderMap::new()).is_none() || rest.len() >= 64);
            }
        }
    }
    let challenge = Response::builder()
        .status(401)
        .header(WWW_AUTHENTICATE, input);
    if challenge
        .body(())
        .is_ok_and(|it| token_service(&it).is_some())
    {
        assert!(input.to_ascii_lowercase().contains("realm"));
    }
}
