//! `POST /warm`, which takes URLs as a stream and answers with one, and `POST /document`.

use std::io;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, StreamExt, TryStreamExt};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};
use serde::{Deserialize, Serialize};
use tokio::time::{MissedTickBehavior, interval};

use super::scan::parse_flag;
use super::{Admin, Call, Failure, LineReader, Lines, Reply, reply};
use crate::config::{Config, Size};
use crate::metrics::redact_query;
use crate::warm::source::DOCUMENT_LIMIT;
use crate::warm::{Balancer, Cache, Event, MOST_CONCURRENCY, Options, Outcome, Problem, Run};

/// Carries one header for the origin, as `Name: value`. A query would put secrets in logs.
pub const ORIGIN_HEADER: HeaderName = HeaderName::from_static("larder-header");
pub const DEFAULT_CONCURRENCY: usize = 16;
/// A caller with no URL to send yet keeps the run alive with blank lines.
const INPUT_PATIENCE: Duration = Duration::from_secs(60);
const MOST_HEADERS: usize = 64;
const PROGRESS_INTERVAL: Duration = Duration::from_millis(200);

/// Reads lines of `Name: value`. An error never repeats one, since it may hold a secret.
pub fn parse_headers(
    lines: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<HeaderMap, String> {
    let mut headers = HeaderMap::new();
    for (number, line) in (1..).zip(lines) {
        let mut halves = line
            .as_ref()
            .splitn(2, |&byte| byte == b':')
            .map(<[u8]>::trim_ascii);
        let name = halves
            .next()
            .and_then(|name| HeaderName::from_bytes(name).ok());
        let value = halves
            .next()
            .and_then(|value| HeaderValue::from_bytes(value).ok());
        let (name, value) = name
            .zip(value)
            .ok_or(format!("header {number} is not of the form 'Name: value'"))?;
        if number > MOST_HEADERS {
            return Err(format!("there are over {MOST_HEADERS} headers"));
        }
        headers.append(name, value);
    }
    Ok(headers)
}

/// Headers that would make a request for less than the whole object, or for no stored one.
pub fn check_for_warming(headers: &HeaderMap) -> Result<(), String> {
    let narrows = |name: &&HeaderName| {
        matches!(name.as_str(), "range" | "cache-control") || name.as_str().starts_with("if-")
    };
    match headers.keys().find(narrows) {
        Some(name) => Err(format!(
            "warming stores whole objects, so it takes no {name} header"
        )),
        None => Ok(()),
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

fn options(call: &Call) -> Result<Options, String> {
    let mut options = Options {
        concurrency: DEFAULT_CONCURRENCY,
        gap: Duration::ZERO,
        max_bytes: None,
        headers: parse_headers(call.request.headers().get_all(ORIGIN_HEADER))?,
        refresh: false,
        check: false,
    };
    check_for_warming(&options.headers)?;
    for (name, value) in call.parameters() {
        let flag = || parse_flag(&name, &value);
        match &name[..] {
            "concurrency" => {
                let count = value
                    .parse()
                    .ok()
                    .filter(|count| (1..=MOST_CONCURRENCY).contains(count));
                options.concurrency =
                    count.ok_or(format!("concurrency is from 1 to {MOST_CONCURRENCY}"))?;
            }
            "rate" => options.gap = parse_rate(&value)?,
            "max_bytes" => options.max_bytes = Some(value.parse::<Size>()?.0),
            "refresh" => options.refresh = flag()?,
            "check" => options.check = flag()?,
            _ => {
                return Err(format!(
                    "{name:?} is none of concurrency, rate, max_bytes, refresh and check"
                ));
            }
        }
    }
    options.refresh &= !options.check;
    Ok(options)
}

/// Warms `cache` with the URLs in the call's body. The run ends with them, or when the reply is dropped.
pub fn start(cache: impl Cache + 'static, call: Call) -> Result<Reply, Failure> {
    let run = Run::new(cache, options(&call).map_err(Failure::bad_request)?);
    let input = LineReader::new(call.request.into_body(), INPUT_PATIENCE);
    let (mut output, reply) = reply::lines();
    tokio::task::spawn_local(async move {
        let outcome = drive(&run, input, &mut output).await;
        output.finish(outcome).await;
    });
    Ok(reply)
}

async fn drive(run: &Run<impl Cache>, input: LineReader, output: &mut Lines) -> io::Result<()> {
    let lines = stream::try_unfold(input, async |mut input| {
        // URLs that are already fresh wait for nothing, and would keep the worker to themselves.
        tokio::task::coop::consume_budget().await;
        io::Result::Ok(input.next().await?.map(|line| (line, input)))
    });
    let problems = lines.map_ok(|line| async { Ok(warm_line(run, line).await) });
    let mut problems = pin!(problems.try_buffer_unordered(run.options.concurrency));
    let mut ticks = interval(PROGRESS_INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let is_due = tokio::select! {
            biased;
            _ = ticks.tick() => {
                output.push(&Event::Progress(run.progress()));
                true
            }
            problem = problems.next() => match problem.transpose()? {
                Some(Some(problem)) => {
                    output.push(&Event::Problem(problem));
                    output.is_full()
                }
                Some(None) => output.is_abandoned(),
                None => break,
            },
        };
        if is_due && !output.flush().await {
            return Ok(());
        }
    }
    output.push(&Event::Done(run.finish().await));
    Ok(())
}

/// A line is a URL, and then perhaps a tab and a label to report it by.
async fn warm_line(run: &Run<impl Cache>, line: Bytes) -> Option<Problem> {
    let line = String::from_utf8_lossy(&line);
    let line = crate::proxy::address::trim(&line);
    if line.is_empty() || line.starts_with('#') {
        return None;
    }
    let (url, label) = line.split_once('\t').unwrap_or((line, ""));
    match run.warm(url).await {
        Outcome::Stored | Outcome::Fresh | Outcome::Skipped { .. } => None,
        outcome => Some(Problem {
            url: redact_query(url).into_owned(),
            label: label.to_owned(),
            outcome,
        }),
    }
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DocumentQuestion {
    pub url: String,
    #[serde(default)]
    pub headers: Vec<String>,
    #[serde(default)]
    pub refresh: bool,
}

/// What a verb compares its own flags with.
#[derive(Serialize, Deserialize)]
pub struct Settings {
    pub origins: Vec<String>,
    pub max_size: u64,
}

/// Each origin's URL, as far as its route reaches into it.
pub fn origins(config: &Config) -> Vec<String> {
    let urls = config.routes.iter().flat_map(|route| {
        let path = route.origin_prefix().trim_end_matches('/');
        route
            .origin
            .addresses
            .iter()
            .map(move |address| format!("{address}{path}"))
    });
    urls.collect()
}

impl Admin {
    pub(super) fn settings(&self) -> Reply {
        reply::json(&Settings {
            origins: origins(&self.proxy.setup().config),
            max_size: self.proxy.engine.store.stats().capacity,
        })
    }

    pub(super) async fn warm(&self, call: Call) -> Result<Reply, Failure> {
        self.loaded().await?;
        start(self.proxy.clone(), call)
    }

    pub(super) async fn document(&self, call: Call) -> Result<Reply, Failure> {
        document(call, async |question, headers| {
            let DocumentQuestion { url, refresh, .. } = question;
            self.proxy
                .document(&url, headers, refresh, DOCUMENT_LIMIT)
                .await
        })
        .await
    }
}

/// The two endpoints that `warm` needs, answered through a balancer in the verb's own process.
pub(super) async fn answer_via(balancer: &Balancer, call: Call) -> Result<Reply, Failure> {
    if call.path() == "/warm" {
        return start(balancer.clone(), call);
    }
    document(call, async |question, headers| {
        balancer
            .document(&question.url, headers, DOCUMENT_LIMIT)
            .await
    })
    .await
}

async fn document(
    call: Call,
    read: impl AsyncFnOnce(DocumentQuestion, HeaderMap) -> Result<Bytes, String>,
) -> Result<Reply, Failure> {
    let question: DocumentQuestion = call.json().await?;
    let headers = parse_headers(&question.headers).map_err(Failure::bad_request)?;
    match read(question, headers).await {
        Ok(body) => Ok(reply::content("application/octet-stream", body)),
        Err(cause) => Err(Failure::new(StatusCode::BAD_GATEWAY, cause)),
    }
}
