//! Why a request to the admin API fails, and the response that says so.

use std::fmt::Display;

use http::header::{ALLOW, WWW_AUTHENTICATE};
use http::{HeaderValue, Method, StatusCode};
use serde::{Deserialize, Serialize};

use super::{ApiResponse, response};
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
pub struct ApiError {
    pub status: StatusCode,
    pub message: String,
    allow: Option<Method>,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl Display) -> ApiError {
        ApiError {
            status,
            message: message.to_string(),
            allow: None,
        }
    }

    pub fn bad_request(message: impl Display) -> ApiError {
        ApiError::new(StatusCode::BAD_REQUEST, message)
    }

    pub fn internal(message: impl Display) -> ApiError {
        ApiError::new(StatusCode::INTERNAL_SERVER_ERROR, message)
    }

    pub fn unavailable(message: impl Display) -> ApiError {
        ApiError::new(StatusCode::SERVICE_UNAVAILABLE, message)
    }

    /// Adds the URL to the message, unless the error already names it or must not show it.
    pub fn of_url(url: &str, bad: BadUrl) -> ApiError {
        match bad {
            BadUrl::Address(_) => ApiError::bad_request(bad),
            BadUrl::Refused(ProxyError::Cache(CacheError::Overflow)) => ApiError::unavailable(bad),
            _ => ApiError::bad_request(format!("{}: {bad}", excerpt(url))),
        }
    }

    pub fn wrong_method(allow: Method) -> ApiError {
        ApiError {
            status: StatusCode::METHOD_NOT_ALLOWED,
            message: format!("this endpoint takes {allow}"),
            allow: Some(allow),
        }
    }

    pub fn into_response(self) -> ApiResponse {
        let mut reply = response::json(&ErrorBody {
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
