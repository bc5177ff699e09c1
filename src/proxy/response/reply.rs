//! What a request has obtained, before it is made into a response.

use super::cache_status::CacheStatus;
use crate::cache::{CacheError, Representation};
use crate::origin::Download;
use crate::policy::Trouble;
use crate::proxy::error::ProxyError;

pub enum Reply {
    /// A whole object, from which the client's conditions and range are answered here.
    Object(Representation, CacheStatus),
    /// The origin's own answer to the client's own question.
    Relay(http::Response<Download>, CacheStatus),
    Failed(ProxyError, CacheStatus),
}

impl Reply {
    /// What a stale copy would have to cover to stand in for it.
    pub(in crate::proxy) fn trouble(&self) -> Option<Trouble> {
        match self {
            Reply::Object(..) => None,
            Reply::Relay(response, _) => Some(Trouble::Status(response.status())),
            Reply::Failed(ProxyError::Cache(CacheError::Origin(error)), _)
                if error.is_unreachable() =>
            {
                Some(Trouble::Unreachable)
            }
            Reply::Failed(error, _) => Some(Trouble::Status(error.status())),
        }
    }
}
