//! `POST /explain`.

use serde::{Deserialize, Serialize};

use super::{Admin, ApiError, ApiRequest, ApiResponse, headers, response};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ExplainRequest {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub fetch: bool,
}

impl Admin {
    pub(super) async fn explain(&self, call: ApiRequest) -> Result<ApiResponse, ApiError> {
        let question: ExplainRequest = call.json().await?;
        let headers = headers::parse(&question.headers).map_err(ApiError::bad_request)?;
        self.loaded().await?;
        let explanation = self
            .proxy
            .explain(&question.url, headers, question.fetch)
            .await;
        Ok(response::json(
            &explanation.map_err(|bad| ApiError::of_url(&question.url, bad))?,
        ))
    }
}
