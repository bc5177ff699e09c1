//! Fetches a sitemap, playlist or manifest.

use std::time::Duration;

use bytes::Bytes;
use http::header::LOCATION;
use http::{HeaderMap, Response, StatusCode};
use http_body::Body;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use tokio::time::Instant;

use super::destination::{Destination, Fetched, origins_error};
use super::pace::Pace;
use super::source::DOCUMENT_LIMIT;
use crate::BoxError;
use crate::clock::{Clock, SystemClock};
use crate::inspect::address::{self, Address};
use crate::metrics::redact_query;

const MOST_REDIRECTS: usize = 10;

pub struct Document {
    /// Where it was found, which is what its relative names start from.
    pub url: String,
    pub body: Bytes,
}

/// Follows redirects. Like any URL's, their requests go only to the configured origins.
pub async fn read_document(
    cache: &impl Destination,
    url: &str,
    headers: &HeaderMap,
    refresh: bool,
) -> Result<Document, String> {
    let spelled = |url: &str| {
        Address::parse(url)
            .map(|it| it.spelled())
            .map_err(|bad| bad.to_string())
    };
    let (mut url, mut earlier) = (spelled(&cache.with_site(url, headers).await)?, Vec::new());
    loop {
        let failure = |cause: String| match earlier.is_empty() {
            true => cause,
            false => format!("it redirects to {}: {cause}", redact_query(&url)),
        };
        let response = ask_patiently(cache, &url, headers, refresh).await;
        let (head, body) = response.map_err(failure)?.into_parts();
        if head.status == StatusCode::OK {
            let body = collect(body, DOCUMENT_LIMIT).await.map_err(failure)?;
            return Ok(Document { url, body });
        }
        let next = (head.headers.get(LOCATION))
            .filter(|_| head.status.is_redirection())
            .and_then(|to| address::join(&url, &String::from_utf8_lossy(to.as_bytes())));
        let next = next.ok_or_else(|| failure(format!("the answer is {}", head.status)))?;
        let next =
            spelled(&next).map_err(|cause| failure(format!("its Location is bad: {cause}")))?;
        earlier.push(std::mem::replace(&mut url, next));
        if earlier.contains(&url) || earlier.len() > MOST_REDIRECTS {
            return Err(format!(
                "its redirects do not end, at {}; if the origin insists on its public name, set preserve_host and give the public URL",
                redact_query(&url)
            ));
        }
    }
}

/// Waits for a busy origin as for any URL: it is most likely busy with this very run.
async fn ask_patiently<C: Destination>(
    cache: &C,
    url: &str,
    headers: &HeaderMap,
    refresh: bool,
) -> Result<Response<C::Body>, String> {
    let (pace, mut attempt) = (Pace::new(Duration::ZERO, Instant::now()), 0);
    loop {
        pace.turn().await;
        let response = cache.document(url, headers.clone(), refresh).await?;
        match origins_error(response.status(), response.headers(), SystemClock.now()) {
            Some(Fetched::Busy(_, retry_after)) if pace.allows_retry(attempt, retry_after) => {
                attempt += 1
            }
            _ => return Ok(response),
        }
    }
}

pub(super) async fn collect(
    body: impl Body<Data = Bytes, Error: Into<BoxError>>,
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
