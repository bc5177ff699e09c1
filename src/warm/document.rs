//! Fetches a sitemap or playlist.

use std::error::Error;
use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderMap, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::Instant;

use super::Destination;
use super::local::{Fetched, origins_error};
use super::pace::Pace;
use super::source::DOCUMENT_LIMIT;
use crate::clock::{Clock, SystemClock};
use crate::metrics::redact_query;

/// Waits for a busy origin as for any URL: it is most likely busy with this very run.
pub async fn read_document(
    cache: &impl Destination,
    url: &str,
    headers: &HeaderMap,
    refresh: bool,
) -> Result<Bytes, String> {
    let (pace, mut attempt) = (Pace::new(Duration::ZERO, Instant::now()), 0);
    let (head, body) = loop {
        pace.turn().await;
        let response = cache.document(url, headers.clone(), refresh).await?;
        match origins_error(response.status(), response.headers(), SystemClock.now()) {
            Some(Fetched::Busy(_, retry_after)) if pace.allows_retry(attempt, retry_after) => {
                attempt += 1
            }
            _ => break response.into_parts(),
        }
    };
    if head.status != StatusCode::OK {
        let location = head.headers.get(LOCATION).and_then(|to| to.to_str().ok());
        let onward = location.map_or_else(String::new, |to| format!(", to {}", redact_query(to)));
        return Err(format!("the answer is {}{onward}", head.status));
    }
    collect(body, DOCUMENT_LIMIT).await
}

pub(super) async fn collect(
    body: impl Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>>,
    limit: usize,
) -> Result<Bytes, String> {
    let too_large = || format!("it is over the limit of {} MiB", limit >> 20);
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(too_large()),
        Err(error) => Err(error.to_string()),
    }
}
