//! What a request does about what is stored. Hot hits, the flow and `explain` all ask here.

use http::{Method, StatusCode};

use super::context::RequestContext;
use super::response::cache_status::Forward;
use crate::cache::{Found, StoredCopy};
use crate::policy::{self, Head, Reason, Reuse, Trouble, Why};

const ANY_ERROR: Trouble = Trouble::Status(StatusCode::SERVICE_UNAVAILABLE);

#[derive(Clone, Copy, PartialEq)]
pub enum Decision {
    Hit,
    /// Stale, within the client's `max-stale`.
    Stale,
    StaleWhileRevalidate,
    /// Stale, and the origin is not asked for now, since it has just been in trouble.
    Paused,
    Revalidate(Why),
    /// With the reason, if there is a copy that this request may not have.
    Miss(Option<Reason>),
}

/// Why the rule turns this request away, if it does.
#[inline]
pub fn refusal(context: &RequestContext) -> Option<Reason> {
    (context.rule().restrictions).refusal(
        &context.request,
        context.client,
        context.is_client_known,
        context.https,
    )
}

/// Why the cache has no part in this request, if it has none.
pub fn bypass_reason(context: &RequestContext, has_body: bool) -> Option<Reason> {
    if !matches!(context.request.method, Method::GET | Method::HEAD) {
        Some(Reason::Method)
    } else if context.hop.upgrade.is_some() {
        Some(Reason::Upgrade)
    } else if has_body {
        Some(Reason::RequestBody)
    } else if context.directives.bypass_cookie {
        Some(Reason::BypassCookie)
    } else {
        context.rule().bypass.then_some(Reason::Bypass)
    }
}

pub fn decide(context: &RequestContext, found: &Found) -> Decision {
    let directives = &context.directives;
    match &found.copy {
        // Better a 504 now than a cut at the first gap.
        Some(copy) if directives.only_if_cached && !directives.range && copy.content.has_gaps() => {
            Decision::Miss(None)
        }
        Some(copy) => {
            let object = &copy.object;
            match decide_on(context, &object.head, object.length(), object.soft_purged) {
                Decision::StaleWhileRevalidate if context.for_cache().is_paused(object) => {
                    Decision::Paused
                }
                Decision::Revalidate(Why::Stale)
                    if context.for_cache().is_paused(object)
                        && !object.head.is_private()
                        && context.may_serve_stale(copy, ANY_ERROR) =>
                {
                    Decision::Paused
                }
                decision => decision,
            }
        }
        None => Decision::Miss(None),
    }
}

/// The same for one object, whose body has `length` bytes.
pub(super) fn decide_on(
    context: &RequestContext,
    head: &Head,
    length: u64,
    soft_purged: bool,
) -> Decision {
    let (directives, settings) = (&context.directives, context.settings());
    let may_have_grown = || {
        let lifetime = head.lifetime_for(directives, settings).source;
        !directives.only_if_cached
            && policy::reaches_past(&context.request.headers, head, length, lifetime)
    };
    let is_admitted =
        || (context.admission_age(head)).is_some_and(|age| policy::is_admitted(age, settings));
    let reuse = match policy::reuse(directives, head, settings, soft_purged, context.now()) {
        Reuse::Revalidate(Why::Unchecked) if is_admitted() => Reuse::Fresh,
        reuse => reuse,
    };
    match reuse {
        Reuse::Unusable(reason) => Decision::Miss(Some(reason)),
        Reuse::Revalidate(why) => Decision::Revalidate(why),
        _ if directives.range && !context.is_head() && may_have_grown() => {
            Decision::Revalidate(Why::Range)
        }
        Reuse::Fresh => Decision::Hit,
        Reuse::Stale => Decision::Stale,
        Reuse::StaleWhileRevalidate => Decision::StaleWhileRevalidate,
    }
}

impl RequestContext {
    pub fn may_serve_stale(&self, stale: &StoredCopy, trouble: Trouble) -> bool {
        let (head, soft_purged) = (&stale.object.head, stale.object.soft_purged);
        let (directives, settings, now) = (&self.directives, self.settings(), self.now());
        let outlasts = |age| policy::outlasts(trouble, age, directives, head, settings, now);
        match head.is_private() {
            true => self.admission_age(head).is_some_and(outlasts),
            false => policy::serves_stale(trouble, directives, head, settings, soft_purged, now),
        }
    }
}

impl Decision {
    /// How `Cache-Status` says why the origin was asked.
    pub(super) fn forward(self, found: &Found) -> Forward {
        match self {
            Decision::Miss(None) if found.marker.is_some() => Forward::VaryMiss,
            Decision::Miss(None) => Forward::UriMiss,
            Decision::Miss(Some(_)) | Decision::Revalidate(Why::Request | Why::Unchecked) => {
                Forward::Request
            }
            Decision::Revalidate(Why::Range) => Forward::Partial,
            _ => Forward::Stale,
        }
    }
}
