//! Joins client and origin after a 101.

use std::io;
use std::rc::Rc;
use std::time::Duration;

use http::header::{self, HeaderValue};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::failure::Failure;
use super::note::Note;
use super::tally::Tally;
use super::visit::Visit;
use super::{Response, respond};
use crate::origin::Download;
use crate::policy;

/// WebSockets rest for long between messages, so the clients' idle limit would be too short.
const IDLE_LIMIT: Duration = Duration::from_secs(3600);
const BUFFER: usize = 16 << 10;

pub(super) fn switch(
    visit: &Rc<Visit>,
    mut answer: http::Response<Download>,
    note: Note,
) -> Response {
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
    let tally = Tally::new(visit, note, head.status, None);
    tokio::task::spawn_local(async move {
        tunnel(client, origin, tally).await;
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

async fn tunnel(client: OnUpgrade, origin: OnUpgrade, mut tally: Tally) {
    let visit = tally.visit.clone();
    let switched = async { tokio::try_join!(client, origin) };
    let Ok(Ok((client, origin))) = timeout(visit.config().limits.client_timeout, switched).await
    else {
        return;
    };
    let halves = |end: Upgraded| tokio::io::split(TokioIo::new(end));
    let ((from_client, to_client), (from_origin, to_origin)) = (halves(client), halves(origin));
    let moved = Notify::new();
    let up = copy(from_client, to_origin, |_| moved.notify_one());
    let down = copy(from_origin, to_client, |bytes| {
        visit.lane.recorder.origin_bytes(bytes as u64);
        tally.count(bytes, true);
        moved.notify_one();
    });
    tokio::select! {
        _ = async { tokio::try_join!(up, down) } => {}
        () = async { while timeout(IDLE_LIMIT, moved.notified()).await.is_ok() {} } => {}
    }
}

async fn copy(
    mut from: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
    mut moved: impl FnMut(usize),
) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 {
            return to.shutdown().await;
        }
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
        moved(length);
    }
}
