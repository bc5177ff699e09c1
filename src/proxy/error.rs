//! The one place where errors become responses.

use bytes::Bytes;
use http::{HeaderValue, Response, StatusCode, header};

use crate::cache::CacheError;
use crate::head_limits::MOST_HEADER_LINES;
use crate::metrics::Limit;
use crate::origin::{Forbidden, OriginError};
use crate::policy::Reason;

/// Why larder answers in its own words, or cuts a response short.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ProxyError {
    #[error("bad request: {0}")]
    BadRequest(&'static str),
    #[error("the URL is longer than {0} bytes")]
    UrlTooLong(usize),
    #[error("the request has more than {MOST_HEADER_LINES} header lines")]
    TooManyHeaderLines,
    #[error("CONNECT is not served: this is a reverse proxy")]
    Connect,
    #[error("no route matches this host and path")]
    NoRoute,
    #[error("{0}")]
    Forbidden(Forbidden),
    #[error("{0} is not among this mirror's file_hosts")]
    Unlisted(String),
    #[error("no mirror here is for {0}; a route's `host` names the servers that it stands for")]
    Misdirected(String),
    #[error("proxy loop: this request has passed through this server before")]
    Loop,
    #[error("too many connections")]
    TooManyConnections,
    #[error("the request body stalled")]
    SlowUpload,
    #[error("the request body was cut short")]
    CutUpload,
    #[error("the request body is larger than {0} bytes")]
    UploadTooLarge(u64),
    #[error("this path is not served to your address")]
    AddressDenied,
    #[error("only HTTPS is served")]
    HttpsOnly {
        location: HeaderValue,
        is_read: bool,
    },
    /// With the methods that are allowed.
    #[error("this method is not allowed here")]
    MethodDenied(String),
    #[error("PURGE is not taken from your address")]
    PurgeDenied,
    #[error("{1}")]
    PurgeFailed(StatusCode, String),
    #[error(transparent)]
    Cache(#[from] CacheError),
}

impl ProxyError {
    pub fn status(&self) -> StatusCode {
        match self {
            ProxyError::BadRequest(_) | ProxyError::CutUpload => StatusCode::BAD_REQUEST,
            ProxyError::UrlTooLong(_) => StatusCode::URI_TOO_LONG,
            ProxyError::TooManyHeaderLines => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            ProxyError::Connect => StatusCode::NOT_IMPLEMENTED,
            ProxyError::NoRoute => StatusCode::NOT_FOUND,
            ProxyError::Forbidden(forbidden) => forbidden.status(),
            ProxyError::Unlisted(_) => StatusCode::FORBIDDEN,
            ProxyError::Misdirected(_) => StatusCode::MISDIRECTED_REQUEST,
            ProxyError::Loop => StatusCode::LOOP_DETECTED,
            ProxyError::SlowUpload => StatusCode::REQUEST_TIMEOUT,
            ProxyError::UploadTooLarge(_) => StatusCode::PAYLOAD_TOO_LARGE,
            ProxyError::AddressDenied | ProxyError::PurgeDenied => StatusCode::FORBIDDEN,
            ProxyError::HttpsOnly { is_read: true, .. } => StatusCode::MOVED_PERMANENTLY,
            // After a 301, a client would repeat its POST as a GET.
            ProxyError::HttpsOnly { .. } => StatusCode::PERMANENT_REDIRECT,
            ProxyError::MethodDenied(_) => StatusCode::METHOD_NOT_ALLOWED,
            ProxyError::PurgeFailed(status, _) => *status,
            ProxyError::TooManyConnections => StatusCode::SERVICE_UNAVAILABLE,
            ProxyError::Cache(error) => error.status(),
        }
    }

    pub(super) fn reason(&self) -> Option<Reason> {
        match self {
            ProxyError::Cache(
                CacheError::Origin(_)
                | CacheError::BadAnswer(_)
                | CacheError::Refused(_)
                | CacheError::Underivable(_)
                | CacheError::Changed,
            ) => Some(Reason::OriginError),
            ProxyError::Cache(CacheError::Overflow) => Some(Reason::Busy),
            ProxyError::UploadTooLarge(_) => Some(Reason::UploadTooLarge),
            ProxyError::PurgeDenied => Some(Reason::PurgeDenied),
            _ => None,
        }
    }

    /// Whether it is a 502 whose cause is not yet in the log. The origin's errors are logged where
    /// they happen, since a stale copy may hide them from the client.
    pub(super) fn is_unlogged(&self) -> bool {
        self.status() == StatusCode::BAD_GATEWAY
            && !matches!(self, ProxyError::Cache(CacheError::Origin(_)))
    }

    pub(super) fn limit(&self) -> Limit {
        match self {
            ProxyError::UrlTooLong(_) => Limit::UrlSize,
            ProxyError::TooManyHeaderLines => Limit::HeaderSize,
            ProxyError::NoRoute | ProxyError::Misdirected(_) => Limit::NoRoute,
            ProxyError::Loop => Limit::Loop,
            ProxyError::TooManyConnections => Limit::Connections,
            ProxyError::AddressDenied => Limit::AddressDenied,
            ProxyError::HttpsOnly { .. } => Limit::HttpsOnly,
            ProxyError::MethodDenied(_) => Limit::MethodDenied,
            ProxyError::UploadTooLarge(_) => Limit::UploadTooLarge,
            ProxyError::PurgeDenied => Limit::PurgeDenied,
            ProxyError::SlowUpload => Limit::SlowClient,
            _ => Limit::BadRequest,
        }
    }

    /// Names the cause in plain text. What is known of the origin's addresses stays in the log.
    pub(super) fn response(&self, is_head: bool) -> Response<Bytes> {
        let text = match self {
            ProxyError::Cache(CacheError::Origin(
                error @ (OriginError::Digest | OriginError::Unlisted(_)),
            )) => {
                format!("larder: {error}\n")
            }
            ProxyError::Cache(CacheError::Origin(error)) => {
                format!("larder: no answer from the origin ({})\n", error.word())
            }
            other => format!("larder: {other}\n"),
        };
        let body = if is_head { Bytes::new() } else { text.into() };
        let mut response = Response::new(body);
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
        match self {
            ProxyError::HttpsOnly { location, .. } => {
                headers.insert(header::LOCATION, location.clone());
            }
            ProxyError::MethodDenied(allowed) if let Ok(allowed) = allowed.parse() => {
                headers.insert(header::ALLOW, allowed);
            }
            _ => {}
        }
        response
    }
}
