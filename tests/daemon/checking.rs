//! `larder check` and `larder generate`, neither of which reaches an origin.

use crate::support::*;

const ROUTE: &str = "[[route]]\norigin = 'http://127.0.0.1:1'\n";

#[test]
fn flags_override_variables_which_override_the_file() {
    let setup = Setup::new()
        .env("LARDER_CONFIG", "larder.toml")
        .env("LARDER_MEMORY", "2M")
        .env("LARDER_MAX_SIZE", "2G")
        .env("LARDER_AIO", "");
    setup.write(
        "larder.toml",
        format!("aio = 'threads'\nmemory = '1M'\nmax_size = '1G'\n{ROUTE}"),
    );
    let report = setup
        .run(["check", "--json", "--max-size", "3G"])
        .assert_success()
        .json();
    let config = &report["config"];
    assert_eq!(
        [&config["aio"], &config["memory"], &config["max_size"]],
        ["threads", "2MiB", "3GiB"]
    );
    assert!(report["needs_restart"].is_null());
    assert!(!setup.cache_dir().exists());
    setup
        .env("LARDER_WORKERS", "many")
        .run(["check"])
        .assert_failure("LARDER_WORKERS: \"many\"");
}

#[test]
fn the_effective_config_is_a_config_and_has_no_secret() {
    let setup = Setup::new().env("TOKEN", "hunter2");
    setup.write("etc/larder.toml", format!("cache_dir = 'store'\n{ROUTE}auth_header = {{ name = 'Authorization', value.env = 'TOKEN' }}"));
    let printed = setup
        .run(["check", "--config", "etc/larder.toml"])
        .assert_success()
        .stdout
        .clone();
    assert!(
        printed.contains("etc/store\"")
            && printed.contains("env = \"TOKEN\"")
            && !printed.contains("hunter2"),
        "{printed}"
    );
    setup.write("again.toml", &printed);
    assert_eq!(setup.run(["check", "again.toml"]).stdout, printed);
}

#[test]
fn check_shows_the_faulty_line_and_serve_says_it_in_one() {
    let setup = Setup::new().config(format!("{ROUTE}default_tll = '1h'\n"));
    let line = "larder: larder.toml:3: unknown key `default_tll`; did you mean `default_ttl`?\n";
    setup
        .run(["check", "larder.toml"])
        .assert_failure(line)
        .assert_failure("3 | default_tll = '1h'");
    assert_eq!(setup.refusal().assert_failure(line).stderr, line);
}

#[test]
fn a_missing_secret_stops_a_start_but_not_a_listing() {
    let setup = Setup::new().config(format!(
        "{ROUTE}auth_header = {{ name = 'Authorization', value.env = 'ORIGIN_TOKEN' }}"
    ));
    setup
        .refusal()
        .assert_failure("larder.toml:3: the environment variable ORIGIN_TOKEN is not set");
    setup.clone().env("ORIGIN_TOKEN", "hunter2").start().stop();
    setup.run(["ls"]).assert_success();
    setup
        .run(["ls", "--config", "larder.toml"])
        .assert_success();
}

#[test]
fn man_pages_completions_and_the_schema_are_generated() {
    let setup = Setup::new().env("LARDER_ORIGIN", "http://hunter2");
    setup.run(["generate", "man", "man"]).assert_success();
    let page = std::fs::read_to_string(setup.path("man/larder-serve.1")).unwrap();
    assert!(
        page.contains(r"\-\-max\-size")
            && page.contains("LARDER_ORIGIN")
            && !page.contains("hunter2")
    );
    assert!(setup.path("man/larder.1").exists());
    for shell in ["bash", "fish", "zsh"] {
        assert!(
            setup
                .run(["generate", "completions", shell])
                .stdout
                .contains("cache-dir")
        );
    }
    assert_eq!(
        setup.run(["generate", "schema"]).stdout,
        larder::internals::config::json_schema()
    );
}

#[test]
fn a_default_ttl_and_the_clients_host_need_no_file_and_outlast_the_daemon() {
    let origin = Origin::start(|request| Reply::ok(request.header("host").unwrap().to_owned()));
    let flags = ["--default-ttl", "1d", "--preserve-host"];
    let bare = Setup::new().origin(&origin);
    let with_file = Setup::new().route(&origin.url(), "default_ttl = 0");
    for (setup, file) in [(bare, &[][..]), (with_file, &["--config", "larder.toml"])] {
        let mut larder = setup.clone().flags(flags).start();
        larder
            .get_hit(Request::get("/a").with("Host", "shop.test"))
            .assert_body("shop.test");
        larder.stop();
        let verb = |name| setup.run([name, "http://shop.test/a"].iter().chain(file));
        let explained = verb("explain").stdout;
        assert!(
            explained.contains("comes from the setting default_ttl"),
            "{explained}"
        );
        let purged = verb("purge").stdout;
        assert!(purged.contains("1 object"), "{purged}");
    }
}

#[test]
fn the_variables_for_routes_reach_every_route() {
    let setup = Setup::new()
        .config(format!("{ROUTE}{ROUTE}path = '/a/'\ndefault_ttl = '1h'\n"))
        .env("LARDER_CONFIG", "larder.toml")
        .env("LARDER_DEFAULT_TTL", "guess")
        .env("LARDER_PRESERVE_HOST", "1");
    let report = setup.run(["check", "--json"]).assert_success().json();
    for index in 0..2 {
        let route = &report["config"]["route"][index];
        assert_eq!(route["default_ttl"], "guess");
        assert_eq!(route["preserve_host"], true);
    }
    let report = setup
        .run(["check", "--json", "--preserve-host=false"])
        .json();
    assert_eq!(report["config"]["route"][0]["preserve_host"], false);
    setup
        .run(["check", "--default-ttl", "long"])
        .assert_failure("--default-ttl: \"long\" is not a length of time");
    setup
        .env("LARDER_PRESERVE_HOST", "maybe")
        .run(["check"])
        .assert_failure("LARDER_PRESERVE_HOST: \"maybe\"");
}

/// Checks a route with these keys, and gives the place of their last line.
fn check_route(keys: &str) -> (Output, String) {
    let text = format!("{ROUTE}{keys}");
    let place = format!("larder.toml:{}: ", text.lines().count());
    (
        Setup::new().config(text).run(["check", "larder.toml"]),
        place,
    )
}

fn rule(path: &str) -> String {
    format!("[[route.rule]]\npath = '{path}'")
}

#[test]
fn check_refuses_what_cannot_do_what_was_meant_and_gives_the_remedy() {
    for (keys, remedy) in [
        (
            "request_headers.X-Real-IP = '$remote_addr'",
            "X-Forwarded-For",
        ),
        (
            "request_headers.X-Site = 'https://${host}/'",
            "preserve_host",
        ),
        (
            "response_headers.X-Cache = '$upstream_cache_status'",
            "Cache-Status",
        ),
        ("rewrite = '/v2$request_uri'", "replaces a prefix"),
        ("origin_host = '$http_host'", "preserve_host"),
        ("query.keep = ['v', '$arg_page']", "bare name"),
        ("[[route]]\norigin = 'http://app$uri'", "passed on"),
        ("response_headers.'x-*-id' = ''", "its start and one `*`"),
        ("response_headers.'x-amz-.*' = ''", "its start and one `*`"),
        ("request_headers.'x-a-*' = '1'", "write its whole name"),
        ("path = '/(css|js)/'", "a route for each"),
        (&rule("*.(css|js)"), "write \"*.{css,js}\""),
        (&rule(r"/a/.*\.(?:css|js)$"), "write \"/a/*.{css,js}\""),
        (&rule(r"/v\d/*"), "`[0-9]` for a digit"),
        (&rule("^/admin"), "write a glob"),
    ] {
        let (output, place) = check_route(keys);
        output.assert_failure(&place).assert_failure(remedy);
    }
}

#[test]
fn check_warns_of_what_may_not_do_what_was_meant_and_gives_the_remedy() {
    for (keys, remedy) in [
        (&*rule("/admin/"), "write \"/admin/*\""),
        (&rule("*/private/"), "write \"*/private/*\""),
        (&rule("/admin"), "write \"/admin{,/*}\""),
        (&rule("/api/.*"), "write `*` for any text"),
        (&rule("*.css$"), "match themselves"),
        (&rule("/find?q=*"), "never sees the query"),
        (&rule("*.{css, js}"), "write \"*.{css,js}\""),
        ("status_ttl = { 429 = '5s' }", "never stored; remove it"),
        ("status_ttl = { 411-413 = '5s' }", "never stored; remove it"),
        ("status_ttl = { 206 = '1d' }", "default_ttl"),
        ("query.drop = '*_id'", "starts with one `*`"),
        ("request_headers.X-Tier = '$my_map'", "no variables"),
        ("rewrite = '/new/$1'", "no variables"),
    ] {
        let (output, place) = check_route(keys);
        let said = &output.assert_success().stderr;
        assert!(
            said.contains(&format!("warning: {place}")) && said.contains(remedy),
            "{keys}: {said}"
        );
    }
}

#[test]
fn check_passes_in_silence_what_only_looks_like_a_mistake() {
    for keys in [
        &*rule("{/admin/}"),
        &rule("/robots.txt"),
        &rule("*/manifest(format=*)"),
        &rule("/odata/$metadata*"),
        &rule("*/c++/*.tar.*"),
        "[[route.rule]]\npath = ['/admin', '/admin/*']",
        "query.keep = ['$filter', 'ids[]', 'page*']",
        "status_ttl = { 4xx = '5s' }",
        "response_headers = { 'X-Amz-*' = '', X-Currency = 'US$' }",
    ] {
        let (output, _) = check_route(keys);
        assert!(
            !output.assert_success().stderr.contains("warning"),
            "{}",
            output.stderr
        );
    }
}

#[test]
fn a_warning_is_logged_at_a_start_and_at_a_reload() {
    let larder = Setup::new()
        .config(format!("{ROUTE}{}", rule("/admin/")))
        .start();
    larder.await_log("larder.toml:4: \"/admin/\" matches only itself");
    larder.write("larder.toml", format!("{ROUTE}status_ttl.429 = 1"));
    larder.run(["reload"]).assert_success();
    larder.await_log("larder.toml:3: status 429");
    let report = larder.run(["check", "--json", "larder.toml"]).json();
    assert_eq!(report["warnings"].as_array().unwrap().len(), 1);
}
