//! The second part of a key, which tells apart the responses to one URL.
//!
//! A URL's responses stand in partitions, each with a key of its own. Under that key is the
//! response or, if it varies, a marker that leads to one response for each variant.

use http::HeaderMap;

use crate::policy::{self, Head, RequestDirectives, Vary};

/// Every variant starts with this many bytes: a marker's generation, or zeros for a partition.
const GENERATION_SIZE: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Partition {
    /// For the request's `Origin` alone.
    Cors,
    /// Under the URL's own key.
    Main,
}

impl Partition {
    /// Where a request looks first.
    pub fn first(directives: &RequestDirectives) -> Partition {
        match directives.cors {
            true => Partition::Cors,
            false => Partition::Main,
        }
    }

    pub fn next(self) -> Option<Partition> {
        (self == Partition::Cors).then_some(Partition::Main)
    }

    /// Where the response to a request is stored.
    pub fn of(directives: &RequestDirectives, head: &Head) -> Partition {
        match directives.cors && !head.grants_all_sites() {
            true => Partition::Cors,
            false => Partition::Main,
        }
    }

    /// Whether a response that was found here is one for this request.
    pub fn serves(self, directives: &RequestDirectives, head: &Head) -> bool {
        self != Partition::Main
            || !directives.cors
            || head.grants_all_sites()
            || head.varies_on_origin()
    }

    pub fn variant(self, request: &HeaderMap) -> Vec<u8> {
        let mut variant = Vec::new();
        if self == Partition::Cors {
            variant.extend([0; GENERATION_SIZE]);
            policy::select_origin(request, &mut variant);
        }
        variant
    }
}

/// Its variants' keys begin with its random generation, so dropping it drops them all.
pub struct Marker {
    pub generation: [u8; GENERATION_SIZE],
    pub vary: Vary,
}

impl Marker {
    pub(super) fn new(vary: Vary) -> Marker {
        let generation = fastrand::u64(..).to_le_bytes();
        Marker { generation, vary }
    }

    pub(super) fn variant(&self, request: &HeaderMap) -> Vec<u8> {
        let mut variant = Vec::with_capacity(64);
        variant.extend_from_slice(&self.generation);
        self.vary.select(request, &mut variant);
        variant
    }
}

/// The request headers in a variant, for people to read.
pub fn describe_variant(variant: &[u8]) -> Option<String> {
    let lines = String::from_utf8_lossy(variant.get(GENERATION_SIZE..)?);
    Some(lines.trim_end().replace('\n', "; "))
}

/// All that a request has in the headers by which `head` was chosen. Requests that have the same
/// get the same response.
pub(super) fn selection(
    head: &Head,
    request: &HeaderMap,
    directives: &RequestDirectives,
) -> Vec<u8> {
    let mut selection = Partition::of(directives, head).variant(request);
    if let Some(vary) = head.vary() {
        vary.select(request, &mut selection);
    }
    selection
}
