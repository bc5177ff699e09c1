//! `POST /document`.

use http::StatusCode;
use http::header::CONTENT_LOCATION;
use serde::{Deserialize, Serialize};

use super::{ApiError, ApiRequest, ApiResponse, headers, response};
use crate::warm::{Destination, Document, read_document};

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
    let read = read_document(cache, &question.url, &headers, question.refresh).await;
    let Document { url, body } =
        read.map_err(|cause| ApiError::new(StatusCode::BAD_GATEWAY, cause))?;
    let mut answer = response::content("application/octet-stream", body);
    (answer.headers_mut()).extend(url.parse().ok().map(|url| (CONTENT_LOCATION, url)));
    Ok(answer)
}
