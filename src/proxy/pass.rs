//! Sends a request to the origin as it came. The answer is not stored.

use std::rc::Rc;

use http::header::{self, HeaderValue};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::context::RequestContext;
use super::error::ProxyError;
use super::invalidation::UnsafeRequest;
use super::request::outbound;
use super::request::upload::TimedUpload;
use super::response::cache_status::CacheStatus;
use super::response::reply::Reply;
use crate::metrics::Limit;
use crate::origin::Upload;

pub(super) async fn pass(
    context: &Rc<RequestContext>,
    body: Option<Incoming>,
    status: CacheStatus,
) -> Reply {
    let (upload, fault) = body
        .map(|body| TimedUpload::new(body, context.config().limits.client_timeout))
        .unzip();
    let upload = upload.map_or(Upload::Empty, |it| Upload::Stream(it.boxed_unsync()));
    let ask_to_switch = |request: &mut http::Request<Upload>| {
        if let Some((protocol, _)) = &context.hop.upgrade {
            let headers = request.headers_mut();
            headers.insert(header::UPGRADE, protocol.clone());
            headers.append(header::CONNECTION, HeaderValue::from_static("upgrade"));
        }
    };
    let write = UnsafeRequest::of(context);
    let response = match outbound::send(context, upload, ask_to_switch).await {
        Ok(response) => response,
        Err(error) => {
            let error = (fault.and_then(|fault| fault.get().cloned())).unwrap_or(error.into());
            if matches!(error, ProxyError::SlowUpload) {
                context.proxy.recorder.refused(Limit::SlowClient);
            }
            return Reply::Failed(error, status);
        }
    };
    if let Some(write) = write {
        write.answered(response.status(), response.headers());
        if let Some(fleet) = context.engine().fleet.get() {
            Box::pin(fleet.publish_ahead_of(&context.request.headers)).await;
        }
    }
    Reply::Relay(response, status)
}
