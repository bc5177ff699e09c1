//! `POST /document`.

use http::StatusCode;
use serde::{Deserialize, Serialize};

use super::{Call, Failure, Reply, headers, reply};
use crate::warm::{Cache, read_document};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub refresh: bool,
}

pub(super) async fn answer(cache: &impl Cache, call: Call) -> Result<Reply, Failure> {
    let question: Question = call.json().await?;
    let headers = headers::parse(&question.headers).map_err(Failure::bad_request)?;
    match read_document(cache, &question.url, &headers, question.refresh).await {
        Ok(body) => Ok(reply::content("application/octet-stream", body)),
        Err(cause) => Err(Failure::new(StatusCode::BAD_GATEWAY, cause)),
    }
}
