//! The origin: its objects, and the faults in its answers.

use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::Tally;
use super::object::{Kind, Object};
use super::user::User;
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

    pub fn age(&self) -> Duration {
        self.opened.elapsed()
    }

    /// A few objects are always popular. One is all the news for a moment, so that requests,
    /// changes and purges meet.
    pub fn pick(&self) -> &Object {
        let count = self.objects.len();
        let moment = self.age().as_millis() as u64 / 500;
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
        let index = request.target.split('/').nth(3).unwrap();
        let object = &self.objects[index.parse::<usize>().unwrap()];
        if object.kind == Kind::Authorized && !User::of(request).is_admitted_at(self.age()) {
            // As careless as can be.
            return Reply::status(403).cache_control("public, max-age=3600");
        }
        let is_spoiled = object.kind == Kind::FlakyBlob && fastrand::bool();
        if is_spoiled {
            object.was_spoiled.store(true, SeqCst);
            self.tally.count("origin: wrong blobs");
        }
        let reply = reply(object, request, is_spoiled);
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

fn reply(object: &Object, request: &Request, is_spoiled: bool) -> Reply {
    let (audience, version) = (object.audience(request), object.version());
    let body = object.body(audience, version);
    let sets_cookie = object.kind == Kind::SetsCookies && fastrand::bool();
    let cookie = request.header("X-Visit").filter(|_| sets_cookie);
    let content = match is_spoiled {
        true => object.blob(1).into(),
        false => object.content(body, request),
    };
    let mut reply = Reply::ok(content)
        .cache_control(object.cache_control())
        .with("Surrogate-Key", &object.group)
        .with("X-Audience", audience)
        .with("X-Version", version);
    for (name, value) in [
        ("ETag", object.etag(body).as_deref()),
        ("Content-Type", object.content_type()),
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
