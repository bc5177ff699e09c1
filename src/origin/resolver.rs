//! Looks a host name up: in the hosts file, and failing that in the DNS.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use hickory_resolver::config::{
    LookupIpStrategy, NameServerConfig, ResolveHosts, ResolverConfig, ResolverOpts,
};
use hickory_resolver::lookup::Lookup;
use hickory_resolver::net::NetError;
use hickory_resolver::net::runtime::TokioRuntimeProvider;
use hickory_resolver::proto::op::Query;
use hickory_resolver::proto::rr::{Name, RecordType};
use hickory_resolver::system_conf::parse_resolv_conf;
use hickory_resolver::{Hosts, TokioResolver};

use super::SetupError;
use crate::config;

const NEGATIVE_TTL: std::time::Duration = std::time::Duration::from_secs(5);

pub struct Resolver {
    dns: TokioResolver,
    hosts: Hosts,
    files: SystemFiles,
}

#[derive(PartialEq)]
struct SystemFiles {
    hosts: String,
    resolv_conf: String,
}

impl SystemFiles {
    /// A missing file is an empty one, and a comment in Latin-1 spoils nothing.
    #[allow(clippy::disallowed_methods, reason = "read at a start or a reload")]
    fn read() -> SystemFiles {
        let read = |path| String::from_utf8_lossy(&std::fs::read(path).unwrap_or_default()).into();
        SystemFiles {
            hosts: read("/etc/hosts"),
            resolv_conf: read("/etc/resolv.conf"),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Family {
    V4,
    V6,
}

impl Family {
    pub fn of(address: IpAddr) -> Family {
        match address {
            IpAddr::V4(_) => Family::V4,
            IpAddr::V6(_) => Family::V6,
        }
    }

    fn record_type(self) -> RecordType {
        match self {
            Family::V4 => RecordType::A,
            Family::V6 => RecordType::AAAA,
        }
    }
}

pub struct Addresses {
    pub list: Vec<IpAddr>,
    pub valid_until: Instant,
}

impl From<&Lookup> for Addresses {
    fn from(lookup: &Lookup) -> Addresses {
        let answers = lookup.answers().iter();
        Addresses {
            list: answers.filter_map(|it| it.data.ip_addr()).collect(),
            valid_until: lookup.valid_until(),
        }
    }
}

impl Resolver {
    /// Blocks.
    pub fn new(origin: &config::OriginConfig) -> Result<Arc<Resolver>, SetupError> {
        let files = SystemFiles::read();
        let stated = origin.nameservers.iter().map(|address| {
            let mut server = NameServerConfig::udp_and_tcp(address.ip());
            for connection in &mut server.connections {
                connection.port = address.port();
            }
            server
        });
        // With no usable resolv.conf, the hosts file still answers.
        let system = (origin.nameservers.is_empty()).then(|| parse_resolv_conf(&files.resolv_conf));
        let (servers, mut options) = system.and_then(Result::ok).unwrap_or_else(|| {
            let servers = ResolverConfig::from_name_servers(stated.collect());
            (servers, ResolverOpts::default())
        });
        options.ip_strategy = LookupIpStrategy::Ipv4AndIpv6;
        options.negative_max_ttl = Some(NEGATIVE_TTL);
        // hickory would still ask the DNS for the family that the file lacks.
        options.use_hosts_file = ResolveHosts::Never;
        // Leaves time to ask again after a lost packet.
        options.timeout = options.timeout.min(origin.connect_timeout / 2);
        let failed = SetupError::Resolver;
        let dns = TokioResolver::builder_with_config(servers, TokioRuntimeProvider::default())
            .with_options(options)
            .build()
            .map_err(|error| failed(error.into()))?;
        let mut hosts = Hosts::default();
        (hosts.read_hosts_conf(files.hosts.as_bytes())).map_err(|error| failed(error.into()))?;
        Ok(Arc::new(Resolver { dns, hosts, files }))
    }

    /// Whether the system's files have changed since they were read. Blocks.
    pub fn is_outdated(&self) -> bool {
        self.files != SystemFiles::read()
    }

    /// Asks for both families, and waits for both answers.
    pub async fn look_up(&self, host: &str) -> Result<Addresses, NetError> {
        let name = dns_name(host)?;
        let listed = [Family::V4, Family::V6].into_iter().filter_map(|family| {
            let query = Query::query(name.clone(), family.record_type());
            Some(Addresses::from(&self.hosts.lookup_static_host(&query)?))
        });
        let listed = listed.reduce(|mut both, more| {
            both.list.extend(more.list);
            both
        });
        match listed {
            Some(listed) => Ok(listed),
            None => Ok(self.dns.lookup_ip(name).await?.as_lookup().into()),
        }
    }

    /// Asks the DNS for one family alone.
    pub async fn look_up_only(&self, host: &str, family: Family) -> Result<Addresses, NetError> {
        let lookup = self.dns.lookup(dns_name(host)?, family.record_type());
        Ok((&lookup.await?).into())
    }
}

/// Takes the labels as they are. hickory's own parser has stricter rules than URLs and the DNS
/// have, and refuses `my_app`.
fn dns_name(host: &str) -> Result<Name, NetError> {
    let mut name = Name::from_labels(host.split_terminator('.').map(str::as_bytes))?;
    name.set_fqdn(host.ends_with('.'));
    Ok(name)
}
