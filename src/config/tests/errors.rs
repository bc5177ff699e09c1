//! Each fault gets one line with the file, the line and the cause.

use proptest::prelude::*;

use super::ORIGIN;
use crate::config::{Config, ConfigError, Overrides};

#[track_caller]
fn error(text: &str) -> ConfigError {
    Config::from_toml(text, "larder.toml").expect_err(text)
}

#[track_caller]
fn assert_error(text: &str, line: usize, cause: &str) {
    let message = error(text).to_string();
    let is_right = message.starts_with(&format!("larder.toml:{line}: ")) && message.contains(cause);
    assert!(is_right && !message.contains('\n'), "{text}\n=> {message}");
}

/// The fault is on the last line of `rest`.
#[track_caller]
fn assert_route_error(rest: &str, cause: &str) {
    assert_error(
        &format!("[[route]]\n{ORIGIN}\n{rest}"),
        2 + rest.lines().count(),
        cause,
    );
}

#[test]
fn an_unknown_key_names_the_near_one() {
    assert_eq!(
        error("via = true\nmax_sise = '1G'").to_string(),
        "larder.toml:2: unknown key `max_sise`; did you mean `max_size`?"
    );
    assert_error("Cache-Dir = 'a'", 1, "did you mean `cache_dir`?");
    assert_error("[[routes]]", 1, "did you mean `route`?");
    assert_error("[limits]\nconection = 1", 2, "did you mean `connections`?");
    assert_error("[thread_pool.a]\nthread = 1", 2, "did you mean `threads`?");
    assert_route_error("proxy_pass = 'a'", "did you mean `origin`?");
    assert_route_error(
        "[[route.rule]]\npath = '*'\nstrip_cookie = true",
        "did you mean `strip_cookies`?",
    );
    assert_eq!(
        error("zzz = 1").to_string(),
        "larder.toml:1: unknown key `zzz`"
    );
}

#[test]
fn a_key_in_the_wrong_table_is_told_where_it_belongs() {
    assert_route_error("max_size = '1G'", "belongs at the top of the file");
    assert_error("default_ttl = '1h'", 1, "belongs under [[route]]");
    assert_route_error(
        "[[route.rule]]\npath = '*'\npreserve_host = true",
        "belongs under [[route]]",
    );
    assert_route_error("[[rule]]", "belongs under [[route]]");
}

#[test]
fn no_control_character_of_a_file_reaches_the_terminal() {
    for mark in ('\0'..='\u{9f}').filter(|mark| mark.is_control() && *mark != '\n') {
        let snippet = error(&format!("memory = 'a{mark}2J'")).snippet();
        assert!(!snippet.contains(mark), "{snippet:?}");
    }
}

#[test]
fn a_host_with_an_empty_label_is_refused() {
    for host in ["..", "a..", ".a", "a..b", "*..a", "a。"] {
        assert_route_error(&format!("host = '{host}'"), "is not a host name");
    }
}

#[test]
fn bad_values_are_named() {
    for (text, cause) in [
        (
            "workers = '2'",
            "`workers` takes a whole number, without quotes",
        ),
        ("workers = 0", "at least 1"),
        ("workers = 99999999999999999999", "at most 1024"),
        ("via = 'on'", "true or false"),
        ("aio = 'off'", "\"auto\" or \"threads\""),
        ("max_size = '1,5G'", "is not a size"),
        ("max_size = 1.5", "text in quotes"),
        ("max_size = -1", "is not a size"),
        ("max_size = 10G", "not valid TOML"),
        ("name = “a”", "straight quotes"),
        ("via =\u{a0}true", "no-break space"),
        ("name = 'a b'", "must start with a letter"),
        ("listen = '8080'", "not an IP address and port"),
        ("listen = ':80 http3'", "may follow the address"),
        ("listen = ':443 tls'", "needs a [[certificate]]"),
        ("listen = ':80 proxy_protocol'", "in `trusted_proxies`"),
        ("listen = [':80', '0.0.0.0:80']", "given twice"),
        ("listen = []", "at least one"),
        (
            "trusted_proxies = ['proxy']",
            "not an IP address or network",
        ),
        ("origin = 'example.com'", "must start with http://"),
        ("origin = 'http://a:99999'", "invalid port"),
        ("origin = 'http://*.a'", "no usable host"),
        ("[route]", "double brackets"),
        ("[[route]]", "needs an `origin`"),
        ("[[certificate]]", "missing key `chain`"),
        ("limits.idle_timeout = '0s'", "more than zero"),
        ("limits.buffers = '1M'", "at least 4MiB"),
        ("limits.header_size = 8", "from 256B to 1MiB"),
        ("thread_pool.a.threads = 0", "at least 1"),
    ] {
        assert_error(&format!("# first\n{text}"), 2, cause);
    }
}

#[test]
fn bad_routes_and_rules_are_named() {
    for (rest, cause) in [
        ("default_ttl = 'soon'", "not a length of time"),
        ("default_ttl = '10M'", "minutes or months"),
        ("force_ttl = '500years'", "100 years"),
        ("status_ttl = { 99 = '1s' }", "not a status"),
        ("query = 'ignore'", "`query` takes"),
        ("query = { keep = 'a', drop = 'b' }", "`query` takes"),
        ("host = 'example.com:8080'", "not a host name"),
        ("path = 'static'", "must start with a slash"),
        ("path = '/static/*'", "globs go in"),
        ("rewrite = '/a/../b'", "dot segment"),
        ("thread_pool = 'slow'", "there is no thread pool \"slow\""),
        ("namespace = 'a/b'", "one word"),
        ("preserve_host = true\norigin_host = 'a'", "keep one"),
        (
            "s3.region = 'a'\npreserve_host = true",
            "would choose the host",
        ),
        ("request_headers.Host = 'a'", "use `origin_host`"),
        ("response_headers.Content-Length = '1'", "cannot be edited"),
        ("response_headers.A = \"b\\r\\nC: d\"", "line break"),
        ("[[route.rule]]", "missing key `path`"),
        (
            "[[route.rule]]\npath = '*'\nforce_ttl = 'x'",
            "not a length of time",
        ),
        ("[[route.rule]]\npath = '.css'", "matches no path"),
        ("[[route.rule]]\npath = '*.{css'", "is not a glob"),
        ("[[route.rule]]\npath = '/a%20b'", "percent escape"),
        (
            "path = '/a/'\n[[route.rule]]\npath = '/pool/*'",
            "outside its route",
        ),
    ] {
        assert_route_error(rest, cause);
    }
    let twice = format!("[[route]]\n{ORIGIN}\npath = '/a'\n[[route]]\n{ORIGIN}\npath = '/a/'");
    assert_error(&twice, 4, "the route on line 1 has the same host and path");
    assert_error(
        &format!("{ORIGIN}\n[[route]]\n{ORIGIN}"),
        1,
        "keep one of the two",
    );
    assert_error(
        "[[route]]\norigin = [\n'http://a',\n'ftp://b',\n]",
        4,
        "must start with",
    );
    assert!(error("").to_string().starts_with("larder.toml: no origin"));
}

#[test]
fn a_secret_written_in_the_file_is_refused_and_not_repeated() {
    for text in [
        "admin_token = 'hunter2'",
        "admin_token = hunter2",
        "origin = 'https://me:hunter2@example.com'",
        "origin = 'me:hunter2@example.com'",
        "origin = 'https://example.com/?signature=hunter2'",
        "[[route]]\norigin = 'http://a'\nrequest_headers = { Authorization = 'hunter2' }",
        "[[route]]\norigin = 'http://a'\nrequest_headers.Cookie='hunter2'",
        "[[route]]\nauth_header = 'Bearer hunter2'",
        "[route.auth_header]\nvalue = 'hunter2'",
        "[[route]]\ns3 = { regoin = 'a', secret_key = 'hunter2' }",
    ] {
        let shown = error(text).snippet();
        assert!(!shown.contains("hunter2"), "{shown}");
    }
}

#[test]
fn the_snippet_marks_the_fault_and_keeps_escapes_from_the_terminal() {
    let snippet = error("via = true\nmemory = \"lots\"\n").snippet();
    assert!(
        snippet.contains("2 | memory = \"lots\"\n  |          ^^^^^^"),
        "{snippet}"
    );
    for text in ["\"a\\u001b[2J\\nb\" = 1", "name = '\u{1b}[2J'"] {
        assert!(!error(text).snippet().contains('\u{1b}'));
    }
}

#[test]
fn a_bad_flag_is_named() {
    let overrides = Overrides {
        max_size: Some("big".to_owned()),
        ..Overrides::default()
    };
    let message = Config::load(&overrides).unwrap_err().to_string();
    assert!(
        message.starts_with("--max-size: \"big\" is not a size"),
        "{message}"
    );
}

#[test]
fn an_endless_file_is_refused() {
    let overrides = Overrides {
        config: Some("/dev/zero".into()),
        ..Overrides::default()
    };
    assert_eq!(
        Config::load(&overrides).unwrap_err().to_string(),
        "/dev/zero: it is larger than 4MiB"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_mangled_file_never_panics(start in 0..700usize, length in 0..20usize, insert in "[]\\[\"'=.{}*/\r\n\0 é1a]{0,3}") {
        let mut text = include_str!("../../../config/recipes/website.toml").to_owned();
        let start = start.min(text.len());
        text.replace_range(start..(start + length).min(text.len()), &insert);
        if let Err(error) = Config::from_toml(&text, "larder.toml") {
            prop_assert!(!error.to_string().contains('\n'));
            prop_assert!(error.snippet().contains("larder.toml"));
        }
    }
}
