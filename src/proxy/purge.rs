//! `PURGE` on the public port, as the plugins of content management systems send it.

use std::net::IpAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_TYPE};
use http::request::Parts;
use http::{HeaderValue, Method, StatusCode};
use tokio::time::timeout;

use super::engine::Setup;
use super::error::ProxyError;
use super::request::inbound::{self, Peer, Sender};
use super::response::body::Response;
use super::worker::Proxy;
use crate::config::Config;
use crate::fleet::Notice;
use crate::metrics::RequestLine;
use crate::policy::{Reason, TAG_HEADERS};

const DEADLINE: Duration = Duration::from_secs(300);

/// False for a `PURGE` that is the origin's business.
#[inline]
pub fn is_ours(method: &Method, setup: impl FnOnce() -> Arc<Setup>) -> bool {
    method.as_str() == "PURGE" && !setup().config.purge_from.is_empty()
}

/// `None` is a client that could be anyone.
pub fn refusal(config: &Config, client: Option<IpAddr>) -> Option<Reason> {
    (!client.is_some_and(|it| config.purge_from.contains(it))).then_some(Reason::PurgeDenied)
}

pub(super) async fn answer(
    proxy: Rc<Proxy>,
    request: Parts,
    peer: Peer,
    line: Option<RequestLine>,
) -> Response {
    let what = match read(&request, &peer, &proxy.setup().config) {
        Ok(what) => what,
        Err(error) => return proxy.refuse(&error, line, false),
    };
    let too_slow = |_| {
        let cause = "the purge is taking too long, and goes on".to_owned();
        Err(ProxyError::PurgeFailed(StatusCode::GATEWAY_TIMEOUT, cause))
    };
    let report = timeout(DEADLINE, proxy.engine.purges.submit(what)).await;
    let response = match report.unwrap_or_else(too_slow) {
        Ok(report) => {
            let mut response = http::Response::new(Bytes::from(report + "\n"));
            let fields = [
                (CONTENT_TYPE, "application/json"),
                (CACHE_CONTROL, "no-store"),
            ];
            let fields = fields.map(|(name, value)| (name, HeaderValue::from_static(value)));
            response.headers_mut().extend(fields);
            response
        }
        Err(error) => error.response(false),
    };
    proxy.log_unrouted(line, response.status(), None);
    response.map(Into::into)
}

fn read(request: &Parts, peer: &Peer, config: &Config) -> Result<Notice, ProxyError> {
    if refusal(
        config,
        inbound::proven_address(&request.headers, peer, config),
    )
    .is_some()
    {
        return Err(ProxyError::PurgeDenied);
    }
    let mut what = Notice::default();
    let lines = TAG_HEADERS
        .iter()
        .chain(&["xkey-purge"])
        .flat_map(|it| request.headers.get_all(*it));
    let mut has_tag_header = false;
    for line in lines {
        let line = str::from_utf8(line.as_bytes())
            .map_err(|_| ProxyError::BadRequest("a tag is not UTF-8"))?;
        let tags = line.split([',', ' ', '\t']).filter(|tag| !tag.is_empty());
        what.tags.extend(tags.map(str::to_owned));
        has_tag_header = true;
    }
    if has_tag_header {
        let empty = ProxyError::BadRequest("the tag header names no tag");
        return (!what.tags.is_empty()).then_some(what).ok_or(empty);
    }

    let sender = Sender::read(request, peer, config)?;
    let target = request.uri.path_and_query().map_or("/", |it| it.as_str());
    let url = match (sender.host, sender.https) {
        ("", _) => target.to_owned(),
        (host, true) => format!("https://{host}{target}"),
        (host, false) => format!("http://{host}{target}"),
    };
    if !target.starts_with(['/', '?']) {
        return Err(ProxyError::BadRequest("the target is not a path"));
    }
    // Plugins written for Varnish end a prefix in `.*`, and say so.
    let is_regex = (request.headers.get("x-purge-method"))
        .is_some_and(|it| it.as_bytes().eq_ignore_ascii_case(b"regex"));
    let is_literal = |text: &str| !text.contains(|mark| "()[]{}|\\^$+*".contains(mark));
    if is_regex && !target.strip_suffix('*').is_some_and(is_literal) {
        return Err(ProxyError::BadRequest(
            "the only regular expression that is read is a plain prefix and then `.*`",
        ));
    }
    match url
        .strip_suffix(".*")
        .filter(|_| is_regex)
        .or(url.strip_suffix('*'))
    {
        Some(prefix) => what.prefixes.push(prefix.to_owned()),
        None => what.urls.push(url),
    }
    Ok(what)
}
