//! A request under `authorize`: its remembered admission, and the signature that its key lacks.

use std::time::Duration;

use http::StatusCode;

use super::context::RequestContext;
use super::grants::Fingerprint;
use crate::clock::Timestamp;
use crate::policy::{self, Head, Query, SignedQuery};

impl RequestContext {
    /// `None` for a request that is checked every time.
    fn fingerprint(&self) -> Option<Fingerprint> {
        let directives = &self.directives;
        let has_credential = directives.credentials || directives.cookie;
        let (request, edits) = (&self.request, &self.rule().request_headers);
        let is_for_one_range = || {
            directives.range
                && policy::signs_range(request.uri.query().unwrap_or_default(), &request.headers)
        };
        (directives.authorize && has_credential && !is_for_one_range())
            .then(|| (self.engine().grants).fingerprint(&self.name, request, self.client, edits))
    }

    /// Of the origin's last admission of this very request to this version.
    pub(super) fn admission_age(&self, head: &Head) -> Option<Duration> {
        (self.engine().grants).age(self.fingerprint()?, head.strong_tag()?, self.now())
    }

    /// The origin has shown that it gives this version to this request, which it got at `asked`.
    pub(super) fn remember_admission(&self, head: &Head, asked: Timestamp) {
        if let Some((request, tag)) = self
            .fingerprint()
            .and_then(|it| Some((it, head.strong_tag()?)))
        {
            self.engine().grants.remember(request, tag, asked);
        }
    }

    /// Call it for every answer of the origin's.
    pub(super) fn doubt_admission(&self, status: StatusCode) {
        if self.directives.authorize && policy::ends_admission(status, &self.directives) {
            self.forget_admission();
        }
    }

    pub(super) fn forget_admission(&self) {
        if let Some(request) = self.fingerprint() {
            self.engine().grants.forget(request);
        }
    }

    /// The origin's path and query for a request whose key lacks its signature.
    pub(super) fn signed_origin_path(&self) -> String {
        let (unsigned, rule) = (self.origin_path(), self.rule());
        let (path, kept) = unsigned.split_once('?').unwrap_or((unsigned, ""));
        let parameters = self.request.uri.query().unwrap_or_default();
        // A signature may cover the parameters' order.
        if rule.query == Query::Keep {
            return format!("{path}?{parameters}");
        }
        let query = SignedQuery::new(parameters, &rule.signature_parameters);
        let all = (!kept.is_empty())
            .then_some(kept)
            .into_iter()
            .chain(query.signature());
        format!("{path}?{}", Vec::from_iter(all).join("&"))
    }
}
