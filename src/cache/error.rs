//! Why the cache cannot produce a response, or the rest of one.

use std::sync::Arc;

use http::StatusCode;

use crate::origin::OriginError;
use crate::policy::Reason;
use crate::store::Refusal;

#[derive(Clone, Debug, thiserror::Error)]
pub enum CacheError {
    #[error("the disk queue is full")]
    Overflow,
    #[error("nothing usable is stored, and the request said only-if-cached")]
    NotCached,
    #[error("this cache is offline, and has no copy that it may serve")]
    Offline,
    #[error("{0}")]
    Underivable(Arc<str>),
    #[error("bad request: the rewritten target is not valid")]
    BadTarget,
    #[error("{0}")]
    Origin(OriginError),
    #[error("the origin's answer cannot be used: {0}")]
    BadAnswer(&'static str),
    #[error("the origin answered {0} to a request for a missing part")]
    Refused(StatusCode),
    #[error("the object changed at the origin while it was being sent")]
    Changed,
    #[error("part of the body is not at hand, and cannot be fetched on its own")]
    Unavailable,
}

impl CacheError {
    pub fn status(&self) -> StatusCode {
        match self {
            CacheError::Overflow => StatusCode::SERVICE_UNAVAILABLE,
            CacheError::NotCached | CacheError::Offline => StatusCode::GATEWAY_TIMEOUT,
            CacheError::BadTarget => StatusCode::BAD_REQUEST,
            CacheError::Origin(error) => error.status(),
            _ => StatusCode::BAD_GATEWAY,
        }
    }
}

impl From<Refusal> for Reason {
    fn from(refusal: Refusal) -> Reason {
        match refusal {
            Refusal::TooLarge => Reason::TooLarge,
            Refusal::NotAdmitted => Reason::NotAdmitted,
            Refusal::NoSpace => Reason::NoSpace,
            Refusal::Busy => Reason::Busy,
            Refusal::DiskError => Reason::DiskError,
            Refusal::Purged => Reason::Purged,
        }
    }
}

/// For a local body, which a fill takes as it would an origin's.
impl From<CacheError> for OriginError {
    fn from(error: CacheError) -> OriginError {
        match error {
            CacheError::Origin(error) => error,
            other => OriginError::Local(other.to_string().into()),
        }
    }
}
