//! Finds what is stored for a request: in this worker's RAM tier, then in the store.

use std::rc::Rc;
use std::time::Duration;

use super::body::Content;
use super::deadline::within;
use super::entry::{Entry, Marker, Object, cors_variant};
use super::failure::Failure;
use super::visit::Visit;
use crate::metrics::ReadSource;
use crate::pool::{Aio, ReadPath};
use crate::store::{Body, Key, NotAtHand, Record, Touch, WORTH_A_VIEW};

/// How long a request waits for a disk that takes reads and does not finish them. Then it is a miss.
pub(super) const READ_DEADLINE: Duration = Duration::from_secs(20);

pub(super) struct Found {
    /// The variant's key if there is a marker, else the URL's own.
    pub key: Key,
    pub marker: Option<Rc<Marker>>,
    pub object: Option<Rc<Object>>,
}

/// What can be had without waiting, and where it was.
pub(super) fn at_once(visit: &Visit) -> Result<(Entry, ReadSource), NotAtHand> {
    let under = |root: &[u8]| match get_at_once(visit, root)? {
        (Entry::Marker(marker), _) => get_at_once(visit, &marker.variant(visit)),
        found => Ok(found),
    };
    if !visit.asked.cors {
        return under(&[]);
    }
    let root = cors_variant(visit);
    under(&root).or_else(|lack| match visit.store().lacks(&visit.key(&root)) {
        true => under(&[]).and_then(|found| {
            Some(found)
                .filter(|found| found.0.serves_cors())
                .ok_or(lack)
        }),
        false => Err(lack),
    })
}

fn get_at_once(visit: &Visit, variant: &[u8]) -> Result<(Entry, ReadSource), NotAtHand> {
    if let Some(entry) = from_ram(visit, variant) {
        return Ok((entry, ReadSource::Ram));
    }
    if visit.pool().aio() == Aio::Threads {
        return Err(NotAtHand::Unknown);
    }
    let record = (visit.store()).get_at_once(&visit.key(variant), visit.pool())?;
    let entry = take_in(visit, &record).ok_or(NotAtHand::Unknown)?;
    Ok((entry, ReadSource::Inline))
}

pub(super) async fn look_up(visit: &Visit) -> Result<Found, Failure> {
    if !visit.asked.cors {
        return look_under(visit, &[]).await;
    }
    let own = Box::pin(look_under(visit, &cors_variant(visit))).await?;
    if own.object.is_some() {
        return Ok(own);
    }
    let plain = Box::pin(look_under(visit, &[])).await?;
    let will_do = (plain.object.clone()).is_some_and(|object| Entry::Object(object).serves_cors());
    Ok(if will_do { plain } else { own })
}

async fn look_under(visit: &Visit, root: &[u8]) -> Result<Found, Failure> {
    let (mut key, mut entry) = match visit.own_key.get() {
        Some(key) if root.is_empty() && visit.store().lacks(key) => (key.clone(), None),
        _ => get(visit, root).await?,
    };
    let mut marker = None;
    if let Some(Entry::Marker(found)) = entry {
        (key, entry) = get(visit, &found.variant(visit)).await?;
        marker = Some(found);
    }
    visit.key_hash.set(key.hash());
    let object = match entry {
        Some(Entry::Object(object)) => Some(object),
        _ => None,
    };
    Ok(Found {
        key,
        marker,
        object,
    })
}

fn from_ram(visit: &Visit, variant: &[u8]) -> Option<Entry> {
    visit.proxy.ram.borrow_mut().get(
        visit.store(),
        visit.name.as_bytes(),
        variant,
        Entry::prefetch,
    )
}

pub(super) async fn get(visit: &Visit, variant: &[u8]) -> Result<(Key, Option<Entry>), Failure> {
    let store = visit.store();
    let remembered = from_ram(visit, variant).filter(|entry| !matches!(entry, Entry::Outline(_)));
    let key = match &remembered {
        Some(Entry::Object(object)) => object.version.key().clone(),
        _ => visit.key(variant).into_owned(),
    };
    if remembered.is_some() {
        visit.proxy.recorder.read(ReadSource::Ram);
        return Ok((key, remembered));
    }
    let touch = if visit.warming { Touch::No } else { Touch::Yes };
    let record = match within(READ_DEADLINE, store.get(&key, visit.pool(), touch)).await {
        Some(Ok(Some(record))) => record,
        Some(Err(_overflow)) => return Err(Failure::Overflow),
        Some(Ok(None)) | None => return Ok((key, None)),
    };
    visit.proxy.recorder.read(source(record.path));
    Ok((key, take_in(visit, &record)))
}

/// Parses a record, and offers it to the RAM tier.
fn take_in(visit: &Visit, record: &Record) -> Option<Entry> {
    let Some(entry) = Entry::decode(record) else {
        visit.store().remove(&record.version);
        return None;
    };
    let length = match &record.body {
        Body::Inline(bytes) => bytes.len(),
        Body::File(_) => 0,
    };
    let mut ram = visit.proxy.ram.borrow_mut();
    if length >= WORTH_A_VIEW && visit.zero_copy && visit.pool().aio() == Aio::Auto {
        ram.offer(record, 0, || Entry::outline(record));
    } else {
        ram.offer(record, length, || Some(entry.clone()));
    }
    Some(entry)
}

/// An object's body, held so that eviction cannot take it away. `None` if it is gone.
pub(super) async fn open(
    visit: &Visit,
    key: &Key,
    body: &Body,
) -> Result<Option<Content>, Failure> {
    match body {
        Body::Inline(bytes) => Ok(Some(Content::Whole(bytes.clone()))),
        Body::File(file) => match within(
            READ_DEADLINE,
            visit.store().open_body(key, *file, visit.pool()),
        )
        .await
        {
            Some(Ok(opened)) => Ok(opened.map(|opened| Content::File(opened, file.length))),
            Some(Err(_overflow)) => Err(Failure::Overflow),
            None => Ok(None),
        },
    }
}

/// The key of `root`, and the marker that stands under it now.
pub(super) async fn marker(
    visit: &Visit,
    root: &[u8],
) -> Result<(Key, Option<Rc<Marker>>), Failure> {
    Ok(match get(visit, root).await? {
        (key, Some(Entry::Marker(marker))) => (key, Some(marker)),
        (key, _) => (key, None),
    })
}

pub(super) fn source(path: ReadPath) -> ReadSource {
    match path {
        ReadPath::Inline => ReadSource::Inline,
        ReadPath::Pool => ReadSource::Pool,
    }
}
