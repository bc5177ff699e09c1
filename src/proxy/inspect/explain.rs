//! What would become of one request, and why.

use std::rc::Rc;

use http::HeaderMap;
use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::BadUrl;
pub use super::judgement::{Judgement, Trial};
pub use super::stored::Holding;
use super::{judgement, stored};
use crate::metrics::redact_query;
use crate::policy::{Reuse, Why};
use crate::proxy::body::Content;
use crate::proxy::hints::Hint;
use crate::proxy::lookup::{self, Found};
use crate::proxy::visit::Visit;
use crate::proxy::{Proxy, pass};

#[derive(Serialize, Deserialize)]
pub struct Explanation {
    /// With secrets in its query taken out.
    pub key: String,
    pub config_file: Option<String>,
    pub route: RouteTaken,
    pub rule: RuleTaken,
    pub stored: Vec<Holding>,
    /// Beyond those in `stored`.
    pub more_variants: u64,
    pub decision: Decision,
    #[serde(flatten)]
    pub judgement: Judgement,
    /// Only if the origin was asked.
    pub origin: Option<Trial>,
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
pub enum Decision {
    Hit,
    Partial,
    Stale,
    Revalidate,
    Miss,
    Bypass,
}

impl Proxy {
    /// Changes nothing, and contacts the origin only if `fetch` is set.
    pub async fn explain(
        self: &Rc<Self>,
        url: &str,
        headers: HeaderMap,
        fetch: bool,
    ) -> Result<Explanation, BadUrl> {
        let visit = Rc::new(self.visit_for(url, headers)?);
        let found = lookup::look_up(&visit).await?;
        let content = match &found.object {
            Some(object) => lookup::open(&visit, object.version.key(), &object.body).await?,
            None => None,
        };
        let (decision, mut judgement) = decide(&visit, &found, content.as_ref());
        let (stored, more_variants) = stored::holdings(&visit, &found).await?;
        if decision == Decision::Miss && stored.is_empty() && judgement.reason.is_none() {
            let elsewhere = stored::other_spellings(&visit).await?;
            judgement.because = elsewhere.unwrap_or(judgement.because);
        }
        let (route, rule) = (visit.route(), visit.rule());
        Ok(Explanation {
            key: redact_query(&visit.name).into_owned(),
            config_file: visit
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
                Some(judgement::ask_origin(&visit).await)
            } else {
                None
            },
        })
    }
}

fn decide(visit: &Visit, found: &Found, content: Option<&Content>) -> (Decision, Judgement) {
    if let Some(reason) = pass::reason(visit, false) {
        return (Decision::Bypass, Judgement::refusal(reason));
    }
    let Some((object, content)) = found.object.as_ref().zip(content) else {
        return (Decision::Miss, vacancy(visit, found));
    };
    let head = &object.head;
    let lifetime = |state| Judgement::lifetime(state, visit, head);
    match visit.reuse_stored(head, object.length(), object.soft_purged) {
        Reuse::Fresh if matches!(content, Content::File(file, _) if !file.is_whole()) => (
            Decision::Partial,
            lifetime("The stored ranges are fresh, and the rest is fetched when it is asked for."),
        ),
        Reuse::Fresh => (Decision::Hit, lifetime("The copy is fresh.")),
        Reuse::Stale => (
            Decision::Stale,
            lifetime("The copy is stale, within the request's max-stale."),
        ),
        Reuse::StaleWhileRevalidate => (
            Decision::Stale,
            lifetime("The copy is stale, and is served while it is refreshed in the background."),
        ),
        Reuse::Revalidate(Why::Stale) if object.soft_purged => (
            Decision::Revalidate,
            Judgement::plain("A soft purge marked the copy stale, so the origin is asked first."),
        ),
        Reuse::Revalidate(Why::Range) => (
            Decision::Revalidate,
            Judgement::plain(
                "The range lies past the copy's end, so the origin is asked whether it has grown.",
            ),
        ),
        Reuse::Revalidate(Why::Stale) if head.needs_check(&visit.asked, visit.settings()) => (
            Decision::Revalidate,
            lifetime("The copy is never fresh, so the origin confirms it for each client."),
        ),
        Reuse::Revalidate(Why::Stale) => (
            Decision::Revalidate,
            lifetime("The copy is stale, so the origin is asked first."),
        ),
        Reuse::Revalidate(Why::Request) => {
            let judgement = Judgement {
                header: judgement::first_line(&visit.request.headers, &["cache-control", "pragma"]),
                remedy: Some("Set `ignore_client_no_cache`.".to_owned()),
                ..Judgement::plain(
                    "The copy is fresh, but the request demands a check with the origin.",
                )
            };
            (Decision::Revalidate, judgement)
        }
        Reuse::Unusable(reason) => (Decision::Miss, Judgement::refusal_of(reason, visit, head)),
    }
}

fn vacancy(visit: &Visit, found: &Found) -> Judgement {
    let hint = Hint::unstorable(found.key.hash(), &visit.asked);
    if let Some(reason) = visit.engine().hints.reason(hint, visit.now()) {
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
    let fields: Vec<_> = marker
        .vary
        .fields()
        .iter()
        .map(|field| field.as_str())
        .collect();
    Judgement {
        header: Some(format!("vary: {}", fields.join(", "))),
        remedy: Some(
            "Name fewer headers in the origin's `Vary`, or warm this variant with -H.".to_owned(),
        ),
        ..Judgement::plain(
            "The origin's answers vary by request header, and none is stored for this request's values.",
        )
    }
}
