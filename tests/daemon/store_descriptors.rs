//! Files that are kept open for speed give way when descriptors run short.

use crate::support::*;

const LIMIT: usize = 400;
/// More than the quarter of the limit that may stay open.
const OBJECTS: usize = 120;

fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, 260 * KIB)
}

/// A daemon that has as many bodies open as it may.
fn limited(origin: &Origin) -> Larder {
    let larder = Setup::new().origin(origin).start_with_descriptors(LIMIT);
    for number in 0..OBJECTS {
        larder.get_hit(&*format!("/{number}"));
    }
    larder
}

/// Each has been accepted, as its answer shows.
fn clients(larder: &Larder, count: usize) -> Vec<Client> {
    let accepted = |_| {
        let mut client = larder.connect();
        client.send(Request::new("HEAD", "/0")).assert_status(200);
        client
    };
    (0..count).map(accepted).collect()
}

#[test]
fn cached_descriptors_give_way_to_clients_and_every_stored_object_still_hits() {
    let origin = Origin::start(|request| Reply::file(request, body(request.path())));
    let larder = limited(&origin);
    let mut clients = clients(&larder, LIMIT * 4 / 5);
    for (number, client) in clients.iter_mut().enumerate() {
        let path = format!("/{}", number % OBJECTS);
        client.send(&*path).assert_hit().assert_body(body(&path));
    }
    assert_eq!(larder.run(["purge", "/1", "--json"]).json()["objects"], 1);
    assert_eq!(larder.metric("larder_store_disk_errors_total", &[]), 0.0);
}

#[test]
fn cached_descriptors_give_way_to_a_burst_of_origin_connections() {
    let gate = Gate::new();
    let held = gate.clone();
    let origin = Origin::start(move |request| match request.path().starts_with("/slow") {
        true => Reply::fresh("page").pause_at(1, &held),
        false => Reply::file(request, body(request.path())),
    });
    let larder = limited(&origin);
    let mut clients = clients(&larder, LIMIT * 2 / 5);
    for (number, client) in clients.iter_mut().enumerate() {
        client.write(&*format!("/slow/{number}"));
    }
    for client in &mut clients {
        client.head().assert_status(200);
    }
    gate.open();
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest("page"));
}
