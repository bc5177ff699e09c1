//! `larder explain`.

use serde_json::json;

use crate::support::*;
use crate::verbs::{lines, report, site};

#[test]
fn explain_names_the_key_the_rule_the_copy_and_the_deciding_header() {
    let origin = site();
    let config = format!(
        "[[route]]\norigin = \"{}\"\n\n[[route.rule]]\npath = \"/live/*\"\nbypass = true\n",
        origin.url()
    );
    let larder = Setup::new().config(config).start();
    larder.get_hit("/css/200");
    let asked = origin.total();

    let hit = report(&larder, &["explain", "/css/200"]);
    assert_eq!(hit["key"], format!("{}/css/200", origin.url()));
    assert_eq!(
        (&hit["decision"], &hit["stored"][0]["tags"]),
        (&json!("hit"), &json!(["css"]))
    );
    assert!(
        hit["header"]
            .as_str()
            .unwrap()
            .starts_with("cache-control: max-age"),
        "{hit:#}"
    );

    let text = lines(&larder, &["explain", "/live/1"]).join("\n");
    for words in [
        "(larder.toml:1)",
        "/live/* (larder.toml:4)",
        "bypass",
        "Remove `bypass`",
    ] {
        assert!(text.contains(words), "{text}");
    }
    let personal = report(
        &larder,
        &["explain", "/css/200", "-H", "Authorization: Bearer hush"],
    );
    assert_eq!(
        [
            &personal["decision"],
            &personal["reason"],
            &personal["header"]
        ],
        ["miss", "authorization", "authorization"]
    );
    assert!(
        personal["remedy"]
            .as_str()
            .unwrap()
            .contains("same_for_everyone")
    );
    assert_eq!(
        report(
            &larder,
            &["explain", "/css/200", "-H", "Cache-Control: no-cache"]
        )["decision"],
        "revalidate"
    );
    assert_eq!(report(&larder, &["explain", "/absent"])["decision"], "miss");
    assert_eq!(origin.total(), asked);
}

#[test]
fn explain_shows_variants_and_ranges() {
    let film = Pattern::new("film", 1, 20 * MIB);
    let origin = Origin::start(move |request| match request.path() {
        "/film" => Reply::file(request, film),
        _ => Reply::fresh("page").with("Vary", "X-Theme"),
    });
    let larder = Larder::start(&origin);
    larder.get_hit(Request::get("/film").with("Range", "bytes=1048576-1048580"));
    let part = report(&larder, &["explain", "/film"]);
    assert_eq!(
        (&part["decision"], &part["stored"][0]["ranges"]),
        (&json!("partial"), &json!([[MIB, 2 * MIB - 1]]))
    );

    for theme in ["dark", "light"] {
        larder.get_hit(Request::get("/page").with("X-Theme", theme));
    }
    let other = report(&larder, &["explain", "/page", "-H", "X-Theme: blue"]);
    assert_eq!(
        [
            &other["decision"],
            &other["header"],
            &other["stored"][1]["variant"]
        ],
        ["miss", "vary: x-theme", "x-theme=light"]
    );
    assert_eq!(lines(&larder, &["ls"]), ["/film", "/page"]);
}

#[test]
fn explain_fetch_judges_the_origins_answer_and_shows_no_secret_or_escape_code() {
    let origin = Origin::start(|request| match request.path() {
        "/account" => Reply::fresh("yours")
            .with("Set-Cookie", "id=hush")
            .with("Surrogate-Key", "a\u{9b}2J"),
        _ => Reply::fresh("ours"),
    });
    let larder = Larder::start(&origin);
    let text = lines(
        &larder,
        &[
            "explain",
            "/account?token=hush",
            "-H",
            "X-Api-Key: hush",
            "--fetch",
        ],
    )
    .join("\n");
    assert!(
        text.contains("would not be stored (set_cookie)") && text.contains("strip_cookies"),
        "{text}"
    );
    assert!(!text.contains("hush") && !text.contains('\u{9b}'), "{text}");
    assert_eq!(
        report(&larder, &["explain", "/page", "--fetch"])["origin"]["storable"],
        true
    );
    assert!(lines(&larder, &["ls"]).is_empty());

    larder.get("/account");
    assert_eq!(
        report(&larder, &["explain", "/account"])["reason"],
        "set_cookie"
    );
}

#[test]
fn explain_says_that_default_ttl_does_not_cover_a_request_with_a_cookie() {
    let origin = Origin::start(|_| Reply::ok("file").with("ETag", "\"1\""));
    let config = format!(
        "[[route]]\norigin = '{}'\ndefault_ttl = '10m'",
        origin.url()
    );
    let larder = Setup::new().config(config).start();
    larder.get_hit("/a");
    let text = lines(&larder, &["explain", "/a", "-H", "Cookie: a=b"]).join(" ");
    assert!(text.contains("default_ttl does not cover"), "{text}");
}
