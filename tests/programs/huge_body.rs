//! A body past 32 bits. It needs no other program, but 5 GiB of disk and a minute or so.

use crate::support::*;

#[test]
fn five_gibibytes_are_stored_and_served_in_flat_memory() {
    let length = 5 * GIB;
    let body = Pattern::new("huge", 1, length);
    let origin = Origin::start(move |request| Reply::file(request, body));
    let mut larder = Larder::start(&origin);
    for is_hit in [false, true] {
        let (mut client, before) = (larder.connect(), larder.rss());
        assert_eq!(client.begin("/").is_hit(), is_hit);
        client.expect_rest(body);
        let growth = larder.peak_rss() - before;
        assert!(growth < 48 * MIB, "grew by {growth} bytes");
        if !is_hit {
            larder.restart();
        }
    }

    // Across the 4 GiB line, and by sendfile once it has been verified in this process.
    let (start, end) = (4 * GIB - 8 * MIB - 1, 4 * GIB + 8 * MIB + 1);
    let range = Request::get("/").with("Range", format!("bytes={start}-{}", end - 1));
    // The kernel may drop pages between two requests, so no one request is sure to find them all.
    let before = larder.process.bytes_written();
    wait_until("hits by sendfile", || {
        larder
            .send(range.clone())
            .assert_hit()
            .assert_body(body.part(start..end));
        larder.process.bytes_written() - before >= end - start
    });
    assert_eq!(origin.total(), 1);
}
