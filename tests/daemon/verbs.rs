//! `ls`, `purge` and `verify`, which must say the same with and without a daemon.

use std::os::unix::fs::FileExt;
use std::process::Stdio;

use rustix::fs::{CWD, Mode, mkfifoat};
use serde_json::{Value, json};

use crate::support::*;

/// `/NAME/SIZE`, tagged with its first directory.
pub fn site() -> Origin {
    Origin::start(|request| {
        let size = request
            .path()
            .rsplit('/')
            .next()
            .unwrap()
            .parse()
            .unwrap_or(10);
        let tag = request.path().split('/').nth(1).unwrap();
        Reply::file(request, Pattern::new(request.path(), 1, size)).with("Surrogate-Key", tag)
    })
}

/// Runs the test on a cache that holds `urls`, once with its daemon running and once with it stopped.
fn running_and_stopped(setup: impl Fn() -> Setup, urls: &[&str], test: impl Fn(&Setup)) {
    for is_running in [true, false] {
        let mut larder = setup().start();
        larder.run(["warm"].iter().chain(urls)).assert_success();
        if !is_running {
            larder.stop();
        }
        test(&larder);
    }
}

#[track_caller]
pub fn lines(setup: &Setup, arguments: &[&str]) -> Vec<String> {
    setup
        .run(arguments)
        .assert_success()
        .stdout
        .lines()
        .map(str::to_owned)
        .collect()
}

#[track_caller]
pub fn report(setup: &Setup, arguments: &[&str]) -> Value {
    setup
        .run(arguments.iter().chain(&["--json"]))
        .assert_success()
        .json()
}

const STOCK: [&str; 5] = ["/img/a/300", "/img/b/100", "/css/200", "/css/50?v=1", "/7"];

#[test]
fn ls_lists_sorts_and_adds_up() {
    let origin = site();
    running_and_stopped(
        || Setup::new().origin(&origin),
        &STOCK,
        |cache| {
            assert_eq!(
                lines(cache, &["ls"]),
                ["/7", "/css/200", "/css/50?v=1", "/img/a/300", "/img/b/100"]
            );
            assert_eq!(
                lines(cache, &["ls", "--sort", "size", "-r"])[..2],
                ["/7", "/css/50?v=1"]
            );
            assert_eq!(
                lines(cache, &["ls", &format!("{}/img/", origin.url())]),
                ["/img/a/300", "/img/b/100"]
            );
            let long = lines(cache, &["ls", "-l", "/css/2"]);
            assert!(
                long[1].contains("200 B") && long[1].ends_with("/css/200"),
                "{long:?}"
            );

            let object = &report(cache, &["ls", "/7"])[0];
            assert_eq!([&object["size"], &object["status"]], [7, 200]);
            assert!(object["ttl"].as_i64() > Some(0) && object["age"].as_i64() < Some(60));
            assert_eq!(report(cache, &["ls", "/none"]), json!([]));
            let usage = |prefix, objects, bytes| json!({"prefix": prefix, "objects": objects, "bytes": bytes});
            assert_eq!(
                report(cache, &["ls", "--du"]),
                json!([
                    usage("/img/", 2, 400),
                    usage("/css/", 2, 250),
                    usage("/", 1, 7)
                ])
            );
            assert_eq!(
                report(cache, &["ls", "--du", "/img/"])[1],
                usage("/img/b/", 1, 100)
            );
        },
    );
}

#[test]
fn ls_pipes_into_warm_even_on_the_same_stopped_directory() {
    let origin = site();
    running_and_stopped(
        || Setup::new().origin(&origin),
        &STOCK,
        |cache| {
            let mut ls = cache
                .command(["ls"])
                .stdout(Stdio::piped())
                .spawn()
                .unwrap();
            let warm = cache
                .command(["warm", "-", "--refresh"])
                .stdin(ls.stdout.take().unwrap())
                .output()
                .unwrap();
            assert!(
                ls.wait().unwrap().success() && warm.status.success(),
                "{warm:?}"
            );
            assert!(
                String::from_utf8_lossy(&warm.stdout).contains("5 stored"),
                "{warm:?}"
            );
        },
    );
}

#[test]
fn a_closed_pipe_ends_a_verb_quietly() {
    let origin = site();
    running_and_stopped(
        || Setup::new().origin(&origin),
        &STOCK,
        |cache| {
            for verb in [
                &["ls"][..],
                &["ls", "--json"],
                &["ls", "--du"],
                &["explain", "/7"],
                &["verify"],
                &["warm", "/7"],
            ] {
                let (_, closed) = std::io::pipe().unwrap();
                let output = cache.command(verb).stdout(closed).output().unwrap();
                assert_eq!(
                    (output.status.code(), &output.stderr[..]),
                    (Some(141), &b""[..]),
                    "{verb:?}"
                );
            }
        },
    );
}

#[test]
fn purge_counts_what_it_takes_and_a_dry_run_takes_nothing() {
    let origin = site();
    running_and_stopped(
        || Setup::new().origin(&origin),
        &STOCK,
        |cache| {
            assert_eq!(
                lines(cache, &["purge", "--all", "--dry-run"]),
                ["Would purge 5 objects (657 B)"]
            );
            assert_eq!(
                lines(cache, &["purge", "https://www.example.com/7", "/absent"]),
                ["Purged 1 object (7 B)"]
            );
            assert_eq!(
                report(cache, &["purge", "--prefix", "/img/a"])["bytes"],
                300
            );
            assert_eq!(
                lines(cache, &["purge", "--tag", "css", "--soft"]),
                ["Marked 2 objects (250 B) stale"]
            );
            assert_eq!(
                report(cache, &["explain", "/css/200"])["decision"],
                "revalidate"
            );
            cache
                .run(["purge", "/css/200", "css/50"])
                .assert_failure("\"css/50\" is not a URL");
            assert_eq!(
                lines(cache, &["ls"]),
                ["/css/200", "/css/50?v=1", "/img/b/100"]
            );

            Process::spawn_with_input(&mut cache.command(["purge", "-"]), "/css/200\r\n\r\n")
                .wait()
                .assert_success();
            assert_eq!(report(cache, &["purge", "--all"])["objects"], 2);
            assert!(lines(cache, &["ls"]).is_empty());
        },
    );
}

#[test]
fn a_url_means_what_it_means_to_the_router() {
    let (one, two) = (site(), site());
    let (one_url, two_url) = (one.url(), two.url());
    let config = format!(
        "[[route]]\nhost = \"one.example\"\npath = \"/assets/\"\norigin = \"{one_url}\"\nrewrite = \"/static/\"\nquery = \"sort\"\n\
         [[route]]\nhost = \"two.example\"\norigin = \"{two_url}\"\n\
         [[route]]\nhost = \"*.tenants.example\"\norigin = \"{two_url}\"\npreserve_host = true\n"
    );
    let urls = [
        "http://a.tenants.example/assets/1",
        "http://one.example/assets/1",
        "http://one.example/assets/2?a&b",
        "http://two.example/assets/1",
        "https://b.tenants.example/assets/1",
        "https://b.tenants.example/assets/3",
    ];
    running_and_stopped(
        || Setup::new().config(&config),
        &urls,
        |cache| {
            assert_eq!(lines(cache, &["ls"]), urls);
            assert_eq!(lines(cache, &["ls", "http://one.example/"]), urls[1..3]);
            assert_eq!(
                report(cache, &["explain", &format!("{one_url}/static/1")])["decision"],
                "hit"
            );
            assert_eq!(
                report(cache, &["explain", "/assets/1", "-H", "Host: two.example"])["decision"],
                "hit"
            );
            cache
                .run(["explain", "/assets/1"])
                .assert_failure("give the public URL");
            cache
                .run(["purge", &format!("{one_url}/elsewhere")])
                .assert_failure("no route reaches");
            cache
                .run(["purge", "http://three.example/1"])
                .assert_failure("no route matches");

            for (what, objects) in [
                (&["http://one.example/assets/2?b&a"][..], 1),
                (&["http://b.tenants.example/assets/3"], 1),
                (&["--prefix", "http://two.example/"], 1),
                (&["--prefix", "/ass", "--dry-run"], 3),
                (&["/assets/1"], 3),
            ] {
                assert_eq!(
                    report(cache, &[&["purge"], what].concat())["objects"],
                    objects,
                    "{what:?}"
                );
            }
            assert!(lines(cache, &["ls"]).is_empty());
        },
    );
}

#[test]
fn verify_finds_a_flipped_byte_and_repair_drops_only_its_object() {
    let origin = site();
    running_and_stopped(
        || Setup::new().origin(&origin),
        &["/small/100", "/film/3000000"],
        |cache| {
            assert_eq!(report(cache, &["verify"])["bytes"], 3_000_100);
            let shelves = std::fs::read_dir(cache.cache_dir().join("bodies")).unwrap();
            let body = shelves
                .flat_map(|shelf| shelf.unwrap().path().read_dir().unwrap())
                .next()
                .unwrap()
                .unwrap();
            let file = std::fs::OpenOptions::new()
                .write(true)
                .open(body.path())
                .unwrap();
            file.write_all_at(b"damage", 1_500_000).unwrap();

            let output = cache.run(["verify"]);
            assert!(
                output.status.code() == Some(1) && output.stdout.contains("/film/3000000: "),
                "{output:#?}"
            );
            assert_eq!(report(cache, &["verify", "--repair"])["damaged"], 1);
            assert_eq!(report(cache, &["verify"])["damaged"], 0);
            assert_eq!(lines(cache, &["ls"]), ["/small/100"]);
        },
    );
}

#[test]
fn no_verb_changes_a_stopped_caches_size_for_want_of_max_size() {
    let (origin, setup) = (site(), Setup::new());
    // Larger than the default, which would shrink it.
    setup
        .run([
            "warm",
            "/7",
            "--origin",
            &origin.url(),
            "--max-size",
            "20GiB",
        ])
        .assert_success();
    setup.write("larder.toml", format!("origin = \"{}\"", origin.url()));
    for verb in [
        &["ls"][..],
        &["verify", "--repair"],
        &["explain", "/7"],
        &["purge", "/8"],
        &["warm", "/9"],
        &["ls", "-c", "larder.toml"],
    ] {
        setup.run(verb).assert_success();
        let summary = report(&setup, &["warm", "--check", "/7"]);
        assert_eq!(
            [&summary["capacity"], &summary["fresh"]],
            [20 * GIB, 1],
            "{verb:?}"
        );
    }
}

#[test]
fn a_verb_that_stores_nothing_does_not_shrink_a_cache_to_the_files_size() {
    let (origin, setup) = (site(), Setup::new());
    let url = origin.url();
    setup
        .run(["warm", "/2000000", "--origin", &url, "--max-size", "1GiB"])
        .assert_success();
    setup.write(
        "larder.toml",
        format!("origin = \"{url}\"\nmax_size = \"1MiB\""),
    );
    for verb in [
        &["ls"][..],
        &["verify"],
        &["explain", "/7", "--fetch"],
        &["purge", "/8"],
    ] {
        setup
            .run([verb, &["-c", "larder.toml"]].concat())
            .assert_success();
        let summary = report(&setup, &["warm", "--check", "/2000000"]);
        assert_eq!(summary["capacity"], GIB, "{verb:?}");
    }
}

#[test]
fn a_purge_takes_the_copies_of_clients_that_spell_out_the_usual_port() {
    let origin = site();
    let larder = Setup::new()
        .route(&origin.url(), "preserve_host = true")
        .start();
    for host in [
        "a.example",
        "a.example:80",
        "a.example:443",
        "a.example:8080",
    ] {
        larder.get_hit(Request::get("/7").with("Host", host));
    }
    assert_eq!(
        report(&larder, &["purge", "https://a.example/7"])["objects"],
        3
    );
    assert_eq!(lines(&larder, &["ls"]), ["http://a.example:8080/7"]);
}

#[test]
fn the_table_hides_a_querys_secret_and_the_list_for_pipes_keeps_it() {
    let origin = site();
    let larder = Larder::start(&origin);
    larder.get_hit("/7?token=hush");
    assert!(lines(&larder, &["ls", "-l"])[1].ends_with("/7?token=REDACTED"));
    assert_eq!(lines(&larder, &["ls"]), ["/7?token=hush"]);
}

#[test]
fn a_mistyped_directory_is_refused_and_not_created() {
    let setup = Setup::new();
    for verb in [
        &["ls"][..],
        &["verify"],
        &["purge", "--all"],
        &["explain", "/"],
    ] {
        setup.run(verb).assert_failure("there is no cache in /");
    }
    setup.run(["warm", "/a"]).assert_failure("no origin");
    assert!(!setup.cache_dir().exists());
}

#[test]
fn the_address_left_by_a_crash_or_copied_along_is_not_taken_for_a_daemon() {
    let origin = site();
    let mut larder = Larder::start(&origin);
    larder.run(["warm", "/7"]).assert_success();
    larder
        .run([
            "warm",
            "/8",
            "--cache-dir",
            "copy",
            "--origin",
            &origin.url(),
        ])
        .assert_success();
    std::fs::copy(
        larder.path("cache/admin.json"),
        larder.path("copy/admin.json"),
    )
    .unwrap();
    assert_eq!(
        lines(&larder, &["purge", "--all", "--cache-dir", "copy"]),
        ["Purged 1 object (8 B)"]
    );
    larder.get("/7").assert_hit();

    larder.run(["purge", "/7"]).assert_success();
    larder.kill();
    assert!(lines(&larder, &["ls"]).is_empty());
}

#[test]
fn a_command_gives_up_on_a_stalled_disk() {
    let mut larder = Setup::new().origin(&site()).start();
    larder.stop();
    // Opening a named pipe blocks, as a call to a stalled disk does.
    let journal = larder.cache_dir().join("journal.b");
    std::fs::remove_file(&journal).unwrap();
    mkfifoat(CWD, journal, Mode::RWXU).unwrap();
    let output = larder.run(["ls"]);
    output.assert_failure("cache has not answered for 20 s");
}
