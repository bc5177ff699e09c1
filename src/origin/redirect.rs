//! Following an origin's redirects to the hosts that its route allows.

use std::sync::Arc;

use http::header::{self, CACHE_CONTROL, HOST, LOCATION, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use url::{Position, Url};

use super::upstream::{Dialer, Upstream};
use super::{OriginError, SetupError, Upload, trust};
use crate::config::{self, HostPattern, OriginAddress};
use crate::policy::{CDN_CACHE_CONTROL, CacheControl, field_members, is_credential};

const MOST_HOPS: usize = 5;

/// The only headers that another host gets. An allowlist cannot let an unknown credential through.
static FORWARDED: [HeaderName; 11] = [
    header::ACCEPT,
    header::ACCEPT_ENCODING,
    header::ACCEPT_LANGUAGE,
    header::IF_MATCH,
    header::IF_MODIFIED_SINCE,
    header::IF_NONE_MATCH,
    header::IF_RANGE,
    header::IF_UNMODIFIED_SINCE,
    header::RANGE,
    header::USER_AGENT,
    HeaderName::from_static("cdn-loop"),
];

pub struct Redirects {
    allowed: Vec<HostPattern>,
    scheme: &'static str,
    dialer: Dialer,
}

impl Redirects {
    pub fn new(config: &config::OriginConfig, dialer: &Dialer) -> Result<Redirects, SetupError> {
        Ok(Redirects {
            allowed: config.follow_redirects.clone(),
            scheme: match config.addresses.first() {
                Some(OriginAddress::Tcp { https: true, .. }) => "https",
                _ => "http",
            },
            dialer: Dialer {
                tls: Some(trust::for_redirects(config.ca_file.as_deref())?),
                ..dialer.clone()
            },
        })
    }

    /// None for a request whose redirects are the client's to follow.
    pub fn chain(&self, request: &Request<Upload>) -> Option<RedirectChain> {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        if !is_read || !matches!(request.body(), Upload::Empty) {
            return None;
        }
        let headers = request.headers();
        let host = headers.get(HOST)?.to_str().ok()?;
        let forwarded = headers.iter().filter(|(name, _)| FORWARDED.contains(name));
        Some(RedirectChain {
            url: Url::parse(&format!("{}://{host}{}", self.scheme, request.uri())).ok()?,
            method: request.method().clone(),
            headers: (forwarded.map(|(name, value)| (name.clone(), value.clone()))).collect(),
            hops: 0,
            is_personal: (headers.keys()).any(|name| name == header::COOKIE || is_credential(name)),
            inherited: HeaderMap::new(),
        })
    }

    fn allows(&self, from: &Url, to: &Url) -> bool {
        let is_as_safe = to.scheme() == "https" || (to.scheme(), from.scheme()) == ("http", "http");
        let host = to.host_str().unwrap_or_default();
        is_as_safe
            && to.username().is_empty()
            && to.password().is_none()
            && self.allowed.iter().any(|pattern| pattern.matches(host))
    }

    pub fn upstream(&self, url: &Url) -> Arc<Upstream> {
        Upstream::new(OriginAddress::of(url).as_slice(), self.dialer.clone())
    }
}

/// One request's way through redirects.
pub struct RedirectChain {
    url: Url,
    method: Method,
    headers: HeaderMap,
    hops: usize,
    /// The client showed the origin a credential or a cookie.
    is_personal: bool,
    /// The redirects' own `Vary` and `private`, which the final response inherits.
    inherited: HeaderMap,
}

impl RedirectChain {
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// The request that `response` leads to, or None if it goes to the client as it is.
    pub fn next<B>(
        &mut self,
        redirects: &Redirects,
        response: &Response<B>,
    ) -> Result<Option<Request<Upload>>, OriginError> {
        let Some((url, request)) = self.step(redirects, response) else {
            return Ok(None);
        };
        self.url = url;
        self.hops += 1;
        if self.hops > MOST_HOPS {
            return Err(OriginError::Redirects);
        }
        for fields in response.headers().get_all(VARY) {
            self.inherited.append(VARY, fields.clone());
        }
        if is_private(response.headers()) {
            (self.inherited).insert(CACHE_CONTROL, HeaderValue::from_static("private"));
        }
        Ok(Some(request))
    }

    fn step<B>(
        &self,
        redirects: &Redirects,
        response: &Response<B>,
    ) -> Option<(Url, Request<Upload>)> {
        if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
            return None;
        }
        let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        let url = self.url.join(location).ok()?;
        if !redirects.allows(&self.url, &url) {
            return None;
        }
        let mut request = Request::builder()
            .method(&self.method)
            .uri(&url[Position::BeforePath..Position::AfterQuery])
            .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
            .body(Upload::Empty)
            .ok()?;
        request.headers_mut().extend(self.headers.clone());
        Some((url, request))
    }

    /// Adjusts the last host's headers for the URL that the client asked for. That host saw no
    /// credential, so its `public` does not mean that the origin would redirect everyone there.
    pub fn adjust_headers(self, headers: &mut HeaderMap) {
        if self.hops == 0 {
            return;
        }
        headers.remove(SET_COOKIE);
        if self.is_personal || self.inherited.contains_key(CACHE_CONTROL) {
            headers.remove(CDN_CACHE_CONTROL);
            let sharing = ["public", "s-maxage", "must-revalidate"];
            let kept: Vec<_> = field_members(headers, CACHE_CONTROL)
                .filter(|directive| !sharing.iter().any(|name| is_named(directive, name)))
                .collect();
            match HeaderValue::from_bytes(&kept.join(&b", "[..])) {
                Ok(value) if !value.is_empty() => headers.insert(CACHE_CONTROL, value),
                _ => headers.remove(CACHE_CONTROL),
            };
        }
        for (name, value) in &self.inherited {
            headers.append(name, value.clone());
        }
    }
}

fn is_private(headers: &HeaderMap) -> bool {
    let mut directives = CacheControl::default();
    for name in [CACHE_CONTROL, CDN_CACHE_CONTROL] {
        for line in headers.get_all(name) {
            directives.read(line.as_bytes());
        }
    }
    directives.private
}

fn is_named(directive: &[u8], name: &str) -> bool {
    let own = directive.split(|&byte| byte == b'=').next();
    own.is_some_and(|own| own.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}
