//! A stored or arriving body, read for larder's own use: to derive another from it, or to check it.

use std::rc::Rc;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::{self, StreamExt};
use http::{HeaderMap, Response};
use http_body_util::BodyExt;

use super::content::{Content, HeadRef, Representation};
use super::entry::{Object, encode_object};
use super::error::CacheError;
use super::marks::UrlMark;
use super::origin_response::OriginResponse;
use super::reader::BodyReader;
use super::request::{CacheRequest, Fetcher};
use super::start::start_fill;
use super::stream::StreamReader;
use crate::digest::Digest;
use crate::metrics::Outcome;
use crate::origin::{Download, OriginError};
use crate::policy::Head;

/// The same request, but its bytes must be in memory.
struct InMemory(Rc<dyn Fetcher>);

impl Fetcher for InMemory {
    fn request(&self) -> CacheRequest<'_> {
        CacheRequest {
            zero_copy: false,
            ..self.0.request()
        }
    }

    fn is_origin_contended(&self) -> bool {
        self.0.is_origin_contended()
    }

    fn get(&self, fields: HeaderMap) -> LocalBoxFuture<'_, Result<Response<Download>, CacheError>> {
        self.0.get(fields)
    }
}

/// The whole body, and what became of the request if a part of it has to be fetched.
pub(super) async fn read(
    fetcher: &Rc<dyn Fetcher>,
    head: &Head,
    content: Content,
    reader: Option<StreamReader>,
) -> Result<(Download, Option<Outcome>), CacheError> {
    let length = content.length();
    if let Content::Bytes(bytes) = content {
        return Ok((
            Download::local(stream::iter([Ok(bytes)]).boxed_local(), length),
            None,
        ));
    }
    let fetcher = Rc::new(InMemory(fetcher.clone()));
    let mut reader = Box::new(BodyReader::new(fetcher, head, content, reader, 0, length));
    let outcome = reader.open().await?;
    let pieces = stream::try_unfold(reader, async |mut reader| {
        let piece = reader.next().await.map_err(OriginError::from)?;
        Ok(piece
            .and_then(|it| it.payload.into_bytes())
            .map(|bytes| (bytes, reader)))
    });
    Ok((
        Download::local(pieces.fuse().boxed_local(), length),
        outcome,
    ))
}

/// A body that was put together from ranges, with its last bytes held back until it matches `digest`.
/// Then it is marked as checked. If it does not, `discard` is called.
async fn checked(
    fetcher: &Rc<dyn Fetcher>,
    source: Representation,
    digest: Digest,
    discard: impl FnOnce() + 'static,
) -> Result<(OriginResponse, Option<Outcome>), CacheError> {
    let mut head = (*source.head).clone();
    let (mut download, outcome) = read(fetcher, &head, source.content, source.reader).await?;
    let fetcher = fetcher.clone();
    let on_verdict = move |matches: bool| match source.head {
        _ if !matches => discard(),
        HeadRef::Stored(object) => {
            (fetcher.request().cache.worker).spawn(mark_as_checked(fetcher.clone(), object))
        }
        _ => {}
    };
    (download.check(digest, on_verdict)).map_err(CacheError::Origin)?;
    head.set_digest_checked(true);
    Ok((OriginResponse::local(head, download), outcome))
}

/// The same for one client.
pub async fn checked_copy(
    fetcher: Rc<dyn Fetcher>,
    source: Representation,
    digest: Digest,
    discard: impl FnOnce() + 'static,
) -> Result<(Representation, Option<Outcome>), CacheError> {
    let (response, outcome) = checked(&fetcher, source, digest, discard).await?;
    let mut copy = start_fill(fetcher, response, None);
    copy.count_as_cached();
    Ok((copy, outcome))
}

/// The same for nobody, where clients ask only for ranges.
pub fn check_in_background(
    fetcher: Rc<dyn Fetcher>,
    source: Representation,
    digest: Digest,
    discard: impl FnOnce() + 'static,
) {
    let request = fetcher.request();
    if request.is_marked(UrlMark::Checking(request.name)) {
        return;
    }
    request.mark(UrlMark::Checking(request.name));
    let fetcher = fetcher.clone();
    request.cache.worker.spawn(async move {
        if let Ok((mut response, _)) = checked(&fetcher, source, digest, discard).await {
            while let Some(Ok(_)) = response.download.frame().await {
                tokio::task::yield_now().await;
            }
        }
        fetcher
            .request()
            .unmark(UrlMark::Checking(fetcher.request().name));
    });
}

async fn mark_as_checked(fetcher: Rc<dyn Fetcher>, object: Rc<Object>) {
    let mut head = object.head.clone();
    head.set_digest_checked(true);
    // A new head would end a soft purge.
    if !object.soft_purged {
        replace_head(fetcher.request(), &object, &head, false).await;
    }
}

/// If it fails, the next request does the work again.
pub(super) async fn replace_head(
    request: CacheRequest<'_>,
    old: &Object,
    head: &Head,
    is_lazy: bool,
) {
    let ticket = request.cache.placed.ticket(old.version.key());
    let (tags, head) = (head.tags(), encode_object(head));
    let writing =
        (request.store()).refresh(&ticket, &old.version, &old.body, &head, &tags, is_lazy);
    let _ = writing.await;
}
