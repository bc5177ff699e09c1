//! The one place where errors become responses.

use bytes::Bytes;
use http::{HeaderValue, StatusCode, header};

use super::Response;
use super::body::ResponseBody;
use crate::metrics::Limit;
use crate::origin::{Forbidden, OriginError};
use crate::policy::Reason;

/// Why larder answers in its own words, or cuts a response short.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Failure {
    #[error("bad request: {0}")]
    BadRequest(&'static str),
    #[error("the URL is longer than {0} bytes")]
    UrlTooLong(usize),
    #[error("CONNECT is not served: this is a reverse proxy")]
    Connect,
    #[error("no route matches this host and path")]
    NoRoute,
    #[error("{0}")]
    Forbidden(Forbidden),
    #[error("proxy loop: this request has passed through this server before")]
    Loop,
    #[error("too many connections")]
    TooManyConnections,
    #[error("the request body stalled")]
    SlowUpload,
    #[error("the request body was cut short")]
    CutUpload,
    #[error("the disk queue is full")]
    Overflow,
    #[error("nothing usable is stored, and the request said only-if-cached")]
    NotCached,
    #[error("{0}")]
    Origin(OriginError),
    #[error("the origin's answer cannot be used: {0}")]
    BadAnswer(&'static str),
    #[error("the object changed at the origin while it was being sent")]
    Changed,
    #[error("part of the body is not at hand, and cannot be fetched on its own")]
    Unavailable,
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Failure::BadRequest(_) | Failure::CutUpload => StatusCode::BAD_REQUEST,
            Failure::UrlTooLong(_) => StatusCode::URI_TOO_LONG,
            Failure::Connect => StatusCode::NOT_IMPLEMENTED,
            Failure::NoRoute => StatusCode::NOT_FOUND,
            Failure::Forbidden(forbidden) => forbidden.status(),
            Failure::Loop => StatusCode::LOOP_DETECTED,
            Failure::SlowUpload => StatusCode::REQUEST_TIMEOUT,
            Failure::TooManyConnections | Failure::Overflow => StatusCode::SERVICE_UNAVAILABLE,
            Failure::NotCached => StatusCode::GATEWAY_TIMEOUT,
            Failure::Origin(error) => error.status(),
            Failure::BadAnswer(_) | Failure::Changed | Failure::Unavailable => {
                StatusCode::BAD_GATEWAY
            }
        }
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        match self {
            Failure::Origin(_) | Failure::BadAnswer(_) | Failure::Changed => {
                Some(Reason::OriginError)
            }
            Failure::Overflow => Some(Reason::Busy),
            _ => None,
        }
    }

    /// Whether it is a 502 whose cause is not yet in the log. The origin's errors are logged where
    /// they happen, since a stale copy may hide them from the client.
    pub(super) fn is_unlogged(&self) -> bool {
        self.status() == StatusCode::BAD_GATEWAY && !matches!(self, Failure::Origin(_))
    }

    pub(super) fn limit(&self) -> Limit {
        match self {
            Failure::UrlTooLong(_) => Limit::UrlSize,
            Failure::NoRoute => Limit::NoRoute,
            Failure::Loop => Limit::Loop,
            Failure::TooManyConnections => Limit::Connections,
            _ => Limit::BadRequest,
        }
    }

    /// Names the cause in plain text. What is known of the origin's addresses stays in the log.
    pub(super) fn response(&self, is_head: bool) -> Response {
        let text = match self {
            Failure::Origin(error) => {
                format!("larder: no answer from the origin ({})\n", error.word())
            }
            other => format!("larder: {other}\n"),
        };
        let body = if is_head { Bytes::new() } else { text.into() };
        let mut response = Response::new(ResponseBody::from(body));
        *response.status_mut() = self.status();
        let headers = response.headers_mut();
        headers.insert(
            header::CONTENT_TYPE,
            HeaderValue::from_static("text/plain; charset=utf-8"),
        );
        headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
        if self.status() == StatusCode::SERVICE_UNAVAILABLE {
            headers.insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        if self.status() == StatusCode::METHOD_NOT_ALLOWED {
            headers.insert(header::ALLOW, HeaderValue::from_static("GET, HEAD"));
        }
        response
    }
}
