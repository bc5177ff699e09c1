//! What a request says of its sender and host, and how much of that to believe.

use std::cell::Cell;
use std::net::{IpAddr, Ipv6Addr};

use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::request::Parts;
use http::{Method, Version};

use crate::config::Config;
use crate::policy;
use crate::proxy::error::ProxyError;

pub const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
pub const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
pub const FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");
pub const CDN_LOOP: HeaderName = HeaderName::from_static("cdn-loop");

/// The other end of a connection.
#[derive(Clone, Copy)]
pub struct Peer {
    pub address: IpAddr,
    pub tls: bool,
    /// Body buffers reach the socket untouched, so they may be file views.
    pub zero_copy: bool,
    /// No earlier response waits for the client, so the next is taken as soon as it is ready.
    pub is_caught_up: bool,
}

/// What the client asked of this hop, in headers that are not forwarded as they came.
#[derive(Default)]
pub struct Hop {
    pub upgrade: Option<(HeaderValue, Cell<Option<hyper::upgrade::OnUpgrade>>)>,
    pub accepts_trailers: bool,
}

/// Who asks, and under which name.
pub struct Sender<'a> {
    pub address: IpAddr,
    /// False if that is the address of a proxy which could not name its client.
    pub is_known: bool,
    /// Empty only for HTTP/1.0 without `Host`.
    pub host: &'a str,
    pub https: bool,
}

impl<'a> Sender<'a> {
    pub fn read(
        request: &'a Parts,
        peer: &Peer,
        config: &Config,
    ) -> Result<Sender<'a>, ProxyError> {
        let (address, is_known) = walk_hops(&request.headers, peer, config);
        let mut sender = Sender {
            address,
            is_known,
            host: own_host(request)?,
            https: peer.tls,
        };
        if is_trusted(peer.address, config) {
            if let Some(host) = from_last(&request.headers, &FORWARDED_HOST).next() {
                sender.host = host;
            }
            if let Some(scheme) = from_last(&request.headers, &FORWARDED_PROTO).next() {
                sender.https = scheme.eq_ignore_ascii_case("https");
            }
        }
        if !is_host(sender.host.as_bytes()) {
            return Err(ProxyError::BadRequest("the host is not a valid name"));
        }
        Ok(sender)
    }
}

/// `name[:port]`, `[v6][:port]` or nothing. An origin may read any other spelling as a host whose
/// route it would miss here.
fn is_host(host: &[u8]) -> bool {
    let end = if let [b'[', rest @ ..] = host {
        let in_address = |byte: &&u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'.');
        let length = rest.iter().take_while(in_address).count();
        if length == 0 || rest.get(length) != Some(&b']') {
            return false;
        }
        length + 2
    } else {
        let mut last = b'.';
        let in_name = |&&byte: &&u8| match (std::mem::replace(&mut last, byte), byte) {
            (before, b'.') => before != b'.',
            _ => byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'),
        };
        host.iter().take_while(in_name).count()
    };
    match &host[end..] {
        [] => true,
        [b':', port @ ..] => end > 0 && !port.is_empty() && port.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

/// An absolute target's authority overrides `Host` (RFC 9112 3.2.2).
fn own_host(request: &Parts) -> Result<&str, ProxyError> {
    let mut lines = request.headers.get_all(header::HOST).iter();
    let line = lines.next();
    if lines.next().is_some() {
        return Err(ProxyError::BadRequest("more than one Host header"));
    }
    match (request.uri.authority(), line) {
        (Some(authority), _) => Ok(authority.as_str()),
        (None, Some(line)) => line
            .to_str()
            .map_err(|_| ProxyError::BadRequest("the host is not a valid name")),
        (None, None) if request.version == Version::HTTP_10 => Ok(""),
        (None, None) => Err(ProxyError::BadRequest("no Host header")),
    }
}

/// The nearest hop that is not one of our own proxies: anything further left is the client's word.
pub fn client_address(headers: &HeaderMap, peer: &Peer, config: &Config) -> IpAddr {
    walk_hops(headers, peer, config).0
}

/// That address, and false if the walk stopped at a hop that cannot be read, such as `unknown`.
fn walk_hops(headers: &HeaderMap, peer: &Peer, config: &Config) -> (IpAddr, bool) {
    let mut address = peer.address;
    if is_trusted(address, config) {
        for hop in from_last(headers, &FORWARDED_FOR).map(hop_address) {
            let Some(hop) = hop else {
                return (address, false);
            };
            address = hop.to_canonical();
            if !is_trusted(address, config) {
                break;
            }
        }
    }
    (address, true)
}

/// The client's address, or `None` if the request has come through a proxy that is not trusted or does not say
/// for whom. Such a proxy's own address would stand for all its clients.
pub fn proven_address(headers: &HeaderMap, peer: &Peer, config: &Config) -> Option<IpAddr> {
    let is_forwarded = (headers.keys()).any(|name| {
        name == header::VIA || name == CDN_LOOP || misleads_origin(name.as_str(), false)
    });
    let (address, is_known) = walk_hops(headers, peer, config);
    let names_client = is_known && headers.contains_key(FORWARDED_FOR);
    (!is_forwarded || is_trusted(peer.address, config) && names_client).then_some(address)
}

/// One item of `X-Forwarded-For`. No standard gives its form, and balancers add a port, brackets,
/// quotes or a zone, as in `192.0.2.1:4711` and `"[fe80::1%eth0]:4711"`.
fn hop_address(hop: &str) -> Option<IpAddr> {
    let bare = |text: &str| match text.split_once('%') {
        Some((address, _zone)) => address.parse::<Ipv6Addr>().ok().map(IpAddr::V6),
        None => text.parse().ok(),
    };
    let host = |text: &str| bare(unwrapped(text, '[', ']'));
    let hop = unwrapped(hop, '"', '"');
    host(hop).or_else(|| {
        let (address, port) = hop.rsplit_once(':')?;
        port.parse::<u16>().ok().and_then(|_| host(address))
    })
}

fn unwrapped(text: &str, open: char, close: char) -> &str {
    let inner = text
        .strip_prefix(open)
        .and_then(|it| it.strip_suffix(close));
    inner.unwrap_or(text)
}

fn is_trusted(address: IpAddr, config: &Config) -> bool {
    config
        .trusted_proxies
        .iter()
        .any(|network| network.contains(&address))
}

fn from_last<'a>(
    headers: &'a HeaderMap,
    name: &HeaderName,
) -> impl Iterator<Item = &'a str> + use<'a> {
    (headers.get_all(name).into_iter().rev())
        .flat_map(|line| line.as_bytes().rsplit(|&byte| byte == b','))
        .map(|item| str::from_utf8(item.trim_ascii()).unwrap_or("?"))
}

/// Removes all that must not reach the origin, and returns what was meant for this hop.
pub fn clean(request: &mut Parts, loop_token: &HeaderValue) -> Result<Hop, ProxyError> {
    let reads = request.method == Method::GET || request.method == Method::HEAD;
    let mut hop = Hop::default();
    let mut unwanted = Vec::new();
    for (name, value) in &request.headers {
        match name.as_str() {
            "te" => hop.accepts_trailers |= mentions(value, b"trailers"),
            // A tunnel for h2c would carry requests past every rule. Ignoring it is allowed.
            "upgrade" if !mentions(value, b"h2c") => {
                if let Some(upgrade) = request.extensions.remove() {
                    hop.upgrade = Some((value.clone(), Cell::new(Some(upgrade))));
                }
            }
            "cdn-loop" if mentions(value, loop_token.as_bytes()) => return Err(ProxyError::Loop),
            other if misleads_origin(other, reads) => unwanted.push(name.clone()),
            _ => {}
        }
    }
    for name in unwanted {
        request.headers.remove(name);
    }
    policy::strip_hop_by_hop(&mut request.headers);
    if request.version == Version::HTTP_2 {
        join_cookies(&mut request.headers);
    }
    Ok(hop)
}

fn mentions(list: &HeaderValue, item: &[u8]) -> bool {
    (list.as_bytes().split(|&byte| byte == b','))
        .any(|listed| listed.trim_ascii().eq_ignore_ascii_case(item))
}

/// Headers from which frameworks take the client, host, scheme, path or method. None is in the
/// key, so each would let one client choose what the next is served.
fn misleads_origin(name: &str, reads: bool) -> bool {
    // CGI-style servers read `_` as `-`.
    if name.as_bytes().contains(&b'_') {
        return misleads_origin(&name.replace('_', "-"), reads);
    }
    match name.strip_prefix("x-") {
        Some("http-method-override" | "http-method" | "method-override") => reads,
        Some(
            "real-ip"
            | "client-ip"
            | "cluster-client-ip"
            | "host"
            | "http-host-override"
            | "scheme"
            | "url-scheme"
            | "rewrite-url"
            | "script-name"
            | "envoy-original-path",
        ) => true,
        Some(rest) => rest.starts_with("forwarded") || rest.starts_with("original-"),
        None => matches!(
            name,
            "forwarded"
                | "proxy"
                | "client-ip"
                | "true-client-ip"
                | "fastly-client-ip"
                | "cf-connecting-ip"
                | "cf-visitor"
                | "cloudfront-forwarded-proto"
                | "front-end-https"
        ),
    }
}

/// HTTP/2 may split `Cookie`; HTTP/1.1 origins expect one line (RFC 9113 8.2.3).
fn join_cookies(headers: &mut HeaderMap) {
    if headers.get_all(header::COOKIE).iter().nth(1).is_none() {
        return;
    }
    let crumbs: Vec<&[u8]> = headers
        .get_all(header::COOKIE)
        .iter()
        .map(HeaderValue::as_bytes)
        .collect();
    if let Ok(joined) = HeaderValue::try_from(crumbs.join(&b"; "[..])) {
        headers.insert(header::COOKIE, joined);
    }
}
