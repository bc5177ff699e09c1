//! Stores a URL for `warm`: a fill like any other, whose body no client reads.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use http_body::Body;
use http_body_util::BodyExt;

use super::body::Content;
use super::fill::{Edition, fetch_gap};
use super::inspect::BadUrl;
use super::reply::Reply;
use super::visit::Visit;
use super::{Failure, Proxy, Response, lookup, obtain, pass};
use crate::metrics::Outcome;
use crate::policy::{self, Head, Reason, Reuse, Vary};
use crate::store::{BodyFile, CHUNK};

/// Reading an unwanted body this small costs less than a new connection.
const WORTH_DRAINING: u64 = 64 << 10;

/// One request of a warming run.
pub struct Wanted(pub(super) Rc<Visit>);

/// A whole object in the store.
pub struct Kept {
    pub status: StatusCode,
    pub length: u64,
    pub vary: Option<Vary>,
    pub is_fresh: bool,
    /// `default_ttl` would make it fresh.
    pub lacks_lifetime: bool,
}

pub enum Fetched {
    Stored {
        kept: Kept,
        was_revalidated: bool,
    },
    Refused(Reason),
    /// 429 or 503, with its `Retry-After`.
    Busy(StatusCode, Option<Duration>),
    /// The origin's own error, such as a 404.
    Status(StatusCode),
    Failed(String),
}

impl Proxy {
    pub fn want(self: &Rc<Self>, url: &str, headers: HeaderMap) -> Result<Wanted, BadUrl> {
        let mut visit = self.visit_for(url, headers)?;
        // Asked for only when what is stored will not do, so no stale copy may stand in.
        visit.asked.no_cache = true;
        Ok(Wanted(Rc::new(visit)))
    }

    /// Answers for a sitemap or playlist, and stores nothing.
    pub async fn document(
        self: &Rc<Self>,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response, BadUrl> {
        let mut visit = self.visit_for(url, headers)?;
        (visit.asked.no_store, visit.asked.no_cache) = (true, refresh);
        let visit = Rc::new(visit);
        Ok(match pass::reason(&visit, false) {
            Some(reason) => pass::pass(visit, None, reason).await,
            None => obtain::serve(visit).await,
        })
    }
}

impl Wanted {
    /// Tells one origin from another.
    pub fn route(&self) -> usize {
        self.0.route().index
    }

    /// Why nothing is ever stored for it, whatever the origin says.
    pub fn refusal(&self) -> Option<Reason> {
        pass::reason(&self.0, false)
    }

    /// What the store has for it. Contacts no origin.
    pub async fn kept(&self) -> Result<Option<Kept>, Failure> {
        let visit = &self.0;
        let Some(object) = lookup::look_up(visit).await?.object else {
            return Ok(None);
        };
        let content = lookup::open(visit, object.version.key(), &object.body).await?;
        let is_whole =
            |content: &Content| !matches!(content, Content::File(file, _) if !file.is_whole());
        let length = content
            .filter(is_whole)
            .map(|content| content.length().unwrap_or(0));
        Ok(length.map(|length| self.describe(&object.head, length, object.soft_purged)))
    }

    fn describe(&self, head: &Head, length: u64, soft_purged: bool) -> Kept {
        let visit = &self.0;
        let mut asked = visit.asked;
        asked.no_cache = false;
        Kept {
            status: head.status,
            length,
            vary: head.vary(),
            lacks_lifetime: head.lacks_lifetime(&asked, visit.settings()),
            is_fresh: policy::reuse(&asked, head, visit.settings(), soft_purged, visit.now())
                == Reuse::Fresh,
        }
    }

    /// Asks the origin, and resolves once the whole answer is in the store or never will be.
    pub async fn fetch(&self) -> Fetched {
        // A second try follows a part that proved outdated, or a client's range that this joined.
        for _ in 0..2 {
            if let Some(fetched) = self.try_fetch().await {
                return fetched;
            }
        }
        Fetched::Failed(Failure::Changed.to_string())
    }

    async fn try_fetch(&self) -> Option<Fetched> {
        let (head, content, note) = match obtain::obtain(&self.0).await {
            Reply::Object {
                head,
                content,
                note,
                ..
            } => (head, content, note),
            Reply::Relay(answer, note) => {
                let error = origins_error(answer.status(), answer.headers(), self.0.now().into());
                if answer
                    .body()
                    .size_hint()
                    .upper()
                    .is_some_and(|length| length <= WORTH_DRAINING)
                {
                    drop(answer.into_body().collect().await);
                }
                return Some(error.unwrap_or(unstored(note.reason.unwrap_or(Reason::Status))));
            }
            Reply::Failed(Failure::Overflow, _) => return Some(Fetched::Refused(Reason::Busy)),
            Reply::Failed(failure, _) => return Some(Fetched::Failed(failure.to_string())),
        };
        let kept = match (note.reason, &content) {
            (Some(reason), _) => Err(reason),
            (None, Content::Arriving(transfer)) => {
                transfer.kept.wait().await.map(|()| transfer.is_whole())
            }
            (None, Content::File(file, length)) => self.complete(&head, file, *length).await,
            (None, Content::Whole(_)) => Ok(true),
        };
        match (
            origins_error(head.status, &head.headers, self.0.now().into()),
            kept,
        ) {
            (Some(error), _) => Some(error),
            (None, Err(reason)) => Some(unstored(reason)),
            (None, Ok(is_whole)) => is_whole.then(|| Fetched::Stored {
                kept: self.describe(&head, content.length().unwrap_or(0), false),
                was_revalidated: note.outcome == Outcome::Revalidated,
            }),
        }
    }

    /// Fetches the chunks that a stored body lacks. False if the object has gone from the store.
    async fn complete(
        &self,
        head: &Head,
        file: &Arc<BodyFile>,
        length: u64,
    ) -> Result<bool, Reason> {
        for chunk in (0..length.div_ceil(CHUNK)).filter(|&chunk| !file.has_chunk(chunk)) {
            let edition = Edition::of(head, Some(length)).ok_or(Reason::CutShort)?;
            if let Some(tap) = fetch_gap(&self.0, &edition, Some(file), chunk * CHUNK, None) {
                // A gap is fetched only as far ahead as its readers have asked.
                tap.glimpse(length, 0);
                match *tap.transfer.kept.wait().await {
                    Err(Reason::CutShort) => return Ok(false),
                    other => other?,
                }
            }
        }
        Ok(file.is_whole())
    }
}

pub fn origins_error(status: StatusCode, headers: &HeaderMap, now: SystemTime) -> Option<Fetched> {
    match status.as_u16() {
        429 | 503 => Some(Fetched::Busy(status, retry_after(headers, now))),
        400.. => Some(Fetched::Status(status)),
        _ => None,
    }
}

pub fn unstored(reason: Reason) -> Fetched {
    match reason {
        Reason::CutShort | Reason::OriginError => Fetched::Failed(reason.meaning().to_owned()),
        _ => Fetched::Refused(reason),
    }
}

fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let text = headers.get(RETRY_AFTER)?.to_str().ok()?;
    let until_date = || {
        httpdate::parse_http_date(text)
            .ok()?
            .duration_since(now)
            .ok()
    };
    text.parse()
        .ok()
        .map(Duration::from_secs)
        .or_else(until_date)
}
