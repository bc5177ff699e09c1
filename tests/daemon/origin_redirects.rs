//! Following an origin's redirects.

use crate::support::*;

fn redirecting_to(location: String) -> Origin {
    Origin::always(Reply::status(307).with("Location", location))
}

/// The authority stands in for the system's, which a bare machine may lack.
fn following(url: &str, authority: &Authority, keys: &str) -> Larder {
    let setup = Setup::new().env("TOKEN", "route-secret");
    setup.write("ca.pem", authority.pem());
    let keys = format!("follow_redirects = '127.0.0.1'\nca_file = 'ca.pem'\n{keys}");
    setup.route(url, &keys).start()
}

#[test]
fn the_answer_is_stored_under_the_first_url_and_no_credential_travels() {
    let (authority, blob) = (Authority::new(), Pattern::new("blob", 1, 600 * KIB));
    let storage = (authority.issue(&["127.0.0.1"]))
        .origin(move |request| Reply::file(request, blob).with("Set-Cookie", "storage=1"));
    let registry = redirecting_to(format!("https://{}/blob?signature=s", storage.address()));
    let keys = "same_for_everyone = true\nrequest_headers = { X-Tenant = 'secret' }";
    let larder = following(&registry.url(), &authority, keys);

    let request = Request::get("/v2/blob")
        .with("Authorization", "Bearer secret")
        .with("Cookie", "id=secret")
        .with("Referer", "/?token=secret");
    let response = larder.send(request);
    assert_eq!(response.assert_body(blob).header("set-cookie"), None);
    larder.get_hit("/v2/blob").assert_body(blob);
    assert!(registry.last_request().header("authorization").is_some());
    let followed = storage.last_request();
    assert_eq!(followed.target, "/blob?signature=s");
    assert_eq!(
        followed.header("host"),
        Some(&*storage.address().to_string())
    );
    assert!(
        !followed.headers.to_string().contains("secret"),
        "{followed:?}"
    );
}

#[test]
fn the_routes_own_credentials_stay_behind_even_on_the_same_host() {
    let origin = Origin::start(|request| match request.path() {
        "/old" => Reply::status(301).with("Location", "new"),
        _ => Reply::ok("moved"),
    });
    let keys = "auth_header = { name = 'X-Pass', value = { env = 'TOKEN' } }";
    let larder = following(&origin.url(), &Authority::new(), keys);
    larder.get("/old").assert_body("moved");
    let passes: Vec<_> = (origin.requests().iter())
        .map(|request| request.header("x-pass").is_some())
        .collect();
    assert_eq!(passes, [true, false]);
}

#[test]
fn storage_cannot_make_public_what_the_origin_gave_to_one_client() {
    let storage = Origin::always(Reply::ok("layer").cache_control("public, max-age=60"));
    let location = format!("{}/signed", storage.url());
    let registry = Origin::start(move |request| {
        let redirect = Reply::status(302).with("Location", &location);
        match (request.path(), request.header("authorization")) {
            ("/by-address", _) => redirect.cache_control("private"),
            (_, Some(_)) => redirect,
            (_, None) => Reply::status(401),
        }
    });
    let larder = following(&registry.url(), &Authority::new(), "");
    let response = larder.send(Request::get("/layer").with("Authorization", "Bearer a"));
    assert_eq!(
        response.assert_body("layer").detail(),
        Some("authorization")
    );
    larder.get("/layer").assert_status(401);
    assert_eq!(larder.get("/by-address").detail(), Some("private"));
}

#[test]
fn a_redirect_is_private_in_any_spelling_that_makes_an_answer_so() {
    let storage = Origin::always(Reply::ok("layer").cache_control("public, max-age=60"));
    for (name, value) in [
        ("Cache-Control", "max-age=0; private"),
        ("CDN-Cache-Control", "private"),
    ] {
        let redirect = Reply::status(302).with("Location", storage.url());
        let registry = Origin::always(redirect.with(name, value));
        let larder = following(&registry.url(), &Authority::new(), "");
        assert_eq!(larder.get("/").detail(), Some("private"), "{name}");
    }
}

#[test]
fn any_other_redirect_goes_to_the_client() {
    let (authority, target) = (Authority::new(), Origin::always(Reply::ok("target")));
    let port = target.address().port();
    for location in [
        format!("http://localhost:{port}/"),
        format!("http://user:password@127.0.0.1:{port}/"),
        format!("ftp://127.0.0.1:{port}/"),
    ] {
        let origin = redirecting_to(location);
        following(&origin.url(), &authority, "")
            .get("/")
            .assert_status(307);
    }

    let origin = redirecting_to(target.url());
    let post = Request::new("POST", "/").with_body("form");
    following(&origin.url(), &authority, "")
        .send(post)
        .assert_status(307);
    Larder::start(&origin).get("/").assert_status(307);

    let downgrade = Reply::status(307).with("Location", target.url());
    let secure = (authority.issue(&["127.0.0.1"])).origin(move |_| downgrade.clone());
    let url = format!("https://{}", secure.address());
    following(&url, &authority, "").get("/").assert_status(307);
    assert_eq!(target.total(), 0);
}

#[test]
fn a_circle_of_redirects_ends_in_502_within_a_cap_of_one() {
    let origin = redirecting_to("/again".to_owned());
    let larder = following(&origin.url(), &Authority::new(), "max_connections = 1");
    larder.get("/").assert_status(502);
    assert_eq!(origin.total(), 6);
}
