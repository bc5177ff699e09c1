//! The origin: its objects, and the faults in its answers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::Tally;
use super::object::{Kind, Object};
use crate::support::*;

pub struct Site {
    pub objects: Vec<Object>,
    tally: Arc<Tally>,
    opened: Instant,
}

impl Site {
    /// With objects of this size in all, counting one variant of each that can be stored.
    pub fn new(size: u64, tally: Arc<Tally>) -> Site {
        let (mut objects, mut total) = (Vec::new(), 0);
        while total < size {
            let object = Object::new(objects.len());
            if !matches!(object.kind, Kind::NeverStored | Kind::Private) {
                total += object.size();
            }
            objects.push(object);
        }
        tally.add("site: objects", objects.len() as u64);
        Site {
            objects,
            tally,
            opened: Instant::now(),
        }
    }

    /// A few objects are always popular. One is all the news for a moment, so that requests,
    /// changes and purges meet.
    pub fn pick(&self) -> &Object {
        let count = self.objects.len();
        let moment = self.opened.elapsed().as_millis() as u64 / 500;
        &self.objects[match fastrand::u8(..3) {
            0 => fastrand::Rng::with_seed(!moment).usize(..count),
            _ => (fastrand::f64().powi(3) * count as f64) as usize,
        }]
    }

    pub fn answer(&self, request: &Request) -> Reply {
        self.tally.count("origin: requests");
        if request.method == "PUT" {
            return Reply::status(204);
        }
        let (_, index) = request.target.rsplit_once('/').unwrap();
        let object = &self.objects[index.parse::<usize>().unwrap()];
        let reply = healthy_reply(object, request);
        let at = fastrand::u64(..=object.size());
        let (fault, reply) = match fastrand::u16(..400) {
            0..4 => ("cuts", reply.cut_at(at)),
            4..6 => ("resets", reply.reset_at(at)),
            6..8 => ("hang-ups", Reply::hang_up()),
            8..10 => ("errors", Reply::status(503)),
            // After a whole body, a stall would fall on the connection's next request.
            10 if at < object.size() => ("stalls in a body", reply.stall_at(at)),
            11 => ("stalls before a head", Reply::hang()),
            12..60 => return reply.trickle(object.size() / 8 + 1, Duration::from_millis(40)),
            60..120 => {
                // The answer is decided, and a change or a purge may overtake it.
                std::thread::sleep(Duration::from_millis(fastrand::u64(..200)));
                return reply;
            }
            _ => return reply,
        };
        *object.last_fault.lock() = Some(Instant::now());
        self.tally.count(&format!("origin: {fault}"));
        reply
    }
}

fn healthy_reply(object: &Object, request: &Request) -> Reply {
    let (audience, version) = (object.audience(request), object.version());
    let body = object.body(audience, version);
    let sets_cookie = object.kind == Kind::SetsCookies && fastrand::bool();
    let cookie = request.header("X-Visit").filter(|_| sets_cookie);
    let mut reply = Reply::ok(body)
        .cache_control(object.cache_control())
        .with("Surrogate-Key", &object.group)
        .with("X-Audience", audience)
        .with("X-Version", version);
    for (name, value) in [
        ("ETag", object.etag(body).as_deref()),
        ("Vary", object.vary()),
        ("Set-Cookie", cookie),
    ] {
        if let Some(value) = value {
            reply = reply.with(name, value);
        }
    }
    if object.is_chunked {
        reply = reply.chunked();
    }
    let mut request = request.clone();
    if object.ignores_ranges {
        request.headers.remove("Range");
    }
    reply.honouring(&request)
}
