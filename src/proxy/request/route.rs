//! Finds a request's route and rule, and names its key.

use std::cell::Cell;
use std::rc::Rc;

use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, header};

use super::inbound::{self, Hop, Peer, Sender};
use super::mirror;
use crate::config::{Route, RouteRule};
use crate::derive::Coding;
use crate::origin;
use crate::policy::{self, Query, RequestDirectives};
use crate::proxy::context::{Public, RequestContext};
use crate::proxy::error::ProxyError;
use crate::proxy::worker::Proxy;

pub fn route(
    proxy: &Rc<Proxy>,
    mut request: Parts,
    peer: &Peer,
) -> Result<RequestContext, ProxyError> {
    let lanes = proxy.lanes();
    let config = &lanes.setup.config;
    let target = target(&request, config.limits.url_size)?;
    let sender = Sender::read(&request, peer, config)?;
    let path = if target == "*" {
        "/"
    } else {
        request.uri.path()
    };
    let mut found = config.find(sender.host, path);
    let mut readdressed = None;
    if !config.mirrors.is_empty() {
        let usual = found.as_ref().map(|(route, _)| *route);
        readdressed = mirror::readdress(config, &request, sender.host, usual)?;
    }
    if let Some(mirror::Readdressed { route, target, .. }) = &readdressed {
        let path = target.split('?').next().unwrap_or_default();
        found = (config.rule_in(sender.host, route, path)).map(|rule| (*route, rule));
    }
    let (route, rule) = found.ok_or(ProxyError::NoRoute)?;
    let target = readdressed.as_ref().map_or(target, |it| &it.target);
    let mirrored = route.mirror.as_deref().zip(rule.row);
    let target = &*mirrored.map_or(target.into(), |(own, _)| mirror::respell(own, target));

    let public = (route.preserve_host && !sender.host.is_empty()).then(|| Public {
        host: HeaderValue::try_from(sender.host.to_ascii_lowercase())
            .expect("a checked host is a valid value"),
        https: sender.https,
    });
    let mut name = String::with_capacity(route.identity.len() + target.len() + 16);
    write_site(&mut name, route, public.as_ref());
    let path_start = name.len();
    let unsigned = (rule.policy.authorize && matches!(request.method, Method::GET | Method::HEAD))
        .then(|| policy::without_signature(target, &rule.signature_parameters))
        .flatten();
    write_origin_path(
        &mut name,
        route,
        &rule,
        &request.method,
        unsigned.as_deref().unwrap_or(target),
    );
    let signed = unsigned.is_some();
    let link_expiry = (request.uri.query()).and_then(|_| match signed {
        true => policy::signed_link_expiry(target),
        false => policy::link_expiry(&name[path_start..]),
    });
    // The flow turns such a write away, and says by which key.
    let is_denied_write =
        || !request.method.is_safe() && (rule.restrictions).refuses_method(&request);
    if let Some((own, row)) = mirrored {
        let is_guarded = |path: &str| config.is_guarded_otherwise(sender.host, route, &rule, path);
        mirror::admit(own, row, &request.method, &name[path_start..], is_guarded)?;
    }
    // Another host gets no credentials, and its links may be signed by parameters that the guard refuses.
    let is_elsewhere = || mirrored.is_some_and(|(own, _)| own.is_elsewhere(&name[path_start..]));
    if route.origin.credentials.is_some() && !is_denied_write() && !is_elsewhere() {
        origin::permits(
            &route.origin,
            // A mirror has admitted only reads and queries.
            mirrored.map_or(&request.method, |_| &Method::GET),
            &name[path_start..],
            route.origin_prefix(),
        )
        .map_err(ProxyError::Forbidden)?;
    }

    let (client, is_client_known, https) = (sender.address, sender.is_known, sender.https);
    let may_be_redirected = request.uri.query().is_some() && rule.query != Query::Keep
        || rule.restrictions.https_only && !https;
    let is_alias = rule.row.is_some_and(|row| row.alias.is_some());
    let host =
        (may_be_redirected || is_alias || !request.method.is_safe()).then(|| sender.host.into());
    let namespace = readdressed.as_ref().and_then(|it| it.namespace.clone());
    let mirror = mirrored.and_then(|(own, row)| mirror::client(own, row, &sender, namespace));
    let hop = inbound::clean(&mut request, &proxy.loop_token)?;
    let is_read = is_read(&request.method, &hop);
    let bypass_cookie = is_read && rule.cookies.apply(&mut request.headers);
    let strips_cookies = !bypass_cookie && strips_cookies(&rule, &request.method, &hop);
    drop_credentials(&mut request.headers, route, &rule, strips_cookies);
    let coding = (rule.compress && is_read && !rule.bypass && !bypass_cookie)
        .then(|| take_coding(&mut request.headers))
        .flatten();
    if let Some(row) = rule.row.filter(|_| is_read) {
        mirror::normalise(row, &mut request.headers);
    }
    let mut directives = RequestDirectives::read(&request.headers, &rule.policy);
    directives.bypass_cookie = bypass_cookie;
    directives.own_credentials = route.origin.credentials.is_some()
        || mirrored.is_some_and(|(own, _)| own.reach.gets_tokens);
    directives.only_if_cached |= rule.policy.offline;
    // Where a rule decides either header, the origin's answer does not depend on the client's site.
    directives.cors = directives.cors
        && !rule.request_headers.edits(&header::ORIGIN)
        && !rule
            .response_headers
            .edits(&header::ACCESS_CONTROL_ALLOW_ORIGIN);
    directives.link_expiry = link_expiry;
    directives.signed = signed;
    directives.credentials |= signed;
    let mut context = RequestContext {
        proxy: proxy.clone(),
        lane: lanes.by_route[route.index].clone(),
        disk: 0,
        rule_index: rule.index,
        directives,
        host,
        strictest_rule: rule.unlisted(),
        request,
        name,
        path_start,
        client,
        is_client_known,
        https,
        public,
        mirror,
        coding,
        hop,
        zero_copy: peer.zero_copy,
        is_internal: false,
        line: Cell::new(None),
        started: Cell::new(None),
        trace: Default::default(),
        key_hash: Cell::new(0),
    };
    context.place();
    Ok(context)
}

/// The best coding that the client takes. The origin is then asked for the plain body.
fn take_coding(headers: &mut HeaderMap) -> Option<Coding> {
    let accepted = policy::accepts_codings(headers, Coding::ALL.map(Into::into));
    headers.insert(
        header::ACCEPT_ENCODING,
        HeaderValue::from_static("identity"),
    );
    // A range is of the plain body, which is the same on every cache and at the origin.
    let coding = Coding::ALL
        .into_iter()
        .zip(accepted)
        .find(|(_, it)| *it == Some(true));
    coding
        .map(|(coding, _)| coding)
        .filter(|_| !headers.contains_key(header::RANGE))
}

fn target(request: &Parts, limit: usize) -> Result<&str, ProxyError> {
    if request.method == Method::CONNECT {
        return Err(ProxyError::Connect);
    }
    let target = request
        .uri
        .path_and_query()
        .map_or("", |target| target.as_str());
    match target.as_bytes() {
        bytes if bytes.len() > limit => Err(ProxyError::UrlTooLong(limit)),
        [b'/', ..] => Ok(target),
        [b'*'] if request.method == Method::OPTIONS => Ok(target),
        // An absolute target may have a query and no path.
        [b'?', ..] if request.uri.scheme().is_some() => Ok(target),
        _ => Err(ProxyError::BadRequest("the target is not a path")),
    }
}

/// Whatever the origin is told of host and scheme is in the key.
fn write_site(name: &mut String, route: &Route, public: Option<&Public>) {
    name.push_str(&route.identity);
    if let Some(public) = public {
        name.push_str(if public.https {
            " https://"
        } else {
            " http://"
        });
        name.push_str(public.host.to_str().unwrap_or_default());
    }
}

fn write_origin_path(
    name: &mut String,
    route: &Route,
    rule: &RouteRule,
    method: &Method,
    target: &str,
) {
    // Only a read has a key for the query to leave. A write keeps all that it said.
    let target = match *method {
        Method::GET | Method::HEAD => policy::apply_query(target, &rule.query),
        _ => target.into(),
    };
    let target = if target.is_empty() || target.starts_with('?') {
        format!("/{target}").into()
    } else {
        target
    };
    name.push_str(&route.origin_path(&target));
}

/// Only a read can be shared. A write or a WebSocket needs its session, and may start one.
fn is_read(method: &Method, hop: &Hop) -> bool {
    matches!(*method, Method::GET | Method::HEAD) && hop.upgrade.is_none()
}

pub(super) fn strips_cookies(rule: &RouteRule, method: &Method, hop: &Hop) -> bool {
    rule.strip_cookies && is_read(method, hop)
}

fn drop_credentials(
    headers: &mut HeaderMap,
    route: &Route,
    rule: &RouteRule,
    strips_cookies: bool,
) {
    let speaks_for_itself =
        route.origin.credentials.is_some() || route.mirror.is_some() && !rule.policy.authorize;
    if strips_cookies || speaks_for_itself {
        headers.remove(header::COOKIE);
    }
    if speaks_for_itself {
        let names: Vec<_> = headers
            .keys()
            .filter(|name| policy::is_credential(name))
            .cloned()
            .collect();
        for name in names {
            headers.remove(name);
        }
    }
}
