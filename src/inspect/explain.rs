//! What would become of one request, and why.

use std::net::IpAddr;
use std::rc::Rc;

use http::{HeaderMap, Method};
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::BadUrl;
pub use super::judgement::{Judgement, OriginProbe};
pub use super::stored::StoredVariant;
use super::{address, judgement, stored};
use crate::cache::{Found, Lookup, StoredCopy};
use crate::metrics::redact_query;
use crate::policy::{Reason, Why};
use crate::proxy::request::inbound::FORWARDED_PROTO;
use crate::proxy::{self, Decision, Proxy, ProxyError, RequestContext, purge};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    /// With secrets in its query taken out.
    pub key: String,
    pub config_file: Option<String>,
    pub route: RouteTaken,
    pub rule: RuleTaken,
    pub stored: Vec<StoredVariant>,
    /// Beyond those in `stored`.
    pub more_variants: u64,
    pub decision: Prediction,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Only if the origin was asked.
    pub origin: Option<OriginProbe>,
}

#[derive(Serialize, Deserialize)]
pub struct RouteTaken {
    pub name: String,
    pub line: Option<usize>,
    pub origin: String,
}

#[derive(Serialize, Deserialize)]
pub struct RuleTaken {
    pub pattern: Option<String>,
    pub line: Option<usize>,
    /// The path is ambiguous, so only the settings on which all rules agree apply.
    pub is_cautious: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Prediction {
    Hit,
    Partial,
    Stale,
    Revalidate,
    Miss,
    Bypass,
    Refused,
    Purge,
}

/// What a URL and headers do not say of a request.
pub struct Caller {
    pub method: Method,
    /// By default, this machine's.
    pub address: Option<IpAddr>,
}

impl Proxy {
    /// Changes nothing, and contacts the origin only if `fetch` is set.
    pub async fn explain(
        self: &Rc<Self>,
        url: &str,
        headers: HeaderMap,
        caller: Caller,
        fetch: bool,
    ) -> Result<Explanation, BadUrl> {
        // A bare path states no scheme for `https_only` to object to.
        let states_scheme = address::has_scheme(url) || headers.contains_key(FORWARDED_PROTO);
        let mut context = self.context_for(&self.with_usual_site(url, &headers).await, headers)?;
        context.https |= !states_scheme;
        context.client = caller.address.unwrap_or(context.client);
        context.is_client_known |= caller.address.is_some();
        context.request.method = caller.method;
        // What is stored under a tag or branch is the answer to its HEAD.
        if proxy::alias::is_alias(&context) {
            context = proxy::alias::question(&context);
        }
        let context = Rc::new(context);
        let request = context.for_cache();
        let found = (Lookup::new(request).finish(request).await).map_err(ProxyError::from)?;
        let (decision, mut judgement) = describe(&context, &found);
        let (stored, more_variants) = stored::variants(&context, &found).await?;
        if decision == Prediction::Miss && stored.is_empty() && judgement.reason.is_none() {
            let elsewhere = stored::other_spellings(&context).await?;
            judgement.because = elsewhere.unwrap_or(judgement.because);
        }
        let (route, rule) = (context.route(), context.rule());
        Ok(Explanation {
            key: redact_query(&context.name).into_owned(),
            config_file: context
                .config()
                .file
                .as_ref()
                .map(|file| file.display().to_string()),
            route: RouteTaken {
                name: route.name.clone(),
                line: route.line,
                origin: route.origin.addresses[0].to_string(),
            },
            rule: RuleTaken {
                pattern: rule.pattern.clone(),
                line: rule.line,
                is_cautious: rule.index == route.cautious.index,
            },
            stored,
            more_variants,
            decision,
            judgement,
            origin: if fetch {
                Some(judgement::ask_origin(&context).await)
            } else {
                None
            },
        })
    }
}

/// The flow's own decision, in words.
fn describe(context: &RequestContext, found: &Found) -> (Prediction, Judgement) {
    let is_purge = purge::is_ours(&context.request.method, || context.proxy.setup());
    let refusal = match is_purge {
        true => purge::refusal(
            context.config(),
            context.is_client_known.then_some(context.client),
        ),
        false => proxy::refusal(context),
    };
    if let Some(reason) = refusal {
        let mut judgement = Judgement::refusal(reason);
        if matches!(reason, Reason::AddressDenied | Reason::PurgeDenied) {
            judgement.because +=
                &format!(" That is for {}; --client names another.", context.client);
        }
        return (Prediction::Refused, judgement);
    }
    if is_purge {
        let because = "The client is in `purge_from`, so larder purges and answers 200.";
        return (Prediction::Purge, Judgement::plain(because));
    }
    if let Some(reason) = proxy::bypass_reason(context, false) {
        return (Prediction::Bypass, Judgement::refusal(reason));
    }
    let Some(StoredCopy { object, content }) = &found.copy else {
        return (Prediction::Miss, why_nothing_is_stored(context, found));
    };
    let head = &object.head;
    let lifetime = |state| Judgement::lifetime(state, context, head);
    match proxy::decide(context, found) {
        Decision::Miss(None) => (
            Prediction::Miss,
            Judgement::plain("Only parts are stored, and the request said only-if-cached."),
        ),
        Decision::Hit if content.has_gaps() => (
            Prediction::Partial,
            lifetime("The stored ranges are fresh, and the rest is fetched when it is asked for."),
        ),
        Decision::Hit => (Prediction::Hit, lifetime("The copy is fresh.")),
        Decision::Stale => (
            Prediction::Stale,
            lifetime("The copy is stale, within the request's max-stale."),
        ),
        Decision::StaleWhileRevalidate => (
            Prediction::Stale,
            lifetime("The copy is stale, and is served while it is refreshed in the background."),
        ),
        Decision::Revalidate(Why::Stale) if object.soft_purged => (
            Prediction::Revalidate,
            Judgement::plain("A soft purge marked the copy stale, so the origin is asked first."),
        ),
        Decision::Paused => (
            Prediction::Stale,
            Judgement::plain(
                "The copy is stale, and is not refreshed for now: the origin has just answered with an error.",
            ),
        ),
        Decision::Revalidate(Why::Unchecked) => (
            Prediction::Revalidate,
            lifetime(
                "The copy is fresh, and private: the origin checks each client, and a credential that it admits is a hit for `authorize_ttl`.",
            ),
        ),
        Decision::Revalidate(Why::Stale) if head.is_private() => (
            Prediction::Revalidate,
            lifetime("The copy is private and stale, so the origin checks both it and the client."),
        ),
        Decision::Revalidate(Why::Range) => (
            Prediction::Revalidate,
            Judgement::plain(
                "The range lies past the copy's end, so the origin is asked whether it has grown.",
            ),
        ),
        Decision::Revalidate(Why::Stale)
            if head.needs_check(&context.directives, context.settings()) =>
        {
            (
                Prediction::Revalidate,
                lifetime("The copy is never fresh, so the origin confirms it for each client."),
            )
        }
        Decision::Revalidate(Why::Stale) => (
            Prediction::Revalidate,
            lifetime("The copy is stale, so the origin is asked first."),
        ),
        Decision::Revalidate(Why::Request) => {
            let judgement = Judgement {
                header: judgement::first_line(
                    &context.request.headers,
                    &["cache-control", "pragma"],
                ),
                remedy: Some("Set `ignore_client_no_cache`.".to_owned()),
                ..Judgement::plain(
                    "The copy is fresh, but the request demands a check with the origin.",
                )
            };
            (Prediction::Revalidate, judgement)
        }
        Decision::Miss(Some(reason)) => (
            Prediction::Miss,
            Judgement::refusal_of(reason, context, head),
        ),
    }
}

fn why_nothing_is_stored(context: &RequestContext, found: &Found) -> Judgement {
    if let Some(reason) = context.for_cache().hit_for_miss(&found.key) {
        let because = format!(
            "The origin's last answer was not stored. {}",
            reason.meaning()
        );
        return Judgement {
            because,
            ..Judgement::refusal(reason)
        };
    }
    let Some(marker) = &found.marker else {
        return Judgement::plain(
            "Nothing is stored: it was never requested, was evicted or purged, or cannot be stored. \
             --fetch tells whether it can.",
        );
    };
    Judgement {
        header: Some(format!("vary: {}", marker.vary.joined(", "))),
        remedy: Some(
            "Name fewer headers in the origin's `Vary`, or warm this variant with -H.".to_owned(),
        ),
        ..Judgement::plain(
            "The origin's answers vary by request header, and none is stored for this request's values.",
        )
    }
}
