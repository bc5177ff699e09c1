//! Values, files and flags.

use std::fs;
use std::path::Path;
use std::time::Duration;

use super::{ORIGIN, load};
use crate::config::{Config, CredentialsConfig, LogTarget, OriginAddress, Overrides, Period, Size};
use crate::pool::{Aio, PoolSpec};

fn file(directory: &Path, contents: impl AsRef<[u8]>) -> Overrides {
    let path = directory.join("larder.toml");
    fs::write(&path, contents).unwrap();
    Overrides {
        config: Some(path),
        ..Overrides::default()
    }
}

#[test]
fn one_line_gives_every_default() {
    let config = load(ORIGIN);
    assert_eq!(config.listeners[0].to_string(), "127.0.0.1:8080");
    assert_eq!(config.admin.to_string(), "127.0.0.1:9180");
    assert_eq!(config.disks[0].path, Path::new("cache"));
    assert_eq!(
        (config.disks[0].max_size, config.memory, config.aio),
        (None, 128 << 20, Aio::Auto)
    );
    assert_eq!(config.thread_pools, [PoolSpec::default()]);
    assert_eq!(config.routes[0].name, "default");
    assert_eq!(
        config.routes[0].rules[0].policy,
        crate::policy::Settings::default()
    );
}

#[test]
fn sizes_are_binary_as_in_nginx() {
    for (text, bytes) in [
        ("1G", 1 << 30),
        ("10g", 10 << 30),
        ("1.5 M", 3 << 19),
        ("2KiB", 2048),
        ("1GB", 1_000_000_000),
        ("0", 0),
        ("513", 513),
    ] {
        assert_eq!(text.parse(), Ok(Size(bytes)), "{text}");
        assert_eq!(Size(bytes).to_string().parse(), Ok(Size(bytes)));
    }
    for text in ["", "G", "1GG", "-1", "99999999999999999999999"] {
        assert!(text.parse::<Size>().is_err(), "{text}");
    }
}

#[test]
fn times_read_back_as_written() {
    for (text, millis) in [
        ("90", 90_000),
        ("1h 30m", 5_400_000),
        ("250ms", 250),
        ("90d", 7_776_000_000),
        ("0s", 0),
    ] {
        let period = Period(Duration::from_millis(millis));
        assert_eq!(text.parse(), Ok(period));
        assert_eq!(period.to_string().parse(), Ok(period));
    }
}

#[test]
fn paths_are_relative_to_the_file() {
    let config = load(
        "cache_dir = './store'\naccess_log = 'log'\ncertificate = [{ chain = 'a.pem', key = '/b.pem' }]
         [[route]]\norigin = 'unix:app.sock'\nca_file = 'ca.pem'",
    );
    let beside = |name: &str| Path::new("/etc/larder").join(name);
    assert_eq!(config.disks[0].path, beside("store"));
    assert_eq!(
        config.access_log.unwrap().target,
        LogTarget::File(beside("log"))
    );
    assert_eq!(
        (&config.certificates[0].chain, &config.certificates[0].key),
        (&beside("a.pem"), &beside("/b.pem"))
    );
    assert_eq!(
        config.routes[0].origin.addresses,
        [OriginAddress::Unix(beside("app.sock"))]
    );
    assert_eq!(config.routes[0].origin.ca_file, Some(beside("ca.pem")));
    assert_eq!(
        load(&format!("{ORIGIN}\naccess_log = '-'"))
            .access_log
            .unwrap()
            .target,
        LogTarget::Stdout
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let directory = tempfile::tempdir().unwrap();
    let text = format!("# café\n{ORIGIN}\nmemory = '1M'\n");
    let marked = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    let latin = |text: &str| text.chars().map(|c| c as u8).collect::<Vec<u8>>();
    for bytes in [
        marked.clone().into_bytes(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        latin(&text),
    ] {
        assert_eq!(
            Config::load(&file(directory.path(), bytes)).unwrap().memory,
            1 << 20
        );
    }
    let error = Config::load(&file(directory.path(), latin("cache_dir = 'café'"))).unwrap_err();
    assert!(
        error
            .to_string()
            .contains(":1: `cache_dir` has bytes that are not UTF-8")
    );
}

#[test]
fn the_origin_flag_belongs_to_the_route_with_no_host_or_path() {
    let directory = tempfile::tempdir().unwrap();
    let origins = |text: &str| {
        let overrides = Overrides {
            origin: vec!["http://flag".to_owned()],
            ..file(directory.path(), text)
        };
        let routes = Config::load(&overrides).unwrap().routes;
        routes
            .iter()
            .map(|route| route.identity.clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(origins(ORIGIN), ["http://flag"]);
    assert_eq!(origins("[[route]]\nbypass = true"), ["http://flag"]);
    assert_eq!(
        origins(&format!("[[route]]\n{ORIGIN}\npath = '/a'")),
        ["http://origin.test", "http://flag"]
    );
}

const FULL: &str = "
    listen = ['[::]:80', ':443 tls proxy_protocol']
    certificate = [{ chain = 'a', key = 'b' }]
    trusted_proxies = '10.0.0.1'
    min_free = '1G'
    thread_pool.slow = { threads = 2, max_queue = 0 }
    [[route]]
    host = '*.a.test'
    origin = ['https://a/b', 'https://[::1]:444/b']
    thread_pool = 'slow'
    auth_header = { name = 'Authorization', value = { file = 'token' } }
    status_ttl = { 404 = '1m', 5xx = 1 }
    [[route.rule]]
    path = '*.css'
    query = { keep = 'v' }
    request_headers.A = 'b'
";

#[test]
fn a_secret_is_read_from_its_file_and_shown_nowhere() {
    let directory = tempfile::tempdir().unwrap();
    let overrides = file(directory.path(), FULL);
    fs::write(directory.path().join("token"), "\u{feff}Bearer hunter2\r\n").unwrap();
    let config = Config::load(&overrides).unwrap();
    let Some(CredentialsConfig::Header { value, .. }) = &config.routes[0].origin.credentials else {
        panic!("no credentials");
    };
    assert_eq!(value.expose(), "Bearer hunter2");
    for shown in [
        format!("{config:?}"),
        config.remembered(),
        toml::to_string(config.effective()).unwrap(),
    ] {
        assert!(!shown.contains("hunter2"));
    }
    for (contents, cause) in [("\n", "is empty"), ("title\nhunter2", "one line")] {
        fs::write(directory.path().join("token"), contents).unwrap();
        assert!(
            Config::load(&overrides)
                .unwrap_err()
                .to_string()
                .contains(cause)
        );
    }
}

#[test]
fn what_is_remembered_gives_the_same_routes_without_the_secrets() {
    let directory = tempfile::tempdir().unwrap();
    let config = Config::for_directory(&file(directory.path(), FULL), None).unwrap();
    let recalled =
        Config::for_directory(&Overrides::default(), Some(&config.remembered())).unwrap();
    let (before, after) = (&config.routes[0], &recalled.routes[0]);
    assert_eq!(
        (&before.identity, &before.origin, &before.rewrite),
        (&after.identity, &after.origin, &after.rewrite)
    );
    assert_eq!(
        (&before.rules[0].query, &before.rules[0].policy),
        (&after.rules[0].query, &after.rules[0].policy)
    );
    assert_eq!(
        (recalled.min_free, &recalled.thread_pools),
        (Some(1 << 30), &config.thread_pools)
    );
    assert!(
        recalled
            .require_origins()
            .unwrap_err()
            .to_string()
            .starts_with("cannot read")
    );
}

#[test]
fn the_effective_config_reads_back_as_itself() {
    let directory = tempfile::tempdir().unwrap();
    let effective = |text: &str| {
        let config = Config::for_directory(&file(directory.path(), text), None).unwrap();
        toml::to_string(config.effective()).unwrap()
    };
    let once = effective(&format!("cache_dir = 'c'\n{FULL}"));
    assert_eq!(effective(&once), once);
}

#[test]
fn only_some_changes_need_a_restart() {
    let running = load(ORIGIN).fixed(&Overrides::default());
    let reloadable = load("origin = 'http://b'\nvia = true\nlimits.fills = 7");
    assert!(reloadable.needs_restart(&running).is_empty());
    let changed = load(&format!(
        "{ORIGIN}\nlisten = ':80'\nthread_pool.default.threads = 1"
    ));
    assert_eq!(changed.needs_restart(&running), ["listen", "thread_pool"]);
    let budget = load(&format!("{ORIGIN}\nlimits.buffers = '8M'"));
    assert_eq!(budget.needs_restart(&running), ["limits.buffers"]);

    let flags = Overrides {
        listen: vec![":81".to_owned()],
        ..Overrides::default()
    };
    assert_eq!(
        changed.needs_restart(&load(ORIGIN).fixed(&flags)),
        ["thread_pool"]
    );
}
