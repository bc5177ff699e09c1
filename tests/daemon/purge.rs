//! A purge takes effect at once, reaches what is in flight, and outlives a crash.

use serde_json::{Value, json};

use crate::support::*;

const PATHS: [&str; 4] = ["/img/a", "/img/b", "/doc/a", "/doc/b"];

/// Each answer is tagged with its path's last letter, by one header or the other.
fn tagging_origin() -> Origin {
    Origin::start(|request| {
        let (path, reply) = (request.path(), Reply::file(request, small(request.path())));
        let header = if path.starts_with("/img") {
            "Surrogate-Key"
        } else {
            "Cache-Tag"
        };
        reply.with(header, &path[5..])
    })
}

fn small(path: &str) -> Pattern {
    Pattern::new(path, 1, 1000)
}

/// Each kind of purge, with which of `PATHS` it spares.
fn orders() -> [(Value, [bool; 4]); 4] {
    [
        (json!({"urls": ["/img/a"]}), [false, true, true, true]),
        (json!({"prefixes": ["/img/"]}), [false, false, true, true]),
        (json!({"tags": ["a"]}), [false, true, false, true]),
        (json!({"all": true}), [false; 4]),
    ]
}

/// Hits each path often enough to bring it into a worker's RAM tier.
fn heat(larder: &Larder) -> Client {
    let mut client = larder.connect();
    for path in PATHS {
        larder.get_hit(path);
        (0..3).for_each(|_| drop(client.send(path)));
    }
    client
}

fn hits(client: &mut Client) -> [bool; 4] {
    PATHS.map(|path| client.send(path).assert_body(small(path)).is_hit())
}

#[test]
fn each_kind_of_purge_takes_what_it_names_at_once_and_counts_it() {
    let origin = tagging_origin();
    let larder = Larder::start(&origin);
    for (order, spared) in orders() {
        let mut client = heat(&larder);
        let report = larder.purge(order.clone());
        let count = spared.iter().filter(|spared| !**spared).count();
        assert_eq!(
            (&report["objects"], &report["bytes"]),
            (&json!(count), &json!(count * 1000))
        );
        assert_eq!(hits(&mut client), spared, "{order}");
        assert_eq!(origin.last_request().header("if-none-match"), None);
    }
}

#[test]
fn a_soft_purge_revalidates_once_and_keeps_the_body() {
    let origin = tagging_origin();
    let mut larder = Larder::start(&origin);
    for (mut order, spared) in orders() {
        let mut client = heat(&larder);
        order["soft"] = true.into();
        larder.purge(order.clone());
        assert_eq!(hits(&mut client), spared, "{order}");
        assert_eq!(hits(&mut client), [true; 4], "{order}");
    }
    larder.purge(json!({"tags": ["b"], "soft": true}));
    larder.restart();
    assert_eq!(hits(&mut larder.connect()), [true, false, true, false]);
    assert_eq!(origin.body_bytes(), 4000);
}

#[test]
fn a_purge_stays_after_kill_9_right_behind_its_acknowledgement() {
    let origin = tagging_origin();
    let mut larder = Larder::start(&origin);
    for (order, spared) in orders() {
        heat(&larder);
        larder.restart();
        larder.purge(order.clone());
        larder.kill();
        larder.restart();
        // The second start finds the rule gone from the journal, and only the dead lists left.
        if order.get("tags").is_some() {
            larder.restart();
        }
        assert_eq!(hits(&mut larder.connect()), spared, "{order}");
    }
}

#[test]
fn an_invalidation_reaches_the_disk_without_a_clean_stop() {
    let origin = tagging_origin();
    let mut larder = Larder::start(&origin);
    heat(&larder);
    larder.restart();
    let journal = || std::fs::read(larder.cache_dir().join("journal.a")).unwrap();
    let before = journal();
    larder
        .send(Request::new("DELETE", "/img/b"))
        .assert_status(200);
    wait_until("the journal to change", || journal() != before);
    larder.kill();
    larder.restart();
    assert_eq!(hits(&mut larder.connect()), [true, false, true, true]);
}

#[test]
fn a_purge_that_lands_during_a_fill_keeps_the_old_body_out() {
    // Before the head, in an inline body, and after a large body's record has been written.
    let moments = [(1000, None), (1000, Some(500)), (3 * MIB, Some(2 * MIB))];
    let origin = tagging_origin();
    let larder = Larder::start(&origin);
    for (length, pause) in moments {
        for (order, _) in orders() {
            let (gate, [old, new]) = (
                Gate::new(),
                [1, 2].map(|version| Pattern::new("a", version, length)),
            );
            let held = gate.clone();
            origin.switch_to(move |request| {
                let reply = Reply::file(request, old).with("Surrogate-Key", "a");
                let Some(offset) = pause else {
                    held.pass();
                    return reply;
                };
                reply.pause_at(offset, &held)
            });
            larder.purge(json!({"all": true}));
            let mut early = larder.connect();
            early.write("/img/a");
            gate.await_arrivals(1);
            if let Some(offset) = pause {
                early.head();
                early.expect(old.part(0..offset));
            }

            origin.switch_to(move |request| Reply::file(request, new));
            larder.purge(order);
            gate.open();
            match pause {
                Some(offset) => early.expect_rest(old.part(offset..length)),
                None => drop(early.response().assert_body(old)),
            }
            larder.get("/img/a").assert_miss().assert_body(new);
            larder.get_hit("/img/a").assert_body(new);
        }
    }
}

#[test]
fn a_request_after_a_purge_does_not_join_the_fill_from_before_it() {
    let gate = Gate::new();
    let origin = Origin::in_turn([
        Reply::fresh("old body").pause_at(3, &gate),
        Reply::fresh("new body"),
    ]);
    let larder = Larder::start(&origin);
    let mut early = larder.connect();
    early.begin("/page");
    larder.purge(json!({"urls": ["/page"]}));
    larder.get("/page").assert_body("new body");
    gate.open();
    early.expect_rest("old body");
    larder.get_hit("/page").assert_body("new body");
}

#[test]
fn a_purge_that_lands_during_a_304_does_not_revive_the_old_body() {
    for length in [1000, 2 * MIB] {
        let (gate, [old, new]) = (
            Gate::new(),
            [1, 2].map(|version| Pattern::new("a", version, length)),
        );
        let origin = Origin::start(move |request| Reply::file(request, old));
        let mut larder = Larder::start(&origin);
        larder.get_hit("/page");
        let held = gate.clone();
        origin.switch_to(move |request| {
            held.pass();
            Reply::file(request, old)
        });
        let mut early = larder.connect();
        early.write(Request::get("/page").with("Cache-Control", "max-age=0, no-cache"));
        gate.await_arrivals(1);
        assert!(origin.last_request().header("if-none-match").is_some());

        origin.switch_to(move |request| Reply::file(request, new));
        larder.purge(json!({"urls": ["/page"]}));
        gate.open();
        early.response().assert_status(200);
        larder.restart();
        larder.get("/page").assert_body(new);
    }
}

#[test]
fn purging_a_url_takes_all_its_variants_and_ranges_and_frees_their_space() {
    let body = |language: &str| Pattern::new(language, 1, 5 * MIB);
    let origin = Origin::start(move |request| {
        let language = request.header("accept-language").unwrap();
        Reply::file(request, body(language)).with("Vary", "Accept-Language")
    });
    let larder = Larder::start(&origin);
    let parts = [("de", 0), ("de", 3 * MIB), ("fr", MIB), ("it", 4 * MIB)];
    let ask = |(language, start): (&str, u64)| {
        let range = format!("bytes={start}-{}", start + 99);
        Request::get("/film")
            .with("Accept-Language", language)
            .with("Range", range)
    };
    for part in parts {
        larder.get_hit(ask(part));
    }

    let report = larder.purge(json!({"urls": ["/film"]}));
    assert_eq!(
        (&report["objects"], &report["bytes"]),
        (&json!(3), &json!(4 * MIB))
    );
    wait_until("the space to be freed", || larder.disk_usage() < MIB);
    for (language, start) in parts {
        let response = larder.send(ask((language, start)));
        response
            .assert_miss()
            .assert_body(body(language).part(start..start + 100));
    }
}
