//! Following an origin's redirects to the hosts that its route allows.

use std::sync::Arc;

use http::header::{self, CACHE_CONTROL, HOST, LOCATION, SET_COOKIE, VARY};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use url::{Position, Url};

use super::upstream::{Dialer, Upstream};
use super::{OriginError, SetupError, Upload, trust};
use crate::config::{self, FileHost, HostPattern, OriginAddress};
use crate::mirror::Reach;
use crate::policy::{CDN_CACHE_CONTROL, CacheControl, field_members, is_secret};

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
    mirror: Option<Reach>,
    scheme: &'static str,
    dialer: Dialer,
}

/// Where a hop leads, which decides what its request may carry.
pub enum Destination {
    /// A path of a mirror's origin to which the route's credentials go.
    InScope,
    /// Elsewhere on that origin. It gets the client's headers, but not the route's credentials.
    Origin,
    /// It gets only the [`FORWARDED`] headers.
    OtherHost,
}

/// An extension of a response to which a redirect led.
#[derive(Clone)]
pub struct FinalUrl(pub Url);

impl Redirects {
    pub fn new(config: &config::OriginConfig, dialer: &Dialer) -> Result<Redirects, SetupError> {
        Ok(Redirects {
            allowed: config.follow_redirects.clone(),
            mirror: config.mirror.clone(),
            scheme: config.addresses[0].scheme(),
            dialer: Dialer {
                // A plain origin may never lead to HTTPS, and a bare machine has no authorities.
                tls: match trust::for_redirects(config.ca_file.as_deref()) {
                    Err(SetupError::Trust(_)) if config.mirror.is_some() => None,
                    tls => Some(tls?),
                },
                ..dialer.clone()
            },
        })
    }

    /// None for a request whose redirects are the client's to follow. A file's whole URL always has
    /// a chain, which leaves out any body: only the chain knows which host may get the credentials.
    pub fn chain(&self, request: &Request<Upload>) -> Option<RedirectChain> {
        let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
        let (headers, target) = (request.headers(), request.uri());
        let url = match target.authority() {
            Some(_) => target.to_string(),
            None if !is_read || !matches!(request.body(), Upload::Empty) => return None,
            None => format!(
                "{}://{}{target}",
                self.scheme,
                headers.get(HOST)?.to_str().ok()?
            ),
        };
        Some(RedirectChain {
            url: Url::parse(&url).ok()?,
            method: request.method().clone(),
            headers: headers.clone(),
            hops: 0,
            is_personal: headers.keys().any(is_secret),
            inherited: HeaderMap::new(),
            kept: HeaderMap::new(),
        })
    }

    fn allows(&self, from: &str, to: &Url) -> bool {
        let is_as_safe = to.scheme() == "https" || (to.scheme(), from) == ("http", "http");
        let host = to.host_str().unwrap_or_default();
        is_as_safe
            && to.username().is_empty()
            && to.password().is_none()
            && (self.allowed.iter().any(|pattern| pattern.matches(host))
                || self.mirror.as_ref().is_some_and(|it| it.lists(to)))
    }

    pub fn is_origin(&self, url: &Url) -> bool {
        self.mirror.as_ref().is_some_and(|it| it.is_origin(url))
    }

    /// The request for a token, if the origin's challenge names a service that may be asked.
    pub fn token_request(
        &self,
        service: &Url,
        login: Option<&HeaderValue>,
    ) -> Result<Request<Upload>, OriginError> {
        if (self.scheme, service.scheme()) == ("https", "http") {
            return Err(OriginError::Malformed(
                "its token service has no HTTPS".into(),
            ));
        }
        if !self.allows(self.scheme, service) {
            return Err(OriginError::Unlisted(FileHost::name_of(service).into()));
        }
        let mut request = request_to(service, &Method::GET)?;
        (request.headers_mut()).extend(login.map(|it| (header::AUTHORIZATION, it.clone())));
        Ok(request)
    }

    pub fn upstream(&self, url: &Url) -> Arc<Upstream> {
        Upstream::new(OriginAddress::of(url).as_slice(), self.dialer.clone())
    }
}

fn request_to(url: &Url, method: &Method) -> Result<Request<Upload>, OriginError> {
    Request::builder()
        .method(method)
        .uri(&url[Position::BeforePath..Position::AfterQuery])
        .header(HOST, &url[Position::BeforeHost..Position::AfterPort])
        .body(Upload::Empty)
        .map_err(|_| OriginError::Malformed("it names a URL that cannot be asked for".into()))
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
    /// The redirects' fields that a mirror's clients need, in place of the final response's.
    kept: HeaderMap,
}

impl RedirectChain {
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Moves on to where `response` leads. False if it goes to the client as it is.
    pub fn follow<B>(
        &mut self,
        redirects: &Redirects,
        response: &Response<B>,
    ) -> Result<bool, OriginError> {
        let Some(url) = self.target(redirects, response) else {
            return Ok(false);
        };
        self.url = url;
        self.hops += 1;
        if self.hops > MOST_HOPS {
            return Err(OriginError::Redirects);
        }
        let headers = response.headers();
        for fields in headers.get_all(VARY) {
            self.inherited.append(VARY, fields.clone());
        }
        // To a mirror that sends no client's credentials, `private` guards only the signed link.
        if is_private(headers) && (self.is_personal || redirects.mirror.is_none()) {
            (self.inherited).insert(CACHE_CONTROL, HeaderValue::from_static("private"));
        }
        for &name in redirects.mirror.iter().flat_map(|it| it.kept_headers) {
            if let Some(value) = headers.get(name) {
                self.kept.entry(name).or_insert_with(|| value.clone());
            }
        }
        Ok(true)
    }

    fn target<B>(&self, redirects: &Redirects, response: &Response<B>) -> Option<Url> {
        if !matches!(response.status().as_u16(), 301..=303 | 307 | 308) {
            return None;
        }
        let location = str::from_utf8(response.headers().get(LOCATION)?.as_bytes()).ok()?;
        let url = self.url.join(location).ok()?;
        (redirects.allows(self.url.scheme(), &url) && request_to(&url, &self.method).is_ok())
            .then_some(url)
    }

    /// The request for where it has come to.
    pub fn request(
        &self,
        redirects: &Redirects,
    ) -> Result<(Request<Upload>, Destination), OriginError> {
        let destination = match &redirects.mirror {
            Some(mirror) if mirror.is_in_scope(&self.url) => Destination::InScope,
            Some(mirror) if mirror.is_origin(&self.url) => Destination::Origin,
            _ => Destination::OtherHost,
        };
        let mut request = request_to(&self.url, &self.method)?;
        let is_told = |name: &HeaderName| match destination {
            Destination::OtherHost => FORWARDED.contains(name),
            _ => name != HOST,
        };
        for (name, value) in self.headers.iter().filter(|(name, _)| is_told(name)) {
            request.headers_mut().append(name, value.clone());
        }
        Ok((request, destination))
    }

    /// Adjusts the last host's headers for the URL that the client asked for. That host saw no
    /// credential, so its `public` does not mean that the origin would redirect everyone there.
    pub fn adjust<B>(self, response: &mut Response<B>) {
        if self.hops == 0 {
            return;
        }
        response.extensions_mut().insert(FinalUrl(self.url));
        let headers = response.headers_mut();
        headers.extend(self.kept);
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
    let says_so = |name| CacheControl::of(headers.get_all(name)).private;
    says_so(CACHE_CONTROL) || says_so(CDN_CACHE_CONTROL)
}

fn is_named(directive: &[u8], name: &str) -> bool {
    let own = directive.split(|&byte| byte == b'=').next();
    own.is_some_and(|own| own.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
}
