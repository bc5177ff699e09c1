//! Derived bodies: made from a source once for all clients, and stored beside it.
//!
//! A source has eight slots, under its own name, so a purge takes them with it. A derived body's `ETag`
//! names its source's body and its recipe. It is served only where the source has just been found
//! fit to serve, so it has no freshness or privacy of its own.

use std::collections::VecDeque;
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt};
use http::{HeaderMap, StatusCode};
use http_body_util::BodyExt;

use super::admit::admit_under;
use super::content::{Content, HeadRef, Representation};
use super::deadline::{READ_DEADLINE, within};
use super::entry::Entry;
use super::error::CacheError;
use super::local;
use super::lock::{FetchOutcome, Turn, WritePermit};
use super::lookup::{self, Lookup, StoredCopy};
use super::origin_response::OriginResponse;
use super::request::{CacheRequest, Fetcher};
use super::start::{local_response, start_fill};
use super::variant::{derived_variant, selection};
use crate::derive::Pipeline;
use crate::metrics::ReadSource;
use crate::origin::{Download, OriginError};
use crate::policy::{DerivedTag, Head, Kinship};
use crate::store::{INLINE_LIMIT, Key};

const SLOTS: u64 = 8;
const MOST_WAITS: u8 = 3;
/// The status of a stored derived body which says that its source serves as well.
const AS_THE_SOURCE: StatusCode = StatusCode::NO_CONTENT;

/// What one request wants made of a source.
pub trait Derivation {
    /// Differs whenever the output would.
    fn recipe(&self) -> u64;

    /// Makes the source's fields true of the output.
    fn describe(&self, headers: &mut HeaderMap);

    /// Whether the source may go out as it is, if the pipeline fails on it.
    fn is_optional(&self) -> bool;

    /// `None` if the source has to do for now.
    fn pipeline(&self, source: &Head) -> io::Result<Option<Pipeline>>;
}

/// The variants of a source's slots, starting with the one where this recipe is most likely to be.
struct Slots {
    variant: Vec<u8>,
    recipe: u64,
    tag: DerivedTag,
}

impl Slots {
    fn of(selection: &[u8], source: &Head, recipe: u64) -> Slots {
        Slots {
            variant: derived_variant(selection),
            recipe,
            tag: DerivedTag::of(source, recipe),
        }
    }

    fn variant(&mut self, nth: u64) -> &[u8] {
        self.variant.pop();
        self.variant
            .push(b'0' + (self.recipe.wrapping_add(nth) % SLOTS) as u8);
        &self.variant
    }

    /// The wanted body, or the key under which to store it. Drops those of earlier versions.
    async fn find(
        &mut self,
        request: CacheRequest<'_>,
    ) -> Result<Result<StoredCopy, Key>, CacheError> {
        let mut free = None;
        for nth in 0..SLOTS {
            let key = request.key(self.variant(nth));
            let entry = match request.store().lacks(&key) {
                true => None,
                false => lookup::read(request, &key).await?,
            };
            if let Some((Entry::Object(object), _)) = entry {
                let content = match self.tag.kinship(&object.head) {
                    Kinship::Sibling => continue,
                    Kinship::Wanted => lookup::open(request, &object).await?,
                    Kinship::Outdated => None,
                };
                match content.filter(|content| !content.has_gaps()) {
                    Some(content) => return Ok(Ok(StoredCopy { object, content })),
                    None => request.store().remove(&object.version),
                }
            }
            free.get_or_insert(key);
        }
        Ok(Err(free.unwrap_or_else(|| request.key(self.variant(0)))))
    }
}

/// For a hot hit: the derived body if it is at hand, or `Some(None)` if the source serves as well.
pub fn derived_at_once(
    request: CacheRequest,
    lookup: &Lookup,
    source: &Head,
    recipe: u64,
) -> Option<Option<(Entry, ReadSource)>> {
    let mut slots = Slots::of(&lookup.selection(request, source), source, recipe);
    (0..SLOTS).find_map(|nth| {
        let variant = slots.variant(nth);
        let found = match lookup::in_ram(request, variant) {
            Some(entry) => (entry, ReadSource::Ram),
            None => lookup::decode(
                request,
                &lookup::in_page_cache(request, &request.key(variant))?,
            )?,
        };
        match found
            .0
            .head()
            .filter(|it| slots.tag.kinship(it) == Kinship::Wanted)?
        {
            head if head.status == AS_THE_SOURCE => Some(None),
            head => head.is_as_new_as(source).then_some(Some(found)),
        }
    })
}

/// What the client gets in place of `source`. `is_stored` says whether the source is, or will be.
pub async fn derive(
    fetcher: Rc<dyn Fetcher>,
    mut source: Representation,
    derivation: &dyn Derivation,
    is_stored: bool,
) -> Result<Representation, CacheError> {
    let request = fetcher.request();
    let selection = selection(&source.head, request.headers, request.directives);
    let mut slots = Slots::of(&selection, &source.head, derivation.recipe());
    let mut head = source.head.derived(slots.tag);
    derivation.describe(&mut head.headers);
    let may_store = is_stored && request.storability(&source.head).is_ok();
    let (mut storing, mut waits): (Option<(Key, WritePermit)>, _) = (None, 0);
    loop {
        let key = match slots.find(request).await? {
            Ok(copy) if copy.object.head.status == AS_THE_SOURCE => return Ok(source),
            Ok(copy) => {
                // Hot hits send the stored head, so it follows the source's 304s.
                let is_behind = !copy.object.head.is_as_new_as(&head);
                // But not one client's own 304, which is not in the source's stored head.
                let is_for_all = matches!(source.head, HeadRef::Stored(_))
                    || !head.needs_check(request.directives, request.settings);
                if is_behind && may_store && is_for_all {
                    local::replace_head(request, &copy.object, &head, true).await;
                }
                return Ok(local_response(request, head, copy.content).into());
            }
            Err(key) => key,
        };
        if !may_store || storing.is_some() || waits == MOST_WAITS {
            break;
        }
        match (request.cache.shared.locks).lock(&request.cache.placed, &key, request.now()) {
            // It looks once more, since the request that held the lock may just have stored it.
            Turn::Fetch(permit) => storing = Some((key, permit)),
            Turn::Wait(lock) => match lock.outcome.wait().await {
                FetchOutcome::Shared(fill) if slots.tag.kinship(&fill.head) != Kinship::Wanted => {
                    break;
                }
                FetchOutcome::Shared(fill) if fill.head.status == AS_THE_SOURCE => {
                    return Ok(source);
                }
                FetchOutcome::Shared(fill) => {
                    return Ok(local_response(request, head, fill.content.clone()).join());
                }
                _ => waits += 1,
            },
        }
    }
    let Some(pipeline) = derivation.pipeline(&source.head).map_err(underivable)? else {
        return Ok(source);
    };
    let reader = source.content.stream().map(|stream| stream.reader());
    let (input, _) = local::read(&fetcher, &source.head, source.content.clone(), reader).await?;
    // A stream that is not being stored loses what is read of it.
    let keeps_source = is_stored || source.content.stream().is_none();
    let maker = match Maker::start(&fetcher, input, pipeline).await {
        Err(CacheError::Underivable(_)) if keeps_source && derivation.is_optional() => {
            return Ok(source);
        }
        maker => maker?,
    };
    let is_needless = keeps_source && maker.pipeline.as_ref().is_some_and(Pipeline::is_needless);
    let response = match is_needless {
        true => {
            head.status = AS_THE_SOURCE;
            OriginResponse::local(head, Download::default())
        }
        false => OriginResponse::local(head, maker.into_download()),
    };
    let mut admitted = None;
    if let Some((key, mut permit)) = storing {
        let admission = admit_under(request, key, &response, None, &mut permit).await;
        admitted = admission.ok().map(|admission| (admission, permit));
    }
    let mut derived = start_fill(fetcher.clone(), response, admitted);
    if is_needless {
        return Ok(source);
    }
    if source
        .reader
        .take()
        .is_none_or(|reader| reader.caused.is_empty())
    {
        derived.count_as_cached();
    }
    Ok(derived)
}

/// The same for an answer that goes to its own client alone.
pub async fn derive_unstored(
    fetcher: Rc<dyn Fetcher>,
    source: &Head,
    input: Download,
    derivation: &dyn Derivation,
) -> Result<Representation, CacheError> {
    let request = fetcher.request();
    let mut head = source.derived(DerivedTag::of(source, derivation.recipe()));
    derivation.describe(&mut head.headers);
    if request.is_head {
        return Ok(local_response(request, head, Content::HeadOnly(None)).into());
    }
    let pipeline = derivation.pipeline(source).map_err(underivable)?;
    let pipeline = pipeline.ok_or(CacheError::Overflow)?;
    let maker = Maker::start(&fetcher, input, pipeline).await?;
    Ok(start_fill(
        fetcher.clone(),
        OriginResponse::local(head, maker.into_download()),
        None,
    ))
}

/// Has the response's body fail short of its end, and so replace no copy, unless `derivation` can be
/// made of it. A fault in its first part is an error here, before a new `Vary` could displace the copy.
pub async fn require_derivable(
    fetcher: Rc<dyn Fetcher>,
    response: &mut OriginResponse,
    derivation: &dyn Derivation,
) -> Result<(), CacheError> {
    if let Some(pipeline) = derivation.pipeline(&response.head).map_err(underivable)? {
        let input = std::mem::take(&mut response.download);
        let maker = Maker::start(&fetcher, input, pipeline.into_dry_run()).await?;
        response.download = maker.into_download();
    }
    Ok(())
}

fn underivable(error: io::Error) -> CacheError {
    CacheError::Underivable(format!("the origin's body cannot be rewritten: {error}").into())
}

/// Feeds a source through a pipeline, on the pool.
struct Maker {
    input: Download,
    /// What the last step left of a piece.
    unread: Bytes,
    /// On the pool during a step.
    pipeline: Option<Pipeline>,
    fetcher: Rc<dyn Fetcher>,
    made: VecDeque<Bytes>,
    has_ended: bool,
}

impl Maker {
    /// Makes the first part before any head is sent. A small body then has a length, and a bad one
    /// gets a proper answer.
    async fn start(
        fetcher: &Rc<dyn Fetcher>,
        input: Download,
        pipeline: Pipeline,
    ) -> Result<Box<Maker>, CacheError> {
        let mut maker = Box::new(Maker {
            input,
            unread: Bytes::new(),
            pipeline: Some(pipeline),
            fetcher: fetcher.clone(),
            made: VecDeque::new(),
            has_ended: false,
        });
        while !maker.has_ended && maker.length() <= INLINE_LIMIT as u64 {
            maker.step().await?;
        }
        Ok(maker)
    }

    fn length(&self) -> u64 {
        self.made.iter().map(|piece| piece.len() as u64).sum()
    }

    async fn step(&mut self) -> Result<(), CacheError> {
        while self.unread.is_empty() && !self.has_ended {
            match self
                .input
                .frame()
                .await
                .transpose()
                .map_err(CacheError::Origin)?
            {
                Some(frame) => self.unread = frame.into_data().unwrap_or_default(),
                None => self.has_ended = true,
            }
            (self.fetcher.request()).note_read(&mut self.input, self.unread.len());
        }
        let mut pipeline = self.pipeline.take().ok_or(CacheError::Unavailable)?;
        let (mut unread, has_ended) = (std::mem::take(&mut self.unread), self.has_ended);
        let pool = &self.fetcher.request().cache.pool;
        within(READ_DEADLINE, pool.room()).await;
        let working = pool.run(move || {
            let output = match has_ended {
                true => pipeline.finish(),
                false => pipeline.step(&mut unread),
            };
            Ok((output?, pipeline, unread))
        });
        let worked = within(READ_DEADLINE, working.map_err(|_| CacheError::Overflow)?).await;
        let (output, pipeline, unread) =
            worked.ok_or(CacheError::Overflow)?.map_err(underivable)?;
        (self.pipeline, self.unread) = (Some(pipeline), unread);
        self.made
            .extend((!output.is_empty()).then(|| output.into()));
        Ok(())
    }

    fn into_download(mut self: Box<Self>) -> Download {
        let length = self.has_ended.then(|| self.length());
        self.pipeline.take_if(|_| self.has_ended);
        let pieces = stream::try_unfold(self, async |mut maker| {
            while maker.made.is_empty() && !maker.has_ended {
                maker.step().await.map_err(OriginError::from)?;
            }
            Ok(maker.made.pop_front().map(|piece| (piece, maker)))
        });
        Download::local(pieces.fuse().boxed_local(), length)
    }
}
