//! Asks the origin for more of one version of a body, and asks again if it is in trouble.

use std::sync::Arc;
use std::time::Duration;

use http::header::HeaderMap;
use http::{Response, StatusCode};

use super::error::CacheError;
use super::marks::UrlMark;
use super::ranges::{Extent, Validator, read_part_as_206};
use super::request::{CacheRequest, Fetcher};
use crate::origin::Download;
use crate::policy::{self, Effect, OriginAnswer, RequestKind, Sameness};
use crate::store::BodyFile;

/// The pauses before each further try. A client is waiting, so they are short.
const PAUSES: [Duration; 3] = [
    Duration::from_millis(100),
    Duration::from_millis(400),
    Duration::from_secs(1),
];
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(5);

pub(super) struct RangeFetch {
    validator: Validator,
    /// The stored parts, which go if the object turns out to have changed.
    file: Option<Arc<BodyFile>>,
    /// Since the last byte came.
    failures: usize,
    /// Ranges have failed, so it asks for the whole body.
    asks_for_all: bool,
}

impl RangeFetch {
    pub fn new(validator: Validator, file: Option<Arc<BodyFile>>) -> RangeFetch {
        RangeFetch {
            validator,
            file,
            failures: 0,
            asks_for_all: false,
        }
    }

    /// A response that holds byte `start`. It may begin earlier, and end before `end`.
    pub async fn get(
        &mut self,
        fetcher: &dyn Fetcher,
        start: u64,
        end: Option<u64>,
    ) -> Result<(Extent, Response<Download>), CacheError> {
        let request = fetcher.request();
        loop {
            let fields = match self.asks_for_all {
                true => HeaderMap::new(),
                false => self.validator.ask_for(start, end),
            };
            let (error, asked_pause) = match fetcher.get(fields).await {
                Ok(mut response) => {
                    read_part_as_206(&mut response);
                    match self.validator.accept(&response, start) {
                        Ok(extent) => return Ok((extent, response)),
                        Err(error) => (
                            self.judge(fetcher, response.status(), error),
                            policy::retry_after(response.headers(), request.now()),
                        ),
                    }
                }
                Err(error) => (error, None),
            };
            self.pause(request, error, asked_pause).await?;
        }
    }

    pub fn note_progress(&mut self) {
        self.failures = 0;
    }

    /// Waits until it is time for another try. Gives the error back if there is to be none.
    pub async fn pause(
        &mut self,
        request: CacheRequest<'_>,
        error: CacheError,
        asked: Option<Duration>,
    ) -> Result<(), CacheError> {
        let refuses_ranges = match &error {
            CacheError::BadAnswer(_) => true,
            CacheError::Refused(status) => policy::may_refuse_ranges(*status),
            _ => false,
        };
        if refuses_ranges && !self.asks_for_all {
            self.asks_for_all = true;
            return Ok(());
        }
        let cost = match &error {
            // A second wait that long is the most that a client can be asked for.
            CacheError::Origin(error) if error.status() != StatusCode::BAD_GATEWAY => 2,
            CacheError::Origin(_) => 1,
            CacheError::Refused(status) if policy::is_trouble(*status, request.directives) => 1,
            _ => return Err(error),
        };
        self.failures += cost;
        let pause = *PAUSES.get(self.failures - 1).ok_or(error)?;
        // The client asked for no range, so the last try does not either.
        self.asks_for_all |= self.failures == PAUSES.len() && !request.directives.range;
        tokio::time::sleep(pause.max(asked.unwrap_or_default().min(LONGEST_RETRY_AFTER))).await;
        Ok(())
    }

    /// Does to the stored parts what an answer without the wanted bytes calls for.
    fn judge(&self, fetcher: &dyn Fetcher, status: StatusCode, error: CacheError) -> CacheError {
        let request = fetcher.request();
        let sameness = match error {
            // It may be a login page, for this client alone. Its next check will tell.
            CacheError::Changed if request.directives.authorize => {
                fetcher.doubt();
                return error;
            }
            CacheError::Changed => Sameness::Other,
            _ => Sameness::Unknown,
        };
        let answer = OriginAnswer {
            status,
            sameness,
            refusal: None,
            is_checked: false,
        };
        if policy::effect(
            answer,
            RequestKind::Gap,
            request.directives,
            self.validator.copy,
        ) != Effect::Drop
        {
            return error;
        }
        if let Some(file) = self.file.as_ref().filter(|file| file.is_live()) {
            file.discard();
            // If the last version went the same way, the validators are unstable.
            request.mark(match request.is_marked(UrlMark::Changed(request.name)) {
                true => UrlMark::WholeOnly(request.name),
                false => UrlMark::Changed(request.name),
            });
        }
        CacheError::Changed
    }
}
