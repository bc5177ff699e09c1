//! Presigned URLs of a bucket on SeaweedFS, which judges every signature.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use hmac::{Hmac, KeyInit, Mac};
use jiff::{SignedDuration, Timestamp};
use sha2::Sha256;

use crate::bucket::{Bucket, READERS};
use crate::support::*;

const PATH: &str = "/media/film";

/// A link that was made `age` seconds ago, and holds for ten minutes.
fn presign(host: SocketAddr, method: &str, reader: usize, age: i64) -> Request {
    let time = Timestamp::now() - SignedDuration::from_secs(age);
    let time = time.strftime("%Y%m%dT%H%M%SZ").to_string();
    let scope = format!("{}/us-east-1/s3/aws4_request", &time[..8]);
    let query = format!(
        "X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-Credential=reader{reader}%2F{}\
         &X-Amz-Date={time}&X-Amz-Expires=600&X-Amz-SignedHeaders=host",
        scope.replace('/', "%2F")
    );
    let request = format!("{method}\n{PATH}\n{query}\nhost:{host}\n\nhost\nUNSIGNED-PAYLOAD");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(request));
    let sign = |key: Vec<u8>, part: &str| {
        let mac = Hmac::<Sha256>::new_from_slice(&key).unwrap();
        mac.chain_update(part).finalize().into_bytes().to_vec()
    };
    let secret = format!("AWS4secret{reader}").into_bytes();
    let signature = hex::encode(scope.split('/').chain([&*text]).fold(secret, sign));
    Request::new(
        method,
        &format!("{PATH}?{query}&X-Amz-Signature={signature}"),
    )
}

/// Stands before the bucket to count the object's bytes, hold them at `gate`, and go down.
fn relay(bucket: &Bucket, gate: &Gate, sent: &Arc<AtomicU64>) -> Origin {
    let address = bucket.url.split('/').nth(2).unwrap().parse().unwrap();
    let (gate, sent) = (gate.clone(), sent.clone());
    Origin::start(move |request| {
        let answer = Client::connect(address).send(request.clone());
        if answer.status < 300 {
            sent.fetch_add(answer.body.len() as u64, SeqCst);
        }
        let lines = answer
            .headers
            .0
            .iter()
            .filter(|(name, _)| name != "Transfer-Encoding");
        let reply = lines.fold(Reply::status(answer.status), |reply, (name, value)| {
            reply.with(name, value)
        });
        reply.with_body(answer.body).pause_at(MIB, &gate)
    })
}

#[test]
fn a_hundred_presigned_urls_cost_one_body_and_a_bad_one_is_refused_on_every_path() {
    let (bucket, film) = (Bucket::start(), Pattern::new("film", 1, 5 * MIB));
    wait_until("the upload", || bucket.try_put("/film", &film.to_vec()));
    let (gate, sent) = (Gate::new(), Arc::default());
    let origin = relay(&bucket, &gate, &sent);
    let link = |method, reader, age| presign(origin.address(), method, reader, age);
    let links = Vec::from_iter((0..READERS).map(|reader| link("GET", reader, 0)));
    let altered = |from, to| Request::get(&links[0].target.replace(from, to));
    let bad_links = [
        link("GET", 0, 601),
        altered("Expires=600", "Expires=900"),
        altered("reader0", "reader1"),
        Request::get(&links[0].target[..links[0].target.len() - 1]),
        Request::get(PATH),
    ];

    // The recipe's second route, which it ships as comments.
    let recipe = recipe("s3", &[("https://s3.example.com", &origin.url())]);
    let route = recipe[recipe.find("# [[route]]").unwrap()..].replace("# ", "");
    let mut larder = Setup::new().config(route + "stale_if_error = '1h'").start();
    let mut clients = Vec::from_iter(links.iter().map(|link| {
        let mut client = larder.connect();
        client.write(link.clone());
        client
    }));
    let heads = Vec::from_iter(clients.iter_mut().map(Client::head));
    assert!(heads.iter().all(|head| head.status == 200), "{heads:?}");
    let etag = heads[0].header("etag").unwrap();
    let assert_refused = |larder: &Larder, status: u16, when: &str| {
        for request in bad_links.iter().flat_map(|link| every_way(link, etag)) {
            let response = larder.send(request.clone());
            assert_eq!(response.status, status, "{when}: {request:?}{response:?}");
            let is_the_buckets = request.method == "HEAD" || response.text().contains("<Error>");
            assert!(status != 403 || is_the_buckets, "{when}: {response:?}");
        }
    };
    assert_refused(&larder, 403, "during the fill");
    gate.open();
    clients
        .iter_mut()
        .for_each(|client| client.expect_rest(film));

    larder.get_hit(links[0].clone()).assert_body(film);
    let part = links[1].clone().with("Range", "bytes=5-9");
    larder.get_hit(part).assert_body(film.part(5..10));
    larder.get_hit(link("HEAD", 2, 0)).assert_status(200);
    let other_method = Request::new("HEAD", &links[0].target);
    larder.send(other_method).assert_status(403);
    assert_refused(&larder, 403, "beside hits");
    for method in ["PUT", "DELETE"] {
        larder.send(Request::new(method, PATH)).assert_status(405);
    }

    origin.stop();
    assert_refused(&larder, 502, "in an outage");
    larder.send(link("GET", 3, 100)).assert_status(502);
    origin.resume();

    larder.restart();
    assert_refused(&larder, 403, "after a restart");
    larder
        .send(links[0].clone())
        .assert_miss()
        .assert_body(film);
    assert_eq!(sent.load(SeqCst), film.length());

    let loose = "same_for_everyone = true\nforce_ttl = '1h'";
    larder.write(
        "larder.toml",
        format!("[[route]]\norigin = '{}'\n{loose}", origin.url()),
    );
    larder.run(["reload"]).assert_success();
    assert_refused(&larder, 403, "without the setting");
    assert!(
        origin
            .requests()
            .iter()
            .all(|it| matches!(&*it.method, "GET" | "HEAD"))
    );
}
