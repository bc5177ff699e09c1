//! Describes what is stored.

use std::io;
use std::ops::ControlFlow;

use bytes::Bytes;
use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{NameMatch, locate};
use crate::cache::{self, CacheError, Content, Found, Lookup, StoredCopy};
use crate::clock::Timestamp;
use crate::config::{Config, Route};
use crate::digest::Digest;
use crate::metrics::redact_query;
use crate::policy::{Head, Settings};
use crate::proxy::{Engine, ProxyError, RequestContext};
use crate::store::{BodyFile, CHUNK, Key, Listed, Store};

const VARIANTS_SHOWN: usize = 20;
const SPELLINGS_SHOWN: usize = 5;
const RANGES_SHOWN: usize = 20;

/// One line of a listing. Times are in seconds.
#[derive(Serialize, Deserialize)]
pub struct ListedObject {
    /// As a verb takes it. Where no route leads to the object any more, its key.
    pub url: Box<str>,
    /// The request headers that select it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub variant: Option<Box<str>>,
    pub size: u64,
    /// Less than `size` if only some ranges are here.
    pub stored_bytes: u64,
    /// This and the next two come from the head, if that was read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub age: Option<u32>,
    /// How long it stays fresh; not positive once it is stale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl: Option<i32>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub soft_purged: bool,
}

/// One of a URL's objects, as `explain` shows it.
#[derive(Serialize, Deserialize)]
pub struct StoredVariant {
    #[serde(flatten)]
    pub object: ListedObject,
    /// It is the one for the request being explained.
    pub is_selected: bool,
    /// For a part of a body: the first and last byte of its first few ranges.
    pub ranges: Option<Vec<[u64; 2]>>,
    pub tags: Vec<String>,
}

impl ListedObject {
    fn new(url: String, variant: &[u8], size: u64, soft_purged: bool) -> ListedObject {
        ListedObject {
            url: url.into(),
            variant: cache::describe_variant(variant).map(String::into),
            size,
            stored_bytes: size,
            status: None,
            age: None,
            ttl: None,
            soft_purged,
        }
    }

    fn read_head(&mut self, head: &Head, settings: Option<&Settings>, now: Timestamp) {
        let age = head.age(now).as_secs();
        self.status = Some(head.status.as_u16());
        self.age = Some(age.try_into().unwrap_or(u32::MAX));
        self.ttl = settings.map(|settings| {
            let left = i128::from(head.lifetime(settings).duration.as_secs()) - i128::from(age);
            left.clamp(
                i32::MIN.into(),
                if self.soft_purged { 0 } else { i32::MAX.into() },
            ) as i32
        });
    }

    /// None if its head is damaged, which makes it a miss.
    fn listed(
        listed: &Listed,
        config: &Config,
        with_head: bool,
        now: Timestamp,
    ) -> Option<ListedObject> {
        let name = String::from_utf8_lossy(listed.name);
        let (url, located) = locate::url_of(config, &name).unzip();
        let url = url.unwrap_or_else(|| name.into_owned());
        let mut stored = ListedObject::new(url, listed.variant, listed.length, listed.soft_purged);
        stored.stored_bytes = listed.present_bytes();
        if with_head {
            let settings = located.and_then(|located| locate::settings_for(config, &located));
            stored.read_head(
                &cache::decode_object(&listed.head()?)?,
                settings.as_ref(),
                now,
            );
        }
        Some(stored)
    }
}

impl Engine {
    /// Visits the objects in `scopes`, or all of them. `with_heads` costs a read for each. Blocks.
    pub fn list(
        &self,
        scopes: Option<&[NameMatch]>,
        with_heads: bool,
        mut each: impl FnMut(ListedObject) -> ControlFlow<()>,
    ) -> io::Result<()> {
        let setup = self.setup();
        let wanted =
            |name: &[u8]| scopes.is_none_or(|scopes| scopes.iter().any(|scope| scope.starts(name)));
        self.disks.list(wanted, |listed| {
            let stored = ListedObject::listed(listed, &setup.config, with_heads, self.clock.now());
            stored.map_or(ControlFlow::Continue(()), &mut each)
        })
    }

    /// What a stored body must hash to, if it is a mirror's and that is known.
    pub fn digest_of(&self, name: &[u8], record_head: &Bytes) -> Option<Digest> {
        let (config, name) = (&self.setup().config, str::from_utf8(name).ok()?);
        let mirrored = |route: &Route| {
            let (mirror, (_, path)) = (
                route.mirror.as_ref()?,
                locate::split_name(&route.identity, name)?,
            );
            let target = route.client_path(path)?;
            let rule = config.rule_in(
                &locate::sample_host(route),
                route,
                target.split('?').next()?,
            )?;
            let head =
                cache::decode_object(record_head).filter(|head| head.status == StatusCode::OK)?;
            rule.row?.digest(mirror.rest(path), &head.headers)
        };
        config
            .routes
            .iter()
            .find_map(mirrored)
            .filter(|_| cache::has_body(record_head))
    }

    /// How to show a stored name in a report.
    pub fn url_of(&self, name: &[u8]) -> String {
        let name = String::from_utf8_lossy(name);
        let url = locate::url_of(&self.setup().config, &name).map(|(url, _)| url);
        redact_query(url.as_deref().unwrap_or(&name)).into_owned()
    }
}

/// A URL's objects, the request's own first, and the number left out.
pub(super) async fn variants(
    context: &RequestContext,
    found: &Found,
) -> Result<(Vec<StoredVariant>, u64), ProxyError> {
    let (others, left_out) = match &found.marker {
        Some(marker) => {
            let (store, own, generation) = (
                context.store().clone(),
                found.key.clone(),
                marker.generation,
            );
            on_pool(context, move || other_variants(&store, &own, &generation)).await?
        }
        None => Default::default(),
    };
    let mut variants = Vec::from_iter(variant_of(context, found.key.variant(), true).await?);
    for variant in &others {
        variants.extend(variant_of(context, variant, false).await?);
    }
    Ok((variants, left_out))
}

/// What to say of a miss if its URL is stored in other spellings.
pub(super) async fn other_spellings(
    context: &RequestContext,
) -> Result<Option<String>, ProxyError> {
    let (store, own) = (context.store().clone(), context.name.clone());
    let names = on_pool(context, move || store.spellings(own.as_bytes())).await?;
    let others = names.iter().filter(|name| *name != context.name.as_bytes());
    let urls = others.map(|name| context.engine().url_of(name));
    let urls = Vec::from_iter(urls.take(SPELLINGS_SHOWN));
    Ok((!urls.is_empty()).then(|| {
        format!(
            "Nothing is stored in this spelling, but the URL is stored as {}. \
             Each spelling has its own copy, and a purge of one covers them all.",
            urls.join(" and ")
        )
    }))
}

async fn on_pool<T: Send + 'static>(
    context: &RequestContext,
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> Result<T, CacheError> {
    let task = context.cache().pool.run(work);
    (task.map_err(|_| CacheError::Overflow)?.await).map_err(|_| CacheError::Overflow)
}

/// The first few, and the number of the rest. Blocks.
fn other_variants(store: &Store, own: &Key, generation: &[u8]) -> io::Result<(Vec<Vec<u8>>, u64)> {
    let (mut others, mut left_out) = (Vec::new(), 0);
    store.list(
        |name| name == own.name(),
        |listed| {
            if listed.variant.starts_with(generation) && listed.variant != own.variant() {
                if others.len() < VARIANTS_SHOWN {
                    others.push(listed.variant.to_vec());
                } else {
                    left_out += 1;
                }
            }
            ControlFlow::Continue(())
        },
    )?;
    others.sort();
    Ok((others, left_out))
}

async fn variant_of(
    context: &RequestContext,
    variant: &[u8],
    is_selected: bool,
) -> Result<Option<StoredVariant>, ProxyError> {
    let found = Lookup::of_variant(variant.to_vec())
        .finish(context.for_cache())
        .await?;
    let Some(StoredCopy {
        object: found,
        content,
    }) = found.copy
    else {
        return Ok(None);
    };
    let url = redact_query(&context.request.uri.to_string()).into_owned();
    let mut object = ListedObject::new(
        url,
        variant,
        content.length().unwrap_or(0),
        found.soft_purged,
    );
    object.read_head(&found.head, Some(context.settings()), context.now());
    let ranges = match content {
        Content::File(file, length) if !file.is_whole() => {
            object.stored_bytes = file.present_bytes();
            Some(ranges(&file, length))
        }
        _ => None,
    };
    let tags = found.head.tags();
    let tags = tags
        .iter()
        .map(|tag| String::from_utf8_lossy(tag).into_owned())
        .collect();
    Ok(Some(StoredVariant {
        object,
        is_selected,
        ranges,
        tags,
    }))
}

fn ranges(file: &BodyFile, length: u64) -> Vec<[u64; 2]> {
    let mut ranges: Vec<[u64; 2]> = Vec::new();
    for start in (0..length)
        .step_by(CHUNK as usize)
        .filter(|start| file.has_chunk(start / CHUNK))
    {
        let last = length.min(start + CHUNK) - 1;
        match ranges.last_mut() {
            Some([_, end]) if *end + 1 == start => *end = last,
            _ => ranges.push([start, last]),
        }
    }
    ranges.truncate(RANGES_SHOWN);
    ranges
}
