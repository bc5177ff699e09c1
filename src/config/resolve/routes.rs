//! Resolves each `[[route]]`, and then what depends on all of them.

use std::collections::HashSet;

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};

use super::identity::identity;
use super::{KeyResolver, is_word, mirror};
use crate::config::ambiguous::settle_cautious_rules;
use crate::config::keys::RouteKeys;
use crate::config::path::RequestPath;
use crate::config::router::Router;
use crate::config::{ConfigError, Route};

const NOT_IN_A_PATH: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'{')
    .add(b'}');

impl KeyResolver<'_> {
    pub(super) fn routes(&self) -> Result<(Vec<Route>, Router), ConfigError> {
        self.count_globs()?;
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
        let (name, rewrite) = (self.name(keys, &path, at)?, self.rewrite(keys, &path, at)?);
        let mut origin = self.origin(keys, at)?;
        let prefix = rewrite.as_deref().unwrap_or(&path);
        let mirror = self.mirror(keys, &name, (&path, prefix), &origin, at)?;
        origin.mirror = mirror.as_ref().map(|mirror| mirror.reach.clone());
        let pool = &keys.thread_pool;
        let cause = format!("there is no thread pool {pool:?}; declare it as [thread_pool.{pool}]");
        self.require(
            self.keys.thread_pool.contains_key(pool),
            &format!("{at}/thread_pool"),
            &cause,
        )?;

        let (rules, cautious) = self.rules(keys, RequestPath::read(&path).decoded(), at)?;
        Ok(Route {
            index,
            name,
            line: self.source.line(at),
            hosts: keys.host.0.clone(),
            rewrite,
            mirror,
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
            None if let Some(kind) = keys.mirror => mirror::prefix(kind, path, base),
            None if base.is_empty() => return Ok(None),
            None => base.to_owned(),
        };
        if path.ends_with('/') {
            rewrite.push('/');
        }
        Ok(Some(rewrite).filter(|rewrite| rewrite != path))
    }
}
