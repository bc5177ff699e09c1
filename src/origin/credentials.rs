//! The route's own credentials: added to a request, and kept out of its answer.

use http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, ETAG, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};

use super::signature::Signer;
use super::{Download, OriginError, SetupError, Upload};
use crate::config;

/// Headers that object stores take as instructions, and those that change a request's method.
const INSTRUCTIONS: [&str; 6] = [
    "x-amz-",
    "x-goog-",
    "x-ms-",
    "x-minio-",
    "x-http-method",
    "x-method-",
];
/// Headers by which an object store shows itself.
const STORE_MARKS: [&str; 3] = [
    "x-amz-request-id",
    "x-guploader-uploadid",
    "x-ms-request-id",
];

pub enum Credentials {
    Header(HeaderName, HeaderValue),
    S3(Signer),
}

pub fn secret_value(text: &str, what: &'static str) -> Result<HeaderValue, SetupError> {
    let mut value = HeaderValue::from_str(text).map_err(|_| SetupError::Credential(what))?;
    value.set_sensitive(true);
    Ok(value)
}

impl Credentials {
    pub fn new(config: &config::CredentialsConfig) -> Result<Credentials, SetupError> {
        Ok(match config {
            config::CredentialsConfig::Header { name, value } => {
                Credentials::Header(name.clone(), secret_value(value.expose(), "credential")?)
            }
            config::CredentialsConfig::S3 {
                region,
                access_key,
                secret_key,
                session_token,
            } => Credentials::S3(Signer::new(
                region,
                access_key.expose(),
                secret_key.expose(),
                session_token.as_ref().map(|token| token.expose()),
            )?),
        })
    }

    /// Nothing that the client sent may speak with our authority: not a body, not a tunnel.
    pub fn add_to(&self, request: &mut Request<Upload>) {
        // The guard lets a POST through only as one of a mirror's queries.
        if request.method() != Method::POST {
            *request.body_mut() = Upload::Empty;
        }
        let headers = request.headers_mut();
        let instructions: Vec<_> = (headers.keys())
            .filter(|name| INSTRUCTIONS.iter().any(|it| name.as_str().starts_with(it)))
            .cloned()
            .collect();
        for name in instructions.iter().chain(&[AUTHORIZATION, COOKIE, UPGRADE]) {
            headers.remove(name);
        }
        match self {
            Credentials::Header(name, value) => drop(headers.insert(name, value.clone())),
            Credentials::S3(signer) => signer.sign(request, jiff::Timestamp::now()),
        }
    }

    /// What a token service is shown.
    pub fn authorization(&self) -> Option<&HeaderValue> {
        match self {
            Credentials::Header(name, value) if name == AUTHORIZATION => Some(value),
            _ => None,
        }
    }

    pub fn screen(&self, path: &str, response: &mut Response<Download>) -> Result<(), OriginError> {
        let is_s3 = matches!(self, Credentials::S3(_));
        match response.status() {
            status if status.is_success() && is_listing(is_s3, path, response.headers()) => {
                return Err(OriginError::Listing);
            }
            // S3 explains a bad signature by quoting the access key and the session token.
            StatusCode::BAD_REQUEST | StatusCode::FORBIDDEN if is_s3 => {
                *response.body_mut() = Download::default();
                response.headers_mut().remove(CONTENT_TYPE);
                response.headers_mut().insert(CONTENT_LENGTH, 0.into());
            }
            _ => {}
        }
        Ok(())
    }
}

/// `/name` is a bucket on some hosts and an object on others, so only the answer can tell:
/// every object has an ETag.
fn is_listing(is_s3: bool, path: &str, headers: &HeaderMap) -> bool {
    let is_xml = |kind: &HeaderValue| kind.as_bytes().windows(4).any(|part| part == b"/xml");
    (path.ends_with('/') || !path.trim_start_matches('/').contains('/'))
        && !headers.contains_key(ETAG)
        && headers.get(CONTENT_TYPE).is_some_and(is_xml)
        && (is_s3 || STORE_MARKS.iter().any(|&mark| headers.contains_key(mark)))
}
