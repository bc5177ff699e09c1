//! `POST /explain`.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};

use super::{Admin, ApiError, ApiRequest, ApiResponse, headers, response};
use crate::inspect::explain::Caller;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExplainRequest {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub fetch: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub method: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub client: Option<IpAddr>,
}

impl Admin {
    pub(super) async fn explain(&self, call: ApiRequest) -> Result<ApiResponse, ApiError> {
        let question: ExplainRequest = call.json().await?;
        let headers = headers::parse(&question.headers).map_err(ApiError::bad_request)?;
        let method = question
            .method
            .as_deref()
            .unwrap_or("GET")
            .to_ascii_uppercase();
        let caller = Caller {
            method: (method.parse())
                .map_err(|_| ApiError::bad_request("the method is not valid"))?,
            address: question.client,
        };
        self.loaded().await?;
        let explanation = self
            .proxy
            .explain(&question.url, headers, caller, question.fetch)
            .await;
        Ok(response::json(
            &explanation.map_err(|bad| ApiError::of_url(&question.url, bad))?,
        ))
    }
}
