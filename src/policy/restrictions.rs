//! Which requests a rule turns away: `allow`, `deny`, `https_only`, `methods` and `max_upload`.

use std::net::IpAddr;
use std::sync::Arc;

use http::Method;
use http::request::Parts;
use url::form_urlencoded;

use super::syntax::content_length;
use super::{Networks, Reason};

/// Frameworks take a POST's method from these.
const METHOD_OVERRIDES: [&str; 3] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
];

/// The default turns nobody away.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Restrictions {
    /// All who are outside `allow`.
    pub not_allowed: Networks,
    pub denied: Networks,
    pub https_only: bool,
    pub methods: Option<Arc<[Method]>>,
    pub max_upload: Option<u64>,
}

impl Restrictions {
    #[inline]
    pub fn refusal(
        &self,
        request: &Parts,
        client: IpAddr,
        is_client_known: bool,
        https: bool,
    ) -> Option<Reason> {
        let is_in = |networks: &Networks| !networks.is_empty() && networks.contains(client);
        let may_be_outsider = !is_client_known && !self.not_allowed.is_empty();
        if may_be_outsider || is_in(&self.not_allowed) || is_in(&self.denied) {
            Some(Reason::AddressDenied)
        } else if self.https_only && !https {
            Some(Reason::HttpsOnly)
        } else if self.refuses_method(request) {
            Some(Reason::MethodDenied)
        } else {
            let limit = self.max_upload?;
            (content_length(&request.headers)? > limit).then_some(Reason::UploadTooLarge)
        }
    }

    pub fn refuses_method(&self, request: &Parts) -> bool {
        let Some(listed) = &self.methods else {
            return false;
        };
        let is_listed = |name: &[u8]| {
            (listed.iter()).any(|it| it.as_str().as_bytes().eq_ignore_ascii_case(name))
        };
        let overrides_with_unlisted = || {
            request.headers.iter().any(|(name, value)| {
                // CGI-style servers read `_` as `-`.
                METHOD_OVERRIDES.contains(&&*name.as_str().replace('_', "-"))
                    && !is_listed(value.as_bytes())
            })
        };
        let query_names_unlisted = || {
            let parts = request.uri.query().unwrap_or_default().split(';');
            // PHP reads a dot in a name as `_`.
            (parts.flat_map(|it| form_urlencoded::parse(it.as_bytes()))).any(|(name, value)| {
                name.trim_start()
                    .replace('.', "_")
                    .eq_ignore_ascii_case("_method")
                    && !is_listed(value.as_bytes())
            })
        };
        !listed.contains(&request.method)
            || !matches!(request.method, Method::GET | Method::HEAD)
                && (overrides_with_unlisted() || query_names_unlisted())
    }

    /// Turns away whatever either does.
    pub fn stricter(&self, other: &Restrictions) -> Restrictions {
        Restrictions {
            not_allowed: self.not_allowed.union(&other.not_allowed),
            denied: self.denied.union(&other.denied),
            https_only: self.https_only || other.https_only,
            methods: match (&self.methods, &other.methods) {
                (Some(one), Some(other)) => {
                    Some((one.iter().filter(|it| other.contains(it)).cloned()).collect())
                }
                (one, other) => one.clone().or(other.clone()),
            },
            max_upload: self.max_upload.into_iter().chain(other.max_upload).min(),
        }
    }
}
