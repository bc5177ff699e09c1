//! A host name's addresses, looked up again when their TTL ends.

use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use hickory_resolver::TokioResolver;
use hickory_resolver::config::{LookupIpStrategy, NameServerConfig, ResolverConfig, ResolverOpts};
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::system_conf::read_system_conf;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use super::endpoint::{Endpoint, Place};
use super::{OriginError, SetupError};
use crate::config::{self, OriginAddress};

/// The least time between lookups of one name, whatever its TTL or failure.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
/// How long a request waits for a new answer when there is an old one to go on with.
const PATIENCE: Duration = Duration::from_millis(250);

pub type Endpoints = Arc<[Arc<Endpoint>]>;

pub fn literal(host: &str) -> Option<IpAddr> {
    host.parse().ok()
}

pub fn is_named(address: &OriginAddress) -> bool {
    matches!(address, OriginAddress::Tcp { host, .. } if literal(host).is_none())
}

pub fn resolver(origin: &config::Origin) -> Result<Arc<TokioResolver>, SetupError> {
    let stated = origin.nameservers.iter().map(|address| {
        let mut server = NameServerConfig::udp_and_tcp(address.ip());
        for connection in &mut server.connections {
            connection.port = address.port();
        }
        server
    });
    // With no usable resolv.conf, the hosts file still answers.
    let system = (origin.nameservers.is_empty()).then(read_system_conf);
    let (servers, mut options) = system.and_then(Result::ok).unwrap_or_else(|| {
        let servers = ResolverConfig::from_name_servers(stated.collect());
        (servers, ResolverOpts::default())
    });
    options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
    options.negative_max_ttl = Some(Duration::from_secs(5));
    // Leaves time to ask again after a lost packet.
    options.timeout = options.timeout.min(origin.connect_timeout / 2);
    TokioResolver::builder_with_config(servers, TokioRuntimeProvider::default())
        .with_options(options)
        .build()
        .map(Arc::new)
        .map_err(|error| SetupError::Resolver(error.into()))
}

pub struct Name {
    host: String,
    port: u16,
    resolver: Arc<TokioResolver>,
    timeout: Duration,
    known: Mutex<Option<Answer>>,
}

struct Answer {
    endpoints: Result<Endpoints, OriginError>,
    until: Instant,
}

impl Name {
    pub fn new(host: &str, port: u16, resolver: Arc<TokioResolver>, timeout: Duration) -> Name {
        Name {
            host: host.to_owned(),
            port,
            resolver,
            timeout,
            known: Mutex::new(None),
        }
    }

    pub async fn endpoints(self: &Arc<Self>) -> Result<Endpoints, OriginError> {
        let old = match &mut *self.known.lock() {
            Some(answer) if Instant::now() < answer.until => return answer.endpoints.clone(),
            Some(answer) => {
                // This request renews the answer; the others go on with the old one.
                answer.until = Instant::now() + self.timeout;
                Some(answer.endpoints.clone())
            }
            None => None,
        };
        let Some(old) = old else {
            return self.clone().look_up().await;
        };
        match timeout(PATIENCE, tokio::spawn(self.clone().look_up())).await {
            Ok(Ok(new)) => new,
            _ => old,
        }
    }

    async fn look_up(self: Arc<Self>) -> Result<Endpoints, OriginError> {
        let found = timeout(self.timeout, self.resolver.lookup_ip(self.host.as_str())).await;
        let mut known = self.known.lock();
        let old = known.take().and_then(|answer| answer.endpoints.ok());
        let mut until = Instant::now() + SHORTEST_TTL;
        let failure = |cause: &str| OriginError::Dns(format!("{}: {cause}", self.host).into());
        let endpoints = match found {
            Ok(Ok(lookup)) => {
                until = until.max(lookup.valid_until().into());
                let old = old.as_deref().unwrap_or_default();
                Ok(lookup.iter().map(|ip| self.endpoint(ip, old)).collect())
            }
            // A withdrawn name's addresses may be someone else's by now.
            Ok(Err(error)) if error.is_no_records_found() => Err(failure("no such name")),
            Ok(Err(error)) => old.ok_or_else(|| failure(&error.to_string())),
            Err(_) => old.ok_or_else(|| failure("no name server answered")),
        };
        *known = Some(Answer {
            endpoints: endpoints.clone(),
            until,
        });
        endpoints
    }

    /// An address that stays keeps its health and its connections.
    fn endpoint(&self, ip: IpAddr, old: &[Arc<Endpoint>]) -> Arc<Endpoint> {
        let place = Place::Tcp(SocketAddr::new(ip, self.port));
        let kept = old.iter().find(|endpoint| endpoint.place == place);
        kept.cloned().unwrap_or_else(|| Endpoint::new(place))
    }
}
