//! Whether a client gets a derived body, and which: links rewritten, text compressed, or both.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::header::{self, HeaderMap, HeaderValue};
use http::{Response, StatusCode};
use http_body::Body;

use super::context::RequestContext;
use super::response::cache_status::CacheStatus;
use super::response::reply::Reply;
use crate::cache::{self, CacheError, Content, Derivation, OriginResponse, Representation, within};
use crate::derive::{Coding, Encoder, Pipeline};
use crate::mirror::{LARGEST_INDEX, Linker, Links, too_large};
use crate::origin::Download;
use crate::policy::{self, Head};

/// A smaller body gains less than its fields grow, and a larger one is not worth a second copy.
const WORTH_COMPRESSING: std::ops::RangeInclusive<u64> = 256..=256 << 20;

/// An encoder holds its input back, so a body that takes longer than this to arrive goes out plain.
const FLUSHED_PAGE: Duration = Duration::from_millis(250);

pub(super) struct Recipe<'a> {
    context: &'a RequestContext,
    links: Option<&'static Links>,
    coding: Option<Coding>,
    length: Option<u64>,
}

impl Recipe<'_> {
    /// `None` if the client gets the source as it is.
    #[inline]
    pub fn of<'a>(
        context: &'a RequestContext,
        source: &Head,
        length: Option<u64>,
    ) -> Option<Recipe<'a>> {
        if context.coding.is_none() && context.mirror.is_none() || source.status != StatusCode::OK {
            return None;
        }
        let row = context.rule().row;
        let links = row
            .and_then(|row| row.links.as_ref())
            .filter(|it| it.applies_to(&source.headers));
        let gains = || match links {
            Some(links) => !links.is_rare,
            // A mirror's other files are signed, or named by their digest in an index.
            None => {
                row.is_none()
                    && policy::is_text(&source.headers)
                    && length.is_none_or(|it| WORTH_COMPRESSING.contains(&it))
            }
        };
        let coding = (context.coding).filter(|_| {
            gains() && source.may_be_compressed(&context.directives, context.settings())
        });
        (links.is_some() || coding.is_some()).then_some(Recipe {
            context,
            links,
            coding,
            length,
        })
    }

    /// For an index, with no compression.
    fn of_links<'a>(
        context: &'a RequestContext,
        source: &Head,
        length: Option<u64>,
    ) -> Option<Recipe<'a>> {
        let recipe = Recipe::of(context, source, length).filter(|it| it.links.is_some())?;
        Some(Recipe {
            coding: None,
            ..recipe
        })
    }

    fn base(&self) -> &str {
        self.context
            .mirror
            .as_ref()
            .map_or("", |client| &client.base)
    }
}

impl Derivation for Recipe<'_> {
    fn recipe(&self) -> u64 {
        let mirror = self.links.and(self.context.route().mirror.as_ref());
        let links = mirror.map_or(0, |mirror| mirror.recipe(self.base()));
        // Another release may make other bytes.
        let release =
            xxhash_rust::xxh3::xxh3_64_with_seed(env!("CARGO_PKG_VERSION").as_bytes(), links);
        release.wrapping_add(self.coding.map_or(0, |coding| coding as u64 + 1))
    }

    fn describe(&self, headers: &mut HeaderMap) {
        if self.links.is_some() {
            // The links may change while the source does not, so its date no longer vouches.
            for name in [
                header::CONTENT_ENCODING,
                header::CONTENT_LOCATION,
                header::LAST_MODIFIED,
            ] {
                headers.remove(name);
            }
        }
        if let Some(coding) = self.coding {
            headers.insert(
                header::CONTENT_ENCODING,
                HeaderValue::from_static(coding.into()),
            );
            policy::add_vary(headers, header::ACCEPT_ENCODING);
        }
    }

    fn is_optional(&self) -> bool {
        self.links.is_none_or(|links| links.is_rare)
    }

    fn pipeline(&self, source: &Head) -> io::Result<Option<Pipeline>> {
        let Some((links, (mirror, _, rest))) = self.links.zip(self.context.mirrored()) else {
            let coding = self.coding.filter(|_| !Encoder::are_all_busy());
            let encoder = coding.map(Encoder::new).transpose()?;
            return Ok(encoder.map(|encoder| Pipeline::new(None, Box::new(encoder), None)));
        };
        if self.length > Some(LARGEST_INDEX) && !links.is_rare {
            return Err(too_large());
        }
        let moved = (source.headers.get(header::CONTENT_LOCATION))
            .and_then(|it| it.to_str().ok()?.parse().ok());
        let linker = Linker {
            mirror: mirror.clone(),
            base: self.base().to_owned(),
            source: moved.unwrap_or_else(|| mirror.source_of(rest)),
        };
        links
            .pipeline(linker, &source.headers, self.coding)
            .map(Some)
    }
}

pub(super) async fn of_object(
    context: &Rc<RequestContext>,
    source: Representation,
    cache_status: CacheStatus,
) -> Result<Reply, CacheError> {
    // A stale copy that stands in has a reason too.
    let is_stored = cache_status.reason.is_none() || source.content.stream().is_none();
    let has_body = !matches!(source.content, Content::HeadOnly(_));
    let recipe = Recipe::of(context, &source.head, source.content.length())
        .filter(|it| has_body && (it.links.is_some() || is_stored && !source.content.has_gaps()));
    let recipe = match (recipe, &source.reader) {
        (Some(Recipe { links: None, .. }), Some(reader))
            if within(FLUSHED_PAGE, reader.ended()).await != Some(true) =>
        {
            None
        }
        (recipe, _) => recipe,
    };
    let object = match recipe {
        Some(recipe) => {
            Box::pin(cache::derive(context.clone(), source, &recipe, is_stored)).await?
        }
        None => source,
    };
    Ok(Reply::Object(object, cache_status))
}

/// An index that cannot be stored still has its links rewritten.
pub(super) async fn of_relayed(
    context: &Rc<RequestContext>,
    response: Response<Download>,
    cache_status: CacheStatus,
) -> Result<Reply, CacheError> {
    let now = context.now();
    let mut source = Head::new(
        response.status(),
        response.headers().clone(),
        &context.directives,
        now,
        now,
    );
    source.set_body_id(fastrand::u64(..));
    let length = response.body().size_hint().exact();
    let Some(recipe) = Recipe::of_links(context, &source, length) else {
        return Ok(Reply::Relay(response, cache_status));
    };
    let input = response.into_body();
    let object = cache::derive_unstored(context.clone(), &source, input, &recipe).await?;
    Ok(Reply::Object(object, cache_status.answered(source.status)))
}

/// For an answer that is to replace a copy: an index that no client could be sent must not.
pub(super) async fn check_index(
    context: &Rc<RequestContext>,
    response: &mut OriginResponse,
) -> Result<(), CacheError> {
    match Recipe::of_links(context, &response.head, response.length) {
        Some(recipe) if !recipe.is_optional() => {
            (cache::require_derivable(context.clone(), response, &recipe).await)
                .inspect_err(|error| context.cache().warn(format_args!("{error}")))
        }
        _ => Ok(()),
    }
}
