//! What the log keeps of a request until its response has been sent.

use std::cell::RefCell;
use std::net::IpAddr;
use std::ops::Range;
use std::rc::Rc;

use http::request::Parts;
use http::{HeaderValue, Method, Version, header};

use crate::clock::Timestamp;
use crate::metrics::OriginTrace;

/// Enough for the responses of one write batch.
const SPARE_BUFFERS: usize = 256;
const LARGEST_SPARE_BUFFER: usize = 2048;

thread_local! {
    static SPARE: RefCell<Vec<Vec<u8>>> = RefCell::default();
}

/// Its text is a copy, in a reused buffer. A reference into hyper's read buffer would make hyper
/// allocate another for the next request.
pub struct RequestLine {
    pub client: IpAddr,
    pub https: bool,
    pub method: Method,
    pub version: Version,
    pub started: Timestamp,
    /// Unset on a hot hit.
    pub trace: Option<Rc<OriginTrace>>,
    text: Vec<u8>,
    target: Option<Range<usize>>,
    host: Option<Range<usize>>,
    referer: Option<Range<usize>>,
    user_agent: Option<Range<usize>>,
}

impl RequestLine {
    pub fn new(request: &Parts, client: IpAddr, https: bool, started: Timestamp) -> RequestLine {
        let mut text = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        let mut keep = |bytes: Option<&[u8]>| {
            let start = text.len();
            text.extend_from_slice(bytes?);
            Some(start..text.len())
        };
        let field = |name| request.headers.get(name).map(HeaderValue::as_bytes);
        let authority = request.uri.authority().map(|it| it.as_str().as_bytes());
        RequestLine {
            client,
            https,
            method: request.method.clone(),
            version: request.version,
            started,
            trace: None,
            target: keep(
                request
                    .uri
                    .path_and_query()
                    .map(|it| it.as_str().as_bytes()),
            ),
            host: keep(authority.or(field(header::HOST))),
            referer: keep(field(header::REFERER)),
            user_agent: keep(field(header::USER_AGENT)),
            text,
        }
    }

    pub(super) fn target(&self) -> &str {
        let target = self.part(&self.target);
        target.and_then(|it| str::from_utf8(it).ok()).unwrap_or("/")
    }

    pub(super) fn host(&self) -> Option<&[u8]> {
        self.part(&self.host)
    }

    pub(super) fn referer(&self) -> Option<&[u8]> {
        self.part(&self.referer)
    }

    pub(super) fn user_agent(&self) -> Option<&[u8]> {
        self.part(&self.user_agent)
    }

    fn part(&self, range: &Option<Range<usize>>) -> Option<&[u8]> {
        self.text.get(range.clone()?)
    }
}

impl Drop for RequestLine {
    fn drop(&mut self) {
        // It fails only while the thread ends.
        let _ = SPARE.try_with(|spare| {
            let mut spare = spare.borrow_mut();
            if spare.len() < SPARE_BUFFERS && self.text.capacity() <= LARGEST_SPARE_BUFFER {
                self.text.clear();
                spare.push(std::mem::take(&mut self.text));
            }
        });
    }
}
