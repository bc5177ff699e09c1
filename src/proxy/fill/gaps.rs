//! Fetches the missing part of an object whose version is already fixed.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;
use parking_lot::Mutex;

use super::heard::read_part_as_206;
use super::keeper::Keeper;
use super::pump::Pump;
use super::transfer::{Feed, Tap, Transfer};
use super::{chunk_end, chunk_start};
use crate::origin::Download;
use crate::policy::{self, Head};
use crate::proxy::engine::Engine;
use crate::proxy::failure::Failure;
use crate::proxy::hints::Hint;
use crate::proxy::outbound;
use crate::proxy::visit::Visit;
use crate::store::{BodyFile, CHUNK};

/// One version of an object. Bytes are joined only under one strong validator, length and coding.
#[derive(Clone)]
pub(in crate::proxy) struct Edition {
    validator: HeaderValue,
    length: Option<u64>,
    coding: Option<HeaderValue>,
}

impl Edition {
    pub fn of(head: &Head, length: Option<u64>) -> Option<Edition> {
        Some(Edition {
            validator: head.strong_validator()?.clone(),
            length,
            coding: head.headers.get(header::CONTENT_ENCODING).cloned(),
        })
    }
}

/// The transfers that are writing to each body file, by its id.
#[derive(Default)]
pub(in crate::proxy) struct Gaps(Mutex<HashMap<u64, Vec<Arc<Transfer>>>>);

impl Gaps {
    /// Whether all of a body is here, though its last chunks may still be on their way to the file.
    pub fn has_arrived(&self, file: &BodyFile) -> bool {
        let has_all = |listed: &Vec<Arc<Transfer>>| listed.iter().any(|it| it.is_whole());
        self.0.lock().get(&file.id()).is_some_and(has_all) || file.is_whole()
    }
}

/// Keeps a transfer findable while it stores.
pub(super) struct Listing {
    engine: Arc<Engine>,
    id: u64,
    transfer: Arc<Transfer>,
}

impl Listing {
    pub fn new(engine: &Arc<Engine>, file: &BodyFile, transfer: &Arc<Transfer>) -> Listing {
        Listing::among(
            engine.gaps.0.lock().entry(file.id()).or_default(),
            engine,
            file,
            transfer,
        )
    }

    fn among(
        listed: &mut Vec<Arc<Transfer>>,
        engine: &Arc<Engine>,
        file: &BodyFile,
        transfer: &Arc<Transfer>,
    ) -> Listing {
        listed.push(transfer.clone());
        Listing {
            engine: engine.clone(),
            id: file.id(),
            transfer: transfer.clone(),
        }
    }
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut gaps = self.engine.gaps.0.lock();
        if let Some(listed) = gaps.get_mut(&self.id) {
            listed.retain(|other| !Arc::ptr_eq(other, &self.transfer));
            if listed.is_empty() {
                gaps.remove(&self.id);
            }
        }
    }
}

/// Gets the bytes from `offset` on their way, as far as `horizon` or the next that are at hand.
/// With a `file` they are whole chunks, stored and shared. `None` if that chunk has just been stored.
pub(in crate::proxy) fn fetch_gap(
    visit: &Rc<Visit>,
    edition: &Edition,
    file: Option<&Arc<BodyFile>>,
    offset: u64,
    horizon: Option<u64>,
) -> Option<Tap> {
    let engine = &visit.proxy.engine;
    let (feed, tap, end, listing) = match file.zip(edition.length) {
        Some((file, length)) => {
            let mut gaps = engine.gaps.0.lock();
            let others = gaps.get(&file.id()).map_or(&[][..], Vec::as_slice);
            if let Some(transfer) = others.iter().find(|transfer| transfer.serves(offset)) {
                return Some(transfer.tap());
            }
            let start = chunk_start(offset);
            let later = others
                .iter()
                .map(|other| chunk_end(other.start()))
                .filter(|&other| other > start);
            let limit = later.fold(horizon.map_or(length, chunk_end).min(length), u64::min);
            let stored =
                (start / CHUNK..limit.div_ceil(CHUNK)).find(|&chunk| file.has_chunk(chunk));
            let end =
                Some(stored.map_or(limit, |chunk| chunk * CHUNK)).filter(|&end| end > start)?;
            let (feed, tap) = Transfer::open(start, Some(end), Some(length), Some(file.clone()));
            let listing = Listing::among(gaps.entry(file.id()).or_default(), engine, file, &feed.0);
            (feed, tap, Some(end), Some(listing))
        }
        None => {
            let (feed, tap) = Transfer::open(offset, horizon, edition.length, None);
            (feed, tap, horizon, None)
        }
    };
    let gap = Gap {
        visit: visit.clone(),
        edition: edition.clone(),
        end,
        listing,
        feed,
    };
    visit.proxy.spawn(gap.fetch());
    Some(tap)
}

struct Gap {
    visit: Rc<Visit>,
    edition: Edition,
    end: Option<u64>,
    listing: Option<Listing>,
    feed: Feed,
}

impl Gap {
    async fn fetch(self) {
        let requested = self.visit.now();
        let answer = self
            .ask()
            .await
            .and_then(|answer| self.accept(&answer).map(|()| answer));
        let Gap {
            visit,
            mut listing,
            feed,
            ..
        } = self;
        let (parts, download) = match answer {
            Ok(answer) => answer.into_parts(),
            Err(failure) => {
                drop(listing);
                return feed.fail(failure);
            }
        };
        let whole = parts.status == StatusCode::OK;
        // A 206 to If-Range may leave out headers, but what it does say still counts.
        let head = Head::new(
            StatusCode::OK,
            parts.headers,
            &visit.asked,
            requested,
            visit.now(),
        );
        let refusal = policy::storability(&visit.asked, &head, visit.settings()).err();
        listing.take_if(|_| refusal.is_some_and(|reason| reason != policy::Reason::NoFreshness));
        let keeper = listing.is_some().then(|| Keeper::new(&feed, None));
        Pump {
            visit,
            download,
            keeper,
            whole,
            listing,
            feed,
        }
        .run()
        .await;
    }

    async fn ask(&self) -> Result<Response<Download>, Failure> {
        let mut answer = outbound::get(&self.visit, |headers| {
            headers.insert(header::RANGE, range_header(self.feed.0.start(), self.end));
            headers.insert(header::IF_RANGE, self.edition.validator.clone());
        })
        .await?;
        read_part_as_206(&mut answer);
        Ok(answer)
    }

    /// Checks the version itself, because some origins ignore `If-Range`.
    fn accept(&self, answer: &Response<Download>) -> Result<(), Failure> {
        let partial = answer.status() == StatusCode::PARTIAL_CONTENT;
        let (start, end, length) = match answer.status().as_u16() {
            200 if !policy::covers_whole(answer.headers(), answer.body().size_hint().exact()) => {
                return Err(Failure::BadAnswer("its Content-Range contradicts it"));
            }
            200 => (
                0,
                answer.body().size_hint().exact(),
                answer.body().size_hint().exact(),
            ),
            206 => {
                let wanted = self.feed.0.start();
                let (range, length) = policy::content_range(answer.headers())
                    .filter(|(range, length)| range.contains(&wanted) && length.is_some())
                    .ok_or(Failure::BadAnswer(
                        "it sent another range than was asked for",
                    ))?;
                (range.start, Some(range.end), length)
            }
            301 | 308 | 404 | 410 | 412 | 416 => return Err(self.changed()),
            _ => return Err(Failure::BadAnswer("it refused a range")),
        };
        let same_length = self
            .edition
            .length
            .zip(length)
            .is_none_or(|(known, told)| known == told);
        // Compressing middleware may leave the validator as it was. A 206 need not repeat the
        // coding, and then its length has to vouch for it.
        let same_coding = match answer.headers().get(header::CONTENT_ENCODING) {
            None if partial && self.edition.length.is_some() => true,
            coding => coding == self.edition.coding.as_ref(),
        };
        if !same_length || !same_coding || !self.has_same_validator(answer.headers(), partial) {
            return Err(self.changed());
        }
        let length = length.or(self.edition.length);
        if length.is_none() && !answer.body().is_framed() {
            return Err(Failure::Unavailable);
        }
        self.feed.flow(start, end.or(length), length, !partial);
        Ok(())
    }

    fn has_same_validator(&self, headers: &HeaderMap, partial: bool) -> bool {
        let validator = &self.edition.validator;
        if validator.as_bytes().starts_with(b"\"") {
            return headers.get(header::ETAG) == Some(validator);
        }
        headers
            .get(header::LAST_MODIFIED)
            .map_or(partial, |date| date == validator)
    }

    /// Drops the stored part. If the last version went the same way, the validators are unstable.
    fn changed(&self) -> Failure {
        let (visit, now) = (&self.visit, self.visit.now());
        let hints = &visit.engine().hints;
        if let Some(listing) = &self.listing
            && !hints.has(Hint::Outdated(listing.id), now)
        {
            hints.set(Hint::Outdated(listing.id), None, now);
            visit.store().invalidate(visit.name.as_bytes());
            let again = hints.has(Hint::Changed(&visit.name), now);
            hints.set(
                if again {
                    Hint::WholeOnly(&visit.name)
                } else {
                    Hint::Changed(&visit.name)
                },
                None,
                now,
            );
        }
        Failure::Changed
    }
}

pub(super) fn range_header(start: u64, end: Option<u64>) -> HeaderValue {
    let last = end
        .map(|end| end.saturating_sub(1).to_string())
        .unwrap_or_default();
    HeaderValue::try_from(format!("bytes={start}-{last}")).expect("digits are valid in a header")
}
