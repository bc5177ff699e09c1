//! Requests that go to the origin as they came, and whose answers are not stored.

use std::rc::Rc;

use http::header::{self, HeaderValue};
use http::{HeaderMap, Method, StatusCode};
use http_body_util::BodyExt;
use hyper::body::Incoming;

use super::failure::Failure;
use super::note::{Forward, Note};
use super::upload::TimedUpload;
use super::visit::Visit;
use super::{Response, outbound, respond, tunnel};
use crate::metrics::{Limit, Outcome};
use crate::origin::{Download, Upload};
use crate::policy::{self, Reason};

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
    let write = (!visit.request.method.is_safe()).then(|| Write {
        visit: &visit,
        answered: false,
    });
    let answer = send(&visit, body).await;
    if let Some((write, answer)) = write.zip(answer.as_ref().ok()) {
        write.answered(answer.status(), answer.headers());
        if let Some(fleet) = visit.engine().fleet.get() {
            Box::pin(fleet.publish_ahead_of(&visit.request.headers)).await;
        }
    }
    match answer {
        Ok(answer) if answer.status() == StatusCode::SWITCHING_PROTOCOLS => {
            switch(&visit, answer, note)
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
    let mut request = outbound::forwarded(visit, upload)?;
    if let Some((protocol, _)) = &visit.hop.upgrade {
        request
            .headers_mut()
            .insert(header::UPGRADE, protocol.clone());
        request
            .headers_mut()
            .append(header::CONNECTION, HeaderValue::from_static("upgrade"));
    }
    outbound::send(visit, request).await.map_err(|failure| {
        let failure = fault
            .and_then(|fault| fault.get().cloned())
            .unwrap_or(failure);
        if matches!(failure, Failure::SlowUpload) {
            visit.proxy.recorder.refused(Limit::SlowClient);
        }
        failure
    })
}

fn switch(visit: &Rc<Visit>, mut answer: http::Response<Download>, note: Note) -> Response {
    let client = visit
        .hop
        .upgrade
        .as_ref()
        .and_then(|(_, upgrade)| upgrade.take());
    let Some((client, protocol)) = client.zip(answer.headers().get(header::UPGRADE).cloned())
    else {
        return respond::fail(
            visit,
            &Failure::BadAnswer("it switched protocols unasked"),
            note,
        );
    };
    let origin = hyper::upgrade::on(&mut answer);
    let (mut head, download) = answer.into_parts();
    policy::strip_hop_by_hop(&mut head.headers);
    head.headers.insert(header::UPGRADE, protocol);
    head.headers
        .insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    let note = note.answered(head.status);
    let tally = super::tally::Tally::new(visit, note, head.status, None);
    tokio::task::spawn_local(async move {
        tunnel::tunnel(client, origin, tally).await;
        // It may hold the connection's place under the origin's cap.
        drop(download);
    });
    respond::finish(
        visit,
        head.status,
        head.headers,
        Default::default(),
        &note,
        None,
    )
}

/// An unsafe request under way. If no answer is seen the origin may still have acted, so what is
/// stored for its target goes then too.
struct Write<'a> {
    visit: &'a Visit,
    answered: bool,
}

impl Write<'_> {
    fn answered(mut self, status: StatusCode, headers: &HeaderMap) {
        self.answered = true;
        let visit = self.visit;
        let hosts = [
            Some(&visit.route().origin.host),
            visit.request.headers.get(header::HOST),
        ];
        let mut own: Vec<&str> = hosts
            .iter()
            .flatten()
            .filter_map(|host| host.to_str().ok())
            .collect();
        own.extend(
            visit
                .request
                .uri
                .authority()
                .map(|authority| authority.as_str()),
        );
        for path in policy::invalidated_paths(
            &visit.request.method,
            status,
            headers,
            visit.origin_path(),
            &own,
        ) {
            self.invalidate(&path);
        }
    }

    fn invalidate(&self, origin_path: &str) {
        let visit = self.visit;
        let name = [
            &visit.name[..visit.path_start],
            &policy::apply_query(origin_path, &visit.rule().query),
        ]
        .concat();
        visit.store().invalidate(name.as_bytes());
        if let Some(fleet) = visit.engine().fleet.get() {
            fleet.invalidate(name.as_bytes());
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        if !self.answered {
            self.invalidate(self.visit.origin_path());
        }
    }
}
