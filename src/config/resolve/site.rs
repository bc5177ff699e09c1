//! Resolves the keys that stand in front of a site.

use http::Method;

use super::KeyResolver;
use crate::config::keys::Treatment;
use crate::config::{ConfigError, RouteRule};
use crate::policy::Networks;

impl KeyResolver<'_> {
    /// Changes `rule` by whatever the table at `at` sets.
    pub(super) fn treat_site(
        &self,
        rule: &mut RouteRule,
        keys: &Treatment,
        at: &str,
    ) -> Result<(), ConfigError> {
        if let Some(filter) = &keys.cookies {
            rule.cookies.filter = Some(filter.into());
        }
        if let Some(names) = &keys.bypass_cookies {
            rule.cookies.bypass = names.into();
        }
        rule.buffer_uploads = keys.buffer_uploads.unwrap_or(rule.buffer_uploads);

        let restrictions = &mut rule.restrictions;
        restrictions.https_only = keys.https_only.unwrap_or(restrictions.https_only);
        restrictions.max_upload = (keys.max_upload.map(|size| size.0)).or(restrictions.max_upload);
        if let Some(names) = &keys.methods {
            let cause = "`methods` is an empty list; to refuse everything, write `deny = \"all\"`";
            self.require(!names.is_empty(), &format!("{at}/methods"), cause)?;
            let mut methods = Vec::from_iter(names.0.iter().map(|name| name.0.clone()));
            if methods.contains(&Method::GET) && !methods.contains(&Method::HEAD) {
                methods.push(Method::HEAD);
            }
            restrictions.methods = Some(methods.into());
        }
        if let Some(clients) = &keys.deny {
            restrictions.denied = clients.into();
        }
        if let Some(clients) = &keys.allow {
            let (allowed, at) = (Networks::from(clients), format!("{at}/allow"));
            let cause = "`allow` is an empty list; write `allow = \"all\"` or `deny = \"all\"`";
            self.require(!allowed.is_empty(), &at, cause)?;
            let cause = "`deny` covers all of `allow`, and wins; `allow` alone refuses everyone else, so write `deny = []` here";
            self.require(!restrictions.denied.covers(&allowed), &at, cause)?;
            restrictions.not_allowed = allowed.complement();
        }
        Ok(())
    }
}
