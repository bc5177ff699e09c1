//! `authorize = "origin"`: one copy, and the origin's word on each client.

mod admissions;
mod mirrors;
mod outages;
mod revocations;
mod settings;
mod signatures;
mod storing;

use crate::support::*;

const AUTHORIZE: &str = "authorize = 'origin'";

fn file() -> Pattern {
    Pattern::new("file", 1, 3 * MIB)
}

fn user(name: impl std::fmt::Display) -> Request {
    Request::get("/file").with("Authorization", format!("Bearer {name}"))
}

/// Admits every bearer but eve.
fn guarded(request: &Request, reply: Reply) -> Reply {
    match request.header("authorization") {
        None | Some("Bearer eve") => Reply::status(403).with_body("no"),
        _ => reply.honouring(request),
    }
}

fn repository(cache_control: &'static str) -> Origin {
    Origin::start(move |request| {
        guarded(request, Reply::tagged(file()).cache_control(cache_control))
    })
}

fn front(origin: &Origin, keys: &str) -> Larder {
    let keys = format!("{AUTHORIZE}\n{keys}");
    Setup::new().route(&origin.url(), &keys).start()
}

#[track_caller]
fn assert_strangers_get(larder: &Larder, status: u16) {
    for stranger in [user("eve"), Request::get("/file")] {
        for request in every_way(&stranger, &file().etag()) {
            assert_eq!(larder.send(request.clone()).status, status, "{request:?}");
        }
        let cached = stranger.with("Cache-Control", "only-if-cached");
        larder.send(cached).assert_status(504);
    }
}
