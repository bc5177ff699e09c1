//! Requests that go to the origin as they came, and whose answers are not stored.

use std::rc::Rc;

use http::header::{self, HeaderValue};
use http::{Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::failure::Failure;
use super::invalidation::Write;
use super::note::{Forward, Note};
use super::upload::TimedUpload;
use super::visit::Visit;
use super::{Response, outbound, respond, tunnel};
use crate::metrics::{Limit, Outcome};
use crate::origin::{Download, Upload};
use crate::policy::Reason;

/// Why the cache has no part in this request, if it has none.
pub(super) fn reason(visit: &Visit, has_body: bool) -> Option<Reason> {
    if !matches!(visit.request.method, Method::GET | Method::HEAD) {
        Some(Reason::Method)
    } else if visit.hop.upgrade.is_some() {
        Some(Reason::Upgrade)
    } else if has_body {
        Some(Reason::RequestBody)
    } else {
        visit.rule().bypass.then_some(Reason::Bypass)
    }
}

pub(super) async fn pass(visit: Rc<Visit>, body: Option<Incoming>, reason: Reason) -> Response {
    let forward = if reason == Reason::Method {
        Forward::Method
    } else {
        Forward::Bypass
    };
    let note = Note::forwarded(Outcome::Bypass, forward).because(Some(reason));
    let write = Write::of(&visit);
    let answer = send(&visit, body).await;
    if let Some((write, answer)) = write.zip(answer.as_ref().ok()) {
        write.answered(answer.status(), answer.headers());
        if let Some(fleet) = visit.engine().fleet.get() {
            Box::pin(fleet.publish_ahead_of(&visit.request.headers)).await;
        }
    }
    match answer {
        Ok(answer) if answer.status() == StatusCode::SWITCHING_PROTOCOLS => {
            tunnel::switch(&visit, answer, note)
        }
        Ok(answer) => respond::relay(&visit, answer, note),
        Err(failure) => respond::fail(&visit, &failure, note),
    }
}

pub(super) async fn send(
    visit: &Rc<Visit>,
    body: Option<Incoming>,
) -> Result<http::Response<Download>, Failure> {
    let (upload, fault) = match body {
        Some(body) => {
            let (upload, fault) = TimedUpload::new(body, visit.config().limits.client_timeout);
            (Upload::Stream(upload.boxed_unsync()), Some(fault))
        }
        None => (Upload::Empty, None),
    };
    let ask_to_switch = |request: &mut http::Request<Upload>| {
        if let Some((protocol, _)) = &visit.hop.upgrade {
            let headers = request.headers_mut();
            headers.insert(header::UPGRADE, protocol.clone());
            headers.append(header::CONNECTION, HeaderValue::from_static("upgrade"));
        }
    };
    outbound::send(visit, upload, ask_to_switch)
        .await
        .map_err(|failure| {
            let failure = fault
                .and_then(|fault| fault.get().cloned())
                .unwrap_or(failure);
            if matches!(failure, Failure::SlowUpload) {
                visit.proxy.recorder.refused(Limit::SlowClient);
            }
            failure
        })
}
