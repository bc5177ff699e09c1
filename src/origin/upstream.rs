//! Chooses among an origin's addresses and connects to one.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;

use super::OriginError;
use super::cap::{Cap, Permit};
use super::connection::Connection;
use super::endpoint::{Endpoint, SocketAddress};
use super::names::{self, Endpoints, Name};
use super::resolver::Resolver;
use super::socket::Transport;
use crate::config::OriginAddress;
use crate::descriptors;
use crate::write_batch::BatchedStream;

/// Bounds what one request spends on a name with many dead addresses.
const MOST_DIALS: usize = 6;

/// What connecting takes. The resolver and TLS are there if any address needs them.
#[derive(Clone)]
pub struct Dialer {
    pub cap: Arc<Cap>,
    pub resolver: Option<Arc<Resolver>>,
    pub tls: Option<TlsConnector>,
    pub connect_timeout: Duration,
    pub timeout: Duration,
    pub header_size: usize,
}

pub struct Upstream {
    pub dialer: Dialer,
    /// In order of preference.
    addresses: Vec<Server>,
}

struct Server {
    source: EndpointSource,
    /// The name that an HTTPS address must prove.
    certified: Option<String>,
}

enum EndpointSource {
    Fixed(Endpoints),
    Named(Arc<Name>),
}

impl Server {
    fn new(address: &OriginAddress, dialer: &Dialer) -> Server {
        let fixed = |socket_address| EndpointSource::Fixed([Endpoint::new(socket_address)].into());
        match address {
            OriginAddress::Unix(path) => Server {
                source: fixed(SocketAddress::Unix(path.clone())),
                certified: None,
            },
            OriginAddress::Tcp { https, host, port } => Server {
                source: match names::literal(host) {
                    Some(ip) => fixed(SocketAddress::Tcp(SocketAddr::new(ip, *port))),
                    None => {
                        let resolver = dialer.resolver.clone().expect("made for any name");
                        let name = Name::new(host, *port, resolver, dialer.connect_timeout);
                        EndpointSource::Named(Arc::new(name))
                    }
                },
                certified: https.then(|| host.clone()),
            },
        }
    }

    async fn endpoints(&self) -> Result<Endpoints, OriginError> {
        match &self.source {
            EndpointSource::Fixed(endpoints) => Ok(endpoints.clone()),
            EndpointSource::Named(name) => name.endpoints().await,
        }
    }
}

impl Upstream {
    pub fn new(addresses: &[OriginAddress], dialer: Dialer) -> Arc<Upstream> {
        let addresses = addresses.iter().map(|each| Server::new(each, &dialer));
        Arc::new(Upstream {
            addresses: addresses.collect(),
            dialer,
        })
    }

    /// Is an open connection to `endpoint` as good as a new one would be? Not once its name has
    /// moved, it has failed, or a preferred address is due another try.
    pub async fn still_prefers(&self, endpoint: &Arc<Endpoint>) -> bool {
        let mut is_listed = false;
        for address in &self.addresses {
            let endpoints = address.endpoints().await.unwrap_or_default();
            let is_here = endpoints.iter().any(|each| Arc::ptr_eq(each, endpoint));
            if endpoints.iter().any(|each| !each.is_backing_off()) {
                return is_here && !endpoint.is_backing_off();
            }
            is_listed |= is_here;
        }
        is_listed
    }

    /// Connects to the first endpoint that accepts. Those in backoff come last rather than never,
    /// so that a lone origin is used the moment it is back. `failed` is left out, and its error
    /// stands if there is no other.
    pub async fn connect(
        &self,
        permit: Permit,
        failed: Option<(&Arc<Endpoint>, &OriginError)>,
    ) -> Result<Box<Connection>, OriginError> {
        let mut last_error = failed.map(|(_, error)| error.clone());
        let mut tried: Vec<_> = failed.iter().map(|(each, _)| Arc::clone(each)).collect();
        for even_backing_off in [false, true] {
            for address in &self.addresses {
                let endpoints = address.endpoints().await.unwrap_or_else(|error| {
                    last_error.get_or_insert(error);
                    Endpoints::default()
                });
                for endpoint in endpoints.iter() {
                    let is_spent = tried.len() >= MOST_DIALS
                        || tried.iter().any(|each| Arc::ptr_eq(each, endpoint));
                    if is_spent || !(even_backing_off || endpoint.admits()) {
                        continue;
                    }
                    match self.dial(address, endpoint).await {
                        Ok(stream) => {
                            let Dialer {
                                timeout,
                                header_size,
                                ..
                            } = self.dialer;
                            return Connection::open(
                                stream,
                                permit,
                                endpoint,
                                timeout,
                                header_size,
                            )
                            .await;
                        }
                        Err(error) => {
                            endpoint.failed(&error);
                            tried.push(endpoint.clone());
                            last_error = Some(error);
                        }
                    }
                }
            }
        }
        Err(last_error.unwrap_or_else(|| OriginError::Dns("the origin: no addresses".into())))
    }

    async fn dial(
        &self,
        address: &Server,
        endpoint: &Endpoint,
    ) -> Result<Box<dyn Transport>, OriginError> {
        let refused = |error| OriginError::Connect(format!("{endpoint}: {error}").into());
        let dial = async {
            let stream = match &endpoint.socket_address {
                SocketAddress::Tcp(socket_address) => {
                    descriptors::open(|| TcpStream::connect(socket_address))
                        .await
                        .map_err(refused)?
                }
                SocketAddress::Unix(path) => {
                    let stream = descriptors::open(|| UnixStream::connect(path))
                        .await
                        .map_err(refused)?;
                    return Ok(Box::new(stream) as Box<dyn Transport>);
                }
            };
            stream.set_nodelay(true).map_err(refused)?;
            let stream = BatchedStream::from(stream);
            let Some(name) = &address.certified else {
                return Ok(Box::new(stream));
            };
            let untrusted = |cause| OriginError::Tls(format!("{name}: {cause}").into());
            let server = ServerName::try_from(name.clone());
            let server = server.map_err(|error| untrusted(error.to_string()))?;
            let tls = (self.dialer.tls.as_ref()).ok_or_else(|| {
                untrusted("no authority is trusted; install ca-certificates or set ca_file".into())
            })?;
            match tls.connect(server, stream).await {
                Ok(stream) => Ok(Box::new(stream)),
                Err(error) => Err(untrusted(error.to_string())),
            }
        };
        tokio::time::timeout(self.dialer.connect_timeout, dial)
            .await
            .unwrap_or_else(|_| Err(OriginError::ConnectTimeout(endpoint.to_string().into())))
    }
}
