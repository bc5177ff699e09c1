//! Starts an origin's response on its way: to its client and, if it is admitted, to the store and
//! the requests that wait on the lock.

use std::rc::Rc;
use std::sync::Arc;

use http::StatusCode;

use super::admit::Admission;
use super::content::{Content, InFlight, Representation};
use super::fill::{Fill, OriginBody};
use super::lock::WritePermit;
use super::origin_response::OriginResponse;
use super::range_fetch::RangeFetch;
use super::ranges::Validator;
use super::record::PendingRecord;
use super::request::{CacheRequest, Fetcher};
use super::stream::StreamWriter;
use super::writer::CacheWriter;
use crate::policy::Head;

pub fn start_fill(
    fetcher: Rc<dyn Fetcher>,
    response: OriginResponse,
    storing: Option<(Admission, WritePermit)>,
) -> Representation {
    let request = fetcher.request();
    let (length, status) = (response.length, response.status);
    let (start, sent_end) =
        (response.part).map_or((0, length), |part| (part.start, Some(part.end)));
    let admission = storing.as_ref().map(|(admission, _)| admission);
    let file = admission.and_then(|admission| admission.file.clone());
    // Whole chunks are stored, so what an origin cuts off a range is fetched after it.
    let is_capped = storing.is_some() && sent_end < response.asked_end;
    let validator = is_capped
        .then(|| Validator::of(request, &response.head, length))
        .flatten();
    let end = validator.as_ref().map_or(sent_end, |_| response.asked_end);
    let rest = validator.map(|validator| RangeFetch::new(validator, file.clone()));
    let (stream, reader) = StreamWriter::open(start, end, length, file);
    stream.flow(start, end, length, response.ignored_range);
    if let Some(expected) = admission.and_then(|admission| admission.expected_length) {
        reader.peek(expected, 0);
    }
    let content = Content::Stream(Arc::clone(&stream));
    let in_flight = InFlight::new(
        response.head,
        content,
        status,
        request.headers,
        request.directives,
    );
    let is_whole = status != StatusCode::PARTIAL_CONTENT;
    let writer = storing.map(
        |(
            Admission {
                key,
                room,
                file,
                is_repeat,
                ..
            },
            mut permit,
        )| {
            permit.share(&key, &in_flight);
            let listing = file.map(|file| {
                request
                    .cache
                    .shared
                    .gaps
                    .of(request.store(), &file)
                    .list(&stream)
            });
            let in_flight = in_flight.clone();
            let record = PendingRecord {
                permit,
                key,
                room,
                in_flight,
                is_whole,
                is_repeat,
                is_committed: false,
            };
            CacheWriter::new(&fetcher, &stream, Some(record), listing)
        },
    );
    let source = OriginBody {
        download: response.download,
        offset: start,
        end: sent_end,
    };
    let fill = Fill {
        fetcher: fetcher.clone(),
        source,
        rest,
        writer,
        is_whole,
        stream,
    };
    // A small body has usually come with its head, and is stored before this returns.
    request.cache.worker.start(Box::pin(fill.run()));
    Representation {
        reader: Some(reader),
        ..in_flight.into()
    }
}

/// The answer to a HEAD, which has no body to wait for.
pub fn head_only(request: CacheRequest, response: OriginResponse) -> Arc<InFlight> {
    let content = Content::HeadOnly(response.length);
    InFlight::new(
        response.head,
        content,
        response.status,
        request.headers,
        request.directives,
    )
}

/// A 200 whose head larder has made itself.
pub fn local_response(request: CacheRequest, head: Head, content: Content) -> Arc<InFlight> {
    InFlight::new(
        head,
        content,
        StatusCode::OK,
        request.headers,
        request.directives,
    )
}
