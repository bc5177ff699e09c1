//! A route that adds its own credentials lets no path out of its prefix, however often it is decoded.
//! An input is what follows the prefix.

#![no_main]

use std::sync::LazyLock;

use http::Method;
use http::uri::PathAndQuery;
use larder::internals::config::{Config, CredentialsConfig, OriginConfig};
use larder::internals::origin::permits;
use percent_encoding::percent_decode_str;
use url::Url;

static ORIGIN: LazyLock<OriginConfig> = LazyLock::new(|| {
    // Any variable that is set will do for a secret.
    let text = "[[route]]
        origin = 'http://origin.example'
        auth_header = { name = 'A', value = { env = 'PATH' } }";
    let origin = Config::from_toml(text, "larder.toml")
        .unwrap()
        .routes
        .remove(0)
        .origin;
    assert!(matches!(
        origin.credentials,
        Some(CredentialsConfig::Header { .. })
    ));
    origin
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let Ok(target) = PathAndQuery::try_from([b"/bucket", input].concat()) else {
        return;
    };
    if permits(&ORIGIN, &Method::GET, target.as_str(), "/bucket/").is_err() {
        return;
    }
    let mut path = target.path().to_owned();
    for _ in 0..8 {
        let url = Url::parse(&format!("http://origin.example{path}")).unwrap();
        assert_eq!(
            url.path_segments().unwrap().next(),
            Some("bucket"),
            "{path}"
        );
        path = percent_decode_str(&path).decode_utf8_lossy().into_owned();
    }
    let url = Url::parse(&format!("http://origin.example{target}")).unwrap();
    assert!(
        url.query_pairs()
            .all(|(name, _)| !name.eq_ignore_ascii_case("acl"))
    );
}
