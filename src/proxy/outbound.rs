//! Requests to the origin, and the first look at its answers.

use std::time::Instant;

use http::header::{self, HeaderMap, HeaderValue};
use http::uri::PathAndQuery;
use http::{Method, Request, Response, StatusCode, Version};

use super::failure::Failure;
use super::inbound::{CDN_LOOP, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO};
use super::route::strips_cookies;
use super::visit::Visit;
use crate::origin::{Download, Upload};
use crate::policy;

/// Sends the client's request, as `adjust` leaves it. That is called again for a retry. The answer
/// comes without hop-by-hop headers, ready to be framed afresh.
pub(super) async fn send(
    visit: &Visit,
    mut upload: Upload,
    mut adjust: impl FnMut(&mut Request<Upload>),
) -> Result<Response<Download>, Failure> {
    let target = target(visit)?;
    let make = || {
        let mut request = forwarded(visit, target.clone(), std::mem::take(&mut upload));
        adjust(&mut request);
        visit.rule().request_headers.apply(request.headers_mut());
        if let Some(fleet) = visit.engine().fleet.get() {
            fleet.stamp(request.headers_mut());
        }
        request
    };
    let started = Instant::now();
    let mut response = visit.lane.client.send(make).await.map_err(|error| {
        visit.lane.recorder.origin_failed(error.word());
        if error.status().is_server_error() {
            visit.lane.warn(format_args!("{error}"));
        } else {
            tracing::debug!(route = visit.route().name, "{error}");
        }
        Failure::Origin(error)
    })?;
    visit.lane.recorder.origin_answered(started.elapsed());
    let status = response.status();
    // The client cannot tell these from larder's own.
    if matches!(status.as_u16(), 502..=504) {
        visit
            .lane
            .warn(format_args!("the origin answered {status}"));
    }
    if status != StatusCode::SWITCHING_PROTOCOLS {
        unframe(response.headers_mut());
    }
    if strips_cookies(visit.rule(), &visit.request.method, &visit.hop) {
        response.headers_mut().remove(header::SET_COOKIE);
    }
    Ok(response)
}

/// Sends a GET for the object itself: the client's own conditions and range are answered here.
/// `add` adds the cache's.
pub(super) fn get(
    visit: &Visit,
    add: impl FnMut(&mut HeaderMap),
) -> impl Future<Output = Result<Response<Download>, Failure>> {
    read(visit, Method::GET, add)
}

pub(super) fn head(visit: &Visit) -> impl Future<Output = Result<Response<Download>, Failure>> {
    read(visit, Method::HEAD, |_| {})
}

fn read(
    visit: &Visit,
    method: Method,
    mut add: impl FnMut(&mut HeaderMap),
) -> impl Future<Output = Result<Response<Download>, Failure>> {
    send(visit, Upload::Empty, move |request| {
        *request.method_mut() = method.clone();
        let headers = request.headers_mut();
        if visit.asked.conditional || visit.asked.range {
            drop_conditions_and_range(headers);
        }
        policy::normalise_request(headers);
        add(headers);
    })
}

pub(super) fn drop_conditions_and_range(headers: &mut HeaderMap) {
    for name in [
        header::IF_MATCH,
        header::IF_NONE_MATCH,
        header::IF_MODIFIED_SINCE,
        header::IF_UNMODIFIED_SINCE,
        header::IF_RANGE,
        header::RANGE,
    ] {
        headers.remove(name);
    }
}

fn target(visit: &Visit) -> Result<PathAndQuery, Failure> {
    match visit.request.uri.path_and_query() {
        Some(target) if target.as_str() == visit.origin_path() => Ok(target.clone()),
        _ => (visit.origin_path().parse())
            .map_err(|_| Failure::BadRequest("the rewritten target is not valid")),
    }
}

/// The client's request as the origin gets it.
fn forwarded(visit: &Visit, target: PathAndQuery, upload: Upload) -> Request<Upload> {
    let is_last = spoils_connection(visit, &upload);
    let mut request = Request::new(upload);
    *request.method_mut() = visit.request.method.clone();
    *request.uri_mut() = target.into();

    let headers = request.headers_mut();
    *headers = visit.proxy.scratch.headers();
    // Room for ours and for a range or validators, so that the map is built once.
    headers.reserve(visit.request.headers.len() + 6);
    let host = visit
        .public
        .as_ref()
        .map_or(&visit.route().origin.host, |public| &public.host);
    headers.insert(header::HOST, host.clone());
    for (name, value) in visit
        .request
        .headers
        .iter()
        .filter(|(name, _)| *name != header::HOST)
    {
        headers.append(name, value.clone());
    }
    if let Some(public) = &visit.public {
        headers.insert(FORWARDED_HOST, public.host.clone());
        headers.insert(
            FORWARDED_PROTO,
            HeaderValue::from_static(if public.https { "https" } else { "http" }),
        );
    }
    headers.insert(FORWARDED_FOR, visit.proxy.scratch.address(visit.client));
    headers.append(CDN_LOOP, visit.proxy.loop_token.clone());
    if visit.config().via {
        headers.append(header::VIA, via(visit));
    }
    if visit.hop.accepts_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
        headers.insert(header::CONNECTION, HeaderValue::from_static("te"));
    }
    if is_last {
        headers.append(header::CONNECTION, HeaderValue::from_static("close"));
    }
    request
}

/// Whether the origin connection could not be trusted with another client's request afterwards.
fn spoils_connection(visit: &Visit, upload: &Upload) -> bool {
    // An origin that leaves a body unread takes it for a request, and the next client gets the answer.
    matches!(upload, Upload::Stream(_))
        || (visit.asked.credentials && policy::logs_in_connection(&visit.request.headers))
}

pub(super) fn via(visit: &Visit) -> HeaderValue {
    let version = match visit.request.version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_2 => "2",
        _ => "1.1",
    };
    HeaderValue::try_from(format!("{version} {}", visit.config().name))
        .expect("the config's name is a token")
}

fn unframe(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    policy::strip_hop_by_hop(headers);
}
