//! HTTP's caching rules as pure functions: they read no clock, socket or file.
//!
//! A request is read into a [`RequestDirectives`] and a response into a [`Head`], once each. [`storability()`]
//! says whether a response is kept, [`reuse()`] whether a kept one serves a request, and [`answer()`]
//! with which status and bytes. `docs/caching.md` states the rules in prose.

mod answer;
mod cache_control;
mod check;
mod cookies;
mod cors;
mod date;
mod derived;
mod effect;
mod facts;
mod fields;
mod format;
mod head;
mod invalidation;
mod lifetime;
mod negotiation;
mod networks;
mod private;
mod proxy_fields;
mod query;
mod range;
mod reason;
mod remedy;
mod request_directives;
mod restrictions;
mod reuse;
mod revalidation;
mod settings;
mod signature;
mod signed_link;
mod storability;
mod survey;
mod syntax;
#[cfg(test)]
mod tests;
mod vary;

pub use answer::{Answer, answer, not_modified_headers, reaches_past};
pub(crate) use cache_control::{CDN_CACHE_CONTROL, CacheControl};
pub use check::Requester;
pub use cookies::{CookieFilter, CookieNames, CookieRules};
pub use cors::select_origin;
pub use date::parse_date;
pub use derived::{DerivedTag, Kinship, is_text};
pub use effect::{
    CopyKind, Effect, OriginAnswer, RequestKind, Sameness, effect, is_lasting, is_trouble,
    retry_after,
};
pub use fields::{is_credential, is_secret, logs_in_connection, strip_hop_by_hop};
pub use head::{Head, TAG_HEADERS};
pub use invalidation::invalidated_paths;
pub use lifetime::Source;
pub use negotiation::{BROWSER_ENCODINGS, accepted_types, accepts_codings, normalise_request};
pub use networks::Networks;
pub use private::{ends_admission, is_admitted, outlasts};
pub use query::{Query, apply_query, dropped_parameters};
pub use range::{
    ByteRange, content_range, covers_whole, drop_part_headers, may_refuse_ranges, requested_range,
    unsatisfied_length,
};
pub use reason::Reason;
pub use remedy::{NO_LIFETIME, remedy};
pub use request_directives::RequestDirectives;
pub use restrictions::Restrictions;
pub use reuse::{Reuse, Trouble, Why, may_check, may_share, reuse, serves_stale};
pub use revalidation::Update;
pub use settings::{BRIEFLY, DEFAULT_OUTAGE_WINDOW, DefaultTtl, Settings};
pub use signature::{SignedQuery, signs_range, without_signature};
pub use signed_link::{link_expiry, signed_link_expiry};
pub use storability::{deciding_header, describes_one_exchange, forbids_storing, storability};
pub(crate) use syntax::{combined, contains_in_any_case, content_length, field_members, members};
pub use vary::{Vary, add_vary};
