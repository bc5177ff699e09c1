//! The admin port: connections, their limits, and the headers that every answer carries.

use std::convert::Infallible;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use http::{HeaderValue, Request};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use socket2::SockRef;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::{Admin, ApiError, ApiRequest, ApiResponse, access};
use crate::descriptors;
use crate::head_limits::MOST_HEADER_LINES;

/// Further clients wait in the kernel's backlog.
const CONNECTIONS: usize = 256;
const HEADER_DEADLINE: Duration = Duration::from_secs(10);
/// How long a client may leave an answer unread: enough for a listing in a pager.
const WRITE_DEADLINE: Duration = Duration::from_secs(600);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

struct AdminPort {
    admin: Rc<Admin>,
    token: String,
    is_loopback: bool,
}

/// Answers on `listener` until the future is dropped. `token` is this start's own.
pub async fn serve(listener: TcpListener, admin: Rc<Admin>, token: String) {
    let is_loopback = listener
        .local_addr()
        .is_ok_and(|address| address.ip().is_loopback());
    let port = Rc::new(AdminPort {
        admin,
        token,
        is_loopback,
    });
    let permits = Arc::new(Semaphore::new(CONNECTIONS));
    while let Ok(permit) = permits.clone().acquire_owned().await {
        let Ok((stream, _)) = listener
            .accept()
            .await
            .inspect_err(descriptors::note_failure)
        else {
            // Most likely out of descriptors, which trying again at once would not cure.
            tokio::time::sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let port = port.clone();
        tokio::task::spawn_local(async move {
            if let Err(error) = port.converse(stream).await {
                tracing::debug!("admin connection: {error}");
            }
            drop(permit);
        });
    }
}

impl AdminPort {
    async fn converse(&self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_user_timeout(Some(WRITE_DEADLINE))?;
        let service = service_fn(|request| async {
            let reply = match self.admit(request) {
                Ok(call) => self.admin.answer(call).await,
                Err(failure) => failure.into_response(),
            };
            Ok::<_, Infallible>(harden(reply))
        });
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(HEADER_DEADLINE)
            .max_buf_size(128 << 10)
            .max_headers(MOST_HEADER_LINES)
            .serve_connection(TokioIo::new(stream), service)
            .await
            .map_err(io::Error::other)
    }

    fn admit(&self, request: Request<Incoming>) -> Result<ApiRequest, ApiError> {
        let configured = self.admin.daemon()?.configured_token();
        let tokens = [Some(self.token.as_str()), configured.as_deref()];
        let authorized = access::has_token(request.headers(), tokens.into_iter().flatten())?;
        let is_probe = matches!(request.uri().path(), "/healthz" | "/readyz");
        if self.is_loopback && !authorized && !is_probe {
            access::refuse_foreign_name(request.headers())?;
        }
        let request = request.map(|body| body.map_err(io::Error::other).boxed_unsync());
        Ok(ApiRequest {
            request,
            authorized,
        })
    }
}

/// Adds the security headers, except any that the endpoint has set itself.
fn harden(mut reply: ApiResponse) -> ApiResponse {
    for (name, value) in [
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (
            CONTENT_SECURITY_POLICY,
            "default-src 'self'; img-src 'self' data:; base-uri 'none'; frame-ancestors 'none'",
        ),
    ] {
        let entry = reply.headers_mut().entry(name);
        entry.or_insert(HeaderValue::from_static(value));
    }
    reply
}
