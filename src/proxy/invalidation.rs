//! What an unsafe request does to the cache (RFC 9111 4.4).

use http::header;
use http::{HeaderMap, StatusCode};

use super::context::RequestContext;
use crate::policy;

/// An unsafe request under way. If no answer is seen the origin may still have acted, so what is
/// stored for its target goes then too.
pub(super) struct UnsafeRequest<'a> {
    context: &'a RequestContext,
    answered: bool,
}

impl<'a> UnsafeRequest<'a> {
    pub fn of(context: &'a RequestContext) -> Option<UnsafeRequest<'a>> {
        let answered = false;
        (!context.request.method.is_safe()).then(|| UnsafeRequest { context, answered })
    }

    pub fn answered(mut self, status: StatusCode, headers: &HeaderMap) {
        self.answered = true;
        let context = self.context;
        let hosts = [
            Some(&context.route().origin.host),
            context.request.headers.get(header::HOST),
        ];
        let mut own: Vec<&str> = hosts
            .iter()
            .flatten()
            .filter_map(|host| host.to_str().ok())
            .collect();
        own.extend(
            context
                .request
                .uri
                .authority()
                .map(|authority| authority.as_str()),
        );
        for path in policy::invalidated_paths(
            &context.request.method,
            status,
            headers,
            context.origin_path(),
            &own,
        ) {
            self.invalidate(&path, status.is_success());
        }
    }

    /// As a read of it has it in its key. The read's rule may not be the write's own.
    /// `None` for a private copy unless the write succeeded: anyone can earn a redirect to a login page.
    fn keyed(&self, origin_path: &str, has_succeeded: bool) -> Option<String> {
        let context = self.context;
        let target = context.route().client_path(origin_path);
        let target = target.as_deref().unwrap_or(origin_path);
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        let host = context.host.as_deref().unwrap_or_default();
        let found = (context.config().find(host, path))
            .filter(|(route, _)| route.identity == context.route().identity);
        let rule = found.as_ref().map_or(context.rule(), |(_, rule)| rule);
        if rule.policy.authorize && !has_succeeded {
            return None;
        }
        let unsigned = policy::without_signature(origin_path, &rule.signature_parameters)
            .filter(|_| rule.policy.authorize);
        Some(
            policy::apply_query(unsigned.as_deref().unwrap_or(origin_path), &rule.query)
                .into_owned(),
        )
    }

    fn invalidate(&self, origin_path: &str, has_succeeded: bool) {
        let context = self.context;
        let Some(path) = self.keyed(origin_path, has_succeeded) else {
            return;
        };
        let name = [&context.name[..context.path_start], &path].concat();
        context.engine().disks.invalidate(name.as_bytes());
        if let Some(fleet) = context.engine().fleet.get() {
            fleet.invalidate(name.as_bytes());
        }
    }
}

impl Drop for UnsafeRequest<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.invalidate(self.context.origin_path(), false);
        }
    }
}
