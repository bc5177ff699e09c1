//! Sends a request to the origin as it came. The answer is not stored.

use std::rc::Rc;
use std::time::Duration;

use http::Method;
use http::header::{self, HeaderValue};
use hyper::body::Incoming;
use tokio::time::{sleep, timeout};

use super::context::RequestContext;
use super::error::ProxyError;
use super::invalidation::UnsafeRequest;
use super::request::upload::TimedUpload;
use super::request::{buffered_upload, outbound};
use super::response::cache_status::CacheStatus;
use super::response::reply::Reply;
use crate::origin::Upload;

/// Under a `stale_after` of zero too, a healthy origin gets to answer a query.
const LEAST_QUERY_WAIT: Duration = Duration::from_secs(1);

pub(super) async fn pass(
    context: &Rc<RequestContext>,
    body: Option<Incoming>,
    status: CacheStatus,
) -> Reply {
    let (rule, patience) = (context.rule(), context.config().limits.client_timeout);
    let (upload, fault) = body
        .map(|body| TimedUpload::new(body, patience, rule.restrictions.max_upload))
        .unzip();
    let failed = |error: ProxyError| {
        let error = (fault.as_ref().and_then(|fault| fault.get().cloned())).unwrap_or(error);
        if matches!(
            error,
            ProxyError::SlowUpload | ProxyError::UploadTooLarge(_)
        ) {
            context.proxy.recorder.refused(error.limit());
        }
        Reply::Failed(error, status)
    };
    let upload = match upload {
        None => Upload::Empty,
        Some(upload) if !rule.buffer_uploads => Upload::Stream(Box::pin(upload)),
        Some(upload) => match Box::pin(buffered_upload::take(upload, context.cache())).await {
            Ok(whole) => Upload::Stream(Box::pin(whole)),
            Err(_) => return failed(ProxyError::CutUpload),
        },
    };
    let adjust = |request: &mut http::Request<Upload>| {
        if rule.buffer_uploads {
            // The client has had its 100 from us.
            request.headers_mut().remove(header::EXPECT);
        }
        if let Some((protocol, _)) = &context.hop.upgrade {
            let headers = request.headers_mut();
            headers.insert(header::UPGRADE, protocol.clone());
            headers.append(header::CONNECTION, HeaderValue::from_static("upgrade"));
        }
    };
    let write = UnsafeRequest::of(context);
    let response = match outbound::send(context, upload, adjust).await {
        Ok(response) => response,
        Err(error) => return failed(error.into()),
    };
    if let Some(write) = write {
        write.answered(response.status(), response.headers());
        if let Some(fleet) = context.engine().fleet.get() {
            Box::pin(fleet.publish_ahead_of(&context.request.headers)).await;
        }
    }
    Reply::Relay(response, status)
}

/// A mirror's query may take long at a healthy origin, so only an unanswered read shows that it hangs.
pub(super) async fn until_origin_hangs(context: &RequestContext) {
    let patience = context.settings().stale_after.max(LEAST_QUERY_WAIT);
    let is_silent = || context.lane.client.silence() >= patience;
    sleep(patience).await;
    // `npm ci` reads no index, so there may be no read but this one. Any status will do.
    let probe = outbound::read(context, Method::HEAD, |_| {});
    if is_silent() || timeout(patience, probe).await.is_err() {
        return;
    }
    while !is_silent() {
        sleep(patience).await;
    }
}
