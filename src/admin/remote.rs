//! A request to a daemon's admin port, on a connection of its own.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use http::Request;
use http::header::{AUTHORIZATION, HOST};
use http_body_util::BodyExt;
use hyper_util::rt::TokioIo;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::time::timeout;
use url::{Position, Url};

use super::{ApiBody, ApiResponse};
use crate::BoxError;

const CONNECT_DEADLINE: Duration = Duration::from_secs(5);
/// The longest silence. A purge says nothing while it counts a large cache.
pub const READ_TIMEOUT: Duration = Duration::from_secs(600);

/// A daemon's admin port.
#[derive(Clone)]
pub struct Remote {
    url: Url,
    token: Option<String>,
}

impl Remote {
    /// `address` is a URL, or a host and port.
    pub fn new(address: &str, token: Option<String>) -> Result<Remote, String> {
        let scheme = if address.contains("://") {
            ""
        } else {
            "http://"
        };
        match Url::parse(&format!("{scheme}{address}")) {
            Ok(url) if matches!(url.scheme(), "http" | "https") => Ok(Remote { url, token }),
            _ => Err(format!(
                "{address:?} is not an admin address such as http://127.0.0.1:9180"
            )),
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

    pub(super) async fn send(
        &self,
        mut request: Request<ApiBody>,
    ) -> Result<ApiResponse, BoxError> {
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
    request: Request<ApiBody>,
) -> Result<ApiResponse, BoxError> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let response = timeout(READ_TIMEOUT, sender.send_request(request)).await??;
    Ok(response.map(|body| body.map_err(io::Error::other).boxed_unsync()))
}
