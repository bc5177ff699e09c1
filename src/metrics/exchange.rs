//! What the proxy reports about a request.

use std::time::Duration;

use http::StatusCode;
use strum::{EnumCount, EnumIter, EnumMessage, IntoStaticStr};

use super::redact::Visibility;
use crate::policy::Reason;

/// How a request was answered: the `result` of metrics and logs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Outcome {
    /// Served from the cache while fresh.
    Hit,
    /// Some of the body was in the cache, and the rest was fetched.
    Partial,
    /// Served from the cache past its lifetime, as the response, the client or a setting allows.
    Stale,
    /// Served from the cache after the origin confirmed it with a 304.
    Revalidated,
    /// Joined a fetch that another request had started.
    Collapsed,
    /// Fetched from the origin, whether or not it was then stored.
    Miss,
    /// Passed to the origin without a look in the cache.
    Bypass,
}

impl Outcome {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// Whether the origin was spared sending a body for this request.
    pub fn is_hit(self) -> bool {
        !matches!(self, Outcome::Partial | Outcome::Miss | Outcome::Bypass)
    }
}

/// The way by which stored bytes were read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ReadSource {
    Ram,
    Inline,
    Pool,
}

/// Why a request or connection was turned away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Limit {
    /// Too many connections were open.
    Connections,
    /// Too many fetches were in progress.
    Fills,
    /// The request's head was too large.
    HeaderSize,
    /// The URL was too long.
    UrlSize,
    /// The client made no progress in time.
    SlowClient,
    /// The request had already passed through this cache.
    Loop,
    /// The request was malformed.
    BadRequest,
    /// No route matches the host and path.
    NoRoute,
    /// The client is in `deny` or outside `allow`.
    AddressDenied,
    /// `https_only` redirected the request.
    HttpsOnly,
    /// The method is not among `methods`.
    MethodDenied,
    /// The body is larger than `max_upload`.
    UploadTooLarge,
    /// A `PURGE` was not shown to come from `purge_from`.
    PurgeDenied,
}

/// One finished response.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub outcome: Outcome,
    /// Why the response was not stored.
    pub reason: Option<Reason>,
    pub status: StatusCode,
    /// The request carried credentials or cookies.
    pub is_personal: bool,
    /// Its rule has `authorize`, so any part of its URL may be a credential.
    pub is_private: bool,
    /// Body bytes sent that came from the cache.
    pub cache_bytes: u64,
    /// Body bytes sent that came from the origin.
    pub origin_bytes: u64,
    /// Zero for a RAM hit, which reads no clock.
    pub first_byte: Duration,
    /// Of a miss: the client's URL, or its path and query where the host makes no difference.
    pub name: &'a [u8],
    /// Where the path begins in `name`.
    pub path_start: usize,
    pub key_hash: u64,
    /// The whole size of a stored or storable object.
    pub object_size: Option<u64>,
}

impl Exchange<'_> {
    pub fn add_bytes(&mut self, bytes: u64, from_origin: bool) {
        match from_origin {
            true => self.origin_bytes += bytes,
            false => self.cache_bytes += bytes,
        }
    }

    /// Everyone, if the answer is a success that is stored, or that only lacked the room.
    pub(super) fn visibility(&self) -> Visibility {
        let is_stored = self.reason.is_none() && self.outcome != Outcome::Bypass;
        if self.status.as_u16() < 400
            && !self.is_private
            && (is_stored || self.object_size.is_some())
        {
            Visibility::Everyone
        } else {
            Visibility::OneClient
        }
    }

    /// Without the query, where secrets travel.
    pub(super) fn path(&self) -> &[u8] {
        let target = self.name.get(self.path_start..).unwrap_or_default();
        target.split(|&byte| byte == b'?').next().unwrap_or(target)
    }
}
