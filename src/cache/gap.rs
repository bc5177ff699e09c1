//! Fetches the missing part of an object whose version is already fixed.

use std::rc::Rc;
use std::sync::Arc;

use http::StatusCode;

use super::error::CacheError;
use super::fill::Fill;
use super::gap_table::Listing;
use super::marks::UrlMark;
use super::ranges::{Validator, chunk_end, chunk_start, read_part_as_206};
use super::request::{CacheRequest, Fetcher};
use super::stream::{StreamReader, StreamWriter};
use super::writer::CacheWriter;
use crate::policy::{Head, Reason};
use crate::store::{BodyFile, CHUNK};

/// Gets the bytes from `offset` on their way, as far as `horizon` or the next that are at hand.
/// With a `file` they are whole chunks, stored and shared. `None` if that chunk has just been stored.
pub(super) fn fetch_gap(
    fetcher: &Rc<dyn Fetcher>,
    validator: &Validator,
    file: Option<&Arc<BodyFile>>,
    offset: u64,
    horizon: Option<u64>,
) -> Option<StreamReader> {
    let cache = fetcher.request().cache;
    let (mut start, mut end, mut streams) = (offset, horizon, None);
    let file = file.zip(validator.length);
    if let Some((file, length)) = file {
        let others = streams.insert(cache.shared.gaps.of(file));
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
    (cache.worker).spawn(fetch(
        fetcher.clone(),
        validator.clone(),
        stream,
        end,
        listing,
    ));
    Some(reader)
}

async fn fetch(
    fetcher: Rc<dyn Fetcher>,
    validator: Validator,
    stream: StreamWriter,
    end: Option<u64>,
    mut listing: Option<Listing>,
) {
    let request = fetcher.request();
    let requested = request.now();
    let response = fetcher.get(validator.ask_for(stream.start(), end)).await;
    let accepted = response.and_then(|mut response| {
        read_part_as_206(&mut response);
        Ok((validator.accept(&response, stream.start())?, response))
    });
    let (extent, response) = match accepted {
        Ok(accepted) => accepted,
        Err(error) => {
            if let (CacheError::Changed, Some(file)) = (&error, stream.file()) {
                drop_outdated(request, &file);
            }
            drop(listing);
            return stream.fail(error);
        }
    };
    stream.flow(extent.start, extent.end, extent.length, !extent.is_partial);
    // A 206 to If-Range may leave out headers, but what it does say still counts.
    let (parts, download) = response.into_parts();
    let head = Head::new(
        StatusCode::OK,
        parts.headers,
        request.directives,
        requested,
        request.now(),
    );
    listing.take_if(|_| {
        !matches!(
            request.storability(&head),
            Ok(()) | Err(Reason::NoFreshness)
        )
    });
    let writer = listing.map(|listing| CacheWriter::new(&stream, None, Some(listing)));
    Fill::new(
        fetcher.clone(),
        download,
        stream,
        writer,
        !extent.is_partial,
    )
    .run()
    .await;
}

/// If the last version went the same way, the validators are unstable.
fn drop_outdated(request: CacheRequest, file: &BodyFile) {
    if file.is_live() {
        file.discard();
        request.mark(match request.is_marked(UrlMark::Changed(request.name)) {
            true => UrlMark::WholeOnly(request.name),
            false => UrlMark::Changed(request.name),
        });
    }
}

/// Fetches all the chunks that a stored body lacks. False if the object has gone from the store.
pub async fn fill_gaps(
    fetcher: Rc<dyn Fetcher>,
    head: &Head,
    file: &Arc<BodyFile>,
    length: u64,
) -> Result<bool, Reason> {
    for chunk in (0..length.div_ceil(CHUNK)).filter(|&chunk| !file.has_chunk(chunk)) {
        let validator = Validator::of(head, Some(length)).ok_or(Reason::CutShort)?;
        if let Some(reader) = fetch_gap(&fetcher, &validator, Some(file), chunk * CHUNK, None) {
            match reader.until_stored().await {
                Err(Reason::CutShort) => return Ok(false),
                other => other?,
            }
        }
    }
    Ok(file.is_whole())
}
