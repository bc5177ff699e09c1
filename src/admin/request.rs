//! One request to the admin API, and the bounded ways to read it.

use std::borrow::Cow;
use std::time::Duration;

use http::{Method, Request, StatusCode};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use super::{ApiBody, ApiError};
use crate::inspect::address::excerpt;

/// Room for a purge of some 100,000 URLs.
const JSON_LIMIT: usize = 16 << 20;
const BODY_DEADLINE: Duration = Duration::from_secs(60);

pub struct ApiRequest {
    pub request: Request<ApiBody>,
    /// The caller showed a token, or is this process.
    pub authorized: bool,
}

impl ApiRequest {
    pub fn path(&self) -> &str {
        self.request.uri().path()
    }

    /// For an endpoint that anyone may call.
    pub fn open(self, method: Method) -> Result<ApiRequest, ApiError> {
        let asked = self.request.method();
        if asked == method || (asked == Method::HEAD && method == Method::GET) {
            Ok(self)
        } else {
            Err(ApiError::wrong_method(method))
        }
    }

    /// For an endpoint that changes state or shows URLs. Any parameter but the `known` ones is
    /// refused: passed over, `/purge?dry_run=true` would be a real purge.
    pub fn guarded(self, method: Method, known: &[&str]) -> Result<ApiRequest, ApiError> {
        if !self.authorized {
            return Err(ApiError::new(
                StatusCode::UNAUTHORIZED,
                "this needs the admin token: send Authorization: Bearer TOKEN",
            ));
        }
        if let Some((name, _)) = self.query().find(|(name, _)| !known.contains(&&**name)) {
            let taken = match known {
                [] => "none".to_owned(),
                names => names.join(", "),
            };
            return Err(ApiError::bad_request(format!(
                "{:?} is no parameter of {}, which takes {taken}",
                excerpt(&name),
                self.path()
            )));
        }
        self.open(method)
    }

    fn query(&self) -> impl Iterator<Item = (Cow<'_, str>, Cow<'_, str>)> {
        url::form_urlencoded::parse(self.request.uri().query().unwrap_or_default().as_bytes())
    }

    pub fn parameter<T>(
        &self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Result<Option<T>, ApiError> {
        let mut values = self.query().filter(|(given, _)| given == name);
        match (values.next(), values.next()) {
            (Some(_), Some(_)) => Err(format!("{name} is given twice")),
            (first, _) => first.map(|(_, value)| parse(&value)).transpose(),
        }
        .map_err(ApiError::bad_request)
    }

    pub fn flag(&self, name: &str, default: bool) -> Result<bool, ApiError> {
        let parse = |value: &str| {
            value
                .parse()
                .map_err(|_| format!("{name} is true or false"))
        };
        Ok(self.parameter(name, parse)?.unwrap_or(default))
    }

    /// An empty body reads as `{}`.
    pub async fn json<T: DeserializeOwned>(self) -> Result<T, ApiError> {
        let body = Limited::new(self.request.into_body(), JSON_LIMIT).collect();
        let bytes = match timeout(BODY_DEADLINE, body).await {
            Ok(Ok(body)) => body.to_bytes(),
            Ok(Err(error)) if error.is::<LengthLimitError>() => {
                let message = format!("the body is over {} MiB", JSON_LIMIT >> 20);
                return Err(ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            Ok(Err(error)) => return Err(ApiError::bad_request(error)),
            Err(_) => {
                return Err(ApiError::new(
                    StatusCode::REQUEST_TIMEOUT,
                    "the body is late",
                ));
            }
        };
        serde_json::from_slice(if bytes.is_empty() { b"{}" } else { &bytes })
            .map_err(|error| ApiError::bad_request(format!("the JSON body: {error}")))
    }
}
