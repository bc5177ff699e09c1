//! One URL: what the origin says of it, and which of its versions a client may still be given.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use fastrand::Rng;
use parking_lot::Mutex;

use crate::support::*;

const GROUPS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Lasting,
    Brief,
    RefreshedInBackground,
    AlwaysRevalidated,
    NeverStored,
    ByLanguage,
    /// Personal, and careless: it has a lifetime and no `Vary`.
    ByCredentials,
    /// As careless. A client with a cookie may be given the anonymous copy, but nobody else's.
    ByCookie,
    VariedByCookie,
    Private,
    /// Public, but some of its responses set a cookie.
    SetsCookies,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Validator {
    Strong,
    Weak,
    Absent,
}

#[derive(Debug)]
pub struct Object {
    pub path: String,
    /// Its directory, and its tag.
    pub group: String,
    pub kind: Kind,
    pub validator: Validator,
    pub is_chunked: bool,
    pub ignores_ranges: bool,
    size: u64,
    version: AtomicU64,
    /// Versions below this were purged.
    purged_below: AtomicU64,
    /// A life, and the version that a PUT made in it. A kill may undo that invalidation.
    written: Mutex<(u64, u64)>,
    pub last_fault: Mutex<Option<Instant>>,
}

impl Object {
    /// The same in every run.
    pub fn new(index: usize) -> Object {
        use Kind::*;
        let mut random = Rng::with_seed(index as u64);
        let others = [
            Brief,
            RefreshedInBackground,
            AlwaysRevalidated,
            NeverStored,
            ByLanguage,
            ByCredentials,
            ByCookie,
            VariedByCookie,
            Private,
            SetsCookies,
        ];
        let group = format!("group-{}", index % GROUPS);
        Object {
            path: format!("/{group}/{index}"),
            group,
            kind: *others.get(random.usize(..16)).unwrap_or(&Lasting),
            validator: match random.u8(..10) {
                0 => Validator::Weak,
                1 => Validator::Absent,
                _ => Validator::Strong,
            },
            is_chunked: random.u8(..4) == 0,
            ignores_ranges: random.u8(..8) == 0,
            size: match random.u8(..100) {
                0 => 0,
                1..68 => random.u64(..32 * KIB),
                // Records that are sent as views.
                68..80 => random.u64(32 * KIB..256 * KIB),
                // Where a body leaves its record, and where it gains a chunk.
                80..86 => [256 * KIB, MIB, 2 * MIB][random.usize(..3)] - random.u64(..2),
                86..97 => random.u64(32 * KIB..2 * MIB),
                _ => random.u64(2 * MIB..14 * MIB),
            },
            version: AtomicU64::new(0),
            purged_below: AtomicU64::new(0),
            written: Mutex::default(),
            last_fault: Mutex::default(),
        }
    }

    pub fn cache_control(&self) -> &'static str {
        match self.kind {
            Kind::Lasting | Kind::ByLanguage | Kind::VariedByCookie => "public, max-age=3600",
            Kind::Brief | Kind::SetsCookies => "public, max-age=1",
            Kind::RefreshedInBackground => "public, max-age=1, stale-while-revalidate=60",
            Kind::AlwaysRevalidated => "public, no-cache",
            Kind::NeverStored => "no-store",
            Kind::ByCredentials | Kind::ByCookie => "max-age=3600",
            Kind::Private => "private, max-age=3600",
        }
    }

    pub fn vary(&self) -> Option<&'static str> {
        match self.kind {
            Kind::ByLanguage => Some("Accept-Language"),
            Kind::VariedByCookie => Some("Cookie"),
            _ => None,
        }
    }

    /// What in a request decides the body.
    pub fn audience<'a>(&self, request: &'a Request) -> &'a str {
        let field = match self.kind {
            Kind::ByCredentials => Some("Authorization"),
            Kind::ByCookie | Kind::Private => Some("Cookie"),
            _ => self.vary(),
        };
        field.and_then(|field| request.header(field)).unwrap_or("")
    }

    /// Most versions are as long as the one before, so that only a validator tells them apart.
    pub fn body(&self, audience: &str, version: u64) -> Pattern {
        let key = format!("{} {audience}", self.path);
        Pattern::new(&key, version, self.size + version / 3 % 2)
    }

    pub fn etag(&self, body: Pattern) -> Option<String> {
        match self.validator {
            Validator::Strong => Some(body.etag()),
            Validator::Weak => Some(format!("W/{}", body.etag())),
            Validator::Absent => None,
        }
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn version(&self) -> u64 {
        self.version.load(SeqCst)
    }

    /// Gives the new version.
    pub fn change(&self) -> u64 {
        self.version.fetch_add(1, SeqCst) + 1
    }

    pub fn note_purge(&self, version: u64) {
        self.purged_below.fetch_max(version, SeqCst);
    }

    pub fn note_write(&self, life: u64, version: u64) {
        *self.written.lock() = (life, version);
    }

    /// The oldest version that a request sent from now on may get.
    pub fn oldest_allowed(&self, life: u64) -> u64 {
        let (written_in, written) = *self.written.lock();
        let written = if written_in == life { written } else { 0 };
        self.purged_below.load(SeqCst).max(written)
    }
}
