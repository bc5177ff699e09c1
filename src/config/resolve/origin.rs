//! Resolves a route's origin and its credentials.

use http::HeaderValue;
use http::uri::Authority;

use super::{KeyResolver, is_word};
use crate::config::headers::editable_name;
use crate::config::keys::RouteKeys;
use crate::config::limits::HEADER_SIZE;
use crate::config::secret::SecretSource;
use crate::config::{ConfigError, CredentialsConfig, OriginConfig, Secret};

impl KeyResolver<'_> {
    pub(super) fn origin(&self, keys: &RouteKeys, at: &str) -> Result<OriginConfig, ConfigError> {
        let urls = &keys.origin.0;
        let origin_at = format!("{at}/origin");
        let first = urls
            .first()
            .ok_or_else(|| self.source.error(at, "this route needs an `origin`"))?;
        let is_one_path = urls.iter().all(|url| url.path == first.path);
        self.require(
            is_one_path,
            &origin_at,
            "the origins of one route must all have the same path",
        )?;
        let mut origin = OriginConfig {
            addresses: urls.iter().map(|url| url.address.clone()).collect(),
            ca_file: keys.ca_file.clone(),
            max_connections: keys.max_connections,
            connect_timeout: keys.connect_timeout,
            timeout: keys.timeout,
            // A limit that is lowered against clients must not break the site.
            header_size: self.keys.limits.header_size.max(HEADER_SIZE),
            follow_redirects: keys.follow_redirects.0.clone(),
            is_offline: self.keys.offline,
            credentials: self.credentials(keys, at)?,
            nameservers: self
                .keys
                .nameservers
                .0
                .iter()
                .map(|address| address.0)
                .collect(),
            ..OriginConfig::new(first.address.clone())
        };
        if let Some(host) = &keys.origin_host {
            let at = format!("{at}/origin_host");
            self.require(
                !keys.preserve_host,
                &at,
                "`origin_host` and `preserve_host` both set the Host; keep one",
            )?;
            let is_authority = !host.contains('@') && host.parse::<Authority>().is_ok();
            let value = HeaderValue::try_from(host.to_ascii_lowercase())
                .ok()
                .filter(|_| is_authority);
            origin.host = value.ok_or_else(|| {
                self.source.error(
                    &at,
                    "`origin_host` takes a host name, with a port if need be",
                )
            })?;
        }
        Ok(origin)
    }

    fn credentials(
        &self,
        keys: &RouteKeys,
        at: &str,
    ) -> Result<Option<CredentialsConfig>, ConfigError> {
        // An unreadable secret is noted, and stops whatever would ask an origin.
        let secret = |source: &SecretSource, key: &str| {
            // An air-gapped machine has no use for them.
            (!self.keys.offline)
                .then(|| self.secret(source, &format!("{at}/{key}")))
                .flatten()
                .unwrap_or_else(|| Secret::new(""))
        };
        let adds_credentials = keys.auth_header.is_some() || keys.s3.is_some();
        let cause = "with `preserve_host` a client would choose the host that gets this route's credentials; name the route's `host`, or use `origin_host`";
        self.require(
            !(adds_credentials && keys.preserve_host && keys.host.is_empty()),
            &format!("{at}/preserve_host"),
            cause,
        )?;
        match (&keys.auth_header, &keys.s3) {
            (None, None) => Ok(None),
            (Some(_), Some(_)) => Err(self.source.error(
                &format!("{at}/s3"),
                "a route takes only one of `auth_header` and `s3`",
            )),
            (Some(header), None) => Ok(Some(CredentialsConfig::Header {
                name: editable_name(&header.name)
                    .map_err(|cause| self.source.error(&format!("{at}/auth_header/name"), cause))?,
                value: secret(&header.value, "auth_header/value"),
            })),
            (None, Some(s3)) => {
                self.require(
                    is_word(&s3.region),
                    &format!("{at}/s3/region"),
                    "`region` takes a name such as \"us-east-1\"",
                )?;
                let or_variable = |source: &Option<SecretSource>, name| {
                    source
                        .clone()
                        .unwrap_or_else(|| SecretSource::variable(name))
                };
                Ok(Some(CredentialsConfig::S3 {
                    region: s3.region.clone(),
                    access_key: secret(
                        &or_variable(&s3.access_key, "AWS_ACCESS_KEY_ID"),
                        "s3/access_key",
                    ),
                    secret_key: secret(
                        &or_variable(&s3.secret_key, "AWS_SECRET_ACCESS_KEY"),
                        "s3/secret_key",
                    ),
                    session_token: match (&s3.session_token, &s3.access_key) {
                        (Some(source), _) => Some(secret(source, "s3/session_token")),
                        (None, None) => SecretSource::variable("AWS_SESSION_TOKEN").read().ok(),
                        (None, Some(_)) => None,
                    },
                }))
            }
        }
    }
}
