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
    /// For the answer to a HEAD, which must never take the place of a body.
    HeadOnly,
}

impl Partition {
    /// Where a request looks first.
    pub fn first(directives: &RequestDirectives) -> Partition {
        match directives.cors {
            true => Partition::Cors,
            false => Partition::Main,
        }
    }

    pub fn next(self, wants_head: bool) -> Option<Partition> {
        match self {
            Partition::Cors => Some(Partition::Main),
            Partition::Main if wants_head => Some(Partition::HeadOnly),
            _ => None,
        }
    }

    /// Where the response to a GET is stored.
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

    pub fn variant(self, request: &HeaderMap, directives: &RequestDirectives) -> Vec<u8> {
        let mut variant = Vec::new();
        if self != Partition::Main {
            variant.extend([0; GENERATION_SIZE]);
            if self == Partition::HeadOnly {
                variant.extend(b"HEAD\n");
            }
            if directives.cors {
                policy::select_origin(request, &mut variant);
            }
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

    /// Where 0.1.0 stored this request's variant, if the response varies on `Accept`.
    pub(super) fn raw_accept_variant(&self, request: &HeaderMap) -> Option<Vec<u8>> {
        self.vary.fields().contains(&http::header::ACCEPT).then(|| {
            let mut variant = self.generation.to_vec();
            self.vary.select_by_raw_accept(request, &mut variant);
            variant
        })
    }
}

/// The variant of a body that is derived from a source with this `selection`. Its last byte is for
/// its slot.
pub(super) fn derived_variant(selection: &[u8]) -> Vec<u8> {
    [&[0; GENERATION_SIZE], selection, b"derived 0"].concat()
}

/// The selection in the variant of a key, for a response that is not one `Origin`'s.
pub(super) fn selection_in(variant: &[u8]) -> &[u8] {
    variant.get(GENERATION_SIZE..).unwrap_or_default()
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
    let mut selection = Partition::of(directives, head).variant(request, directives);
    if let Some(vary) = head.vary() {
        vary.select(request, &mut selection);
    }
    selection
}
