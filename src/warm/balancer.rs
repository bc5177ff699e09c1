//! `warm --via`: a fleet, warmed by plain requests to its balancer and judged by `Cache-Status`.

use std::time::SystemTime;

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Limited};
use url::{Position, Url};

use super::Cache;
use crate::clock::Timestamp;
use crate::config::{self, OriginAddress};
use crate::origin::{Client, Download, Origin, Upload};
use crate::policy::{Asked, Head, Reason};
use crate::proxy::address::Address;
use crate::proxy::{Fetched, Kept, introduce, origins_error, unstored};

/// Asks the balancer for the URL's own node, however busy that is.
const WARMING: &str = "larder-warm";

#[derive(Clone)]
pub struct Balancer {
    client: Client,
    host: HeaderValue,
    refresh: bool,
}

pub struct Ask {
    target: Uri,
    headers: HeaderMap,
}

impl Balancer {
    /// Blocks.
    pub fn new(url: &str, refresh: bool) -> Result<Balancer, String> {
        let is_bare = |url: &Url| &url[Position::BeforePath..] == "/" && url.username().is_empty();
        let address = Url::parse(url)
            .ok()
            .filter(is_bare)
            .and_then(|url| OriginAddress::of(&url));
        let address = address
            .ok_or("--via takes the balancer's address, such as http://cache.example.com")?;
        let mut config = config::Origin::new(address);
        config.max_connections = super::MOST_CONCURRENCY;
        // Longer than a node's, so that its own verdict on a slow origin is the one reported.
        config.timeout *= 2;
        Ok(Balancer {
            client: Client::new(Origin::new(&config).map_err(|error| error.to_string())?),
            host: config.host,
            refresh,
        })
    }

    /// The body of a sitemap or playlist.
    pub async fn document(
        &self,
        url: &str,
        headers: HeaderMap,
        limit: usize,
    ) -> Result<Bytes, String> {
        let directives = if self.refresh {
            "no-store, no-cache"
        } else {
            "no-store"
        };
        let ask = self.request(url, headers)?;
        let response = self.send(&ask, Method::GET, Some(directives)).await?;
        if response.status() != StatusCode::OK {
            return Err(format!("the answer is {}", response.status()));
        }
        let body = Limited::new(response.into_body(), limit).collect().await;
        Ok(body.map_err(|error| error.to_string())?.to_bytes())
    }

    async fn send(
        &self,
        ask: &Ask,
        method: Method,
        directives: Option<&'static str>,
    ) -> Result<Response<Download>, String> {
        let mut request = Request::new(Upload::Empty);
        *request.method_mut() = method;
        *request.uri_mut() = ask.target.clone();
        *request.headers_mut() = ask.headers.clone();
        let directives = directives.map(|text| (CACHE_CONTROL, HeaderValue::from_static(text)));
        request.headers_mut().extend(directives);
        let response = self.client.send(request).await;
        response.map_err(|error| format!("through the balancer: {error}"))
    }

    async fn try_fetch(&self, ask: &Ask) -> Result<Fetched, String> {
        let response = self.send(ask, Method::GET, self.refresh.then_some("no-cache"));
        let (head, mut body) = response.await?.into_parts();
        if let Some(error) = origins_error(head.status, &head.headers, SystemTime::now()) {
            return Ok(error);
        }
        let status = Status::read(&head.headers);
        let status =
            status.ok_or("the answer has no Cache-Status: is larder behind this address?")?;
        if let Some(reason) = status.refusal {
            return Ok(unstored(reason));
        }
        // A node fetches no further ahead than its reader needs.
        let mut length = 0;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| error.to_string())?;
            length += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Ok(Fetched::Stored {
            kept: describe(head.status, head.headers, length),
            was_revalidated: status.was_revalidated,
        })
    }
}

impl Cache for Balancer {
    type Request = Ask;

    fn request(&self, url: &str, mut headers: HeaderMap) -> Result<Ask, String> {
        let address = Address::parse(url).map_err(|bad| bad.to_string())?;
        if let Some(site) = &address.site {
            headers.insert(
                HOST,
                site.authority
                    .parse()
                    .map_err(|_| "the host is not valid")?,
            );
        }
        headers.entry(HOST).or_insert(self.host.clone());
        introduce(&mut headers);
        headers.insert(WARMING, 1.into());
        let target = address.target.parse().map_err(|_| "the URL is not valid")?;
        Ok(Ask { target, headers })
    }

    fn origin(&self, _: &Ask) -> usize {
        0
    }

    fn refusal(&self, _: &Ask) -> Option<Reason> {
        None
    }

    async fn kept(&self, ask: &Ask) -> Option<Kept> {
        let response = self.send(ask, Method::HEAD, Some("only-if-cached")).await;
        let (head, _) = response.ok()?.into_parts();
        let ttl = Status::read(&head.headers)?.ttl?;
        let length = head.headers.get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        Some(Kept {
            is_fresh: ttl > 0,
            ..describe(head.status, head.headers, length.unwrap_or(0))
        })
    }

    async fn fetch(&self, ask: &Ask) -> Fetched {
        self.try_fetch(ask).await.unwrap_or_else(Fetched::Failed)
    }

    fn capacity(&self) -> Option<u64> {
        None
    }

    fn evictions(&self) -> u64 {
        0
    }
}

fn describe(status: StatusCode, headers: HeaderMap, length: u64) -> Kept {
    let now = Timestamp::default();
    Kept {
        status,
        length,
        vary: Head::new(status, headers, &Asked::default(), now, now).vary(),
        is_fresh: true,
    }
}

/// What the nearest cache said: the last member of `Cache-Status`.
#[derive(Default)]
struct Status {
    /// Only on a hit.
    ttl: Option<i64>,
    was_revalidated: bool,
    refusal: Option<Reason>,
}

impl Status {
    fn read(headers: &HeaderMap) -> Option<Status> {
        let line = headers.get_all("cache-status").iter().next_back()?;
        let mut status = Status::default();
        for parameter in line.to_str().ok()?.rsplit(',').next()?.split(';') {
            match parameter.trim().split_once('=') {
                Some(("ttl", seconds)) => status.ttl = seconds.parse().ok(),
                Some(("fwd-status", code)) => status.was_revalidated = code == "304",
                Some(("detail", word)) => status.refusal = word.parse().ok(),
                _ => {}
            }
        }
        Some(status)
    }
}
