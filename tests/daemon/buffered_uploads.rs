//! `buffer_uploads`.

use crate::support::*;

fn buffering(origin: &Origin, top: &str) -> Larder {
    let route = format!(
        "[[route]]\norigin = '{}'\nbuffer_uploads = true",
        origin.url()
    );
    Setup::new().config(format!("{top}\n{route}")).start()
}

fn put(length: u64) -> Request {
    Request::new("PUT", "/file").with("Content-Length", length)
}

fn body_files(larder: &Larder) -> u64 {
    let lengths = cache::files(&larder.cache_dir())
        .into_iter()
        .flat_map(std::fs::metadata);
    lengths.filter(|it| it.len() >= 200 * KIB).count() as u64
}

#[test]
fn a_body_of_any_size_arrives_whole_and_with_its_length() {
    let origin = Origin::always(Reply::status(201));
    let larder = buffering(&origin, "");
    for length in [
        1,
        16 * KIB,
        16 * KIB + 1,
        20 * KIB,
        256 * KIB,
        MIB - 1,
        9 * MIB + 4097,
    ] {
        let body = Pattern::new("upload", length, length).to_vec();
        let mut client = larder.connect();
        client.write(Request::new("POST", "/").with("Transfer-Encoding", "chunked"));
        for piece in body.chunks(7001) {
            client.wire.write_chunk(piece).unwrap();
        }
        client.wire.write("0\r\n\r\n").unwrap();
        client.response().assert_status(201);
        let seen = origin.last_request();
        assert_eq!(seen.header("content-length"), Some(&*length.to_string()));
        assert!(seen.body == body, "{length} bytes");
    }
    wait_until("the files to go", || body_files(&larder) == 0);
}

#[test]
fn the_origin_hears_nothing_until_the_last_byte_and_nothing_of_a_cut_upload() {
    let origin = Origin::always(Reply::status(201));
    let larder = buffering(&origin, "");
    let body = Pattern::new("upload", 1, MIB);
    let [mut slow, cut] = [(); 2].map(|()| {
        let mut client = larder.connect();
        assert_eq!(
            client.begin(put(MIB).with("Expect", "100-continue")).status,
            100
        );
        client.wire.write(body.part(0..MIB - 1).to_vec()).unwrap();
        client
    });
    wait_until("both to be on disk", || body_files(&larder) == 2);
    drop(cut);
    wait_until("the cut one to go", || body_files(&larder) == 1);
    assert_eq!(origin.connections(), 0);

    slow.wire.write(body.part(MIB - 1..MIB).to_vec()).unwrap();
    slow.response().assert_status(201);
    let [seen] = &origin.requests()[..] else {
        panic!("{} requests", origin.total());
    };
    assert!(seen.body == body.to_vec() && seen.header("expect").is_none());
}

#[test]
fn stalled_uploads_hold_none_of_the_smallest_budget() {
    let film = Pattern::new("film", 1, 8 * MIB);
    let origin = Origin::always(Reply::fresh(film));
    let larder = buffering(&origin, "[limits]\nbuffers = '4MiB'");
    let stalled = Vec::from_iter((0..40).map(|_| {
        let mut client = larder.connect();
        client.write(put(MIB).with_body(Pattern::new("upload", 1, 300 * KIB)));
        client
    }));
    wait_until("all to be on disk", || body_files(&larder) == 40);
    larder.get_hit("/film").assert_body(film);
    drop(stalled);
}

#[test]
fn an_upload_larger_than_the_cache_keeps_the_bound_and_the_hot_objects_and_still_arrives() {
    for states_length in [true, false] {
        let (gate, body) = (Gate::new(), Pattern::new("upload", 1, 40 * MIB + 5));
        let held = gate.clone();
        let origin = Origin::start(move |request| {
            let held = held.clone();
            match request.method.as_str() {
                "GET" => Reply::fresh(Pattern::new("hot", 1, MIB)),
                _ => Reply::script(move |wire| {
                    held.pass();
                    Content::from(body).assert_at(0, &wire.read_body()?);
                    wire.write("HTTP/1.1 201 Created\r\nContent-Length: 0\r\n\r\n")
                }),
            }
        })
        .leaving_bodies_unread();
        let larder = buffering(&origin, "max_size = '32MiB'");
        let hot = Vec::from_iter((0..12).map(|index| format!("/{index}")));
        for target in &hot {
            larder.get_hit(target.as_str());
            larder.get(target).assert_hit();
        }
        let (before, mut client) = (larder.disk_usage(), larder.connect());
        let sending = std::thread::spawn(move || {
            if states_length {
                return client.send(put(body.length()).with_body(body));
            }
            client.write(Request::new("PUT", "/file").with("Transfer-Encoding", "chunked"));
            for piece in body.to_vec().chunks(MIB as usize) {
                client.wire.write_chunk(piece).unwrap();
            }
            client.wire.write("0\r\n\r\n").unwrap();
            client.response()
        });
        gate.await_arrivals(1);
        let usage = larder.disk_usage();
        assert!(usage <= 32 * MIB);
        assert_eq!(
            usage < before + 4 * MIB,
            states_length,
            "{before} to {usage}"
        );
        gate.open();
        sending.join().unwrap().assert_status(201);
        larder.await_log("an upload is passed on unbuffered");
        for target in &hot {
            larder.get(target).assert_hit();
        }
    }
}
