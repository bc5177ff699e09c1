//! Checks that fail or hang, and `authorize_stale`.

use super::*;

#[test]
fn an_outage_fails_closed_whatever_the_stale_settings() {
    let origin = repository("max-age=1, stale-if-error=600, stale-while-revalidate=600");
    let larder = front(&origin, "authorize_ttl = '0s'\nstale_if_unreachable = '1d'");
    larder.send(user("ann")).assert_body(file());
    larder.send(user("ann")).assert_body(file());
    origin.switch_to(|_| Reply::status(503).with("Retry-After", "60"));
    assert_strangers_get(&larder, 503);
    larder.send(user("ann")).assert_status(503);
    origin.stop();
    assert_strangers_get(&larder, 502);
    larder.send(user("ann")).assert_status(502);
}

#[test]
fn authorize_stale_keeps_only_a_known_credential_that_has_not_been_refused_since() {
    let origin = repository("private, max-age=600");
    let larder = front(&origin, "authorize_ttl = '0s'\nauthorize_stale = '1h'");
    for name in ["ann", "bob"] {
        larder.send(user(name)).assert_body(file());
    }
    origin.switch_to(|_| Reply::status(401));
    larder.send(user("bob")).assert_status(401);
    origin.switch_to(|_| Reply::status(503).with("Retry-After", "60"));
    for _ in 0..2 {
        let asked = origin.total();
        assert_eq!(
            larder.send(user("ann")).assert_body(file()).detail(),
            Some("origin_error")
        );
        assert_eq!(origin.total(), asked + 1);
    }
    origin.stop();
    larder.send(user("ann")).assert_body(file());
    larder.send(user("bob")).assert_status(502);
    assert_strangers_get(&larder, 502);
}

/// Holds the bearer `slow` at the gate, and then hangs up. Refuses `revoked`.
fn holding(gate: &Gate, revoked: &'static str) -> impl Fn(&Request) -> Reply + use<> {
    let gate = gate.clone();
    move |request| match request.header("authorization") {
        Some("Bearer slow") => {
            gate.pass();
            Reply::script(|wire| wire.write("no answer\r\n\r\n"))
        }
        Some(bearer) if bearer == revoked => Reply::status(403),
        _ => Reply::tagged(file()).honouring(request),
    }
}

#[test]
fn a_check_of_a_stored_copy_waits_for_no_other() {
    let (origin, gate) = (repository("private, max-age=600"), Gate::new());
    let larder = front(&origin, "");
    larder.get_hit(user("ann"));
    origin.switch_to(holding(&gate, ""));
    let _slow = larder.crowd(1, user("slow"));
    gate.await_arrivals(1);
    larder.send(user("bob")).assert_body(file());
    gate.open();
}

#[test]
fn another_clients_hung_or_failed_check_gives_a_revoked_one_no_stale_copy() {
    for (stale_after, fails) in [("1s", false), ("1h", true)] {
        let (origin, gate) = (repository("private, max-age=600"), Gate::new());
        let keys = format!("authorize_stale = '1h'\nstale_after = '{stale_after}'");
        let larder = front(&origin, &keys);
        larder.get_hit(user("ann"));
        // Requests queue for a copy that is stale.
        larder.run(["purge", "--soft", "/file"]).assert_success();
        origin.switch_to(holding(&gate, "Bearer ann"));
        let _slow = larder.crowd(1, user("slow"));
        gate.await_arrivals(1);
        let mut revoked = larder.crowd(1, user("ann"));
        if fails {
            gate.open();
        }
        revoked[0].response().assert_status(403);
        gate.open();
    }
}
