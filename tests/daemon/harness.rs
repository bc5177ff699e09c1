//! The harness against itself. Every other test relies on it to see a wrong byte or a cut.

use std::net::TcpStream;

use crate::support::*;

#[test]
fn the_client_reads_every_framing_and_sees_every_cut() {
    let body = Pattern::new("a", 1, MIB + 1);
    let framings = [Reply::ok(body), Reply::ok(body).chunked()];
    for reply in framings
        .iter()
        .cloned()
        .chain([Reply::ok(body).until_close()])
    {
        let origin = Origin::always(reply);
        Client::connect(origin.address())
            .send("/")
            .assert_body(body);
    }
    for (reply, offset) in framings.iter().flat_map(|reply| [(reply, 0), (reply, MIB)]) {
        let origin = Origin::always(reply.clone().cut_at(offset));
        let mut client = Client::connect(origin.address());
        client.begin("/");
        assert_eq!(client.expect_cut(body), offset);
    }
}

#[test]
fn patterns_differ_by_key_version_and_offset() {
    let body = Pattern::new("a", 1, 16 * KIB);
    assert_eq!(body.part(4000..9000).to_vec(), body.to_vec()[4000..9000]);
    assert_ne!(body.to_vec(), Pattern::new("b", 1, 16 * KIB).to_vec());
    assert_ne!(body.to_vec(), Pattern::new("a", 2, 16 * KIB).to_vec());
    assert_ne!(body.part(0..4096).to_vec(), body.part(4096..8192).to_vec());
}

#[test]
#[should_panic(expected = "wrong bytes at offset 5000")]
fn one_wrong_byte_is_found() {
    let body = Pattern::new("a", 1, 16 * KIB);
    let mut bytes = body.to_vec();
    bytes[5000] ^= 1;
    Content::from(body).assert_at(0, &bytes);
}

#[test]
fn the_file_reply_honours_validators_and_ranges_on_one_connection() {
    let body = Pattern::new("a", 1, 100);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let mut client = Client::connect(origin.address());
    let tail = || Request::get("/").with("Range", "bytes=-10");
    client
        .send(tail())
        .assert_status(206)
        .assert_body(body.part(90..100));
    client
        .send(tail().with("If-Range", "\"old\""))
        .assert_body(body);
    client
        .send(tail().with("If-None-Match", body.etag()))
        .assert_status(304);
    client.send(Request::new("HEAD", "/")).assert_body("");
    assert_eq!((origin.count("/"), origin.connections()), (4, 1));
}

#[test]
fn a_stopped_origin_refuses_and_resumes_on_its_port() {
    let origin = Origin::always(Reply::ok("up"));
    origin.stop();
    assert!(TcpStream::connect(origin.address()).is_err());
    origin.resume();
    Client::connect(origin.address())
        .send("/")
        .assert_body("up");
}
