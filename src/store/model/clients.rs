//! What requests do to the store, a step at a time.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::inode::BLOCK;
use super::oracle::{Answer, Object, Oracle};
use super::world::{CHUNK, World};
use crate::store::admission::WriteError;
use crate::store::body::Pin;
use crate::store::core::Core;
use crate::store::format::record::encode_tags;
use crate::store::refresh::Refresh;
use crate::store::*;

/// A request to the origin that is under way.
pub struct Fill {
    number: usize,
    ticket: Ticket,
    plan: Plan,
}

enum Plan {
    Inline,
    /// A body file that is not yet created.
    Large,
    Chunks {
        file: Arc<BodyFile>,
        /// The last is written first.
        left: Vec<Range<u64>>,
        _pin: Pin,
    },
    Revalidate(Box<Record>),
}

/// A copy in a worker's memory, or a response under way.
pub struct Held {
    number: usize,
    record: Record,
    file: Option<Arc<BodyFile>>,
}

impl World {
    pub fn any_object(&self) -> Object {
        // Low names are popular, and every third has variants.
        let name = self.below(self.names).min(self.below(self.names)) as u8;
        let variant = if name.is_multiple_of(3) {
            self.below(3) as u8
        } else {
            0
        };
        Object { name, variant }
    }

    pub fn any_tag(&self) -> Vec<u8> {
        vec![b'a' + self.below(5) as u8]
    }

    fn answer(&self, number: usize) -> Answer {
        self.oracle.borrow().answers[number].clone()
    }

    fn ask(&self, core: &Core, mut answer: Answer, plan: Plan) -> Fill {
        let mut oracle = self.oracle.borrow_mut();
        answer.asked = oracle.now();
        let ticket = core.tickets.issue(&key(core, answer.object));
        oracle.answers.push(answer);
        Fill {
            number: oracle.answers.len() - 1,
            ticket,
            plan,
        }
    }

    pub fn begin_fill(&self, core: &Core) -> Fill {
        let (plan, most) = match self.below(20) {
            0 => (Plan::Large, 20 * CHUNK),
            1..6 => (Plan::Large, 4 * CHUNK),
            6..12 => (Plan::Inline, 12_000),
            _ => (Plan::Inline, 300),
        };
        let answer = Answer {
            object: self.any_object(),
            tags: (0..self.below(3)).map(|_| self.any_tag().into()).collect(),
            body_from: self.oracle.borrow().answers.len(),
            length: self.below(most) as usize,
            asked: 0,
            is_forbidden: false,
        };
        self.ask(core, answer, plan)
    }

    /// Revalidates a held copy, or fetches the chunks that it lacks.
    pub fn begin_refill(&self, core: &Core, held: Held) -> Fill {
        let answer = self.answer(held.number);
        match held.file.filter(|file| !file.is_whole()) {
            Some(file) => Fill {
                number: held.number,
                ticket: core.tickets.issue(held.record.version.key()),
                plan: self.chunks(file, &answer),
            },
            None => self.ask(core, answer, Plan::Revalidate(held.record.into())),
        }
    }

    fn chunks(&self, file: Arc<BodyFile>, answer: &Answer) -> Plan {
        // Stretches of whole chunks in any order, each written from its start in runs of whole blocks.
        let length = answer.length as u64;
        let mut stretches = self.cut(0..length, CHUNK, 3);
        self.rng.borrow_mut().shuffle(&mut stretches);
        let runs = stretches
            .into_iter()
            .flat_map(|stretch| self.cut(stretch, BLOCK, 48));
        let mut left = Vec::from_iter(runs);
        left.reverse();
        Plan::Chunks {
            _pin: file.pin(),
            file,
            left,
        }
    }

    /// As `WriteQueue::retry_write`, with the flusher run by hand.
    fn retry_write<T>(
        &self,
        core: &Arc<Core>,
        attempt: impl Fn() -> Result<T, WriteError>,
    ) -> Option<T> {
        match attempt() {
            Err(WriteError::Wait(bytes)) => {
                let _want = core.space.want(bytes);
                self.run_flusher(core);
                attempt().ok()
            }
            result => result.ok(),
        }
    }

    fn put(&self, core: &Arc<Core>, fill: &Fill, body: NewBody) -> Option<()> {
        let answer = self.answer(fill.number);
        let (key, head) = (&key(core, answer.object), &Oracle::head(fill.number));
        let is_marker = answer.object.name.is_multiple_of(6) && answer.object.variant == 0;
        let kind = if is_marker {
            Kind::Marker
        } else {
            Kind::Object
        };
        let record = NewRecord {
            key,
            head,
            tags: &answer.tags,
            body,
            kind,
            warmed: self.below(8) == 0,
        };
        let tags = encode_tags(&answer.tags);
        let prepared = core.prepare(&fill.ticket, record, &tags).ok()?;
        self.retry_write(core, || core.commit(&prepared))?;
        self.committed(fill);
        if let NewBody::File(file) = body {
            core.keep_open(file);
        }
        Some(())
    }

    fn committed(&self, fill: &Fill) {
        assert!(
            fill.ticket.sequence() > self.numbers_before.get(),
            "a sequence number is reused"
        );
        self.highest_number
            .set(self.highest_number.get().max(fill.ticket.sequence()));
        self.oracle.borrow_mut().stored(fill.number);
    }

    /// Gives the fill back if it has further to go.
    pub fn advance(&self, core: &Arc<Core>, mut fill: Fill) -> Option<Fill> {
        let answer = self.answer(fill.number);
        let (body, length) = (answer.body(), answer.length as u64);
        match &mut fill.plan {
            Plan::Inline => {
                self.put(core, &fill, NewBody::Inline(&self.split(body)));
                return None;
            }
            Plan::Large => {
                let known = (self.below(4) > 0).then_some(length);
                let room = self.retry_write(core, || core.reserve_body(known))?;
                let file = core.create_body_file(known, room).ok()?;
                fill.plan = self.chunks(Arc::clone(&file), &answer);
                if known.is_some() && self.below(2) == 0 {
                    self.put(core, &fill, NewBody::File(&file))?;
                }
            }
            Plan::Chunks { file, left, .. } => {
                for run in (0..self.below(8)).map_while(|_| left.pop()) {
                    let room = self.retry_write(core, || file.reserve_range(core, run.clone()))?;
                    let aligned = |part: Range<u64>| {
                        let mut buffer = core
                            .writes
                            .buffers
                            .uncharged_buffer((part.end - part.start) as usize);
                        buffer.append(&body[part.start as usize..part.end as usize]);
                        buffer.share(0..buffer.filled().len())
                    };
                    let parts =
                        Vec::from_iter(self.cut(run.clone(), BLOCK, 24).into_iter().map(aligned));
                    file.store_range(core, run.start, &parts, room).ok()?;
                }
                if left.is_empty() {
                    let file = Arc::clone(file);
                    if file.length().is_none() {
                        file.store_slots(core, length).ok()?;
                    }
                    if file.stored().owner.lock().is_none() {
                        self.put(core, &fill, NewBody::File(&file));
                    }
                    return None;
                }
            }
            Plan::Revalidate(_) => {
                self.revalidate(core, &fill);
                return None;
            }
        }
        Some(fill)
    }

    fn revalidate(&self, core: &Arc<Core>, fill: &Fill) -> Option<()> {
        let Plan::Revalidate(old) = &fill.plan else {
            return None;
        };
        let mut oracle = self.oracle.borrow_mut();
        let (now, before) = (oracle.now(), oracle.number(&old.head));
        oracle.answers[fill.number].is_forbidden =
            oracle.is_purged(&oracle.answers[before], false, now);
        drop(oracle);
        let (head, tags) = (
            &Oracle::head(fill.number),
            &encode_tags(&self.answer(before).tags),
        );
        let refresh = Refresh {
            version: &old.version,
            old: &old.body,
            head,
            tags,
            lazy: self.below(2) == 0,
        };
        if let Some(prepared) = core.prepare_refresh(&fill.ticket, refresh).ok()? {
            self.retry_write(core, || core.commit(&prepared))?;
            self.committed(fill);
        }
        Some(())
    }

    /// Cuts a range into parts of up to `most` units each.
    fn cut(&self, mut range: Range<u64>, unit: u64, most: u64) -> Vec<Range<u64>> {
        let mut parts = Vec::new();
        while !range.is_empty() {
            let end = range.end.min(range.start + unit * (1 + self.below(most)));
            parts.push(std::mem::replace(&mut range.start, end)..end);
        }
        parts
    }

    fn split(&self, mut bytes: Bytes) -> Vec<Bytes> {
        let second = bytes.split_off(self.below(bytes.len() as u64 + 1) as usize);
        vec![bytes, second]
    }

    /// A lookup, with every byte of what it returns checked.
    pub fn look_up(&self, core: &Arc<Core>, object: Object, touch: Touch) -> Option<Held> {
        let (key, began) = (key(core, object), self.oracle.borrow_mut().now());
        let found = core.find(key.hash(), touch)?;
        let record = core
            .accept(&key, &found, core.read_blocking(&found.segment, found.slot))
            .ok()??;
        let number = self.oracle.borrow().number(&record.head);
        self.oracle
            .borrow()
            .check(object, number, record.soft_purged, began);
        let expected = self.answer(number).body();
        let file = match &record.body {
            Body::Inline(bytes) => {
                assert!(*bytes == expected, "a wrong inline body");
                None
            }
            Body::File(body) => {
                assert_eq!(body.length, expected.len() as u64);
                Some(core.open_or_discard(&core.stored_body(&key, body.id)?, body.length)?)
            }
        };
        let held = Held {
            number,
            record,
            file,
        };
        self.read_file(core, &held)?;
        self.hits.set(self.hits.get() + 1);
        Some(held)
    }

    fn read_file(&self, core: &Core, held: &Held) -> Option<()> {
        let Some(file) = &held.file else {
            return Some(());
        };
        let expected = self.answer(held.number).body();
        for _ in 0..expected.len().min(3) {
            let offset = self.below(expected.len() as u64);
            if file.first_missing(offset..offset + 1).is_none() {
                let read = file.read_blocking(offset, 1 + self.below(CHUNK));
                let bytes = read
                    .inspect_err(|error| core.body_failed(file.stored(), error))
                    .ok()?;
                assert!(
                    !bytes.is_empty() && expected[offset as usize..].starts_with(&bytes),
                    "wrong bytes from a body file"
                );
            }
        }
        Some(())
    }

    /// Uses a held copy as the RAM tier and a slow reader would.
    pub fn reuse(&self, core: &Core, held: &Held) {
        let began = self.oracle.borrow_mut().now();
        if core.is_current(&held.record.version) {
            let object = self.answer(held.number).object;
            self.oracle
                .borrow()
                .check(object, held.number, held.record.soft_purged, began);
        }
        let was_read = self.read_file(core, held).is_some();
        let state = self.disk.state();
        assert!(
            was_read || state.has_misbehaved || state.crashed.is_some(),
            "a reader lost its file"
        );
    }
}

fn key(core: &Core, object: Object) -> Key {
    core.salt.key(&object.name(), &object.variant())
}
