//! Where `authorize` applies, and what happens when it is added or removed.

use super::*;

#[test]
fn a_copy_stays_private_after_a_restart_and_after_the_setting_is_removed() {
    let origin = repository("public, max-age=600, stale-if-error=600");
    let mut larder = front(&origin, "");
    larder.get_hit(user("ann"));
    larder.restart();
    assert_strangers_get(&larder, 403);
    larder.send(user("ann")).assert_miss().assert_body(file());
    let loosest = "same_for_everyone = true\nforce_ttl = '1d'";
    larder.write(
        "larder.toml",
        format!("[[route]]\norigin = '{}'\n{loosest}", origin.url()),
    );
    larder.run(["reload"]).assert_success();
    let said = larder.run(["explain", "--json", "/file"]).json();
    assert_eq!(said["reason"], "authorize_changed");
    assert_strangers_get(&larder, 403);
    origin.stop();
    assert_strangers_get(&larder, 502);
}

#[test]
fn a_public_copy_is_no_longer_served_unchecked_once_the_setting_is_added() {
    let origin = repository("public, max-age=600");
    let larder = Setup::new().route(&origin.url(), "").start();
    larder.get_hit(user("ann"));
    larder.write(
        "larder.toml",
        format!("[[route]]\norigin = '{}'\n{AUTHORIZE}", origin.url()),
    );
    larder.run(["reload"]).assert_success();
    assert_strangers_get(&larder, 403);
    larder.get_hit(user("bob")).assert_body(file());
}

#[test]
fn a_path_that_could_be_read_as_a_private_one_is_never_shared_unchecked() {
    let origin = repository("public, max-age=600");
    let rule = format!("[[route.rule]]\npath = '/private/*'\n{AUTHORIZE}");
    let larder = Setup::new().route(&origin.url(), &rule).start();
    for target in [
        "/open/../private/a",
        "//private/a",
        "/private%2fa",
        "/Private/a",
    ] {
        let member = Request::get(target).with("Authorization", "Bearer ann");
        larder.send(member.clone()).assert_body(file());
        larder.send(member).assert_body(file());
        assert_eq!(larder.get(target).status, 403, "{target}");
    }
}

#[test]
fn authorize_is_refused_where_the_origin_would_not_see_each_client() {
    let own = "auth_header = { name = 'Authorization', value.env = 'TOKEN' }";
    for (keys, cause) in [
        (
            format!("{AUTHORIZE}\ns3 = {{ region = 'a' }}"),
            "larder.toml:3: `authorize` needs the origin to see",
        ),
        (
            format!("{own}\n[[route.rule]]\npath = '*'\n{AUTHORIZE}"),
            "larder.toml:6: `authorize` needs the origin to see",
        ),
        (
            format!("{AUTHORIZE}\n[[route.rule]]\npath = '*'\nsame_for_everyone = true"),
            "larder.toml:6: `authorize` checks each client",
        ),
        (
            format!("{AUTHORIZE}\nrequest_headers = {{ Authorization = '' }}"),
            "larder.toml:3: `authorize` needs the origin to see",
        ),
        (
            format!(
                "{AUTHORIZE}\n[[route.rule]]\npath = '*'\nrequest_headers = {{ 'Auth*' = '' }}"
            ),
            "`request_headers` sets or removes Authorization",
        ),
        (
            "authorize_ttl = '1m'".to_owned(),
            "larder.toml:3: `authorize_ttl` does nothing",
        ),
    ] {
        Setup::new()
            .env("TOKEN", "secret")
            .route("http://origin.test", &keys)
            .refusal()
            .assert_failure(cause);
    }
}
