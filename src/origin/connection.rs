//! One HTTP/1 connection, driven by whichever task is waiting on it.
//!
//! hyper's usual task per connection would cost each request three or four task switches.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::task::AtomicWaker;
use http::{Request, Response, Version};
use hyper::body::Incoming;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::time::{Instant, Sleep};

use super::OriginError;
use super::cap::Permit;
use super::endpoint::Endpoint;
use super::read_limit::ReadLimit;
use super::socket::{OriginSocket, Transport};
use super::upload::{Outgoing, Progress};
use crate::head_limits::{MOST_HEADER_LINES, buffer_size};

pub struct Connection {
    pub endpoint: Arc<Endpoint>,
    pub opened: Instant,
    /// When its endpoint was last found to be the one to use.
    pub reviewed: Instant,
    /// When it last began to wait for the origin, which is near enough when it was last used.
    pub active: Instant,
    pub is_reused: bool,
    /// How long it took to open, until its first response takes the figure.
    pub connect_time: Duration,
    pub read_limit: ReadLimit,
    /// After an HTTP/1.0 answer hyper speaks 1.0, which cannot carry a chunked upload.
    speaks_http11: bool,
    sender: SendRequest<Outgoing>,
    /// hyper's state machine and the socket, until the connection ends.
    driver: Option<Pin<Box<dyn Future<Output = hyper::Result<()>>>>>,
    wake_filter: Arc<WakeFilter>,
    waker: Waker,
    upload: Option<Rc<Progress>>,
    timeout: Duration,
    is_waiting: bool,
    /// Never later than the deadline, and reset only when it fires, so that requests set no timer.
    timer: Pin<Box<Sleep>>,
}

pub struct ExchangeError {
    pub error: OriginError,
    /// The request, if not a byte of it was written.
    pub unsent: Option<Box<Request<Outgoing>>>,
}

impl Connection {
    pub async fn open(
        stream: Box<dyn Transport>,
        permit: Permit,
        endpoint: &Arc<Endpoint>,
        timeout: Duration,
        header_size: usize,
    ) -> Result<Box<Connection>, OriginError> {
        let (read_limit, longest_read) = ReadLimit::new();
        let socket = OriginSocket::new(stream, permit, longest_read);
        let handshake = Builder::new()
            .max_header_size(header_size)
            .max_headers(MOST_HEADER_LINES)
            .max_buf_size(buffer_size(header_size))
            // RFC 9112 5.1 and 5.2: a proxy repairs these two in a response.
            .allow_spaces_after_header_name_in_responses(true)
            .allow_obsolete_multiline_headers_in_responses(true)
            .handshake(TokioIo::new(socket))
            .await;
        let (sender, driver) = handshake.map_err(|error| OriginError::before_answer(&error))?;
        let (wake_filter, now) = (Arc::<WakeFilter>::default(), Instant::now());
        Ok(Box::new(Connection {
            endpoint: endpoint.clone(),
            opened: now,
            reviewed: now,
            active: now,
            is_reused: false,
            connect_time: Duration::ZERO,
            read_limit,
            speaks_http11: true,
            sender,
            driver: Some(Box::pin(driver.with_upgrades())),
            waker: wake_filter.clone().into(),
            wake_filter,
            upload: None,
            timeout,
            is_waiting: false,
            timer: Box::pin(tokio::time::sleep(timeout)),
        }))
    }

    /// Hands the request over at once, so that the future need not hold it.
    pub fn exchange(
        &mut self,
        request: Request<Outgoing>,
    ) -> impl Future<Output = Result<Response<Incoming>, ExchangeError>> {
        self.upload = request.body().progress();
        let mut answer = self.sender.try_send_request(request).boxed_local();
        poll_fn(move |cx| {
            let (error, unsent) = match ready!(self.poll(cx, |cx| answer.poll_unpin(cx))) {
                Ok(Ok(response)) => {
                    self.speaks_http11 = response.version() == Version::HTTP_11;
                    return Poll::Ready(Ok(response));
                }
                Ok(Err(mut failed)) => (
                    OriginError::before_answer(failed.error()),
                    failed.take_message().map(Box::new),
                ),
                Err(timeout) => (timeout, None),
            };
            Poll::Ready(Err(ExchangeError { error, unsent }))
        })
    }

    /// Drives the connection, then polls `output`, which it feeds. Fails if that stays pending
    /// for the timeout with no upload moving.
    pub fn poll<T>(
        &mut self,
        cx: &mut Context,
        output: impl FnOnce(&mut Context) -> Poll<T>,
    ) -> Poll<Result<T, OriginError>> {
        self.drive();
        if let Poll::Ready(value) = output(&mut Context::from_waker(&self.waker)) {
            self.is_waiting = false;
            return Poll::Ready(Ok(value));
        }
        if self.has_timed_out() {
            return Poll::Ready(Err(OriginError::Timeout));
        }
        self.wake_filter.pass_to(cx.waker());
        Poll::Pending
    }

    pub fn drive(&mut self) {
        self.wake_filter.hold();
        // hyper reports a failure through the response or its body as well.
        if let Some(driver) = &mut self.driver
            && (driver.as_mut().poll(&mut Context::from_waker(&self.waker))).is_ready()
        {
            self.driver = None;
        }
    }

    fn has_timed_out(&mut self) -> bool {
        if let Some(upload) = &self.upload {
            if upload.moved.take() {
                self.is_waiting = false;
            }
            if upload.awaits_client.get() {
                self.is_waiting = false;
                return false;
            }
        }
        if !self.is_waiting {
            self.is_waiting = true;
            self.active = Instant::now();
        }
        let cx = &mut Context::from_waker(&self.waker);
        while self.timer.as_mut().poll(cx).is_ready() {
            let deadline = self.active + self.timeout;
            if self.timer.deadline() >= deadline {
                return true;
            }
            self.timer.as_mut().reset(deadline);
        }
        false
    }

    /// The request is written and the response read, or the connection has ended.
    pub fn is_finished(&self) -> bool {
        self.driver.is_none() || self.sender.is_ready()
    }

    pub fn is_reusable(&self) -> bool {
        self.speaks_http11 && self.driver.is_some() && self.sender.is_ready()
    }

    pub fn has_upload(&self) -> bool {
        self.upload.is_some()
    }

    /// Sends the rest of an upload that the origin accepted before it had read it all.
    pub async fn finish_upload(&mut self) {
        poll_fn(|cx| {
            self.drive();
            if self.is_finished() || self.has_timed_out() {
                return Poll::Ready(());
            }
            self.wake_filter.pass_to(cx.waker());
            Poll::Pending
        })
        .await
    }
}

/// The waker given to hyper, the socket and the timer. It passes wakes on only while a task is
/// parked on the connection, so that the task does not wake itself.
#[derive(Default)]
struct WakeFilter {
    state: AtomicU8,
    task: AtomicWaker,
}

const HELD: u8 = 0;
const WOKEN: u8 = 1;
const PARKED: u8 = 2;

impl WakeFilter {
    fn hold(&self) {
        self.state.swap(HELD, Ordering::AcqRel);
    }

    fn pass_to(&self, task: &Waker) {
        self.task.register(task);
        if self.state.swap(PARKED, Ordering::AcqRel) == WOKEN {
            task.wake_by_ref();
        }
    }
}

impl Wake for WakeFilter {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, Ordering::AcqRel) == PARKED {
            self.task.wake();
        }
    }
}
