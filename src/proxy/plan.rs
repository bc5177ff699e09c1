//! Answers a client's conditions and range from a whole object.

use std::ops::Range;
use std::rc::Rc;

use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};

use super::Response;
use super::body::ResponseBody;
use super::note::Note;
use super::reply::HeadOf;
use super::respond::finish;
use super::tally::Tally;
use super::visit::Visit;
use crate::metrics::Outcome;
use crate::policy::{self, Answer, Head, Reason};

/// How one request is answered from one object.
pub(super) struct Plan {
    answer: Answer,
    length: Option<u64>,
}

impl Plan {
    pub fn new(visit: &Visit, head: &Head, length: Option<u64>) -> Plan {
        Plan {
            answer: visit.answer(head, length),
            length,
        }
    }

    /// The bytes to send, if any.
    pub fn span(&self, visit: &Visit) -> Option<(u64, Option<u64>)> {
        match &self.answer {
            _ if visit.is_head() => None,
            Answer::Whole => Some((0, self.length)),
            Answer::Range(range) => Some((range.start, Some(range.end))),
            Answer::NotModified | Answer::PreconditionFailed | Answer::Unsatisfiable => None,
        }
    }

    pub fn respond(
        self,
        visit: &Rc<Visit>,
        head: HeadOf,
        note: Note,
        body: impl FnOnce(Tally) -> ResponseBody,
    ) -> Response {
        let mut age = head.age(visit.now()).as_secs();
        let from_store = matches!(note.outcome, Outcome::Hit | Outcome::Stale);
        let ttl = from_store.then(|| {
            let lifetime = head.lifetime_for(&visit.asked, visit.settings());
            let lifetime = lifetime.duration.as_secs();
            if note.outcome == Outcome::Stale {
                // A soft purge ages a copy, or the next cache would store it as fresh.
                age = age.max(lifetime);
            }
            lifetime as i64 - age as i64
        });
        let (status, mut headers) = self.head(visit, head);
        // On a first-hand answer `Age` would claim that it was not.
        if from_store || age > 0 {
            headers.insert(header::AGE, visit.proxy.scratch.number(age));
        }
        let body = body(Tally::new(
            visit,
            note,
            status,
            self.length.filter(|_| is_about_room(note.reason)),
        ));
        finish(visit, status, headers, body, &note, ttl)
    }

    fn head(&self, visit: &Visit, head: HeadOf) -> (StatusCode, HeaderMap) {
        match &self.answer {
            Answer::Whole => {
                let (status, mut headers) = (head.status, head.into_headers(visit));
                if let Some(length) = self
                    .length
                    .filter(|_| visit.is_head() && status != StatusCode::NO_CONTENT)
                {
                    headers.insert(header::CONTENT_LENGTH, length.into());
                }
                (status, headers)
            }
            Answer::Range(range) => {
                let mut headers = head.into_headers(visit);
                drop_part_headers(&mut headers);
                headers.insert(header::CONTENT_RANGE, self.content_range(Some(range)));
                (StatusCode::PARTIAL_CONTENT, headers)
            }
            Answer::NotModified => (
                StatusCode::NOT_MODIFIED,
                policy::not_modified_headers(&head),
            ),
            Answer::PreconditionFailed => (StatusCode::PRECONDITION_FAILED, HeaderMap::new()),
            Answer::Unsatisfiable => (
                StatusCode::RANGE_NOT_SATISFIABLE,
                HeaderMap::from_iter([(header::CONTENT_RANGE, self.content_range(None))]),
            ),
        }
    }

    fn content_range(&self, range: Option<&Range<u64>>) -> HeaderValue {
        let length = self.length.unwrap_or_default();
        let text = match range {
            Some(range) => format!("bytes {}-{}/{length}", range.start, range.end - 1),
            None => format!("bytes */{length}"),
        };
        HeaderValue::try_from(text).expect("digits are valid in a header")
    }
}

/// Is the object stored, or would a larger cache store it?
pub(super) fn is_about_room(reason: Option<Reason>) -> bool {
    matches!(
        reason,
        None | Some(Reason::TooLarge | Reason::NotAdmitted | Reason::NoSpace)
    )
}

/// Removes what describes the bytes of one message, and so is false of any other part of the object.
pub(super) fn drop_part_headers(headers: &mut HeaderMap) {
    let is_of_part = |name: &str| {
        matches!(name, "content-range" | "content-md5" | "content-digest")
            || name.starts_with("x-amz-checksum-")
    };
    while let Some(name) = headers
        .keys()
        .find(|name| is_of_part(name.as_str()))
        .cloned()
    {
        headers.remove(name);
    }
}
