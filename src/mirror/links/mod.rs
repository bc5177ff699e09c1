//! Rewrites an index's links to this cache, and leaves every other byte as it is.

mod html;
mod json;
mod message_pack;

use std::io;
use std::sync::Arc;

use http::header::{CONTENT_ENCODING, CONTENT_TYPE, HeaderMap, HeaderValue};
use serde_json::Value;
use url::Url;

use super::Mirror;
use crate::derive::{Coding, Decoder, Encoder, Pipeline, Stage};
use crate::policy::contains_in_any_case;

/// After decoding. The largest public indexes are under half of it.
pub const LARGEST_INDEX: u64 = 1 << 30;
/// For one string or tag, and for a whole MessagePack index.
const LARGEST_ITEM: usize = 16 << 20;

/// Where a format has its links.
#[derive(Clone, Copy, Debug)]
pub struct Links {
    /// The keys that lead to each. `*` is any key or place in a list.
    pub(super) json: &'static [&'static [&'static str]],
    /// The new value for one that stands there.
    pub(super) rewrite: fn(&Linker, &Value) -> Option<Value>,
    /// It also comes as a page of anchors.
    pub(super) html: bool,
    /// Its path says that it is an index, whatever type a static server gives it.
    pub(super) is_known_by_path: bool,
    pub(super) packing: Packing,
    /// Nearly every such index has only relative links, and then goes out as it came.
    pub is_rare: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Packing {
    Plain,
    Zstd,
    ZstdMessagePack,
}

enum Syntax {
    Json,
    Html,
    MessagePack,
}

impl Links {
    pub(super) const NONE: Links = Links {
        json: &[],
        rewrite: |linker, value| linker.link(value.as_str()?).map(Value::from),
        html: false,
        is_known_by_path: false,
        packing: Packing::Plain,
        is_rare: false,
    };

    /// Whether the index comes compressed, whatever is asked.
    pub fn is_packed(&self) -> bool {
        self.packing != Packing::Plain
    }

    /// Whether a response with these fields is an index. A file may lie under the same paths.
    pub fn applies_to(&self, response: &HeaderMap) -> bool {
        self.syntax(response).is_some()
    }

    fn syntax(&self, response: &HeaderMap) -> Option<Syntax> {
        let kind = response
            .get(CONTENT_TYPE)
            .map_or(&[][..], HeaderValue::as_bytes);
        let says = |word| contains_in_any_case(kind, word);
        match self.packing {
            Packing::ZstdMessagePack => Some(Syntax::MessagePack),
            _ if self.html && says("html") => Some(Syntax::Html),
            _ if says("json") || self.is_known_by_path => Some(Syntax::Json),
            _ => None,
        }
    }

    /// What takes the place of a link in the index. `None` leaves it as it is.
    fn new_value(&self, linker: &Linker, value: &Value) -> Option<Value> {
        let stays = self.is_rare && value.as_str().is_some_and(|it| linker.stays_here(it));
        (!stays).then(|| (self.rewrite)(linker, value))?
    }

    /// `coding` is what the client is to get it in.
    pub fn pipeline(
        &self,
        linker: Linker,
        response: &HeaderMap,
        coding: Option<Coding>,
    ) -> io::Result<Pipeline> {
        let decoder = match response.get(CONTENT_ENCODING).map(HeaderValue::as_bytes) {
            None | Some(b"identity") if self.is_packed() => Some(Decoder::zstd()?),
            None | Some(b"identity") => None,
            Some(b"gzip" | b"x-gzip") if !self.is_packed() => Some(Decoder::gzip()),
            Some(_) => return Err(invalid("it has a coding that was not asked for")),
        };
        let rewriter: Box<dyn Stage> = match self.syntax(response) {
            Some(Syntax::Html) => Box::new(html::HtmlLinks::new(linker)),
            Some(Syntax::MessagePack) => {
                Box::new(message_pack::MessagePackLinks::new(*self, linker))
            }
            _ => Box::new(json::JsonLinks::new(*self, linker)),
        };
        let coding = self.is_packed().then_some(Coding::Zstd).or(coding);
        let limited = Box::new(Limited { rewriter, taken: 0 });
        Ok(Pipeline::new(
            decoder,
            limited,
            coding.map(Encoder::new).transpose()?,
        ))
    }
}

fn invalid(cause: impl ToString) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause.to_string())
}

/// Turns the links of one index into one client's.
pub struct Linker {
    pub mirror: Arc<Mirror>,
    /// The mirror's URL for that client.
    pub base: String,
    /// Where the index came from.
    pub source: Url,
}

impl Linker {
    /// `None` leaves it as it is.
    pub fn link(&self, reference: &str) -> Option<String> {
        let url = self.source.join(reference).ok()?;
        let new = match self.mirror.link(&url) {
            Some(rest) => [&self.base[..], &rest].concat(),
            // Left relative, the client would resolve it against the cache's URL.
            None if Url::parse(reference).is_err() => url.into(),
            None => return None,
        };
        Some(new)
    }

    /// Whether a client that reads `reference` against the mirror's URL stays on the mirror.
    fn stays_here(&self, reference: &str) -> bool {
        let is_relative = Url::parse(reference).is_err() && !reference.starts_with('/');
        is_relative
            && self
                .source
                .join(reference)
                .is_ok_and(|url| url.as_str().starts_with(self.mirror.reach.base.as_str()))
    }
}

/// Refuses an index of over [`LARGEST_INDEX`].
struct Limited {
    rewriter: Box<dyn Stage>,
    taken: u64,
}

impl Stage for Limited {
    fn write(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.taken += input.len() as u64;
        match self.taken > LARGEST_INDEX {
            true => Err(too_large()),
            false => self.rewriter.write(input, output),
        }
    }

    fn finish(&mut self, output: &mut Vec<u8>) -> io::Result<()> {
        self.rewriter.finish(output)
    }

    fn is_needless(&self) -> bool {
        self.rewriter.is_needless()
    }
}

pub fn too_large() -> io::Error {
    invalid("it is an index of over 1 GiB")
}
