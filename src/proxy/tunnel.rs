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

use super::context::RequestContext;
use super::response::body::Response;
use super::response::cache_status::CacheStatus;
use super::response::stats::RequestStats;
use super::response::{deliver, head};
use crate::cache::CacheError;
use crate::origin::Download;
use crate::policy;

/// WebSockets rest for long between messages, so the clients' idle limit would be too short.
const IDLE_LIMIT: Duration = Duration::from_secs(3600);
const BUFFER: usize = 16 << 10;

pub(super) fn switch(
    context: &Rc<RequestContext>,
    mut answer: http::Response<Download>,
    cache_status: CacheStatus,
) -> Response {
    let client = context
        .hop
        .upgrade
        .as_ref()
        .and_then(|(_, upgrade)| upgrade.take());
    let Some((client, protocol)) = client.zip(answer.headers().get(header::UPGRADE).cloned())
    else {
        return deliver::error(
            context,
            &CacheError::BadAnswer("it switched protocols unasked").into(),
            cache_status,
        );
    };
    let origin = hyper::upgrade::on(&mut answer);
    let (mut parts, download) = answer.into_parts();
    policy::strip_hop_by_hop(&mut parts.headers);
    parts.headers.insert(header::UPGRADE, protocol);
    parts
        .headers
        .insert(header::CONNECTION, HeaderValue::from_static("upgrade"));
    let cache_status = cache_status.answered(parts.status);
    let stats = RequestStats::new(context, cache_status, parts.status, None);
    tokio::task::spawn_local(async move {
        tunnel(client, origin, stats).await;
        // It may hold the connection's place under the origin's cap.
        drop(download);
    });
    head::finish(
        context,
        parts.status,
        parts.headers,
        Default::default(),
        &cache_status,
        None,
    )
}

async fn tunnel(client: OnUpgrade, origin: OnUpgrade, mut stats: RequestStats) {
    let context = stats.context.clone();
    let switched = async { tokio::try_join!(client, origin) };
    let Ok(Ok((client, origin))) = timeout(context.config().limits.client_timeout, switched).await
    else {
        return;
    };
    let halves = |end: Upgraded| tokio::io::split(TokioIo::new(end));
    let ((from_client, to_client), (from_origin, to_origin)) = (halves(client), halves(origin));
    let moved = Notify::new();
    let up = copy(from_client, to_origin, |_| moved.notify_one());
    let down = copy(from_origin, to_client, |bytes| {
        context.cache().recorder.origin_bytes(bytes as u64);
        stats.count(bytes, true);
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
