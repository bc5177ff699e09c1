//! A host name's addresses, looked up again when their TTL ends.

use std::future::pending;
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::time::{Instant, sleep, timeout};

use super::OriginError;
use super::endpoint::{Endpoint, SocketAddress};
use super::resolver::{Addresses, Family, Resolver};
use crate::config::OriginAddress;

/// The least time between lookups of one name, whatever its TTL or failure.
const SHORTEST_TTL: Duration = Duration::from_secs(1);
/// How long a request waits for a new answer when there is an old one to go on with.
const PATIENCE: Duration = Duration::from_millis(250);

/// Some name servers and firewalls drop the queries for one family. After this long, IPv4's answer
/// will do alone. IPv6's waits longer, since many machines cannot reach its addresses.
const IPV4_ALONE_AFTER: Duration = Duration::from_millis(250);
const IPV6_ALONE_AFTER: Duration = Duration::from_secs(1);

pub type Endpoints = Arc<[Arc<Endpoint>]>;

pub fn literal(host: &str) -> Option<IpAddr> {
    host.parse().ok()
}

pub fn is_named(address: &OriginAddress) -> bool {
    matches!(address, OriginAddress::Tcp { host, .. } if literal(host).is_none())
}

pub struct Name {
    host: String,
    port: u16,
    resolver: Arc<Resolver>,
    timeout: Duration,
    known: Mutex<Option<CachedLookup>>,
}

struct CachedLookup {
    endpoints: Result<Endpoints, OriginError>,
    until: Instant,
}

impl Name {
    pub fn new(host: &str, port: u16, resolver: Arc<Resolver>, timeout: Duration) -> Name {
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
        let name = self.clone();
        let both = async move { timeout(name.timeout, name.resolver.look_up(&name.host)).await };
        let mut both = both.boxed();
        // The families of which the name is known to have no address.
        let lacking = Mutex::new(Vec::new());
        let (family, found) = tokio::select! {
            biased;
            both = &mut both => return match both {
                Ok(Ok(found)) => self.renew(Ok(found), |_| false),
                // A withdrawn name's addresses may be someone else's by now.
                Ok(Err(error)) if error.is_no_records_found() => {
                    self.renew(Err("no such name"), |_| false)
                }
                Ok(Err(error)) => {
                    self.renew(Err(&error.to_string()), |it| !lacking.lock().contains(&it))
                }
                Err(_) => {
                    self.renew(Err("no name server answered"), |it| !lacking.lock().contains(&it))
                }
            },
            alone = self.alone(Family::V4, IPV4_ALONE_AFTER, &lacking) => alone,
            alone = self.alone(Family::V6, IPV6_ALONE_AFTER, &lacking) => alone,
        };
        let partial = self.renew(Ok(found), |it| {
            it != family && !lacking.lock().contains(&it)
        })?;
        let endpoints = partial.clone();
        // The other answer may only be late.
        tokio::spawn(async move {
            if let Ok(Ok(found)) = both.await
                && self.is_current(&partial)
            {
                drop(self.renew(Ok(found), |_| false));
            }
        });
        Ok(endpoints)
    }

    /// Resolves only if it finds addresses.
    async fn alone(
        &self,
        family: Family,
        delay: Duration,
        lacking: &Mutex<Vec<Family>>,
    ) -> (Family, Addresses) {
        sleep(delay.min(self.timeout / 2)).await;
        match self.resolver.look_up_only(&self.host, family).await {
            Ok(found) if !found.list.is_empty() => return (family, found),
            Err(error) if error.is_no_records_found() => lacking.lock().push(family),
            _ => {}
        }
        pending().await
    }

    fn is_current(&self, endpoints: &Endpoints) -> bool {
        let known = self.known.lock();
        let current = known.as_ref().and_then(|it| it.endpoints.as_ref().ok());
        current.is_some_and(|current| Arc::ptr_eq(current, endpoints))
    }

    /// Takes what was found, and keeps the old addresses of each family that `is_unanswered`.
    fn renew(
        &self,
        found: Result<Addresses, &str>,
        is_unanswered: impl Fn(Family) -> bool,
    ) -> Result<Endpoints, OriginError> {
        let mut known = self.known.lock();
        let old = known.take().and_then(|answer| answer.endpoints.ok());
        let old = old.unwrap_or_default();
        let mut until = Instant::now() + SHORTEST_TTL;
        let (mut list, cause) = match found {
            Ok(found) => {
                until = until.max(found.valid_until.into());
                (found.list, "it has no address")
            }
            Err(cause) => (Vec::new(), cause),
        };
        list.extend(
            old.iter()
                .filter_map(|endpoint| match endpoint.socket_address {
                    SocketAddress::Tcp(socket_address)
                        if is_unanswered(Family::of(socket_address.ip())) =>
                    {
                        Some(socket_address.ip())
                    }
                    _ => None,
                }),
        );
        let endpoints = match list.is_empty() {
            true => Err(OriginError::Dns(format!("{}: {cause}", self.host).into())),
            false => Ok(in_turns(list).map(|ip| self.endpoint(ip, &old)).collect()),
        };
        *known = Some(CachedLookup {
            endpoints: endpoints.clone(),
            until,
        });
        endpoints
    }

    /// An address that stays keeps its health and its connections.
    fn endpoint(&self, ip: IpAddr, old: &[Arc<Endpoint>]) -> Arc<Endpoint> {
        let socket_address = SocketAddress::Tcp(SocketAddr::new(ip, self.port));
        let kept = old
            .iter()
            .find(|endpoint| endpoint.socket_address == socket_address);
        kept.cloned()
            .unwrap_or_else(|| Endpoint::new(socket_address))
    }
}

/// IPv4 and IPv6 in turns, so that a request's few tries reach both (RFC 8305 4).
fn in_turns(addresses: Vec<IpAddr>) -> impl Iterator<Item = IpAddr> {
    let (v4, v6): (Vec<_>, Vec<_>) = addresses.into_iter().partition(IpAddr::is_ipv4);
    (0..v4.len().max(v6.len()))
        .flat_map(move |turn| [v4.get(turn).copied(), v6.get(turn).copied()])
        .flatten()
}
