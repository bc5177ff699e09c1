//! `POST /warm`, which takes URLs as a stream and answers with one.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName};
use tokio::time::{MissedTickBehavior, interval};

use super::lines::{self, LineReader, LineWriter};
use super::{ApiError, ApiRequest, ApiResponse, headers};
use crate::config::Size;
use crate::inspect::{MirrorSummary, address};
use crate::metrics::redact_query;
use crate::warm::package::Packages;
use crate::warm::{
    Destination, MOST_CONCURRENCY, Problem, Run, UrlOutcome, WarmEvent, WarmOptions,
};

pub(super) const PARAMETERS: &[&str] = &["concurrency", "rate", "max_bytes", "refresh", "check"];
/// Carries one header for the origin, as `Name: value`. A query would put secrets in logs.
pub const ORIGIN_HEADER: HeaderName = HeaderName::from_static("larder-header");
pub const DEFAULT_CONCURRENCY: usize = 16;
/// A caller with no URL to send yet keeps the run alive with blank lines.
const INPUT_TIMEOUT: Duration = Duration::from_secs(60);
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Refuses headers that would make a request for less than the whole object, or for no stored one.
pub fn parse_headers(
    lines: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<HeaderMap, String> {
    let headers = headers::parse(lines)?;
    let narrows = |name: &&HeaderName| {
        matches!(name.as_str(), "range" | "cache-control") || name.as_str().starts_with("if-")
    };
    match headers.keys().find(narrows) {
        Some(name) => Err(format!(
            "warming stores whole objects, so it takes no {name} header"
        )),
        None => Ok(headers),
    }
}

/// The time between requests at `rate` a second.
pub fn parse_rate(rate: &str) -> Result<Duration, String> {
    let rate = rate
        .trim_end_matches("/s")
        .parse::<f64>()
        .ok()
        .filter(|rate| *rate >= 0.01);
    let gap = rate.map(|rate| Duration::from_secs_f64(1.0 / rate));
    gap.ok_or_else(|| "the rate is a number of requests a second, at least 0.01".to_owned())
}

fn parse_concurrency(count: &str) -> Result<usize, String> {
    match count.parse() {
        Ok(count @ 1..=MOST_CONCURRENCY) => Ok(count),
        _ => Err(format!("concurrency is from 1 to {MOST_CONCURRENCY}")),
    }
}

fn options(call: &ApiRequest) -> Result<WarmOptions, ApiError> {
    let headers = parse_headers(call.request.headers().get_all(ORIGIN_HEADER));
    let concurrency = call.parameter("concurrency", parse_concurrency)?;
    let max_bytes = call.parameter("max_bytes", str::parse::<Size>)?;
    let check = call.flag("check", false)?;
    Ok(WarmOptions {
        concurrency: concurrency.unwrap_or(DEFAULT_CONCURRENCY),
        gap: call.parameter("rate", parse_rate)?.unwrap_or_default(),
        max_bytes: max_bytes.map(|size| size.0),
        headers: headers.map_err(ApiError::bad_request)?,
        refresh: call.flag("refresh", false)? && !check,
        check,
    })
}

/// Warms `cache` with the URLs in the call's body. The run ends with them, or when the reply is dropped.
pub(super) fn answer(
    cache: impl Destination + 'static,
    mirrors: Vec<MirrorSummary>,
    call: ApiRequest,
) -> Result<ApiResponse, ApiError> {
    let run = Run::new(cache, options(&call)?);
    let packages = Packages::new(mirrors, run.options.concurrency);
    let input = LineReader::new(call.request.into_body(), INPUT_TIMEOUT);
    let (mut output, reply) = lines::answer();
    tokio::task::spawn_local(async move {
        let outcome = drive(&run, &packages, input, &mut output).await;
        output.finish(outcome).await;
    });
    Ok(reply)
}

async fn drive(
    run: &Run<impl Destination>,
    packages: &Packages,
    input: LineReader,
    output: &mut LineWriter,
) -> io::Result<()> {
    let lines = stream::try_unfold(input, async |mut input| {
        // URLs that are already fresh wait for nothing, and would keep the worker to themselves.
        tokio::task::coop::consume_budget().await;
        io::Result::Ok(input.next().await?.map(|line| (line, input)))
    });
    let problems = lines.map_ok(|line| async { Ok(warm_line(run, packages, line).await) });
    let mut problems = pin!(problems.try_buffer_unordered(run.options.concurrency));
    let mut ticks = interval(PROGRESS_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_due = tokio::select! {
            biased;
            () = output.abandoned() => return Ok(()),
            _ = ticks.tick() => {
                output.push(&WarmEvent::Progress(run.progress()));
                true
            }
            problems = problems.next() => match problems.transpose()? {
                Some(problems) => {
                    for problem in problems {
                        output.push(&WarmEvent::Problem(problem));
                    }
                    output.is_full()
                }
                None => break,
            },
        };
        if is_due && !output.flush().await {
            return Ok(());
        }
    }
    output.push(&WarmEvent::Done(run.finish().await));
    Ok(())
}

/// A line is a URL, and then perhaps a tab and a label to report it by. Or it is a package, in JSON.
async fn warm_line(run: &Run<impl Destination>, packages: &Packages, line: Bytes) -> Vec<Problem> {
    let line = String::from_utf8_lossy(&line);
    let line = address::trim(&line);
    if line.is_empty() || line.starts_with('#') {
        return Vec::new();
    }
    if line.starts_with('{') {
        return Box::pin(packages.warm(run, line)).await;
    }
    let (url, label) = line.split_once('\t').unwrap_or((line, ""));
    match run.warm(url).await {
        UrlOutcome::Stored | UrlOutcome::Fresh | UrlOutcome::Skipped { .. } => Vec::new(),
        outcome => vec![Problem {
            url: redact_query(url).into_owned(),
            label: label.to_owned(),
            outcome,
        }],
    }
}
