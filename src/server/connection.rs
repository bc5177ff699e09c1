//! One client connection: its PROXY header, its TLS handshake, then hyper.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Poll, ready};

use hyper::server::conn::http2;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;

use super::connection_queue::{Accepted, ConnectionSlot};
use super::context::WorkerContext;
use super::http1::Http1;
use super::proxy_protocol;
use super::service::Service;
use super::socket::ClientSocket;
use super::watchdog::{Command, Watched};
use crate::config::Listener;
use crate::metrics::Limit;
use crate::proxy::Peer;
use crate::write_batch::BatchedStream;

/// An HTTP/2 stream reads its next piece when less than this of the last is unsent.
const STREAM_BUFFER: usize = 32 << 10;

/// Gives the connection a task. That of a plain one holds little more than its socket.
pub(super) fn spawn(worker: &Rc<WorkerContext>, accepted: Accepted<TcpStream>) {
    let Accepted {
        stream,
        address,
        listener,
        slot,
        is_over_limit,
    } = accepted;
    let service = Service {
        worker: worker.clone(),
        watched: worker.watchdog.watch(),
        peer: Peer {
            address: address.ip().to_canonical(),
            tls: listener.tls,
            zero_copy: !listener.tls,
            is_caught_up: true,
        },
        is_over_limit,
    };
    let watched = service.watched.clone();
    if listener.tls || listener.proxy_protocol {
        run(
            worker.clone(),
            watched,
            Box::pin(open(stream, slot, listener, service)),
        );
    } else {
        let socket = client_socket(stream, slot, &watched);
        run(worker.clone(), watched, Http1::new(socket, service));
    }
}

fn run(
    worker: Rc<WorkerContext>,
    watched: Rc<Watched>,
    mut serving: impl Future<Output = io::Result<()>> + Unpin + 'static,
) {
    worker.proxy.recorder.connection_opened();
    tokio::task::spawn_local(poll_fn(move |context| {
        watched.waker.get_or_init(|| context.waker().clone());
        if watched.command() != Command::Close
            && let Err(error) = ready!(Pin::new(&mut serving).poll(context))
        {
            tracing::debug!("client connection: {error}");
        }
        worker.proxy.recorder.connection_closed();
        Poll::Ready(())
    }));
}

fn client_socket(stream: TcpStream, slot: ConnectionSlot, watched: &Watched) -> ClientSocket {
    let stream = BatchedStream::from(stream);
    watched.socket.get_or_init(|| Arc::downgrade(&stream.0));
    ClientSocket::new(stream, watched.flags.clone(), slot)
}

async fn open(
    mut stream: TcpStream,
    slot: ConnectionSlot,
    listener: Listener,
    mut service: Service,
) -> io::Result<()> {
    if listener.proxy_protocol {
        let (proxy, peer) = (&service.worker.proxy, &mut service.peer);
        proxy_protocol::check_peer(peer.address, &proxy.setup().config.trusted_proxies)
            .inspect_err(|_| proxy.recorder.refused(Limit::BadRequest))?;
        let named = Box::pin(proxy_protocol::read_header(&mut stream)).await;
        if let Some(source) = named.inspect_err(|_| proxy.recorder.refused(Limit::BadRequest))? {
            peer.address = source.address.to_canonical();
            peer.tls |= source.tls;
        }
    }
    let socket = client_socket(stream, slot, &service.watched);
    if listener.tls {
        // Boxed, so that a plain connection does not carry a TLS session's size.
        Box::pin(serve_tls(socket, service)).await
    } else {
        Http1::new(socket, service).await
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
        (stream, false) => Http1::new(stream, service).await,
    }
}

async fn serve_http2(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    service: Service,
) -> io::Result<()> {
    let watched = service.watched.clone();
    watched.multiplexed.set(true);
    let limits = service.worker.proxy.limits();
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
