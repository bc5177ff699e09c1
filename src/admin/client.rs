//! The verbs' client for the admin API: over HTTP to a daemon, or by a call in this process.

use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use http::header::CONTENT_LOCATION;
use http::{Method, Request, Uri};
use http_body_util::{BodyExt, Limited};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::document::DocumentRequest;
use super::error::{ApiError, ErrorBody};
use super::lines::LineReader;
use super::remote::{READ_TIMEOUT, Remote};
use super::response::{whole, write_line};
use super::{Admin, ApiBody, ApiRequest, ApiResponse, document, warm};
use crate::BoxError;
use crate::warm::{Balancer, Document};

const ANSWER_LIMIT: usize = 256 << 20;
const PROMPT: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("cannot reach the daemon at {url}: {cause}")]
    Unreachable { url: String, cause: BoxError },
    #[error("no answer in {} s", PROMPT.as_secs())]
    Silent,
    #[error("{0}")]
    Refused(String),
    #[error("the daemon's answer broke off: {0}")]
    Broken(BoxError),
    #[error("the answer is not from this version of larder's admin API: {0}")]
    Unexpected(#[from] serde_json::Error),
}

#[derive(Clone)]
pub enum AdminClient {
    Remote(Remote),
    Local(Rc<Admin>),
    /// For `warm` alone.
    Via(Balancer),
}

impl AdminClient {
    pub async fn get<T: DeserializeOwned>(&self, target: &'static str) -> Result<T, ClientError> {
        let reply = self.send(Method::GET, target, ApiBody::default()).await?;
        Ok(serde_json::from_slice(&collect(reply).await?)?)
    }

    /// For an answer that takes the daemon no work, so that a stuck one is soon given up.
    pub async fn get_promptly<T: DeserializeOwned>(
        &self,
        target: &'static str,
    ) -> Result<T, ClientError> {
        let answer = timeout(PROMPT, self.get(target)).await;
        answer.unwrap_or(Err(ClientError::Silent))
    }

    pub async fn post<T: DeserializeOwned>(
        &self,
        target: &'static str,
        question: &impl Serialize,
    ) -> Result<T, ClientError> {
        let reply = self.post_json(target, question).await?;
        Ok(serde_json::from_slice(&collect(reply).await?)?)
    }

    pub async fn document(&self, question: DocumentRequest) -> Result<Document, ClientError> {
        let reply = self.post_json("/document", &question).await?;
        let found = (reply.headers().get(CONTENT_LOCATION)).and_then(|url| url.to_str().ok());
        Ok(Document {
            url: found.map_or(question.url, str::to_owned),
            body: collect(reply).await?,
        })
    }

    async fn post_json(
        &self,
        target: &'static str,
        question: &impl Serialize,
    ) -> Result<ApiResponse, ClientError> {
        let mut line = Vec::new();
        write_line(&mut line, question);
        self.send(Method::POST, target, whole(line)).await
    }

    /// For an endpoint that answers in JSON lines.
    pub async fn events(&self, request: Request<ApiBody>) -> Result<Events, ClientError> {
        Ok(Events(LineReader::new(
            self.exchange(request).await?.into_body(),
            READ_TIMEOUT,
        )))
    }

    async fn send(
        &self,
        method: Method,
        target: &'static str,
        body: ApiBody,
    ) -> Result<ApiResponse, ClientError> {
        let mut request = Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = Uri::from_static(target);
        self.exchange(request).await
    }

    async fn exchange(&self, request: Request<ApiBody>) -> Result<ApiResponse, ClientError> {
        let own = |request| ApiRequest {
            request,
            authorized: true,
        };
        let reply = match self {
            AdminClient::Local(admin) => admin.answer(own(request)).await,
            AdminClient::Via(balancer) => answer_via(balancer, own(request)).await,
            AdminClient::Remote(remote) => remote.send(request).await.map_err(|cause| {
                let url = remote.url();
                ClientError::Unreachable { url, cause }
            })?,
        };
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let message = match serde_json::from_slice(&collect(reply).await?) {
            Ok(ErrorBody { error }) => error,
            Err(_) => format!("the answer is {status}: is this larder's admin port?"),
        };
        Err(ClientError::Refused(message))
    }
}

/// The two endpoints that `warm` needs, answered through a balancer in the verb's own process.
async fn answer_via(balancer: &Balancer, call: ApiRequest) -> ApiResponse {
    let answer = match call.path() {
        "/document" => document::answer(balancer, call).await,
        _ => warm::answer(balancer.clone(), Vec::new(), call),
    };
    answer.unwrap_or_else(ApiError::into_response)
}

async fn collect(reply: ApiResponse) -> Result<Bytes, ClientError> {
    let body = reply.into_body();
    let collected = timeout(READ_TIMEOUT, Limited::new(body, ANSWER_LIMIT).collect()).await;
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
            Some(line) if line.starts_with(br#"{"error":"#) => Err(ClientError::Refused(
                serde_json::from_slice::<ErrorBody>(&line)?.error,
            )),
            Some(line) => Ok(Some(serde_json::from_slice(&line)?)),
            None => Ok(None),
        }
    }
}
