//! One client connection: its PROXY header, its TLS handshake, then hyper.

use std::future::poll_fn;
use std::io;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Poll;

use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};

use super::connection_queue::Accepted;
use super::context::WorkerContext;
use super::proxy_protocol;
use super::service::Service;
use super::socket::ClientSocket;
use super::watchdog::{Command, Watched};
use crate::head_limits::{MOST_HEADER_LINES, buffer_size};
use crate::metrics::Limit;
use crate::proxy::Peer;
use crate::write_batch::BatchedStream;

/// An HTTP/2 stream reads its next piece when less than this of the last is unsent.
const STREAM_BUFFER: usize = 32 << 10;

pub(super) async fn serve(worker: Rc<WorkerContext>, accepted: Accepted<tokio::net::TcpStream>) {
    let watched = poll_fn(|context| Poll::Ready(worker.watchdog.watch(context))).await;
    worker.proxy.recorder.connection_opened();
    let mut run = pin!(run(&worker, &watched, accepted));
    let ended = poll_fn(|context| match watched.command() {
        Command::Close => Poll::Ready(Ok(())),
        _ => run.as_mut().poll(context),
    });
    if let Err(error) = ended.await {
        tracing::debug!("client connection: {error}");
    }
    worker.proxy.recorder.connection_closed();
}

async fn run(
    worker: &Rc<WorkerContext>,
    watched: &Rc<Watched>,
    accepted: Accepted<tokio::net::TcpStream>,
) -> io::Result<()> {
    let Accepted {
        mut stream,
        address,
        listener,
        slot,
        is_over_limit,
    } = accepted;
    let mut peer = Peer {
        address: address.ip().to_canonical(),
        tls: listener.tls,
        zero_copy: !listener.tls,
        is_caught_up: true,
    };
    if listener.proxy_protocol {
        proxy_protocol::check_peer(peer.address, &worker.proxy.setup().config.trusted_proxies)
            .inspect_err(|_| worker.proxy.recorder.refused(Limit::BadRequest))?;
        let named = Box::pin(proxy_protocol::read_header(&mut stream)).await;
        if let Some(source) =
            named.inspect_err(|_| worker.proxy.recorder.refused(Limit::BadRequest))?
        {
            peer.address = source.address.to_canonical();
            peer.tls |= source.tls;
        }
    }
    let stream = BatchedStream::from(stream);
    watched.socket.get_or_init(|| Arc::downgrade(&stream.0));
    let socket = ClientSocket::new(stream, watched.flags.clone(), slot);
    let service = Service {
        worker: worker.clone(),
        watched: watched.clone(),
        peer,
        is_over_limit,
    };
    if listener.tls {
        // Boxed, so that a plain connection does not carry a TLS session's size.
        Box::pin(serve_tls(socket, service)).await
    } else {
        serve_http1(socket, service).await
    }
}

async fn serve_tls(socket: ClientSocket, service: Service) -> io::Result<()> {
    let acceptor = service
        .worker
        .control
        .acceptor()
        .ok_or_else(|| io::Error::other("no certificate"))?;
    match acceptor.accept(socket).await? {
        (stream, true) => Box::pin(serve_http2(stream, service)).await,
        (stream, false) => serve_http1(stream, service).await,
    }
}

async fn serve_http1(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    service: Service,
) -> io::Result<()> {
    let worker = service.worker.clone();
    let header_size = worker.proxy.setup().config.limits.header_size;
    let connection = http1::Builder::new()
        .writev(true)
        .max_header_size(header_size)
        .max_headers(MOST_HEADER_LINES)
        .max_buf_size(buffer_size(header_size))
        .header_read_timeout(None)
        // The watchdog tells a client that has left from one that has only finished sending.
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    connection.await.map_err(|error| {
        if error.is_parse() {
            let limit = if error.is_parse_too_large() {
                Limit::HeaderSize
            } else {
                Limit::BadRequest
            };
            worker.proxy.recorder.refused(limit);
        }
        io::Error::other(error)
    })
}

async fn serve_http2(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    service: Service,
) -> io::Result<()> {
    let watched = service.watched.clone();
    watched.multiplexed.set(true);
    let limits = service.worker.proxy.setup().config.limits;
    let mut connection = http2::Builder::new(LocalExecutor)
        .timer(TokioTimer::new())
        .max_concurrent_streams(limits.http2_streams)
        .max_pending_accept_reset_streams(limits.http2_resets)
        .max_local_error_reset_streams(limits.http2_resets)
        .max_header_list_size(u32::try_from(limits.header_size).unwrap_or(u32::MAX))
        .max_send_buf_size(STREAM_BUFFER)
        .serve_connection(TokioIo::new(stream), service);
    let mut finishing = false;
    let ended = poll_fn(|context| {
        if watched.command() == Command::Finish && !std::mem::replace(&mut finishing, true) {
            Pin::new(&mut connection).graceful_shutdown();
        }
        Pin::new(&mut connection).poll(context)
    });
    ended.await.map_err(io::Error::other)
}

#[derive(Clone)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, stream: F) {
        tokio::task::spawn_local(stream);
    }
}
