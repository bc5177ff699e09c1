//! The keys that both a route and a rule take.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::site::{Clients, CookieKeys, CookieName, MethodName};
use super::values::{DefaultTtlKey, QueryKeys, Statuses};
use crate::config::text::List;
use crate::config::{Period, Size};

// Each rule gets a copy of its route's tables and lists, which is why they are bounded.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(in crate::config) struct Treatment {
    /// The lifetime of a successful response or permanent redirect that states none. `"guess"` takes a tenth of the time since its `Last-Modified`, up to an hour.
    pub default_ttl: Option<DefaultTtlKey>,
    /// The lifetime of a successful response or permanent redirect, whatever lifetime it states. What is `no-store` or sets a cookie is still not stored. Nor is what is `private`, unless the route has `s3` or `auth_header`.
    pub force_ttl: Option<Period>,
    /// Lifetimes by status for responses that state none, as in `{ 404 = "1m", 5xx = "2s", 301-302 = "1h" }`. The narrowest range wins.
    #[schemars(with = "Option<BTreeMap<String, Period>>", title = "table of times", extend("maxProperties" = 100))]
    pub status_ttl: Option<BTreeMap<Statuses, Period>>,
    /// How long past its lifetime a copy is served while it is refreshed in the background, where the response does not say.
    pub stale_while_revalidate: Option<Period>,
    /// How long past its lifetime a copy is served in place of a 5xx or a 429, where the response does not say.
    pub stale_if_error: Option<Period>,
    /// How long past its lifetime a copy is served while the origin gives no answer at all. By default, an hour.
    pub stale_if_unreachable: Option<Period>,
    /// How long a client waits for a slow origin before it gets the stale copy, if the response, `stale_if_error` or `stale_if_unreachable` states a window. By default, 3 s.
    pub stale_after: Option<Period>,
    /// Sends requests straight to the origin, and stores nothing.
    pub bypass: Option<bool>,
    /// `"keep"` (the default), `"drop"`, `"sort"`, `{ keep = ["v"] }` or `{ drop = ["utm_*"] }`. A dropped parameter is removed from both the cache key and the origin request.
    pub query: Option<QueryKeys>,
    /// Removes `Cookie` from a GET or HEAD, and `Set-Cookie` from its response. Writes and WebSockets keep theirs.
    pub strip_cookies: Option<bool>,
    /// `{ drop = ["_ga*"] }` or `{ keep = ["lang"] }`. Filters the cookies of a GET or HEAD by name, before the cache or the origin sees them.
    pub cookies: Option<CookieKeys>,
    /// A GET or HEAD with one of these cookies goes past the cache, and keeps all its cookies. A name may end in `*`.
    #[schemars(extend("maxItems" = 256))]
    pub bypass_cookies: Option<List<CookieName>>,
    /// When only a visitor's cookie keeps a response out of the cache, fetches it again without the cookie, and stores that if it is the same file.
    pub refetch_anonymously: Option<bool>,
    /// Declares the content public: what one client fetched with its credentials or cookies is served to all, also to those with none.
    pub same_for_everyone: Option<bool>,
    /// `"origin"` declares that every client whom the origin admits gets the same bytes. One copy is stored, also of a `private` response, and the origin checks each client's own request. A rule can turn it `"off"`.
    pub authorize: Option<Authorizer>,
    /// How long an admission is remembered, and so how long a revoked credential may go on working. By default, 60 s.
    pub authorize_ttl: Option<Period>,
    /// How much longer a remembered admission holds while the origin is down or answers with errors. By default, not at all.
    pub authorize_stale: Option<Period>,
    /// Query parameters that sign a URL, beside those of S3, Google, Azure and CloudFront. Under `authorize`, the origin gets them but they are left out of the cache key. A name may end in `*`.
    #[schemars(extend("maxItems" = 256))]
    pub signature_parameters: Option<List<String>>,
    /// Ignores a client's `no-cache`, `no-store`, `max-age` and `min-fresh`, so that it cannot force a request to the origin.
    pub ignore_client_no_cache: Option<bool>,
    /// Any other method gets 405. `GET` includes `HEAD`.
    #[schemars(extend("maxItems" = 64))]
    pub methods: Option<List<MethodName>>,
    /// Clients outside these networks get 403.
    pub allow: Option<List<Clients>>,
    /// Clients in these networks get 403, whatever `allow` says.
    pub deny: Option<List<Clients>>,
    /// Redirects plain HTTP to HTTPS.
    pub https_only: Option<bool>,
    /// A request with a larger body gets 413. By default there is no limit.
    pub max_upload: Option<Size>,
    /// Takes a request's body whole before the origin is asked, so that a slow client holds none of its workers. Past 16KiB it waits in the cache directory, within `max_size`.
    pub buffer_uploads: Option<bool>,
    /// Sends stored text as zstd, brotli or gzip, made once from the origin's plain copy. Nothing personal is compressed.
    pub compress: Option<bool>,
    /// Headers to set on origin requests. The value `""` removes a header, or all with a prefix if the name is like `"X-Debug-*"`. Changing them starts the route's cache afresh.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(title = "table of text", extend("maxProperties" = 100))]
    pub request_headers: BTreeMap<String, String>,
    /// Headers to set on the origin's responses as they are sent, or to remove in the same way. They do not affect what is stored. Errors get them too, except those that grant a lifetime.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(title = "table of text", extend("maxProperties" = 100))]
    pub response_headers: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(in crate::config) enum Authorizer {
    Origin,
    Off,
}
