//! The verbs' way to the admin API: over HTTP to a daemon, or by a call in this process.

use std::error::Error;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{AUTHORIZATION, HOST};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, Limited};
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::ConfigVerifierExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::{Position, Url};

use super::reply::{ErrorBody, whole, write_line};
use super::{Admin, Body, Call, LineReader, Reply};
use crate::warm::Balancer;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The longest silence. A purge says nothing while it counts a large cache.
const PATIENCE: Duration = Duration::from_secs(600);
const ANSWER_LIMIT: usize = 256 << 20;

type Cause = Box<dyn Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("{0:?} is not an admin address such as http://127.0.0.1:9180")]
    Address(String),
    #[error("cannot reach the daemon at {url}: {cause}")]
    Unreachable { url: String, cause: Cause },
    #[error("{message}")]
    Refused { status: StatusCode, message: String },
    #[error("the daemon's answer broke off: {0}")]
    Broken(Cause),
    #[error("the answer is not from this version of larder's admin API: {0}")]
    Unexpected(#[from] serde_json::Error),
}

/// A daemon's admin port.
#[derive(Clone)]
pub struct Remote {
    url: Url,
    token: Option<String>,
}

impl Remote {
    /// `address` is a URL, or a host and port.
    pub fn new(address: &str, token: Option<String>) -> Result<Remote, ClientError> {
        let scheme = if address.contains("://") {
            ""
        } else {
            "http://"
        };
        match Url::parse(&format!("{scheme}{address}")) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Remote { url, token }),
            _ => Err(ClientError::Address(address.to_owned())),
        }
    }

    /// With no slash at its end.
    pub fn url(&self) -> String {
        format!(
            "{}://{}{}",
            self.url.scheme(),
            self.authority(),
            self.base()
        )
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    fn authority(&self) -> &str {
        &self.url[Position::BeforeHost..Position::AfterPort]
    }

    fn base(&self) -> &str {
        self.url.path().trim_end_matches('/')
    }

    async fn send(&self, mut request: Request<Body>) -> Result<Reply, Cause> {
        *request.uri_mut() = format!("{}{}", self.base(), request.uri()).parse()?;
        let headers = request.headers_mut();
        headers.insert(HOST, self.authority().parse()?);
        if let Some(token) = &self.token {
            headers.insert(AUTHORIZATION, format!("Bearer {token}").parse()?);
        }
        let host = self.url.host_str().unwrap_or_default();
        let host = host.trim_matches(['[', ']']);
        let port = self.url.port_or_known_default().unwrap_or_default();
        let stream = timeout(CONNECT_DEADLINE, TcpStream::connect((host, port))).await??;
        stream.set_nodelay(true)?;
        if self.url.scheme() == "http" {
            return exchange(stream, request).await;
        }
        let config = Arc::new(rustls::ClientConfig::with_platform_verifier()?);
        let name = host.to_owned().try_into()?;
        let handshake = tokio_rustls::TlsConnector::from(config).connect(name, stream);
        exchange(timeout(CONNECT_DEADLINE, handshake).await??, request).await
    }
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    request: Request<Body>,
) -> Result<Reply, Cause> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = timeout(PATIENCE, sender.send_request(request)).await??;
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}

#[derive(Clone)]
pub enum Client {
    Remote(Remote),
    Local(Rc<Admin>),
    /// For `warm` alone.
    Via(Balancer),
}

impl Client {
    pub async fn get<T: DeserializeOwned>(&self, target: &str) -> Result<T, ClientError> {
        let body = self.send(Method::GET, target, Body::default()).await?;
        Ok(serde_json::from_slice(&collect(body).await?)?)
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        target: &str,
        question: &impl Serialize,
    ) -> Result<T, ClientError> {
        let body = self.post_for_bytes(target, question).await?;
        Ok(serde_json::from_slice(&body)?)
    }

    pub async fn post_for_bytes(
        &self,
        target: &str,
        question: &impl Serialize,
    ) -> Result<Bytes, ClientError> {
        let mut line = Vec::new();
        write_line(&mut line, question);
        collect(self.send(Method::POST, target, whole(line)).await?).await
    }

    /// For an endpoint that answers in JSON lines.
    pub async fn events(&self, request: Request<Body>) -> Result<Events, ClientError> {
        Ok(Events(LineReader::new(
            self.exchange(request).await?,
            PATIENCE,
        )))
    }

    async fn send(&self, method: Method, target: &str, body: Body) -> Result<Body, ClientError> {
        let request = Request::builder().method(method).uri(target).body(body);
        self.exchange(request.map_err(|_| ClientError::Address(target.to_owned()))?)
            .await
    }

    async fn exchange(&self, request: Request<Body>) -> Result<Body, ClientError> {
        let own = |request| Call {
            request,
            authorized: true,
        };
        let reply = match self {
            Client::Local(admin) => admin.answer(own(request)).await,
            Client::Via(balancer) => (super::warm::answer_via(balancer, own(request)).await)
                .unwrap_or_else(super::Failure::into_reply),
            Client::Remote(remote) => remote.send(request).await.map_err(|cause| {
                let url = remote.url();
                ClientError::Unreachable { url, cause }
            })?,
        };
        let status = reply.status();
        if status.is_success() {
            return Ok(reply.into_body());
        }
        let message = match serde_json::from_slice(&collect(reply.into_body()).await?) {
            Ok(ErrorBody { error }) => error,
            Err(_) => format!("the answer is {status}: is this larder's admin port?"),
        };
        Err(ClientError::Refused { status, message })
    }
}

async fn collect(body: Body) -> Result<Bytes, ClientError> {
    let collected = timeout(PATIENCE, Limited::new(body, ANSWER_LIMIT).collect()).await;
    let collected = collected.unwrap_or_else(|late| Err(late.into()));
    Ok(collected.map_err(ClientError::Broken)?.to_bytes())
}

/// A streamed answer. Dropping it stops the work behind it.
pub struct Events(LineReader);

impl Events {
    /// Dropping the future loses nothing.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>, ClientError> {
        let line = self.0.next().await;
        match line.map_err(|error| ClientError::Broken(error.into()))? {
            Some(line) if line.starts_with(br#"{"error":"#) => Err(ClientError::Refused {
                status: StatusCode::INTERNAL_SERVER_ERROR,
                message: serde_json::from_slice::<ErrorBody>(&line)?.error,
            }),
            Some(line) => Ok(Some(serde_json::from_slice(&line)?)),
            None => Ok(None),
        }
    }
}
