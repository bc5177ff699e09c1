//! One URL: what the origin says of it, and which of its versions a client may still be given.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Instant;

use fastrand::Rng;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use super::text;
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
    /// On a route that compresses.
    Text,
    /// The same for all whom the origin admits.
    Authorized,
    /// A mirror's, whose links are rewritten, and which is then compressed.
    Index,
    /// Named by its digest, so only its head has versions.
    Blob,
    /// The same, but the origin often sends other bytes.
    FlakyBlob,
}

impl Kind {
    pub fn route(self) -> &'static str {
        match self {
            Kind::Text => "text",
            Kind::Authorized => "private",
            Kind::Index => "pypi",
            Kind::Blob | Kind::FlakyBlob => "v2",
            _ => "site",
        }
    }

    pub fn is_blob(self) -> bool {
        matches!(self, Kind::Blob | Kind::FlakyBlob)
    }

    pub fn may_be_derived(self) -> bool {
        matches!(self, Kind::Text | Kind::Index)
    }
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
    /// The origin has sent wrong bytes, some of which may be stored until a request wants them all.
    pub was_spoiled: AtomicBool,
    /// It was purged while a disk was away, and has not been checked since the disk returned.
    pub missed_a_purge: AtomicBool,
    /// What each `ETag` of a derived body has stood for.
    derived_tags: Mutex<HashMap<String, String>>,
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
        let routed = [Text, Authorized, Index, Blob, Text, Authorized, FlakyBlob];
        let kind = match index % 2 {
            0 => *others.get(random.usize(..16)).unwrap_or(&Lasting),
            _ => routed[index / 2 % routed.len()],
        };
        let mut object = Object {
            path: format!("/{}/{group}/{index}", kind.route()),
            group,
            kind,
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
            was_spoiled: AtomicBool::new(false),
            missed_a_purge: AtomicBool::new(false),
            derived_tags: Mutex::default(),
        };
        if kind.may_be_derived() {
            // A debug build compresses slowly.
            object.size %= MIB;
        }
        if kind.is_blob() {
            let digest = Sha256::digest(object.blob(0).to_vec());
            object.path += &format!("/blobs/sha256:{}", hex::encode(digest));
        }
        object
    }

    pub fn cache_control(&self) -> &'static str {
        match self.kind {
            Kind::Lasting | Kind::ByLanguage | Kind::VariedByCookie => "public, max-age=3600",
            Kind::Brief | Kind::SetsCookies => "public, max-age=1",
            Kind::RefreshedInBackground => "public, max-age=1, stale-while-revalidate=60",
            Kind::AlwaysRevalidated => "public, no-cache",
            Kind::NeverStored => "no-store",
            Kind::ByCredentials | Kind::ByCookie => "max-age=3600",
            Kind::Private | Kind::Authorized => "private, max-age=3600",
            Kind::Text | Kind::Index if self.size.is_multiple_of(3) => "public, max-age=1",
            Kind::Text | Kind::Index | Kind::Blob | Kind::FlakyBlob => "public, max-age=3600",
        }
    }

    pub fn content_type(&self) -> Option<&'static str> {
        match self.kind {
            Kind::Text => Some("text/plain"),
            Kind::Index => Some("application/vnd.pypi.simple.v1+json"),
            _ => None,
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

    /// The bytes of `body`, in no coding. An index links to whichever host the request names.
    pub fn content(&self, body: Pattern, request: &Request) -> Content {
        match self.kind {
            Kind::Text => text::plain(body).into(),
            Kind::Index => text::index(body, request.header("Host").unwrap()).into(),
            Kind::Blob | Kind::FlakyBlob => self.blob(0).into(),
            _ => body.into(),
        }
    }

    /// Only the first `attempt` matches the digest.
    pub fn blob(&self, attempt: u64) -> Pattern {
        Pattern::new(&self.group, attempt, self.size)
    }

    pub fn assert_tag_means(&self, etag: &str, meaning: String) {
        let mut tags = self.derived_tags.lock();
        let earlier = tags
            .entry(etag.to_owned())
            .or_insert(meaning.clone())
            .clone();
        drop(tags);
        assert_eq!(earlier, meaning, "one ETag for two bodies");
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
