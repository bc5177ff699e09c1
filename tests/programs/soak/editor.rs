//! Changes objects at the origin, and tells the daemon in every way, or not at all.

use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::Duration;

use serde_json::{Value, json};

use super::Soak;
use super::object::Object;
use crate::support::*;

pub fn run(soak: &Soak) {
    while soak.goes_on() {
        thread::sleep(Duration::from_millis(fastrand::u64(..300)));
        let (object, all) = (soak.site.pick(), soak.site.objects.iter());
        let group = all.clone().filter(|other| other.group == object.group);
        match fastrand::u16(..1000) {
            0 => purge(soak, all, json!({ "all": true })),
            1..30 => purge(soak, group, json!({ "tags": [object.group] })),
            30..60 => {
                let prefix = format!("/{}/{}/", object.kind.route(), object.group);
                let under = group.filter(|other| other.path.starts_with(&prefix));
                purge(soak, under, json!({ "prefixes": [prefix] }));
            }
            60..400 => purge(soak, [object], json!({ "urls": [object.path] })),
            400..500 => {
                // A stale copy may still serve, so nothing is asked of later responses.
                if is_acknowledged(soak, json!({ "urls": [object.path], "soft": true })) {
                    soak.tally.count("editor: soft purges");
                }
            }
            500..700 => put(soak, object),
            _ => {
                object.change();
                soak.tally.count("editor: silent changes");
            }
        }
    }
}

fn purge<'a>(soak: &Soak, objects: impl IntoIterator<Item = &'a Object>, order: Value) {
    let changed = Vec::from_iter(objects.into_iter().map(|object| (object, object.change())));
    let is_away = soak.disks.is_away();
    if is_acknowledged(soak, order) {
        for (object, version) in changed {
            object.note_purge(version);
            object.missed_a_purge.fetch_or(is_away, SeqCst);
        }
        soak.tally.count("editor: purges");
    }
}

/// False if a kill came first.
fn is_acknowledged(soak: &Soak, order: Value) -> bool {
    let (mut client, life) = soak.connect(|larder| larder.admin_address);
    let token = soak.life.read().larder.token();
    let request = Request::new("POST", "/purge")
        .with("Authorization", format!("Bearer {token}"))
        .with_body(order.to_string());
    match client.try_send(request) {
        Ok(response) => response.assert_status(200).status == 200,
        Err(_) if soak.was_killed(life) => false,
        Err(error) => panic!("no answer to the purge {order}: {error}"),
    }
}

fn put(soak: &Soak, object: &Object) {
    let version = object.change();
    let (mut client, life) = soak.connect(|larder| larder.address);
    let response = client.try_send(Request::new("PUT", &object.path).with_body("new"));
    if response.is_ok_and(|response| response.status == 204) {
        object.note_write(life, version);
        soak.tally.count("editor: writes");
    }
}
