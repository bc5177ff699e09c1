//! What a mirror changes in a request on its way in, and in the origin's answer on its way back.

use std::borrow::Cow;

use http::header::{self, HeaderMap, HeaderValue};
use http::request::Parts;
use http::{Method, Response, StatusCode, Uri, Version};

use super::inbound::Sender;
use crate::cache::{CacheError, Content, Representation, local_response};
use crate::config::{Config, HostPattern, Route};
use crate::mirror::{Location, Mirror, Row};
use crate::origin::{FinalUrl, Forbidden};
use crate::policy::{self, Head};
use crate::proxy::context::{MirrorClient, RequestContext};
use crate::proxy::error::ProxyError;

const PING: &str = "/v2/";

/// A request for a mirror that its host and path alone would not lead to.
pub struct Readdressed<'a> {
    pub route: &'a Route,
    pub target: String,
    pub namespace: Option<HeaderValue>,
}

/// By containerd's `ns`, by the origin's own URL as a proxy gets it, or as a registry's version check.
pub fn readdress<'a>(
    config: &'a Config,
    request: &Parts,
    host: &str,
    usual: Option<&Route>,
) -> Result<Option<Readdressed<'a>>, ProxyError> {
    let (uri, path) = (&request.uri, request.uri.path());
    let mirrors = || {
        (config.mirrors.iter())
            .filter_map(|&at| Some((&config.routes[at], config.routes[at].mirror.as_deref()?)))
    };
    let is_registry = |route: &Route| {
        route
            .mirror
            .as_ref()
            .is_some_and(|it| it.table().is_registry)
    };
    let to = |route, target, namespace| {
        Ok(Some(Readdressed {
            route,
            target,
            namespace,
        }))
    };
    let parameters = || uri.query().unwrap_or_default().split('&');

    if let Some(namespace) = parameters().find_map(|it| it.strip_prefix("ns="))
        && usual.map_or(path.starts_with(PING), is_registry)
    {
        let namespace = percent_encoding::percent_decode_str(namespace).decode_utf8_lossy();
        let rest = Vec::from_iter(parameters().filter(|it| !it.starts_with("ns="))).join("&");
        let target = [path, if rest.is_empty() { "" } else { "?" }, &rest].concat();
        let is_under = |route: &Route| path.starts_with(&route.path);
        let registries = || mirrors().filter(|(route, _)| is_registry(route) && is_under(route));
        let route = (registries()
            .filter(|(route, _)| names(route, &namespace))
            .max_by_key(|(route, _)| route.path.len()))
        .or_else(|| registries().find(|(_, mirror)| mirror.reach.base.authority() == namespace))
        .or_else(|| {
            let mut below = registries().filter(|(_, mirror)| is_below(mirror, &namespace));
            below.next().filter(|_| below.next().is_none())
        });
        return match route {
            Some((route, _)) => to(route, target, HeaderValue::from_str(&namespace).ok()),
            None => Err(ProxyError::Misdirected(
                namespace.escape_default().to_string(),
            )),
        };
    }
    if request.version != Version::HTTP_2
        && let Some(authority) = uri.authority()
        && !usual.is_some_and(|route| names(route, host))
    {
        let url = url::Url::parse(&uri.to_string()).ok();
        let target = uri.path_and_query().map_or("/", |it| it.as_str());
        let reached = mirrors()
            .filter(|(_, mirror)| {
                url.as_ref()
                    .is_some_and(|url| mirror.reach.is_origin(&mirror.reach.upgraded(url)))
            })
            .find_map(|(route, _)| Some((route, route.client_path(target)?)));
        return match (reached, usual.and_then(|route| route.mirror.as_ref())) {
            (Some((route, target)), _) => to(route, target.into_owned(), None),
            (None, Some(mirror)) if !url.is_some_and(|url| mirror.reach.is_origin(&url)) => {
                Err(ProxyError::Misdirected(authority.host().to_owned()))
            }
            (None, _) => Ok(None),
        };
    }
    if path == PING && !usual.is_some_and(is_registry) {
        let serves_host = |route: &Route| route.hosts.is_empty() || names(route, host);
        let below = mirrors().find(|(route, _)| {
            is_registry(route) && route.path.starts_with(PING) && serves_host(route)
        });
        return Ok(below.map(|(route, mirror)| Readdressed {
            route,
            target: mirror.path.clone(),
            namespace: None,
        }));
    }
    Ok(None)
}

fn names(route: &Route, host: &str) -> bool {
    route.hosts.iter().any(|it| it.matches(host))
}

/// A registry's name may be the parent of its server's, as `example.org` is of `registry.example.org`.
fn is_below(mirror: &Mirror, namespace: &str) -> bool {
    namespace.contains('.')
        && HostPattern::Below(format!(".{namespace}")).matches(mirror.reach.base.authority())
}

/// The target in the spelling that is stored and sent. A signed one keeps its own.
pub fn respell<'a>(mirror: &Mirror, target: &'a str) -> Cow<'a, str> {
    let (path, query) = target.split_at(target.find('?').unwrap_or(target.len()));
    let canonical = mirror.canonical(path);
    match mirror.for_origin(&canonical) {
        spelled if spelled == path || policy::link_expiry(target).is_some() => target.into(),
        spelled => [&spelled, query].concat().into(),
    }
}

/// Refuses writes, files on hosts that are not listed, and links to a path of the origin that
/// `is_guarded` by another rule.
pub fn admit(
    mirror: &Mirror,
    row: &Row,
    method: &Method,
    origin_path: &str,
    is_guarded: impl FnOnce(&str) -> bool,
) -> Result<(), ProxyError> {
    let is_read = matches!(*method, Method::GET | Method::HEAD);
    if !(is_read || row.is_query && method == Method::POST) {
        return Err(ProxyError::Forbidden(Forbidden::Method));
    }
    match mirror.locate(mirror.rest(origin_path)) {
        _ if row.is_refused => Err(ProxyError::Forbidden(Forbidden::NoPackage)),
        Location::FileHost(url) if mirror.reach.is_origin(&url) && is_guarded(url.path()) => Err(
            ProxyError::BadRequest("that file has a path of its own here, under another rule"),
        ),
        Location::Origin | Location::FileHost(_) => Ok(()),
        Location::Unlisted(host) => Err(ProxyError::Unlisted(host)),
        Location::Malformed => Err(ProxyError::BadRequest(
            "the path names no file on a file host",
        )),
    }
}

pub fn client(
    mirror: &Mirror,
    row: &Row,
    sender: &Sender,
    namespace: Option<HeaderValue>,
) -> Option<Box<MirrorClient>> {
    let has_links = row.links.is_some() || row.has_pages;
    (has_links || namespace.is_some()).then(|| {
        Box::new(MirrorClient {
            base: mirror.base(sender.https, sender.host),
            namespace,
            is_aliased: false,
        })
    })
}

/// Leaves nothing by which two clients of one form would be given different copies.
pub fn normalise(row: &Row, headers: &mut HeaderMap) {
    let form = row
        .form
        .map_or(HeaderValue::from_static("*/*"), |form| form(headers));
    headers.insert(header::ACCEPT, form);
    let takes_gzip = row.links.is_some_and(|links| {
        // An index that is rewritten is decoded anyway.
        !links.is_packed()
            && (!links.is_rare || policy::accepts_codings(headers, ["gzip"]) == [Some(true)])
    });
    let coding = if takes_gzip { "gzip" } else { "identity" };
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static(coding));
    headers.remove(header::ACCEPT_LANGUAGE);
}

/// The whole URL, if the request is for one of the mirror's file hosts.
pub fn file_url(context: &RequestContext, origin_path: &str) -> Option<Result<Uri, CacheError>> {
    let (mirror, ..) = context.mirrored()?;
    match mirror.locate(mirror.rest(origin_path)) {
        Location::FileHost(url) => Some(url.as_str().parse().map_err(|_| CacheError::BadTarget)),
        _ => None,
    }
}

/// Whether it only asks if a service is there, which larder can say itself.
pub fn is_answered_here(context: &RequestContext) -> bool {
    context.mirrored().is_some_and(|(mirror, row, rest)| {
        row.is_probe && (mirror.reach.gets_tokens || mirror.locate(rest) != Location::Origin)
    })
}

/// That answer.
pub fn present(context: &RequestContext) -> Representation {
    let (request, mut fields) = (context.for_cache(), HeaderMap::new());
    fields.insert(
        header::CONTENT_TYPE,
        HeaderValue::from_static("application/json"),
    );
    // Docker takes a registry without it for one of the first version.
    fields.insert(
        "docker-distribution-api-version",
        HeaderValue::from_static("registry/2.0"),
    );
    let head = Head::new(
        StatusCode::OK,
        fields,
        request.directives,
        request.now(),
        request.now(),
    );
    local_response(request, head, Content::Bytes("{}".into())).into()
}

pub fn adapt<B>(context: &RequestContext, response: &mut Response<B>) {
    let Some((mirror, row, rest)) = context.mirrored() else {
        return;
    };
    let (status, moved) = (
        response.status(),
        response.extensions_mut().remove::<FinalUrl>(),
    );
    let headers = response.headers_mut();
    for &name in row.dropped_headers {
        headers.remove(name);
    }
    if row.form.is_some() {
        policy::add_vary(headers, header::ACCEPT);
    }
    if row.links.is_some() {
        // Its relative links are read against this. A query may hold a signature.
        headers.remove(header::CONTENT_LOCATION);
        let place = moved
            .as_ref()
            .and_then(|it| it.0[..url::Position::AfterPath].parse().ok());
        headers.extend(place.map(|place: HeaderValue| (header::CONTENT_LOCATION, place)));
    }
    let unfollowed = (headers
        .get(header::LOCATION)
        .filter(|_| status.is_redirection()))
    .and_then(|it| {
        moved
            .map_or_else(|| mirror.source_of(rest), |it| it.0)
            .join(it.to_str().ok()?)
            .ok()
    });
    // The client will now ask that server itself.
    let unserved = ((mirror.table().names_host)(rest)
        .filter(|_| row.is_probe && status == StatusCode::NOT_FOUND))
    .and_then(|named| format!("https://{named}").parse().ok());
    if let Some(url) = unfollowed.or(unserved) {
        mirror.note_unlisted(&url);
    }
}
