//! One request to the admin API, and the bounded ways to read it.

use std::io;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{Body, Failure};

/// Room for a purge of some 100,000 URLs.
const JSON_LIMIT: usize = 16 << 20;
const LINE_LIMIT: usize = 1 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(60);

pub struct Call {
    pub request: Request<Body>,
    /// The caller showed a token, or is this process.
    pub authorized: bool,
}

impl Call {
    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    /// For an endpoint that anyone may call.
    pub fn open(self, method: Method) -> Result<Call, Failure> {
        let asked = self.request.method();
        if asked == method || (asked == Method::HEAD && method == Method::GET) {
            Ok(self)
        } else {
            Err(Failure::wrong_method(method))
        }
    }

    /// For an endpoint that changes state or shows URLs.
    pub fn guarded(self, method: Method) -> Result<Call, Failure> {
        if self.authorized {
            self.open(method)
        } else {
            Err(Failure::new(
                StatusCode::UNAUTHORIZED,
                "this needs the admin token: send Authorization: Bearer TOKEN",
            ))
        }
    }

    /// The query's decoded names and values.
    pub fn parameters(&self) -> impl Iterator<Item = (String, String)> {
        let query = self.request.uri().query().unwrap_or_default();
        url::form_urlencoded::parse(query.as_bytes()).into_owned()
    }

    /// An empty body reads as `{}`.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, Failure> {
        let body = Limited::new(self.request.into_body(), JSON_LIMIT).collect();
        let bytes = match timeout(BODY_DEADLINE, body).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let message = format!("the body is over {} MiB", JSON_LIMIT >> 20);
                return Err(Failure::new(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            Ok(Err(error)) => return Err(Failure::bad_request(error)),
            Err(_) => {
                return Err(Failure::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body is late",
                ));
            }
        };
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map_err(|error| Failure::bad_request(format!("the JSON body: {error}")))
    }
}

/// Splits a body of any length into lines.
pub struct LineReader {
    body: Option<Body>,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    patience: Duration,
}

impl LineReader {
    /// Fails if the body is silent for `patience`.
    pub fn new(body: Body, patience: Duration) -> LineReader {
        LineReader {
            body: Some(body),
            buffer: BytesMut::new(),
            searched: 0,
            patience,
        }
    }

    /// The next line, with its line end. Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Option<Bytes>> {
        loop {
            let unsearched = &self.buffer[self.searched..];
            if let Some(end) = unsearched.iter().position(|&byte| byte == b'\n') {
                let length = std::mem::take(&mut self.searched) + end + 1;
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            let Some(body) = &mut self.body else {
                self.searched = 0;
                return Ok(Some(self.buffer.split().freeze()).filter(|rest| !rest.is_empty()));
            };
            self.searched = self.buffer.len();
            if self.searched > LINE_LIMIT {
                return Err(io::Error::other("a line is over 1 MiB"));
            }
            match timeout(self.patience, body.frame()).await?.transpose()? {
                Some(frame) => {
                    let data = frame.into_data().unwrap_or_default();
                    self.buffer.extend_from_slice(&data);
                }
                None => self.body = None,
            }
        }
    }
}
