//! Which routes share entries.

use super::{load, route};

fn identity(rest: &str) -> String {
    route(rest).routes[0].identity.clone()
}

#[test]
fn the_identity_is_the_first_origin_however_it_is_spelled() {
    for origin in [
        "'http://a.test'",
        "'HTTP://A.test:80/'",
        "['http://a.test/p', 'http://b.test/p']",
    ] {
        assert_eq!(
            load(&format!("origin = {origin}")).routes[0].identity,
            "http://a.test"
        );
    }
    assert_eq!(
        load("origin = 'https://[::1]:8443'").routes[0].identity,
        "https://[::1]:8443"
    );
    assert_eq!(
        load("origin = 'unix:/run/a'").routes[0].identity,
        "unix://%2Frun%2Fa"
    );
}

#[test]
fn a_namespace_stands_for_the_origin() {
    assert_eq!(identity("namespace = 'site'"), "site");
    assert_eq!(
        identity("namespace = 'http://Old.test:80/'"),
        "http://old.test"
    );
}

#[test]
fn whatever_changes_the_origins_answer_changes_the_identity() {
    let variations = [
        "",
        "origin_host = 'other.test'",
        "request_headers.Tenant = 'a'",
        "request_headers.Tenant = 'b'",
        "request_headers.Tenant = ''",
        "auth_header = { name = 'Authorization', value.env = 'CARGO_PKG_NAME' }",
        "auth_header = { name = 'Authorization', value.env = 'CARGO_PKG_VERSION' }",
        "s3 = { region = 'a', access_key.env = 'CARGO_PKG_NAME', secret_key.env = 'CARGO_PKG_NAME' }",
        "rule = [{ path = '/a/*', request_headers.Tenant = 'a' }]",
        "rule = [{ path = '/b/*', request_headers.Tenant = 'a' }]",
        "rule = [{ path = '/b/c/*' }, { path = '/b/*', request_headers.Tenant = 'a' }]",
    ];
    let identities: std::collections::HashSet<_> = variations.map(identity).into();
    assert_eq!(identities.len(), variations.len());
}

#[test]
fn other_settings_keep_the_cache() {
    let rest = "force_ttl = '1h'\nresponse_headers.A = 'b'\nrule = [{ path = '*.css', strip_cookies = true }]";
    assert_eq!(identity(rest), identity(""));
}

/// Caches on disk depend on this value.
#[test]
fn the_digest_does_not_change_between_versions() {
    assert_eq!(
        identity("request_headers.Tenant = 'a'"),
        "http://origin.test~ed7acf8b9e51"
    );
}
