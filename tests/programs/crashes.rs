//! Rounds of `kill -9` under load. `LARDER_CRASH_ROUNDS` sets how many.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;

use crate::support::cache::allocated;
use crate::support::*;

const OBJECTS: usize = 120;
const GROUPS: usize = 12;
const BOUND: u64 = 16 * MIB;

fn path(object: usize) -> String {
    format!("/{}/{object}", object % GROUPS)
}

fn body(object: usize, version: u64) -> Pattern {
    let lengths = [300, 5 * KIB, 40 * KIB, 9 * KIB, 200 * KIB, 70, 400 * KIB];
    let length = if object.is_multiple_of(17) {
        2 * MIB + 77
    } else {
        lengths[object % 7]
    };
    Pattern::new(&path(object), version, length)
}

struct Site {
    /// What the origin serves now.
    current: [AtomicU64; OBJECTS],
    /// All before this has been purged, with an acknowledgement.
    oldest_allowed: [AtomicU64; OBJECTS],
    hits: AtomicU64,
    purges: AtomicU64,
}

impl Site {
    fn reply(&self, request: &Request) -> Reply {
        let object: usize = request.path().rsplit('/').next().unwrap().parse().unwrap();
        let version = self.current[object].load(SeqCst);
        let reply = Reply::file(request, body(object, version)).with("X-Version", version);
        reply.with("Surrogate-Key", format!("group-{}", object % GROUPS))
    }

    /// A response may fail visibly. One that does not must be exact, and not purged.
    fn check(&self, client: &mut Client, object: usize, may_be_range: bool) -> Option<()> {
        let oldest = self.oldest_allowed[object].load(SeqCst);
        let length = body(object, 0).length();
        let (mut request, mut range) = (Request::get(&path(object)), 0..length);
        if may_be_range && fastrand::u8(..4) == 0 {
            range.start = fastrand::u64(..length);
            range.end = length.min(range.start + 5000);
            request = request.with("Range", format!("bytes={}-{}", range.start, range.end - 1));
        }
        let response = client
            .try_send(request)
            .ok()
            .filter(|response| response.status < 500)?;
        let version: u64 = response.header("x-version").unwrap().parse().unwrap();
        assert!(version >= oldest, "{} came back from a purge", path(object));
        response.assert_body(body(object, version).part(range));
        self.hits.fetch_add(response.is_hit().into(), SeqCst);
        Some(())
    }

    fn change_and_purge(&self, admin: &mut Client, token: &str) -> Option<()> {
        let object = fastrand::usize(..OBJECTS);
        let group = || (object % GROUPS..OBJECTS).step_by(GROUPS).collect();
        let (objects, mut order): (Vec<usize>, _) = match fastrand::u8(..4) {
            0 => (
                group(),
                json!({"prefixes": [format!("/{}/", object % GROUPS)]}),
            ),
            1 => (
                group(),
                json!({"tags": [format!("group-{}", object % GROUPS)]}),
            ),
            _ => (vec![object], json!({"urls": [path(object)]})),
        };
        order["soft"] = (fastrand::u8(..4) == 0).into();
        for &object in &objects {
            self.current[object].fetch_add(1, SeqCst);
        }
        let request =
            Request::new("POST", "/purge").with("Authorization", format!("Bearer {token}"));
        admin
            .try_send(request.with_body(order.to_string()))
            .ok()?
            .assert_status(200);
        for object in objects {
            self.oldest_allowed[object].store(self.current[object].load(SeqCst), SeqCst);
        }
        self.purges.fetch_add(1, SeqCst);
        Some(())
    }
}

#[test]
fn kill_9_under_load_never_gives_a_wrong_byte_or_undoes_a_purge() {
    let rounds: u64 = std::env::var("LARDER_CRASH_ROUNDS").map_or(5, |text| text.parse().unwrap());
    let site = Arc::new(Site {
        current: [const { AtomicU64::new(0) }; OBJECTS],
        oldest_allowed: [const { AtomicU64::new(0) }; OBJECTS],
        hits: 0.into(),
        purges: 0.into(),
    });
    let served = Arc::clone(&site);
    let origin = Origin::start(move |request| served.reply(request));
    let mut larder = Setup::new()
        .origin(&origin)
        .flags(["--max-size", "16MiB"])
        .start();
    let mut survivors = 0;
    for _ in 0..rounds {
        let (is_killed, token) = (AtomicBool::new(false), larder.token());
        let connect = |address| {
            std::net::TcpStream::connect(address)
                .ok()
                .map(|socket| Client::over(socket, |socket| Box::new(socket)))
        };
        in_parallel(5, |role| {
            if role == 0 {
                std::thread::sleep(Duration::from_millis(fastrand::u64(50..600)));
                is_killed.store(true, SeqCst);
                return larder.process.signal(Signal::KILL);
            }
            let address = if role == 1 {
                larder.admin_address
            } else {
                larder.address
            };
            while !is_killed.load(SeqCst)
                && let Some(mut client) = connect(address)
            {
                if role == 1 {
                    site.change_and_purge(&mut client, &token);
                    std::thread::sleep(Duration::from_millis(fastrand::u64(..60)));
                } else {
                    while site
                        .check(&mut client, fastrand::usize(..OBJECTS), true)
                        .is_some()
                    {}
                }
            }
        });
        let output = larder.process.wait();
        assert!(!output.stderr.contains("panicked"), "{}", output.stderr);
        assert!(allocated(&larder.cache_dir()) <= BOUND);

        larder.restart();
        let hits = site.hits.load(SeqCst);
        for object in 0..OBJECTS {
            // Stored chunks of a version that changed unpurged cut one response.
            let check = |_| site.check(&mut larder.connect(), object, false);
            assert!(
                (0..2).find_map(check).is_some(),
                "{} fails for good",
                path(object)
            );
        }
        survivors += site.hits.load(SeqCst) - hits;
    }
    larder.stop();
    larder.run(["verify"]).assert_success();
    let (hits, purges) = (site.hits.load(SeqCst), site.purges.load(SeqCst));
    println!(
        "{rounds} rounds, {hits} hits, {survivors} of them right after a kill, {purges} purges"
    );
    assert!(survivors > 0 && purges > 0);
}
