//! `POST /explain`.

use serde::{Deserialize, Serialize};

use super::{Admin, Call, Failure, Reply, headers, reply};

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Question {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub fetch: bool,
}

impl Admin {
    pub(super) async fn explain(&self, call: Call) -> Result<Reply, Failure> {
        let question: Question = call.json().await?;
        let headers = headers::parse(&question.headers).map_err(Failure::bad_request)?;
        self.loaded().await?;
        let explanation = self
            .proxy
            .explain(&question.url, headers, question.fetch)
            .await;
        Ok(reply::json(
            &explanation.map_err(|bad| Failure::of_url(&question.url, bad))?,
        ))
    }
}
