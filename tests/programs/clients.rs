//! Real clients: curl, h2load and Chromium over TLS and HTTP/2, IPv6, and ffmpeg seeking.

use std::fs;
use std::process::Command;

use crate::support::*;

struct Site {
    larder: Larder,
    url: String,
}

fn site(origin: &Origin) -> Site {
    let (setup, authority) = (Setup::new().origin(origin), Authority::new());
    setup.write("ca.pem", authority.pem());
    let table = authority.issue(&["127.0.0.1"]).install(&setup, "site");
    let setup = setup.flags(["--listen", "127.0.0.1:0 tls"]);
    let larder = setup.config(table).start();
    let url = format!("https://{}", larder.address);
    Site { larder, url }
}

/// Runs a program in the test's directory, and gives its output. `words` are split at spaces.
#[track_caller]
fn program(setup: &Setup, words: &str) -> String {
    let mut words = words.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).current_dir(setup.path(""));
    run(command.env("no_proxy", "*"))
        .assert_success()
        .stdout
        .clone()
}

#[test]
fn curl_verifies_and_fetches_over_each_protocol() {
    let body = Pattern::new("file", 1, 5 * MIB);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let Site { larder, url } = site(&origin);
    for (flags, version) in [
        ("--http2", "2"),
        ("--http2 --tls-max 1.2", "2"),
        ("--http1.1", "1.1"),
        ("--http1.0", "1"),
    ] {
        let curl =
            format!("curl -sSf --cacert ca.pem -o got -w %{{http_version}} {flags} {url}/file");
        assert_eq!(program(&larder, &curl), version);
        assert!(fs::read(larder.path("got")).unwrap() == body.to_vec());
    }
    assert_eq!(origin.total(), 1);
}

#[test]
fn h2load_gets_every_answer_from_one_fetch() {
    let origin = Origin::always(Reply::fresh(Pattern::new("file", 1, 20 * KIB)));
    let Site { larder, url } = site(&origin);
    for protocol in ["", "--h1"] {
        let report = program(
            &larder,
            &format!("h2load {protocol} -n 2000 -c 8 -m 16 {url}/file"),
        );
        assert!(report.contains("2000 succeeded, 0 failed"), "{report}");
        assert!(report.contains("(40960000) data"), "{report}");
        assert_eq!(report.contains("protocol: h2"), protocol.is_empty());
    }
    assert_eq!(origin.total(), 1);
}

#[test]
fn chromium_loads_a_page_and_its_script_over_http2() {
    let script =
        "document.body.textContent = 'over ' + performance.getEntries()[0].nextHopProtocol";
    let origin = Origin::start(move |request| match request.path() {
        "/app.js" => Reply::fresh(script).with("Content-Type", "text/javascript"),
        _ => Reply::fresh("<body><script src=app.js></script>").with("Content-Type", "text/html"),
    });
    let Site { larder, url } = site(&origin);
    for profile in ["first", "second"] {
        let chromium = format!(
            "chromium --headless --no-sandbox --disable-gpu --disable-background-networking \
             --disable-component-update --no-proxy-server --ignore-certificate-errors \
             --user-data-dir={profile} --dump-dom {url}/"
        );
        let mut words = chromium.split_whitespace();
        let mut command = Command::new(words.next().unwrap());
        // No name resolves, so the browser reaches nothing but the test's own server.
        command.arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
        let page = run(command.args(words).current_dir(larder.path("")));
        assert!(page.stdout.contains("<body>over h2"), "{page:?}");
    }
    assert_eq!((origin.count("/"), origin.count("/app.js")), (1, 1));
}

/// Here because not every machine has an IPv6 loopback.
#[test]
fn ipv6_serves_clients_and_reaches_origins() {
    let origin = Origin::start(|request| Reply::ok(request.header("x-forwarded-for").unwrap()));
    let inner = Setup::new()
        .origin(&origin)
        .flags(["--listen", "[::1]:0"])
        .start();
    assert_eq!(
        program(&inner, &format!("curl -sSfg {}", inner.url("/"))),
        "::1"
    );
    let outer = Setup::new().flags(["--origin", &inner.url("")]).start();
    outer.get("/").assert_body("::1");
}

#[test]
fn ffmpeg_seeks_in_a_large_film_without_pulling_all_of_it() {
    // Noise does not compress, so a second is megabytes. The index is at the end of the file.
    let studio = Setup::new();
    let noise = "-f lavfi -i testsrc=s=640x360:r=25:d=2,noise=alls=100:allf=t -c:v mjpeg -q:v 1";
    program(&studio, &format!("ffmpeg -v error {noise} clip.mp4"));
    program(
        &studio,
        "ffmpeg -v error -stream_loop 19 -i clip.mp4 -c copy film.mp4",
    );
    let film = Content::from(fs::read(studio.path("film.mp4")).unwrap());
    let length = film.length();
    assert!(length > 200 * MIB, "{length}");

    let origin = Origin::start(move |request| {
        let reply = Reply::fresh(film.clone()).with("ETag", "\"film\"");
        // As over a network: on bare loopback the whole film could arrive before ffmpeg seeks.
        let reply = reply.trickle(256 * KIB, std::time::Duration::from_millis(5));
        reply.with("Accept-Ranges", "bytes").honouring(request)
    });
    let larder = Larder::start(&origin);
    let frame = |source: &str| {
        program(
            &studio,
            &format!("ffmpeg -v error -ss 31 -i {source} -frames:v 1 -f md5 -"),
        )
    };
    for _ in 0..2 {
        assert_eq!(frame(&larder.url("/film.mp4")), frame("film.mp4"));
    }
    let pulled = origin.await_standstill();
    println!("pulled {pulled} of {length} bytes");
    assert!(pulled < length / 3, "pulled {pulled} of {length} bytes");
}
