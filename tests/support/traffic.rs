//! A little of every kind of traffic, for the tests of what displays it.

use super::{KIB, Larder, Origin, Pattern, Reply, wait_until};

/// As much markup as a request line can carry, a terminal's eight-bit escape, and a reversal.
pub const ODD_PREFIX: &str = "/&lt;b&gt;\"'\u{9b}31m\u{202e}x/";

pub fn mixed_origin() -> Origin {
    Origin::start(|request| {
        let body = |length| Pattern::new(request.path(), 1, length);
        match request.path().split('/').nth(1).unwrap() {
            "static" => Reply::fresh(body(10 * KIB)),
            "account" => Reply::fresh(body(20 * KIB)).with("Set-Cookie", "a=b"),
            "endless" => Reply::fresh(body(900 * KIB)).stall_at(300 * KIB),
            _ => Reply::ok(body(10 * KIB)).cache_control("no-store"),
        }
    })
}

impl Larder {
    /// Ten requests to a [`mixed_origin`]: six hits, and half of the 120 KiB from the cache.
    pub fn serve_mixed_traffic(&self) {
        self.get("/static/app.js");
        wait_until("it to be stored", || {
            self.metric("larder_store_objects", &[]) == 1.0
        });
        for _ in 0..6 {
            self.get("/static/app.js").assert_hit();
        }
        self.get("/account/17/a?token=hush");
        self.get("/account/18/a");
        self.get(&format!("{ODD_PREFIX}page"));
        self.await_requests(10);
        self.await_bytes_sent(120 * KIB);
    }

    /// Bytes are counted just after the socket takes them, so a client can be there first.
    #[track_caller]
    pub fn await_bytes_sent(&self, count: u64) {
        wait_until("the bytes to be counted", || {
            self.metric("larder_response_bytes_total", &[]) == count as f64
        });
    }

    /// A fill may commit a moment after its last byte.
    #[track_caller]
    pub fn await_fills(&self) {
        wait_until("the fills to end", || {
            self.metric("larder_fills", &[]) == 0.0
        });
    }

    /// A response is counted just after its last byte, so a client can be there first.
    #[track_caller]
    pub fn await_requests(&self, count: u64) {
        wait_until("the requests to be counted", || {
            self.metric("larder_requests_total", &[]) == count as f64
        });
    }
}
