//! Resolves each `[[route]]`, and then what depends on all of them.

use std::collections::{HashMap, HashSet};

use http::HeaderValue;
use http::uri::Authority;
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::identity::identity;
use super::{Resolver, is_word};
use crate::config::headers::editable_name;
use crate::config::keys::RouteKeys;
use crate::config::path::RequestPath;
use crate::config::router::Router;
use crate::config::secret::SecretSource;
use crate::config::{ConfigError, Credentials, Origin, Route, Rule, Secret};

const NOT_IN_A_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}');

impl Resolver<'_> {
    pub(super) fn routes(&self) -> Result<(Vec<Route>, Router), ConfigError> {
        let mut router = Router::default();
        let mut names = HashSet::new();
        let mut routes: Vec<Route> = Vec::new();
        for (index, keys) in self.keys.route.iter().enumerate() {
            let at = format!("/route/{index}");
            let route = self.route(index, keys, &at)?;
            let path = RequestPath::read(&route.path);
            for host in route
                .hosts
                .iter()
                .map(Some)
                .chain(route.hosts.is_empty().then_some(None))
            {
                router.add(host, path.decoded(), index).map_err(|earlier| {
                    let line = routes[earlier].line.unwrap_or_default();
                    self.source.error(
                        &at,
                        format!("the route on line {line} has the same host and path"),
                    )
                })?;
            }
            let cause = format!("another route has the name {:?}", route.name);
            self.require(
                names.insert(route.name.clone()),
                &format!("{at}/name"),
                &cause,
            )?;
            routes.push(route);
        }
        settle_cautious_rules(&mut routes);
        Ok((routes, router))
    }

    fn route(&self, index: usize, keys: &RouteKeys, at: &str) -> Result<Route, ConfigError> {
        let path = self.prefix(&keys.path, at, "path")?;
        let origin = self.origin(keys, at)?;
        let pool = &keys.thread_pool;
        let cause = format!("there is no thread pool {pool:?}; declare it as [thread_pool.{pool}]");
        self.require(
            self.keys.thread_pool.contains_key(pool),
            &format!("{at}/thread_pool"),
            &cause,
        )?;

        let own = Rule::default().with(&keys.treatment, self.source, at)?;
        let decoded = RequestPath::read(&path);
        let mut rules = Vec::new();
        for (index, rule) in keys.rule.iter().enumerate() {
            rules.push(own.narrowed(
                rule,
                decoded.decoded(),
                self.source,
                &format!("{at}/rule/{index}"),
            )?);
        }
        rules.push(own.clone());
        let mut cautious = own;
        for (index, rule) in rules.iter_mut().chain([&mut cautious]).enumerate() {
            rule.index = index;
        }
        Ok(Route {
            index,
            name: self.name(keys, &path, at)?,
            line: self.source.line(at),
            hosts: keys.host.0.clone(),
            rewrite: self.rewrite(keys, &path, at)?,
            identity: identity(keys, &origin, &rules)
                .map_err(|cause| self.source.error(&format!("{at}/namespace"), cause))?,
            path,
            origin,
            preserve_host: keys.preserve_host,
            thread_pool: pool.clone(),
            rules,
            cautious,
        })
    }

    fn name(&self, keys: &RouteKeys, path: &str, at: &str) -> Result<String, ConfigError> {
        if let Some(name) = &keys.name {
            let cause = "a route's name has only letters, digits, `-`, `_` and `.`";
            self.require(is_word(name), &format!("{at}/name"), cause)?;
            return Ok(name.clone());
        }
        Ok(match (keys.host.0.first(), path) {
            (None, "/") => "default".to_owned(),
            (None, path) => path.to_owned(),
            (Some(host), "/") => host.to_string(),
            (Some(host), path) => format!("{host}{path}"),
        })
    }

    /// A path prefix in the form that a request has it.
    fn prefix(&self, text: &str, at: &str, key: &str) -> Result<String, ConfigError> {
        let at = format!("{at}/{key}");
        self.require(
            text.starts_with('/'),
            &at,
            &format!("`{key}` must start with a slash"),
        )?;
        let cause = format!(
            "a route's `{key}` is a plain prefix such as \"/static/\"; globs go in a [[route.rule]]"
        );
        self.require(!text.contains('*'), &at, &cause)?;
        let encoded = utf8_percent_encode(text, NOT_IN_A_PATH).to_string();
        let cause = format!(
            "`{key}` cannot have a query, `;`, `\\`, `//`, an encoded slash or a dot segment"
        );
        self.require(!RequestPath::read(&encoded).is_ambiguous(), &at, &cause)?;
        Ok(encoded)
    }

    fn rewrite(
        &self,
        keys: &RouteKeys,
        path: &str,
        at: &str,
    ) -> Result<Option<String>, ConfigError> {
        let base = keys.origin.0.first().map_or("", |url| &url.path);
        let mut rewrite = match &keys.rewrite {
            Some(rewrite) => format!(
                "{base}{}",
                self.prefix(rewrite, at, "rewrite")?.trim_end_matches('/')
            ),
            None if base.is_empty() => return Ok(None),
            None => base.to_owned(),
        };
        if path.ends_with('/') {
            rewrite.push('/');
        }
        Ok(Some(rewrite).filter(|rewrite| rewrite != path))
    }

    fn origin(&self, keys: &RouteKeys, at: &str) -> Result<Origin, ConfigError> {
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
        let mut origin = Origin {
            addresses: urls.iter().map(|url| url.address.clone()).collect(),
            ca_file: keys.ca_file.clone(),
            max_connections: keys.max_connections,
            connect_timeout: keys.connect_timeout,
            timeout: keys.timeout,
            follow_redirects: keys.follow_redirects.0.clone(),
            credentials: self.credentials(keys, at)?,
            nameservers: self
                .keys
                .nameservers
                .0
                .iter()
                .map(|address| address.0)
                .collect(),
            ..Origin::new(first.address.clone())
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

    fn credentials(&self, keys: &RouteKeys, at: &str) -> Result<Option<Credentials>, ConfigError> {
        // An unreadable secret is noted, and stops whatever would ask an origin.
        let secret = |source: &SecretSource, key: &str| {
            self.secret(source, &format!("{at}/{key}"))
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
            (Some(header), None) => Ok(Some(Credentials::Header {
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
                Ok(Some(Credentials::S3 {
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

/// An ambiguous path may resolve to any path of its origin, so every route to that origin has a say.
fn settle_cautious_rules(routes: &mut [Route]) {
    let mut agreed: HashMap<_, Rule> = HashMap::new();
    for route in &*routes {
        let common = agreed
            .entry(route.origin.addresses[0].clone())
            .or_insert_with(|| route.cautious.clone());
        route.rules.iter().for_each(|rule| common.yield_to(rule));
    }
    for route in routes {
        route.cautious.yield_to(&agreed[&route.origin.addresses[0]]);
    }
}
