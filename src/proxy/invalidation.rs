//! What an unsafe request does to the cache (RFC 9111 4.4).

use http::header;
use http::{HeaderMap, StatusCode};

use super::visit::Visit;
use crate::policy::{self, Query};

/// An unsafe request under way. If no answer is seen the origin may still have acted, so what is
/// stored for its target goes then too.
pub(super) struct Write<'a> {
    visit: &'a Visit,
    answered: bool,
}

impl<'a> Write<'a> {
    pub fn of(visit: &'a Visit) -> Option<Write<'a>> {
        let answered = false;
        (!visit.request.method.is_safe()).then(|| Write { visit, answered })
    }

    pub fn answered(mut self, status: StatusCode, headers: &HeaderMap) {
        self.answered = true;
        let visit = self.visit;
        let hosts = [
            Some(&visit.route().origin.host),
            visit.request.headers.get(header::HOST),
        ];
        let mut own: Vec<&str> = hosts
            .iter()
            .flatten()
            .filter_map(|host| host.to_str().ok())
            .collect();
        own.extend(
            visit
                .request
                .uri
                .authority()
                .map(|authority| authority.as_str()),
        );
        for path in policy::invalidated_paths(
            &visit.request.method,
            status,
            headers,
            visit.origin_path(),
            &own,
        ) {
            self.invalidate(&path);
        }
    }

    /// The `query` that a read of this path falls under, which may not be the write's own.
    fn query_rule(&self, origin_path: &str) -> Query {
        let visit = self.visit;
        let target = visit.route().client_path(origin_path);
        let target = target.as_deref().unwrap_or(origin_path);
        let path = target.split_once('?').map_or(target, |(path, _)| path);
        match visit
            .config()
            .find(visit.host.as_deref().unwrap_or_default(), path)
        {
            Some((route, rule)) if route.identity == visit.route().identity => rule.query.clone(),
            _ => visit.rule().query.clone(),
        }
    }

    fn invalidate(&self, origin_path: &str) {
        let visit = self.visit;
        let name = [
            &visit.name[..visit.path_start],
            &policy::apply_query(origin_path, &self.query_rule(origin_path)),
        ]
        .concat();
        visit.store().invalidate(name.as_bytes());
        if let Some(fleet) = visit.engine().fleet.get() {
            fleet.invalidate(name.as_bytes());
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.invalidate(self.visit.origin_path());
        }
    }
}
