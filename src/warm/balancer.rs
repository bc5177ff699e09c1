//! `warm --via`: a fleet, warmed by plain requests to its balancer and judged by `Cache-Status`.

use bytes::Bytes;
use http::header::{CACHE_CONTROL, CONTENT_LENGTH, HOST};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Uri};
use http_body_util::BodyExt;
use sfv::{List, ListEntry, Parser};
use url::{Position, Url};

use super::destination::{CachedObject, Destination, Fetched, origins_error, unstored};
use crate::clock::{Clock, SystemClock, Timestamp};
use crate::config::{self, OriginAddress};
use crate::inspect::address::Address;
use crate::inspect::introduce;
use crate::origin::{Client, Download, Origin, Upload};
use crate::policy::{Head, Reason, RequestDirectives};

/// Asks the balancer for the URL's own node, however busy that is.
const WARMING: &str = "larder-warm";

/// A balancer can neither list the mirrors nor drop a file that has the wrong hash.
pub const NO_PACKAGES: &str = "--via takes only URLs; install once through the balancer instead";

#[derive(Clone)]
pub struct Balancer {
    client: Client,
    host: HeaderValue,
    refresh: bool,
}

pub struct BalancerRequest {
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
        let mut config = config::OriginConfig::new(address);
        config.max_connections = super::MOST_CONCURRENCY;
        // Longer than a node's, so that its own verdict on a slow origin is the one reported.
        config.timeout *= 2;
        Ok(Balancer {
            client: Client::new(Origin::new(&config).map_err(|error| error.to_string())?),
            host: config.host,
            refresh,
        })
    }

    async fn send(
        &self,
        ask: &BalancerRequest,
        method: Method,
        directives: Option<&'static str>,
    ) -> Result<Response<Download>, String> {
        let mut request = Request::new(Upload::Empty);
        *request.method_mut() = method;
        *request.uri_mut() = ask.target.clone();
        *request.headers_mut() = ask.headers.clone();
        let directives = directives.map(|text| (CACHE_CONTROL, HeaderValue::from_static(text)));
        request.headers_mut().extend(directives);
        let response = self.client.send(crate::origin::copies_of(request)).await;
        response.map_err(|error| format!("through the balancer: {error}"))
    }

    async fn try_fetch(&self, ask: &BalancerRequest) -> Result<Fetched, String> {
        let response = self.send(ask, Method::GET, self.refresh.then_some("no-cache"));
        let (head, mut body) = response.await?.into_parts();
        if let Some(error) = origins_error(head.status, &head.headers, SystemClock.now()) {
            return Ok(error);
        }
        let status = NodeStatus::read(&head.headers)?;
        if let Some(reason) = status.refusal {
            return Ok(unstored(reason));
        }
        if !status.is_held {
            return Err("its Cache-Status says neither hit nor stored".to_owned());
        }
        // A node fetches no further ahead than its reader needs.
        let mut length = 0;
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|error| error.to_string())?;
            length += frame.data_ref().map_or(0, Bytes::len) as u64;
        }
        Ok(Fetched::Stored {
            cached: describe(head.status, head.headers, length),
            was_revalidated: status.was_revalidated,
        })
    }
}

impl Destination for Balancer {
    type Request = BalancerRequest;
    type Body = Download;

    fn request(
        &self,
        _: Method,
        url: &str,
        mut headers: HeaderMap,
    ) -> Result<BalancerRequest, String> {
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
        Ok(BalancerRequest { target, headers })
    }

    fn origin(&self, _: &BalancerRequest) -> usize {
        0
    }

    fn refusal(&self, _: &BalancerRequest) -> Option<Reason> {
        None
    }

    async fn cached(&self, ask: &BalancerRequest) -> Result<Option<CachedObject>, String> {
        let response = self.send(ask, Method::HEAD, Some("only-if-cached"));
        let (head, _) = response.await?.into_parts();
        let ttl = NodeStatus::read(&head.headers)?.ttl;
        let length = head.headers.get(CONTENT_LENGTH);
        let length = length.and_then(|length| length.to_str().ok()?.parse().ok());
        Ok(ttl.map(|ttl| CachedObject {
            is_fresh: ttl > 0,
            ..describe(head.status, head.headers, length.unwrap_or(0))
        }))
    }

    async fn fetch(&self, ask: &BalancerRequest) -> Fetched {
        self.try_fetch(ask).await.unwrap_or_else(Fetched::Failed)
    }

    async fn document(
        &self,
        url: &str,
        headers: HeaderMap,
        refresh: bool,
    ) -> Result<Response<Download>, String> {
        let directives = if refresh {
            "no-store, no-cache"
        } else {
            "no-store"
        };
        let ask = self.request(Method::GET, url, headers)?;
        self.send(&ask, Method::GET, Some(directives)).await
    }

    async fn read(&self, _: BalancerRequest, _: bool) -> Result<Response<Download>, String> {
        Err(NO_PACKAGES.to_owned())
    }

    async fn discard(&self, _: &BalancerRequest) -> Result<(), String> {
        Err(NO_PACKAGES.to_owned())
    }

    async fn compute<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, String> {
        Ok(work())
    }

    fn capacity(&self) -> Option<u64> {
        None
    }

    fn evictions(&self) -> u64 {
        0
    }
}

fn describe(status: StatusCode, headers: HeaderMap, length: u64) -> CachedObject {
    let now = Timestamp::default();
    CachedObject {
        status,
        length,
        lacks_lifetime: false,
        vary: Head::new(status, headers, &RequestDirectives::default(), now, now).vary(),
        is_fresh: true,
    }
}

/// What the nearest cache said: the last member of `Cache-Status`.
struct NodeStatus {
    is_held: bool,
    /// Only on a hit.
    ttl: Option<i64>,
    was_revalidated: bool,
    refusal: Option<Reason>,
}

impl NodeStatus {
    fn read(headers: &HeaderMap) -> Result<NodeStatus, &'static str> {
        let line = headers.get_all("cache-status").iter().next_back();
        let members = line.and_then(|line| Parser::new(line.as_bytes()).parse::<List>().ok());
        let Some(ListEntry::Item(nearest)) = members.and_then(|mut members| members.pop()) else {
            return Err("the answer has no Cache-Status: is larder behind this address?");
        };
        let says = |word: &str| nearest.params.get(word);
        let number = |word| says(word)?.as_integer().map(i64::from);
        Ok(NodeStatus {
            is_held: ["hit", "stored", "collapsed"]
                .into_iter()
                .any(|word| says(word).and_then(|flag| flag.as_boolean()) == Some(true)),
            ttl: number("ttl"),
            was_revalidated: number("fwd-status") == Some(304),
            refusal: says("detail").and_then(|word| word.as_token()?.as_str().parse().ok()),
        })
    }
}
