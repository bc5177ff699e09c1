//! HTTPS origins.

use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, date_time_ymd};

use crate::support::*;

fn fetch(identity: &Identity, trusted: &str) -> (u16, usize) {
    let origin = identity.origin(|_| Reply::fresh("secret"));
    let setup = Setup::new();
    setup.write("ca.pem", trusted);
    let url = format!("https://{}", origin.address());
    let larder = setup.route(&url, "ca_file = 'ca.pem'").start();
    (larder.get("/").status, origin.total())
}

fn for_loopback(last_year: i32) -> CertificateParams {
    let mut params = CertificateParams::new(["127.0.0.1".to_owned()]).unwrap();
    params.not_after = date_time_ymd(last_year, 1, 1);
    params
}

#[test]
fn bodies_pass_both_ways_over_one_verified_connection() {
    let (authority, body) = (Authority::new(), Pattern::new("large", 1, 3 * MIB));
    let origin = (authority.issue(&["origin.example"])).origin(move |_| Reply::ok(body));
    let names = NameServer::start(Record::Addresses(vec![[127, 0, 0, 1].into()]));
    let setup = Setup::new();
    setup.write(
        "ca.pem",
        format!("\u{feff}{}", authority.pem().replace('\n', "\r\n")),
    );
    let (server, port) = (names.address, origin.address().port());
    let route = format!("origin = 'https://origin.example:{port}'\nca_file = 'ca.pem'");
    let larder = setup
        .config(format!("nameservers = '{server}'\n[[route]]\n{route}"))
        .start();
    let mut client = larder.connect();
    client.send("/").assert_body(body);
    client
        .send(Request::new("PUT", "/").with_body(body))
        .assert_body(body);
    assert!(origin.last_request().body == body.to_vec());
    assert_eq!(origin.connections(), 1);
}

#[test]
fn no_request_goes_to_an_origin_that_cannot_prove_its_name() {
    let authority = Authority::new();
    assert_eq!(
        fetch(&authority.sign(for_loopback(3000)), &authority.pem()),
        (200, 1)
    );
    for wrong in [
        authority.issue(&["other.example"]),
        authority.sign(for_loopback(2001)),
        Authority::new().sign(for_loopback(3000)),
    ] {
        assert_eq!(fetch(&wrong, &authority.pem()), (502, 0));
    }
}

#[test]
fn the_systems_authorities_are_the_default() {
    let authority = Authority::new();
    let origin = (authority.issue(&["127.0.0.1"])).origin(|_| Reply::ok("secret"));
    for (system, status) in [(authority.pem(), 200), (Authority::new().pem(), 502)] {
        let setup = Setup::new().env("SSL_CERT_FILE", "system.pem");
        setup.write("system.pem", system);
        let larder = setup
            .route(&format!("https://{}", origin.address()), "")
            .start();
        larder.get("/").assert_status(status);
    }
}

#[test]
fn a_self_signed_certificate_may_be_its_own_ca_file() {
    let self_signed = |mut params: CertificateParams| {
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        let key = KeyPair::generate().unwrap();
        Identity {
            chain: params.self_signed(&key).unwrap().pem(),
            key: key.serialize_pem(),
        }
    };
    let right = self_signed(for_loopback(3000));
    assert_eq!(fetch(&right, &right.chain), (200, 1));
    assert_eq!(
        fetch(&self_signed(for_loopback(3000)), &right.chain),
        (502, 0)
    );
    let other_name = CertificateParams::new(["other.example".to_owned()]).unwrap();
    for wrong in [for_loopback(2001), other_name].map(self_signed) {
        assert_eq!(fetch(&wrong, &wrong.chain), (502, 0));
    }
}

#[test]
fn a_reload_reads_the_ca_file_again() {
    let authority = Authority::new();
    let origin = (authority.issue(&["127.0.0.1"])).origin(|_| Reply::ok("secret"));
    let setup = Setup::new();
    setup.write("ca.pem", Authority::new().pem());
    let url = format!("https://{}", origin.address());
    let larder = setup.route(&url, "ca_file = 'ca.pem'").start();
    larder.get("/").assert_status(502);
    larder.await_log("TLS failed with 127.0.0.1");

    larder.write("ca.pem", "not a certificate");
    larder
        .run(["reload"])
        .assert_failure("ca.pem: has no \"BEGIN CERTIFICATE\"");
    larder.write("ca.pem", authority.pem());
    larder.run(["reload"]).assert_success();
    larder.get("/").assert_body("secret");
}
