//! Why a response was not stored.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{EnumCount, EnumIter, EnumString, IntoStaticStr};

/// Every refusal to store. Its one word shows in `Cache-Status`, logs, metrics, `warm` and `explain`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    EnumCount,
    EnumIter,
    EnumString,
    IntoStaticStr,
    Serialize,
    Deserialize,
)]
#[strum(serialize_all = "snake_case")]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    SetCookie,
    Authorization,
    RequestCookie,
    Private,
    NotAuthorized,
    NoStrongEtag,
    AuthorizeChanged,
    NoStore,
    Accel,
    LinkExpired,
    RequestNoStore,
    NoFreshness,
    VaryStar,
    Status,
    Method,
    RequestBody,
    Bypass,
    BypassCookie,
    Upgrade,
    Streaming,
    Unframed,
    ContentRange,
    TooLarge,
    NotAdmitted,
    NoSpace,
    Busy,
    DiskError,
    Purged,
    CutShort,
    OriginError,
    AddressDenied,
    HttpsOnly,
    MethodDenied,
    UploadTooLarge,
    PurgeDenied,
}

impl Reason {
    pub fn as_str(self) -> &'static str {
        self.into()
    }

    /// What happened, in one sentence.
    pub fn meaning(self) -> &'static str {
        self.texts().0
    }

    /// The setting or header that would change it, in one sentence.
    pub fn remedy(self) -> &'static str {
        self.texts().1
    }

    fn texts(self) -> (&'static str, &'static str) {
        match self {
            Reason::SetCookie => (
                "The response sets a cookie, which belongs to one client.",
                "Stop the origin setting it on this path or, if the path needs no login, set `strip_cookies`.",
            ),
            Reason::Authorization => (
                "The request carried credentials, and the response does not say that it may be shared.",
                "If anyone may have it, also with no credentials, send `Cache-Control: public` from the origin or set `same_for_everyone`. If all whom the origin admits get the same bytes, set `authorize`.",
            ),
            Reason::RequestCookie => (
                "The request carried a cookie, and the response does not say that it may be shared.",
                "If it is the same for every visitor, send `Cache-Control: public` from the origin, or set `refetch_anonymously`. A path that needs no login can take `strip_cookies`.",
            ),
            Reason::Private => (
                "The origin marked the response `private`.",
                "None for a personal page. If every client may have it, send a `max-age` in place of `private`.",
            ),
            Reason::NotAuthorized => (
                "Under `authorize`, the origin answered with a refusal, a redirect or a page in the file's place, which is for that client alone.",
                "None for a refusal. If the origin redirects to the file, list that host in `follow_redirects`.",
            ),
            Reason::NoStrongEtag => (
                "Under `authorize`, the response has no strong `ETag` by which to check the next client.",
                "Send one from the origin. Compressing there often makes it weak.",
            ),
            Reason::AuthorizeChanged => (
                "The copy was stored with `authorize` and is asked for without it, or the other way round.",
                "None is needed: it is fetched again. Routes that share an origin's paths should agree on `authorize`.",
            ),
            Reason::NoStore => (
                "The origin marked the response `no-store`.",
                "None for a personal page. If every client may have it, send a `max-age` in place of `no-store`.",
            ),
            Reason::Accel => (
                "The origin told its proxy not to keep it, with `X-Accel-Expires`, `X-Accel-Redirect` or the like.",
                "If every client may have it, remove that header at the origin; no setting overrides it.",
            ),
            Reason::LinkExpired => (
                "The URL, or the one to which it redirects, is signed and has expired.",
                "Use a link that is still valid.",
            ),
            Reason::RequestNoStore => (
                "The client sent `Cache-Control: no-store`.",
                "Set `ignore_client_no_cache`.",
            ),
            Reason::NoFreshness => (
                "The response has no lifetime and no validator, so a copy could never be used.",
                "Send `Cache-Control: max-age` from the origin, or set `default_ttl` (for a 404 or another error, `status_ttl`).",
            ),
            Reason::VaryStar => (
                "The response's `Vary` is `*` or malformed, so no other request can match it.",
                "Name the request headers that matter in the origin's `Vary`.",
            ),
            Reason::Status => (
                "Responses with this status are stored only with a stated lifetime, or never.",
                "For a redirect, a 403 or a 5xx, send `Cache-Control: max-age` or set `status_ttl`. Nothing stores a 416 or a 429.",
            ),
            Reason::Method => (
                "Only responses to GET and HEAD are stored.",
                "None is needed: the request went to the origin as it should.",
            ),
            Reason::RequestBody => (
                "The request had a body, which is not part of the key.",
                "Send the GET without a body.",
            ),
            Reason::Bypass => (
                "A rule sends this path past the cache.",
                "Remove `bypass` from the rule.",
            ),
            Reason::BypassCookie => (
                "The request carried one of the rule's `bypass_cookies`.",
                "None for a personal page. For files that all visitors share, add a rule with `bypass_cookies = []`.",
            ),
            Reason::Upgrade => (
                "The client asked to switch protocols, as a WebSocket does.",
                "None is needed: the connection is passed through.",
            ),
            Reason::Streaming => (
                "The response is an event stream or announces trailers.",
                "None is needed: it is passed through as it arrives.",
            ),
            Reason::Unframed => (
                "The body ends only when the connection closes, so a cut could go unnoticed.",
                "Send `Content-Length` or chunked encoding from the origin.",
            ),
            Reason::ContentRange => (
                "The response is not a 206, yet its `Content-Range` says that it is not the whole.",
                "Stop the origin sending `Content-Range` with that status.",
            ),
            Reason::TooLarge => (
                "The object is too large for a cache of this size.",
                "Raise `max_size`.",
            ),
            Reason::NotAdmitted => (
                "The cache is full, and an object this large is stored on its second request.",
                "Request it again, warm it, or raise `max_size`.",
            ),
            Reason::NoSpace => (
                "Other fills have the room, or nobody reads this one and it would displace what has been hit, or the disk's free space is under `min_free`.",
                "Raise `max_size`. On a full disk, free some space, or lower `max_size` or `min_free`.",
            ),
            Reason::Busy => (
                "The disk had stalled, its thread pool's queue was full, or `limits.fills` responses were being stored.",
                "If `larder_refused_total` counts `fills`, raise `limits.fills`. If the log shows a queue overflow, raise `max_queue`. Otherwise check the disk: a slow one only slows misses.",
            ),
            Reason::DiskError => (
                "A write to the cache directory failed.",
                "Read the daemon's log, and check the disk.",
            ),
            Reason::Purged => (
                "A purge covered the URL while it was being fetched, or the node had yet to apply its fleet's purges.",
                "None is needed: the next request stores it.",
            ),
            Reason::CutShort => (
                "The origin's body ended before it was whole.",
                "Check the origin, and the route's `timeout`.",
            ),
            Reason::OriginError => (
                "The origin could not be reached or gave no valid answer.",
                "Read the daemon's log, and check the origin.",
            ),
            Reason::AddressDenied => (
                "The client's address is in `deny` or outside `allow`, so it got 403.",
                "Change `allow` or `deny`. Behind a balancer, list that in `trusted_proxies`.",
            ),
            Reason::HttpsOnly => (
                "The request came over plain HTTP, and `https_only` redirected it.",
                "Use HTTPS. If a balancer ends TLS, list it in `trusted_proxies` and have it send `X-Forwarded-Proto`.",
            ),
            Reason::MethodDenied => (
                "The method is not among the rule's `methods`, so it got 405.",
                "Add it to `methods`.",
            ),
            Reason::UploadTooLarge => (
                "The request's body is larger than `max_upload`, so it got 413.",
                "Raise `max_upload`.",
            ),
            Reason::PurgeDenied => (
                "A `PURGE` came from outside `purge_from`, or through a proxy whose word is not taken, so it got 403.",
                "Add the sender to `purge_from`. A proxy on its way must be in `trusted_proxies` and send `X-Forwarded-For`.",
            ),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}
