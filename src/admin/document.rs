//! `POST /document`.

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{ApiError, ApiRequest, ApiResponse, headers, response};
use crate::warm::{Destination, read_document};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DocumentRequest {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub refresh: bool,
}

pub(super) async fn answer(
    cache: &impl Destination,
    call: ApiRequest,
) -> Result<ApiResponse, ApiError> {
    let question: DocumentRequest = call.json().await?;
    let headers = headers::parse(&question.headers).map_err(ApiError::bad_request)?;
    match read_document(cache, &question.url, &headers, question.refresh).await {
        Ok(body) => Ok(response::content("application/octet-stream", body)),
        Err(cause) => Err(ApiError::new(StatusCode::BAD_GATEWAY, cause)),
    }
}
