//! Resolves `authorize`, and refuses it wherever the origin would not see each client's credentials.

use http::header::AUTHORIZATION;

use super::KeyResolver;
use crate::config::keys::{Authorizer, RouteKeys, Treatment};
use crate::config::{ConfigError, RouteRule};

impl KeyResolver<'_> {
    /// Changes `rule` by whatever the table at `at` sets.
    pub(super) fn treat_private(
        &self,
        rule: &mut RouteRule,
        keys: &Treatment,
        at: &str,
    ) -> Result<(), ConfigError> {
        let policy = &mut rule.policy;
        policy.authorize = (keys.authorize).map_or(policy.authorize, |it| it == Authorizer::Origin);
        policy.authorize_ttl = keys.authorize_ttl.map_or(policy.authorize_ttl, |it| it.0);
        policy.authorize_stale = (keys.authorize_stale).map_or(policy.authorize_stale, |it| it.0);
        if let Some(names) = &keys.signature_parameters {
            rule.signature_parameters = names.0.clone().into();
        }
        if rule.row.is_some() && keys.authorize.is_some() && keys.strip_cookies.is_none() {
            rule.strip_cookies = !policy.authorize;
        }
        let key = keys.authorize.map_or("same_for_everyone", |_| "authorize");
        self.require(
            !(policy.authorize && policy.same_for_everyone),
            &format!("{at}/{key}"),
            "`authorize` checks each client, and `same_for_everyone` checks none; turn one off here",
        )
    }

    pub(super) fn check_credentials_pass(
        &self,
        rule: &RouteRule,
        keys: &Treatment,
        at: &str,
    ) -> Result<(), ConfigError> {
        let key = keys.authorize.map_or("request_headers", |_| "authorize");
        self.require(
            !(rule.policy.authorize && rule.request_headers.overrides(&AUTHORIZATION)),
            &format!("{at}/{key}"),
            "`authorize` needs the origin to see each client's own credentials, and `request_headers` sets or removes Authorization",
        )
    }

    pub(super) fn check_private(&self, route: &RouteKeys, at: &str) -> Result<(), ConfigError> {
        let rules = route.rule.iter().enumerate();
        let rules = rules.map(|(index, rule)| (&rule.treatment, format!("{at}/rule/{index}")));
        let tables = Vec::from_iter([(&route.treatment, at.to_owned())].into_iter().chain(rules));
        let is_registry = route.mirror.is_some_and(|kind| kind.table().is_registry);
        for (keys, at) in tables.iter().skip(1).filter(|_| is_registry) {
            let cause = "a registry's clients log in for all its paths or none, so `authorize` goes on its route";
            self.require(keys.authorize.is_none(), &format!("{at}/authorize"), cause)?;
        }
        let authorizes = |keys: &Treatment| keys.authorize == Some(Authorizer::Origin);
        if let Some((_, at)) = tables.iter().find(|(keys, _)| authorizes(keys)) {
            let own = (route.s3.as_ref().map(|_| "s3"))
                .or(route.auth_header.as_ref().map(|_| "auth_header"));
            let cause = format!(
                "`authorize` needs the origin to see each client's own credentials, and `{}` sends larder's in their place",
                own.unwrap_or_default()
            );
            return self.require(own.is_none(), &format!("{at}/authorize"), &cause);
        }
        // The operator would believe that clients are checked.
        for (keys, at) in tables.iter().filter(|(keys, _)| keys.authorize.is_none()) {
            for (key, is_set) in [
                ("authorize_ttl", keys.authorize_ttl.is_some()),
                ("authorize_stale", keys.authorize_stale.is_some()),
                ("signature_parameters", keys.signature_parameters.is_some()),
            ] {
                let cause = format!("`{key}` does nothing without `authorize = \"origin\"`");
                self.require(!is_set, &format!("{at}/{key}"), &cause)?;
            }
        }
        Ok(())
    }
}
