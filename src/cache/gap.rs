//! Fetches the missing part of an object whose version is already fixed.

use std::rc::Rc;
use std::sync::Arc;

use super::fill::{Fill, OriginBody};
use super::gap_table::Listing;
use super::range_fetch::RangeFetch;
use super::ranges::{Validator, chunk_end, chunk_start};
use super::request::Fetcher;
use super::stream::{StreamReader, StreamWriter};
use super::writer::CacheWriter;
use crate::policy::{Head, Reason};
use crate::store::{BodyFile, CHUNK};

/// Gets the bytes from `offset` on their way, as far as `horizon` or the next that are at hand.
/// If they `may_store`, they are whole chunks of the `file`, and shared. `None` if that chunk has just been stored.
pub(super) fn fetch_gap(
    fetcher: &Rc<dyn Fetcher>,
    validator: &Validator,
    file: Option<&Arc<BodyFile>>,
    may_store: bool,
    offset: u64,
    horizon: Option<u64>,
) -> Option<StreamReader> {
    let cache = fetcher.request().cache;
    let (mut start, mut end, mut streams) = (offset, horizon, None);
    let ranges = RangeFetch::new(validator.clone(), file.cloned());
    let file = file.filter(|_| may_store).zip(validator.length);
    if let Some((file, length)) = file {
        let others = streams.insert(cache.shared.gaps.of(&cache.placed.store, file));
        if let Some(stream) = others.iter().find(|stream| stream.serves(offset)) {
            return Some(stream.reader());
        }
        start = chunk_start(offset);
        let later = (others.iter().map(|other| chunk_end(other.start()))).filter(|&it| it > start);
        let limit = later.fold(horizon.map_or(length, chunk_end).min(length), u64::min);
        let stored = (start / CHUNK..limit.div_ceil(CHUNK)).find(|&chunk| file.has_chunk(chunk));
        end = Some(Some(stored.map_or(limit, |chunk| chunk * CHUNK)).filter(|&end| end > start)?);
    }
    let file = file.map(|(file, _)| file.clone());
    let (stream, reader) = StreamWriter::open(start, end, validator.length, file);
    let listing = streams.map(|streams| streams.list(&stream));
    (cache.worker).spawn(fetch(fetcher.clone(), ranges, stream, listing));
    Some(reader)
}

async fn fetch(
    fetcher: Rc<dyn Fetcher>,
    mut ranges: RangeFetch,
    stream: StreamWriter,
    listing: Option<Listing>,
) {
    let (extent, response) = match ranges.get(&*fetcher, stream.start(), stream.end()).await {
        Ok(accepted) => accepted,
        Err(error) => {
            drop(listing);
            return stream.fail(error);
        }
    };
    // It may bring more than was asked for. If it brings less, the rest is fetched after it.
    let end = extent.end.max(stream.end().or(extent.length));
    stream.flow(extent.start, end, extent.length, !extent.is_partial);
    let listing = listing.filter(|_| fetcher.request().may_store_part(response.headers()));
    let writer = listing.map(|listing| CacheWriter::new(&fetcher, &stream, None, Some(listing)));
    let fill = Fill {
        fetcher,
        source: OriginBody {
            download: response.into_body(),
            offset: extent.start,
            end: extent.end,
        },
        rest: Some(ranges),
        writer,
        is_whole: !extent.is_partial,
        stream,
    };
    fill.run().await;
}

/// Fetches all the chunks that a stored body lacks. False if the object has gone from the store.
pub async fn fill_gaps(
    fetcher: Rc<dyn Fetcher>,
    head: &Head,
    file: &Arc<BodyFile>,
    length: u64,
) -> Result<bool, Reason> {
    for chunk in (0..length.div_ceil(CHUNK)).filter(|&chunk| !file.has_chunk(chunk)) {
        let validator =
            Validator::of(fetcher.request(), head, Some(length)).ok_or(Reason::CutShort)?;
        // Another fill may be part of the way through the chunk.
        let gap = file
            .first_missing(chunk * CHUNK..length)
            .unwrap_or(chunk * CHUNK);
        if let Some(reader) = fetch_gap(&fetcher, &validator, Some(file), true, gap, None) {
            match reader.until_stored().await {
                Err(Reason::CutShort) => return Ok(false),
                other => other?,
            }
        }
    }
    Ok(file.is_whole())
}
