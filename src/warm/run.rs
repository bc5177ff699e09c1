//! What a warming run does with each URL.

use std::cell::{RefCell, RefMut};
use std::collections::HashMap;
use std::time::Duration;

use http::header::ACCEPT_ENCODING;
use http::{HeaderMap, HeaderName, Response, StatusCode};
use tokio::time::Instant;

use super::budget::ByteLimit;
use super::destination::{CachedObject, Fetched};
use super::pace::Pace;
use super::resource::Resource;
use super::{Destination, UrlOutcome, WarmSummary};
use crate::policy::{BROWSER_ENCODINGS, Vary};

pub const MOST_CONCURRENCY: usize = 1024;
/// What browsers ask for over HTTPS, over plain HTTP, and for media. Tools ask for the last too.
const ENCODINGS: [&str; 3] = [BROWSER_ENCODINGS, "gzip", "identity"];
/// After this many URLs in a row that an origin could not answer, its others are not tried.
const MOST_FAILURES_IN_A_ROW: u32 = 50;
/// How many URLs are looked up again at the end, to learn whether the run pushed out its own work.
const SAMPLE_SIZE: usize = 2000;

pub struct WarmOptions {
    pub concurrency: usize,
    /// The least time between two origin requests.
    pub gap: Duration,
    pub max_bytes: Option<u64>,
    pub headers: HeaderMap,
    pub refresh: bool,
    pub check: bool,
}

pub struct Run<C> {
    cache: C,
    pub options: WarmOptions,
    pace: Pace,
    budget: ByteLimit,
    evictions_before: u64,
    summary: RefCell<WarmSummary>,
    failures_in_a_row: RefCell<HashMap<usize, u32>>,
    sample: RefCell<Vec<Resource>>,
}

impl<C: Destination> Run<C> {
    pub fn new(cache: C, options: WarmOptions) -> Run<C> {
        Run {
            pace: Pace::new(options.gap, Instant::now()),
            budget: ByteLimit::new(options.max_bytes),
            evictions_before: cache.evictions(),
            summary: RefCell::new(WarmSummary {
                capacity: cache.capacity(),
                ..WarmSummary::default()
            }),
            failures_in_a_row: RefCell::default(),
            sample: RefCell::default(),
            cache,
            options,
        }
    }

    pub async fn warm(&self, url: &str) -> UrlOutcome {
        let outcome = self
            .in_each_encoding(url)
            .await
            .unwrap_or_else(|problem| problem);
        self.summary.borrow_mut().count(&outcome);
        if outcome.is_held() {
            self.add_to_sample(|| Resource::encoded(url, ENCODINGS[0]));
        }
        outcome
    }

    pub(super) fn cache(&self) -> &C {
        &self.cache
    }

    pub(super) fn summary(&self) -> RefMut<'_, WarmSummary> {
        self.summary.borrow_mut()
    }

    /// What a client would get for a resource that has been stored.
    pub(super) async fn read(&self, resource: &Resource) -> Result<Response<C::Body>, String> {
        let request = self.request(resource)?;
        let response = Box::pin(self.cache.read(request, self.options.check)).await?;
        match response.status() {
            StatusCode::OK => Ok(response),
            status => Err(format!("reading it back from the cache gave {status}")),
        }
    }

    pub(super) async fn discard(&self, resource: &Resource) -> Result<(), String> {
        self.cache.discard(&self.request(resource)?).await
    }

    pub fn progress(&self) -> WarmSummary {
        WarmSummary {
            backing_off: self.pace.is_paused(),
            ..self.summary.borrow().clone()
        }
    }

    pub async fn finish(&self) -> WarmSummary {
        let mut summary = self.summary.take();
        if self.cache.evictions() != self.evictions_before {
            let (sample, mut gone) = (self.sample.take(), 0);
            for request in sample
                .iter()
                .filter_map(|resource| self.request(resource).ok())
            {
                gone += u64::from(matches!(self.cache.cached(&request).await, Ok(None)));
            }
            summary.evicted = gone * (summary.stored + summary.fresh) / sample.len().max(1) as u64;
        }
        summary
    }

    async fn in_each_encoding(&self, url: &str) -> Result<UrlOutcome, UrlOutcome> {
        let (mut outcome, first) = self.in_encoding(url, ENCODINGS[0]).await?;
        // A header that the user gave is the user's choice of variant.
        let fields = first.vary.as_ref().map_or(&[][..], Vary::fields);
        let unchosen = || {
            fields
                .iter()
                .filter(|field| !self.options.headers.contains_key(*field))
        };
        if unchosen().any(|field| field == ACCEPT_ENCODING) {
            for encoding in &ENCODINGS[1..] {
                if self.in_encoding(url, encoding).await?.0 == UrlOutcome::Stored {
                    outcome = UrlOutcome::Stored;
                }
            }
        }
        let mut summary = self.summary.borrow_mut();
        summary.never_fresh += u64::from(!first.is_fresh);
        summary.without_lifetime += u64::from(first.lacks_lifetime);
        for field in unchosen()
            .filter(|field| *field != ACCEPT_ENCODING)
            .map(HeaderName::to_string)
        {
            *summary.varies_on.entry(field).or_default() += 1;
        }
        Ok(outcome)
    }

    fn request(&self, resource: &Resource) -> Result<C::Request, String> {
        let headers = resource.headers(self.options.headers.clone());
        self.cache
            .request(resource.method.clone(), &resource.url, headers)
    }

    async fn in_encoding(
        &self,
        url: &str,
        encoding: &'static str,
    ) -> Result<(UrlOutcome, CachedObject), UrlOutcome> {
        let (outcome, cached) = self.hold(&Resource::encoded(url, encoding)).await?;
        self.summary().count_bytes(&outcome, cached.length);
        Ok((outcome, cached))
    }

    /// Sees that the cache has a fresh copy. Counts nothing.
    pub(super) async fn hold(
        &self,
        resource: &Resource,
    ) -> Result<(UrlOutcome, CachedObject), UrlOutcome> {
        let request = self
            .request(resource)
            .map_err(|cause| UrlOutcome::Failed { cause })?;
        if let Some(reason) = self.cache.refusal(&request) {
            return Err(UrlOutcome::Refused { reason });
        }
        let cached = if self.options.refresh {
            Ok(None)
        } else {
            self.cache.cached(&request).await
        };
        match cached {
            // A cached error, such as a 404, is still reported as an error.
            Ok(Some(cached)) if cached.is_fresh && cached.status.as_u16() >= 400 => {
                Err(answered(cached.status))
            }
            Ok(Some(cached)) if cached.is_fresh => Ok((UrlOutcome::Fresh, cached)),
            Ok(Some(_)) if self.options.check => Err(UrlOutcome::Stale),
            Ok(None) if self.options.check => Err(UrlOutcome::Missing),
            Err(cause) if self.options.check => Err(UrlOutcome::Failed { cause }),
            _ => Ok((UrlOutcome::Stored, self.fetch(&request).await?)),
        }
    }

    async fn fetch(&self, request: &C::Request) -> Result<CachedObject, UrlOutcome> {
        let skipped = |cause: &str| {
            Err(UrlOutcome::Skipped {
                cause: cause.to_owned(),
            })
        };
        let origin = self.cache.origin(request);
        if self.failures_in_a_row.borrow().get(&origin) >= Some(&MOST_FAILURES_IN_A_ROW) {
            return skipped("the origin kept failing");
        }
        if !self.budget.begin().await {
            return skipped("--max-bytes was reached");
        }
        let fetched = self.fetch_patiently(request).await;
        self.budget.settle(match &fetched {
            Fetched::Stored {
                cached,
                was_revalidated: false,
            } => cached.length,
            _ => 0,
        });
        let mut failures = self.failures_in_a_row.borrow_mut();
        if matches!(fetched, Fetched::Busy(..) | Fetched::Failed(_)) {
            *failures.entry(origin).or_default() += 1;
        } else {
            failures.remove(&origin);
            self.pace.succeeded();
        }
        match fetched {
            Fetched::Stored { cached, .. } => Ok(cached),
            Fetched::Refused(reason) => Err(UrlOutcome::Refused { reason }),
            Fetched::Busy(status, _) | Fetched::Status(status) => Err(answered(status)),
            Fetched::Failed(cause) => Err(UrlOutcome::Failed { cause }),
        }
    }

    async fn fetch_patiently(&self, request: &C::Request) -> Fetched {
        let mut attempt = 0;
        loop {
            self.pace.turn().await;
            match self.cache.fetch(request).await {
                Fetched::Busy(_, retry_after) if self.pace.allows_retry(attempt, retry_after) => {
                    attempt += 1
                }
                fetched => return fetched,
            }
        }
    }

    /// Every URL so far has the same chance of being in the sample.
    pub(super) fn add_to_sample(&self, resource: impl FnOnce() -> Resource) {
        let (mut sample, summary) = (self.sample.borrow_mut(), self.summary.borrow());
        if sample.len() < SAMPLE_SIZE {
            sample.push(resource());
        } else if let Some(place) =
            sample.get_mut(fastrand::u64(..summary.stored + summary.fresh) as usize)
        {
            *place = resource();
        }
    }
}

pub(super) fn answered(status: StatusCode) -> UrlOutcome {
    let cause = format!("the origin answered {status}");
    UrlOutcome::Failed { cause }
}
