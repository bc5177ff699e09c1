//! Requests to the origin, and the first look at its answers.

use std::time::{Duration, Instant};

use futures_util::future::LocalBoxFuture;
use http::header::{self, HeaderMap, HeaderValue};
use http::uri::PathAndQuery;
use http::{Method, Request, Response, StatusCode, Uri, Version};

use super::inbound::{CDN_LOOP, FORWARDED_FOR, FORWARDED_HOST, FORWARDED_PROTO};
use super::mirror;
use super::route::strips_cookies;
use crate::cache::{CacheError, CacheRequest, Fetcher};
use crate::origin::{Download, OriginError, Upload};
use crate::policy;
use crate::proxy::context::RequestContext;
use crate::proxy::digest;

/// Sends the client's request, as `adjust` leaves it. That is called again for a retry. The answer
/// comes without hop-by-hop headers, ready to be framed afresh.
pub async fn send(
    context: &RequestContext,
    mut upload: Upload,
    mut adjust: impl FnMut(&mut Request<Upload>),
) -> Result<Response<Download>, CacheError> {
    if context.settings().offline {
        return Err(CacheError::Offline);
    }
    let target = target(context)?;
    let mut is_get = false;
    let make = || {
        let mut request = forwarded(context, target.clone(), std::mem::take(&mut upload));
        if context.is_rewritten() {
            drop_conditions_and_range(request.headers_mut());
        }
        adjust(&mut request);
        is_get = request.method() == Method::GET;
        context.rule().request_headers.apply(request.headers_mut());
        if let Some(fleet) = context.engine().fleet.get() {
            fleet.stamp(request.headers_mut());
        }
        request
    };
    let started = Instant::now();
    let open = context.trace().open(started);
    let mut response = context.lane.client.send(make).await.map_err(|error| {
        context.cache().recorder.origin_failed(error.word());
        (context.lane.client.origin().health).failed(&error, context.now());
        if let (OriginError::Unlisted(host), Some(mirror)) = (&error, &context.route().mirror) {
            mirror.note_host(host.to_string());
        } else if error.status().is_server_error() {
            context.cache().warn(format_args!("{error}"));
        } else {
            tracing::debug!(route = context.route().name, "{error}");
        }
        CacheError::Origin(error)
    })?;
    note_answer(context, &response, started.elapsed());
    response.body_mut().time(open);
    let status = response.status();
    context.doubt_admission(status);
    // The client cannot tell these from larder's own.
    if matches!(status.as_u16(), 502..=504) {
        context
            .cache()
            .warn(format_args!("the origin answered {status}"));
    }
    if context.directives.is_refused_by(status) {
        context.cache().warn(format_args!(
            "the origin answered {status} to larder's own credentials, or hides a missing object"
        ));
    }
    if status != StatusCode::SWITCHING_PROTOCOLS {
        unframe(response.headers_mut());
    }
    if strips_cookies(context.rule(), &context.request.method, &context.hop)
        && !context.directives.bypass_cookie
        // A cookie from a registry's CDN would keep every private file out of the cache.
        || context.directives.authorize && context.route().mirror.is_some()
    {
        response.headers_mut().remove(header::SET_COOKIE);
    }
    if context.route().mirror.is_some() {
        mirror::adapt(context, &mut response);
        if is_get {
            digest::check_download(context, &mut response)?;
        }
    }
    Ok(response)
}

fn note_answer(context: &RequestContext, response: &Response<Download>, first_byte: Duration) {
    let (recorder, status) = (&context.cache().recorder, response.status());
    recorder.origin_answered(first_byte);
    if status.is_server_error() {
        recorder.origin_server_error();
    }
    (context.lane.client.origin().health).answered(status, || context.now());
    (context.trace()).answered(response.body().connect_time(), first_byte);
}

impl Fetcher for RequestContext {
    fn stopped_storing(&self, reason: policy::Reason) {
        self.trace().unstored.set(Some(reason));
    }

    fn request(&self) -> CacheRequest<'_> {
        self.for_cache()
    }

    fn is_origin_contended(&self) -> bool {
        self.lane.client.is_contended()
    }

    fn get(&self, fields: HeaderMap) -> LocalBoxFuture<'_, Result<Response<Download>, CacheError>> {
        Box::pin(read(self, Method::GET, move |headers| {
            headers.extend(fields.clone())
        }))
    }

    fn doubt(&self) {
        self.forget_admission();
    }
}

/// Asks for the object itself: the client's own conditions and range are answered here. `add` adds
/// the cache's.
pub fn read(
    context: &RequestContext,
    method: Method,
    mut add: impl FnMut(&mut HeaderMap),
) -> impl Future<Output = Result<Response<Download>, CacheError>> {
    send(context, Upload::Empty, move |request| {
        *request.method_mut() = method.clone();
        let headers = request.headers_mut();
        if context.directives.conditional || context.directives.range {
            drop_conditions_and_range(headers);
        }
        policy::normalise_request(headers);
        add(headers);
    })
}

pub fn drop_conditions_and_range(headers: &mut HeaderMap) {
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

fn target(context: &RequestContext) -> Result<Uri, CacheError> {
    let signed = (context.directives.signed).then(|| context.signed_origin_path());
    let path = signed.as_deref().unwrap_or(context.origin_path());
    mirror::file_url(context, path).unwrap_or_else(|| match context.request.uri.path_and_query() {
        Some(target) if target.as_str() == path => Ok(target.clone().into()),
        _ => (path.parse::<PathAndQuery>().map(Uri::from)).map_err(|_| CacheError::BadTarget),
    })
}

/// The client's request as the origin gets it.
fn forwarded(context: &RequestContext, target: Uri, upload: Upload) -> Request<Upload> {
    let is_last = spoils_connection(context, &upload);
    let mut request = Request::new(upload);
    *request.method_mut() = context.request.method.clone();
    *request.uri_mut() = target;

    let headers = request.headers_mut();
    *headers = context.proxy.scratch.headers();
    // Room for ours and for a range or validators, so that the map is built once.
    headers.reserve(context.request.headers.len() + 6);
    let host = context
        .public
        .as_ref()
        .map_or(&context.route().origin.host, |public| &public.host);
    headers.insert(header::HOST, host.clone());
    for (name, value) in context
        .request
        .headers
        .iter()
        .filter(|(name, _)| *name != header::HOST)
    {
        headers.append(name, value.clone());
    }
    if let Some(public) = &context.public {
        headers.insert(FORWARDED_HOST, public.host.clone());
        headers.insert(
            FORWARDED_PROTO,
            HeaderValue::from_static(if public.https { "https" } else { "http" }),
        );
    }
    headers.insert(FORWARDED_FOR, context.proxy.scratch.address(context.client));
    headers.append(CDN_LOOP, context.proxy.loop_token.clone());
    if context.config().via {
        headers.append(header::VIA, via(context));
    }
    if context.hop.accepts_trailers {
        headers.insert(header::TE, HeaderValue::from_static("trailers"));
        headers.insert(header::CONNECTION, HeaderValue::from_static("te"));
    }
    if is_last {
        headers.append(header::CONNECTION, HeaderValue::from_static("close"));
    }
    request
}

/// Whether the origin connection could not be trusted with another client's request afterwards.
fn spoils_connection(context: &RequestContext, upload: &Upload) -> bool {
    // An origin that leaves a body unread takes it for a request, and the next client gets the answer.
    matches!(upload, Upload::Stream(_))
        || (context.directives.credentials && policy::logs_in_connection(&context.request.headers))
}

pub fn via(context: &RequestContext) -> HeaderValue {
    let version = match context.request.version {
        Version::HTTP_10 => "1.0",
        Version::HTTP_2 => "2",
        _ => "1.1",
    };
    HeaderValue::try_from(format!("{version} {}", context.config().name))
        .expect("the config's name is a token")
}

fn unframe(headers: &mut HeaderMap) {
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    policy::strip_hop_by_hop(headers);
}
