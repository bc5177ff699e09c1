//! Finds what is stored for a request: in this worker's RAM tier, then in the store.
//!
//! A lookup takes one read for a partition's key, and one more if a marker stands there. It goes as
//! far as it can without waiting, and is then handed on with all that it has found.

use std::borrow::Cow;
use std::rc::Rc;

use super::content::{Content, HeadRef, Representation};
use super::deadline::from_disk;
use super::entry::{Entry, Object};
use super::error::CacheError;
use super::request::CacheRequest;
use super::resident::ResidentEntry;
use super::variant::{Marker, Partition, selection, selection_in};
use crate::metrics::ReadSource;
use crate::policy::Head;
use crate::pool::{Aio, ReadPath};
use crate::store::{Body, Key, Record, Store, Touch, WORTH_A_VIEW};

pub struct Lookup {
    /// `None` when there is nowhere left to look.
    partition: Option<Partition>,
    marker: Option<Rc<Marker>>,
    /// What to read next, and its key once that has been hashed.
    variant: Vec<u8>,
    key: Option<Key>,
    is_older_variant: bool,
    entry: Option<(Entry, ReadSource)>,
    /// Where this request's own answer would be stored.
    vacancy: Option<Found>,
}

pub struct Found {
    /// The copy's key or, if there is none, the key under which requests queue for it.
    pub key: Key,
    pub marker: Option<Rc<Marker>>,
    pub copy: Option<StoredCopy>,
    was_absent: bool,
}

/// A stored object, with its body held so that eviction cannot take it away.
#[derive(Clone)]
pub struct StoredCopy {
    pub object: Rc<Object>,
    pub content: Content,
}

impl From<StoredCopy> for Representation {
    fn from(copy: StoredCopy) -> Representation {
        Representation {
            head: HeadRef::Stored(copy.object),
            content: copy.content,
            reader: None,
        }
    }
}

impl From<ReadPath> for ReadSource {
    fn from(path: ReadPath) -> ReadSource {
        match path {
            ReadPath::Inline => ReadSource::Inline,
            ReadPath::Pool => ReadSource::Pool,
        }
    }
}

impl Found {
    /// False if the key has been written or purged since the lookup.
    pub fn is_current(&self, store: &Store) -> bool {
        match &self.copy {
            Some(copy) => store.is_current(&copy.object.version),
            None => !self.was_absent || store.lacks(&self.key),
        }
    }
}

impl Lookup {
    #[inline]
    pub fn new(request: CacheRequest) -> Lookup {
        let partition = Partition::first(request.directives);
        Lookup {
            partition: Some(partition),
            ..Lookup::of_variant(partition.variant(request.headers, request.directives))
        }
    }

    /// For `explain`, which also shows the variants of other requests.
    pub fn of_variant(variant: Vec<u8>) -> Lookup {
        Lookup {
            partition: Some(Partition::Main),
            marker: None,
            variant,
            key: None,
            is_older_variant: false,
            entry: None,
            vacancy: None,
        }
    }

    /// Goes as far as it can without waiting.
    #[inline]
    pub fn at_once(&mut self, request: CacheRequest) {
        while self.partition.is_some() {
            if let Some(entry) = in_ram(request, &self.variant) {
                self.advance(request, Some((entry, ReadSource::Ram)));
                continue;
            }
            let store = request.store();
            match in_page_cache(request, self.key(request)) {
                Some(record) => self.advance(request, decode(request, &record)),
                None if store.lacks(self.key(request)) => self.pass_over(request, true),
                None => return,
            }
        }
    }

    /// The object that it has come to without waiting.
    #[inline]
    pub fn found(&self) -> Option<&(Entry, ReadSource)> {
        self.entry.as_ref()
    }

    /// That object's selection, taken from its key where that has it.
    pub(super) fn selection(&self, request: CacheRequest, head: &Head) -> Cow<'_, [u8]> {
        match request.directives.cors || self.is_older_variant {
            true => selection(head, request.headers, request.directives).into(),
            false => selection_in(&self.variant).into(),
        }
    }

    /// Lets go of the object that it came to.
    pub fn forget(&mut self) {
        self.entry = None;
    }

    /// Waits for the rest, and opens the object's body.
    pub async fn finish(mut self, request: CacheRequest<'_>) -> Result<Found, CacheError> {
        // An outline has no bytes, so its record has to be read after all.
        if (self
            .entry
            .take_if(|(entry, _)| matches!(entry, Entry::Outline(_))))
        .is_some()
        {
            self.partition = Some(Partition::first(request.directives));
        }
        while self.partition.is_some() {
            if request.store().lacks(self.key(request)) {
                self.pass_over(request, true);
            } else {
                let entry = Box::pin(read(request, self.key(request))).await?;
                self.advance(request, entry);
            }
        }
        if let Some((Entry::Object(object), source)) = self.entry.take() {
            request.cache.worker.recorder.read(source);
            let content = open(request, &object).await?;
            return Ok(Found {
                key: object.version.key().clone(),
                marker: self.marker,
                copy: content.map(|content| StoredCopy { object, content }),
                was_absent: false,
            });
        }
        self.vacancy.ok_or(CacheError::Unavailable)
    }

    fn key(&mut self, request: CacheRequest) -> &Key {
        self.key.get_or_insert_with(|| request.key(&self.variant))
    }

    #[inline]
    fn advance(&mut self, request: CacheRequest, entry: Option<(Entry, ReadSource)>) {
        let serves = |entry: &Entry| {
            (self.partition.zip(entry.head()))
                .is_some_and(|(partition, head)| partition.serves(request.directives, head))
        };
        match entry {
            Some((Entry::Marker(marker), _)) if self.marker.is_none() => {
                (self.variant, self.key) = (marker.variant(request.headers), None);
                self.marker = Some(marker);
            }
            Some(found) if serves(&found.0) => (self.entry, self.partition) = (Some(found), None),
            _ => self.pass_over(request, false),
        }
    }

    /// Goes on to the next place where the object could be.
    fn pass_over(&mut self, request: CacheRequest, was_absent: bool) {
        let key = (self.key.take()).unwrap_or_else(|| request.key(&self.variant));
        let older =
            (self.marker.as_ref()).and_then(|marker| marker.raw_accept_variant(request.headers));
        let older = older.filter(|older| *older != self.variant);
        let is_own_place = self.partition == Some(Partition::HeadOnly) && !self.is_older_variant;
        if self.vacancy.is_none() || is_own_place {
            let marker = self.marker.clone();
            self.vacancy = Some(Found {
                key,
                marker,
                copy: None,
                was_absent,
            });
        }
        self.is_older_variant = older.is_some();
        if let Some(older) = older {
            self.variant = older;
            return;
        }
        // `only-if-cached` asks whether the body is here.
        let wants_head =
            request.is_head && (!request.directives.only_if_cached || request.settings.offline);
        (self.partition, self.marker) = (self.partition.and_then(|it| it.next(wants_head)), None);
        if let Some(partition) = self.partition {
            self.variant = partition.variant(request.headers, request.directives);
        }
    }
}

#[inline]
pub(super) fn in_ram(request: CacheRequest, variant: &[u8]) -> Option<Entry> {
    let mut ram = request.cache.worker.ram.borrow_mut();
    ram.get(request.store(), request.name.as_bytes(), variant)
}

pub(super) fn in_page_cache(request: CacheRequest, key: &Key) -> Option<Record> {
    let pool = &request.cache.pool;
    (pool.aio() == Aio::Auto).then(|| request.store().get_at_once(key, pool))?
}

/// Reads one record from the store. A disk that takes too long makes it a miss.
pub(super) async fn read(
    request: CacheRequest<'_>,
    key: &Key,
) -> Result<Option<(Entry, ReadSource)>, CacheError> {
    let touch = if request.is_internal {
        Touch::No
    } else {
        Touch::Yes
    };
    let record = from_disk(
        request.store(),
        request.store().get(key, &request.cache.pool, touch),
    )
    .await;
    let record = record
        .unwrap_or(Ok(None))
        .map_err(|_| CacheError::Overflow)?;
    Ok(record.and_then(|record| decode(request, &record)))
}

/// Parses a record, and offers it to the RAM tier.
pub(super) fn decode(request: CacheRequest, record: &Record) -> Option<(Entry, ReadSource)> {
    let Some(entry) = Entry::decode(record) else {
        request.store().remove(&record.version);
        return None;
    };
    let length = match &record.body {
        Body::Inline(bytes) => bytes.len(),
        Body::File(_) => 0,
    };
    let mut ram = request.cache.worker.ram.borrow_mut();
    if length >= WORTH_A_VIEW && request.zero_copy && request.cache.pool.aio() == Aio::Auto {
        ram.offer(request.store(), record, 0, || {
            ResidentEntry::outline(record)
        });
    } else {
        let whole = || Some(ResidentEntry::whole(entry.clone(), record, length));
        ram.offer(request.store(), record, length, whole);
    }
    Some((entry, record.path.into()))
}

/// `None` if the body is gone.
pub(super) async fn open(
    request: CacheRequest<'_>,
    object: &Object,
) -> Result<Option<Content>, CacheError> {
    let body = match &object.body {
        _ if let Some(length) = object.head_only => return Ok(Some(Content::HeadOnly(length))),
        Body::Inline(bytes) => return Ok(Some(Content::Bytes(bytes.clone()))),
        Body::File(body) => *body,
    };
    let opening = (request.store()).open_body(object.version.key(), body, &request.cache.pool);
    let file = from_disk(request.store(), opening).await;
    let file = file.unwrap_or(Ok(None)).map_err(|_| CacheError::Overflow)?;
    Ok(file.map(|file| Content::File(file, body.length)))
}
