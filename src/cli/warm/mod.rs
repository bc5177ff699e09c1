//! `larder warm`: reads the sources on one thread, and streams their URLs to the cache from another.

mod feed;
mod report;
mod result;

use std::io::{self, BufRead};

use clap::{Args, ValueHint};
use http::{HeaderValue, Request};
use tokio::signal::unix::{SignalKind, signal};

use super::target::{CacheLocation, Fallible, HEADING, Need, block_on};
use super::{Exit, mirrors};
use crate::admin::warm::{self as api, DEFAULT_CONCURRENCY, ORIGIN_HEADER};
use crate::admin::{AdminClient, ApiBody, Events, document, settings};
use crate::config::{Config, Overrides, Size};
use crate::warm::package::Platform;
use crate::warm::source::Mirrors;
use crate::warm::{Balancer, MOST_CONCURRENCY, NO_PACKAGES, WarmEvent};
use feed::{DocumentSender, Message, UrlFeed};
use report::Report;

pub const EXAMPLES: &str = "\
Examples:
  larder warm https://example.com/sitemap.xml
  larder warm access.log access.log.*.gz --top 10000
  larder warm package-lock.json uv.lock Cargo.lock go.sum --config larder.toml
  larder warm oci://team/app:1.2 hf://team/model@main --platform linux/arm64
  larder warm urls.txt --origin https://origin.example.com --cache-dir seed
  larder warm urls.txt --via http://balancer.example.com
  larder ls /images/ | larder warm - --refresh

The exit status is 0 only if the cache now holds every URL.";

#[derive(Args)]
pub struct WarmArgs {
    /// A URL or path, a file, or - for standard input. A file is a URL list, CSV export, sitemap,
    /// access log, HLS playlist or DASH manifest, gzipped or not. The URL of a sitemap, playlist or manifest is followed.
    /// For mirrors: package-lock.json, pnpm-lock.yaml, uv.lock, pinned requirements, Cargo.lock, go.sum,
    /// oci://NAME:TAG or hf://REPO@REVISION
    #[arg(required = true, value_name = "SOURCE", value_hint = ValueHint::FilePath)]
    sources: Vec<String>,
    /// Only the first N URLs. Those of access logs come most requested first
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    top: Option<u64>,
    /// How many URLs to fetch at once
    #[arg(long, value_name = "N", default_value_t = DEFAULT_CONCURRENCY as u64, value_parser = clap::value_parser!(u64).range(1..=MOST_CONCURRENCY as u64))]
    concurrency: u64,
    /// At most this many origin requests a second
    #[arg(long, value_name = "N", value_parser = |rate: &str| api::parse_rate(rate).map(|_| rate.to_owned()))]
    rate: Option<String>,
    /// Fetch no more once this much has been fetched, such as 5GiB
    #[arg(long, value_name = "SIZE")]
    max_bytes: Option<Size>,
    /// A request header, as 'Name: value'; may be repeated
    #[arg(long = "header", short = 'H', value_name = "HEADER")]
    headers: Vec<String>,
    /// Ask the origin about fresh objects too
    #[arg(long)]
    refresh: bool,
    /// Report how much of the set is cached, and fetch none of it
    #[arg(long, conflicts_with = "refresh")]
    check: bool,
    /// Warm a fleet through its balancer at this address, so that each object lands on its own node
    #[arg(long, value_name = "URL", value_hint = ValueHint::Url, conflicts_with = "admin")]
    via: Option<String>,
    /// The route that serves a lockfile, image or model, where several mirrors could; may be repeated
    #[arg(long = "mirror", value_name = "ROUTE", conflicts_with = "via")]
    mirrors: Vec<String>,
    /// Only the images, wheels and npm packages for this, such as linux/arm64, or all; may be repeated
    /// [default: this machine's images, and all of a lockfile]
    #[arg(long = "platform", value_name = "OS/ARCH", value_delimiter = ',', value_parser = WantedPlatform::parse)]
    platforms: Vec<WantedPlatform>,
    /// Name every URL that was not stored, not only the first few of each kind
    #[arg(long, short)]
    verbose: bool,
    /// Print the summary as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    target: CacheLocation,
    /// The origin to fill the directory from, with no daemon [default: the directory's last]
    #[arg(long, help_heading = HEADING, env = "LARDER_ORIGIN", hide_env_values = true, value_name = "URL", value_hint = ValueHint::Url)]
    origin: Vec<String>,
    /// The directory's size, with no daemon [default: its last, or 10GiB]
    #[arg(long, help_heading = HEADING, env = "LARDER_MAX_SIZE", value_name = "SIZE")]
    max_size: Option<String>,
}

/// None stands for all.
#[derive(Clone)]
struct WantedPlatform(Option<Platform>);

impl WantedPlatform {
    fn parse(text: &str) -> Result<WantedPlatform, String> {
        let platform = (text != "all").then(|| text.parse());
        platform.transpose().map(WantedPlatform)
    }
}

impl WarmArgs {
    pub fn run(self) -> Exit {
        api::parse_headers(&self.headers)?;
        if self.sources.iter().any(|source| source == "-") {
            // In `larder ls | larder warm -`, the first has let go of the directory before it writes.
            io::stdin().lock().fill_buf()?;
        }
        let report = match &self.via {
            Some(url) => {
                block_on(self.converse(&AdminClient::Via(Balancer::new(url, self.refresh)?)))?
            }
            None => self.warm_target()?,
        };
        // Only now is a directory that was opened here closed, and ready to be copied.
        report.print(self.json)?;
        Ok(report.exit_code())
    }

    fn warm_target(&self) -> Fallible<Report> {
        let overrides = Overrides {
            origin: self.origin.clone(),
            max_size: self.max_size.clone(),
            ..self.target.overrides()
        };
        let need = if self.check {
            Need::Contents
        } else {
            Need::Room
        };
        self.target
            .run_with(overrides.clone(), need, async |client| {
                if matches!(client, AdminClient::Remote(_)) {
                    self.agree_with_daemon(&client, &overrides).await?;
                }
                self.converse(&client).await
            })
    }

    /// `--origin` and `--max-size` cannot change a daemon, and must not be passed over in silence.
    async fn agree_with_daemon(&self, client: &AdminClient, overrides: &Overrides) -> Fallible<()> {
        if self.origin.is_empty() && self.max_size.is_none() {
            return Ok(());
        }
        let stated = Config::for_directory(
            &Overrides {
                config: None,
                ..overrides.clone()
            },
            None,
        )?;
        let running: settings::SettingsResponse = client.get("/settings").await?;
        if let Some(origin) = settings::origins(&stated)
            .iter()
            .find(|origin| !running.origins.contains(origin))
        {
            let theirs = running.origins.join(", ");
            return Err(
                format!("a daemon holds this cache, and it caches {theirs}, not {origin}").into(),
            );
        }
        if stated.disks[0]
            .max_size
            .is_some_and(|size| size != running.max_size)
        {
            let size = Size(running.max_size);
            return Err(format!(
                "a daemon holds this cache at {size}; reload or restart it to change its size"
            )
            .into());
        }
        Ok(())
    }

    async fn converse(&self, client: &AdminClient) -> Fallible<Report> {
        let mirrors = Mirrors(match client {
            AdminClient::Via(_) => Err(NO_PACKAGES),
            _ => Ok(mirrors::chosen(mirrors::of(client).await?, &self.mirrors)?),
        });
        let (mut feed, urls) = UrlFeed::start(self, mirrors)?;
        let mut events = self.begin(client, urls).await?;
        // Signals are caught only from here on. Any sooner, they would be ignored while we wait for
        // the daemon.
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut terminate = signal(SignalKind::terminate())?;
        let mut report = Report::new(self, feed.found.clone());
        loop {
            tokio::select! {
                biased;
                _ = interrupt.recv() => break report.interrupted(libc::SIGINT),
                _ = terminate.recv() => break report.interrupted(libc::SIGTERM),
                Some(message) = feed.next() => match message {
                    Message::Fault(fault) => report.fault(fault),
                    Message::Note(note) => report.say(&note),
                    Message::LeftOut(entry) => report.leave_out(entry),
                    Message::Fetch(url, answer) => self.fetch_document(client, url, answer),
                },
                event = events.next() => match event?.ok_or("the run ended without a result")? {
                    WarmEvent::Problem(problem) => report.problem(problem),
                    WarmEvent::Progress(summary) => report.update(summary),
                    WarmEvent::Done(summary) => break report.update(summary),
                },
            }
        }
        Ok(report)
    }

    /// In a task of its own, so that the warming goes on meanwhile.
    fn fetch_document(&self, client: &AdminClient, url: String, answer: DocumentSender) {
        let client = client.clone();
        let question = document::DocumentRequest {
            url,
            headers: self.headers.clone(),
            refresh: self.refresh,
        };
        tokio::task::spawn_local(async move {
            let document = client.document(question).await;
            drop(answer.send(document.map_err(|error| error.to_string())));
        });
    }

    /// Hands the URLs to whatever warms them.
    async fn begin(&self, client: &AdminClient, urls: ApiBody) -> Fallible<Events> {
        let mut query =
            url::form_urlencoded::Serializer::for_suffix("/warm?".to_owned(), "/warm?".len());
        query
            .append_pair("concurrency", &self.concurrency.to_string())
            .append_pair("refresh", &self.refresh.to_string())
            .append_pair("check", &self.check.to_string())
            .extend_pairs(self.rate.iter().map(|rate| ("rate", rate)))
            .extend_pairs(self.max_bytes.map(|size| ("max_bytes", size.to_string())));
        let mut request = Request::post(query.finish()).body(urls)?;
        for header in &self.headers {
            request.headers_mut().append(
                ORIGIN_HEADER,
                HeaderValue::from_bytes(header.trim().as_bytes())?,
            );
        }
        Ok(client.events(request).await?)
    }
}
