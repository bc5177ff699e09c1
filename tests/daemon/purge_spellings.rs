//! Each spelling of a URL is stored apart, and a purge of one covers them all.

use serde_json::json;

use crate::support::*;

const SPELLINGS: [&str; 4] = [
    "/pool~/p_1.0~rc1+b1.deb?v=a+b",
    "/pool~/p_1.0%7erc1%2bb1.deb?v=a+b",
    "/pool%7E/p_1.0%7Erc1%2Bb1.deb?v=a%2Bb",
    "/%70ool~/p_1.0~rc1+b1.deb?%76=a%20b",
];
/// Decoded once, this has a percent sign in its name.
const ANOTHER_URL: &str = "/pool%257e/p_1.0~rc1+b1.deb?v=a+b";

fn echoing_origin() -> Origin {
    Origin::start(|request| Reply::fresh(request.target.clone()))
}

/// Brings each into a worker's RAM tier.
fn heat(larder: &Larder) -> Client {
    let mut client = larder.connect();
    for target in SPELLINGS.into_iter().chain([ANOTHER_URL]) {
        larder.get_hit(target).assert_body(target);
        (0..3).for_each(|_| drop(client.send(target)));
    }
    client
}

#[track_caller]
fn assert_all_purged(client: &mut Client) {
    for target in SPELLINGS {
        assert!(
            !client.send(target).assert_body(target).is_hit(),
            "{target}"
        );
    }
    client.send(ANOTHER_URL).assert_hit();
}

#[test]
fn a_purge_by_url_or_prefix_counts_and_takes_every_spelling() {
    let origin = echoing_origin();
    let larder = Larder::start(&origin);
    let by_url = SPELLINGS.map(|target| json!({"urls": [target]}));
    let by_prefix = ["/pool~/", "/pool%7e/p_1.0~"].map(|prefix| json!({"prefixes": [prefix]}));
    let soft = json!({"urls": [SPELLINGS[0]], "soft": true});
    for order in by_url.into_iter().chain(by_prefix).chain([soft]) {
        let mut client = heat(&larder);
        let mut dry_run = order.clone();
        dry_run["dry_run"] = true.into();
        assert_eq!(larder.purge(dry_run)["objects"], 4, "{order}");
        assert_eq!(larder.purge(order.clone())["objects"], 4, "{order}");
        assert_all_purged(&mut client);
    }
    heat(&larder);
    // A prefix may end in the middle of an escape.
    larder.purge(json!({"prefixes": ["/pool%7"]}));
    larder.get(SPELLINGS[2]).assert_miss();
}

#[test]
fn a_purge_finds_the_spellings_of_an_earlier_run_and_of_a_stopped_cache() {
    let origin = echoing_origin();
    let mut larder = Larder::start(&origin);
    for is_running in [true, false] {
        heat(&larder);
        larder.stop();
        if is_running {
            larder.restart();
        }
        let report = larder.run(["purge", SPELLINGS[0], "--json"]).json();
        assert_eq!(report["objects"], 4);
        larder.restart();
        assert_all_purged(&mut larder.connect());
    }
}

#[test]
fn a_purge_takes_the_variants_of_another_spelling() {
    let origin = Origin::always(Reply::fresh("page").with("Vary", "Accept-Language"));
    let larder = Larder::start(&origin);
    let ask = |target, language| Request::get(target).with("Accept-Language", language);
    for (stored, purged) in [("/a%7e", "/a~"), ("/b~", "/b%7e")] {
        larder.get_hit(ask(stored, "de"));
        larder.get_hit(ask(stored, "fr"));
        assert_eq!(larder.purge(json!({"urls": [purged]}))["objects"], 2);
        larder.send(ask(stored, "fr")).assert_miss();
    }
}

#[test]
fn an_unsafe_method_invalidates_every_spelling_at_once_and_for_good() {
    let origin = echoing_origin();
    let mut larder = Larder::start(&origin);
    for target in SPELLINGS {
        let mut client = heat(&larder);
        client.send(Request::new("DELETE", target));
        assert_all_purged(&mut client);
    }
    heat(&larder);
    larder.restart();
    larder.send(Request::new("DELETE", SPELLINGS[0]));
    larder.restart();
    assert_all_purged(&mut larder.connect());
}

#[test]
fn a_purge_keeps_out_a_fill_that_is_under_way_in_another_spelling() {
    for order in [json!({"urls": ["/a~"]}), json!({"prefixes": ["/a~"]})] {
        let gate = Gate::new();
        let origin = Origin::in_turn([
            Reply::fresh("old body").pause_at(3, &gate),
            Reply::fresh("new body"),
        ]);
        let larder = Larder::start(&origin);
        let mut early = larder.connect();
        early.begin("/a%7e");
        larder.purge(order);
        gate.open();
        early.expect_rest("old body");
        larder.get_hit("/a%7e").assert_body("new body");
    }
}

#[test]
fn ls_and_explain_show_a_url_that_is_stored_in_another_spelling() {
    let origin = echoing_origin();
    let larder = Larder::start(&origin);
    larder.get_hit("/a%7eb");
    assert_eq!(larder.run(["ls", "/a~"]).stdout, "/a%7eb\n");
    let explain = || larder.run(["explain", "/a~b", "--json"]).json();
    let because = || explain()["because"].as_str().unwrap().to_owned();
    assert_eq!(explain()["decision"], "miss");
    assert!(because().contains("stored as /a%7eb"), "{}", because());
    larder.purge(json!({"urls": ["/a~b"]}));
    assert!(!because().contains("spelling"), "{}", because());
}
