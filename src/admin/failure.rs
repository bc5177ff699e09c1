//! Why a call fails, and the answer that says so.

use std::fmt::Display;

use http::header::{ALLOW, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use serde::{Deserialize, Serialize};

use super::{Reply, reply};
use crate::cache::CacheError;
use crate::inspect::BadUrl;
use crate::inspect::address::excerpt;
use crate::proxy::ProxyError;

/// How a failure looks on the wire, as a whole answer or as a stream's last line.
#[derive(Serialize, Deserialize)]
pub struct ErrorBody {
    pub error: String,
}

#[derive(Debug)]
pub struct Failure {
    status: StatusCode,
    pub message: String,
    allow: Option<Method>,
}

impl Failure {
    pub fn new(status: StatusCode, message: impl Display) -> Failure {
        Failure {
            status,
            message: message.to_string(),
            allow: None,
        }
    }

    pub fn bad_request(message: impl Display) -> Failure {
        Failure::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn internal(message: impl Display) -> Failure {
        Failure::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unavailable(message: impl Display) -> Failure {
        Failure::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// Says which URL, unless the error does so itself or must not.
    pub fn of_url(url: &str, bad: BadUrl) -> Failure {
        match bad {
            BadUrl::Address(_) => Failure::bad_request(bad),
            BadUrl::Refused(ProxyError::Cache(CacheError::Overflow)) => Failure::unavailable(bad),
            _ => Failure::bad_request(format!("{}: {bad}", excerpt(url))),
        }
    }

    pub fn wrong_method(allow: Method) -> Failure {
        Failure {
            status: StatusCode::METHOD_NOT_ALLOWED,
            message: format!("this endpoint takes {allow}"),
            allow: Some(allow),
        }
    }

    pub fn into_reply(self) -> Reply {
        let mut reply = reply::json(&ErrorBody {
            error: self.message,
        });
        *reply.status_mut() = self.status;
        let headers = reply.headers_mut();
        if self.status == StatusCode::UNAUTHORIZED {
            headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(Ok(allow)) = self.allow.map(|method| method.as_str().parse()) {
            headers.insert(ALLOW, allow);
        }
        reply
    }
}
