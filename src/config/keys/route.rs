//! The keys of `[[route]]` and `[[route.rule]]`.

use std::path::PathBuf;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::values::DefaultTtlKey;
use super::{Authorizer, Treatment};
use crate::config::origin::{self, OriginUrl};
use crate::config::secret::SecretSource;
use crate::config::text::List;
use crate::config::units::timeout;
use crate::config::{FileHost, HostPattern, Period};
use crate::mirror::Kind;
use crate::pool::DEFAULT_POOL;

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(in crate::config) struct RouteKeys {
    /// Its name in metrics and logs. By default, its host and path.
    pub name: Option<String>,
    /// The hosts that it serves, such as `"example.com"` or `"*.example.com"`. By default, any.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub host: List<HostPattern>,
    /// The path prefix that it serves, in whole segments.
    pub path: String,
    /// `http://HOST[:PORT][/PATH]`, `https://...` or `unix:SOCKET`. A path in it takes the place of `path`. Further origins in a list are tried when the first is down.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub origin: List<OriginUrl>,
    /// Makes it a package mirror of this kind, with the rules that the format needs. It strips `path`.
    pub mirror: Option<Kind>,
    /// Hosts other than the origin to which a mirror's links and redirects may lead. Each means ports 80 and 443, unless it names a port.
    #[serde(skip_serializing_if = "List::is_empty")]
    #[schemars(extend("maxItems" = 256))]
    pub file_hosts: List<FileHost>,
    /// Overrides the top-level `public_url` for this mirror.
    pub public_url: Option<OriginUrl>,
    /// What takes the place of `path` at the origin. `"/"` strips it.
    pub rewrite: Option<String>,
    /// Tells the origin the client's host and scheme, and keeps separate entries for each.
    pub preserve_host: bool,
    /// The `Host` that the origin gets, where that is not the one in its URL.
    pub origin_host: Option<String>,
    /// Replaces the origin in the cache key. When an origin moves, give its old URL here to keep the cache.
    pub namespace: Option<String>,
    /// The pool that does its disk work.
    pub thread_pool: String,
    /// A PEM file with the certificate authorities to trust for this origin.
    pub ca_file: Option<PathBuf>,
    /// Connections open to this origin at once, over all workers.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_connections: usize,
    /// How long the origin may take to accept a connection.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub connect_timeout: Duration,
    /// How long the origin may go without sending or taking a byte.
    #[serde(with = "timeout")]
    #[schemars(with = "Period")]
    pub timeout: Duration,
    /// Hosts to which the origin's redirects are followed, with no credentials. The answer is stored under the first URL.
    #[serde(skip_serializing_if = "List::is_empty")]
    pub follow_redirects: List<HostPattern>,
    /// Adds a secret header to origin requests. The route then forwards only GET and HEAD, and drops clients' credentials.
    pub auth_header: Option<AuthHeaderKeys>,
    /// Signs origin requests for S3 (Signature Version 4). The route then forwards only GET and HEAD of objects.
    pub s3: Option<S3Keys>,
    #[serde(flatten)]
    pub treatment: Treatment,
    /// Treats some of the route's paths differently. The first rule that matches applies, and takes from its route whatever it does not set.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub rule: Vec<RuleKeys>,
}

impl Default for RouteKeys {
    fn default() -> Self {
        Self {
            name: None,
            host: List::default(),
            path: "/".to_owned(),
            origin: List::default(),
            mirror: None,
            file_hosts: List::default(),
            public_url: None,
            rewrite: None,
            preserve_host: false,
            origin_host: None,
            namespace: None,
            thread_pool: DEFAULT_POOL.to_owned(),
            ca_file: None,
            max_connections: origin::MAX_CONNECTIONS,
            connect_timeout: origin::CONNECT_TIMEOUT,
            timeout: origin::TIMEOUT,
            follow_redirects: List::default(),
            auth_header: None,
            s3: None,
            treatment: Treatment::default(),
            rule: Vec::new(),
        }
    }
}

impl RouteKeys {
    /// Whether any of its paths has `authorize`.
    pub fn authorizes(&self) -> bool {
        let mut tables = self
            .rule
            .iter()
            .map(|rule| &rule.treatment)
            .chain([&self.treatment]);
        tables.any(|keys| keys.authorize == Some(Authorizer::Origin))
    }

    pub fn takes_everything(&self) -> bool {
        self.host.is_empty() && self.path == "/"
    }
}

/// What flags set on every route. No file has these, so the cache directory remembers them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(in crate::config) struct RouteFlags {
    pub default_ttl: Option<DefaultTtlKey>,
    pub preserve_host: Option<bool>,
}

impl RouteFlags {
    pub fn apply(self, route: &mut RouteKeys) {
        route.treatment.default_ttl = self.default_ttl.or(route.treatment.default_ttl);
        // A client must not choose the host where the route names it, or sends it credentials.
        if route.origin_host.is_none()
            && route.mirror.is_none()
            && route.auth_header.is_none()
            && route.s3.is_none()
        {
            route.preserve_host = self.preserve_host.unwrap_or(route.preserve_host);
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::config) struct RuleKeys {
    /// A glob for the client's whole path, decoded and without its query. `*` matches anything, slashes too; `{a,b}` matches either.
    pub path: List<String>,
    #[serde(flatten)]
    pub treatment: Treatment,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::config) struct AuthHeaderKeys {
    /// The header's name, such as `"Authorization"`.
    pub name: String,
    /// Its whole value, with any `Bearer ` or `Basic `.
    pub value: SecretSource,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub(in crate::config) struct S3Keys {
    /// The bucket's region, such as `"us-east-1"`.
    pub region: String,
    /// By default, the variable `AWS_ACCESS_KEY_ID`.
    pub access_key: Option<SecretSource>,
    /// By default, the variable `AWS_SECRET_ACCESS_KEY`.
    pub secret_key: Option<SecretSource>,
    /// For temporary keys. With the default `access_key`, the variable `AWS_SESSION_TOKEN` if it is set.
    pub session_token: Option<SecretSource>,
}
