//! The PROXY protocol header, versions 1 and 2, by which a balancer names the real client.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use ipnet::IpNet;
use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use crate::limited_log;

const TEXT_PREFIX: &[u8] = b"PROXY ";
const LONGEST_TEXT: usize = 107;
/// Holds all but a header with many extensions.
const PEEK_SIZE: usize = 512;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProxyHeader {
    pub length: usize,
    /// None if it names no client, as in a balancer's own health check.
    pub source: Option<ProxiedClient>,
}

/// The client, as the balancer saw it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ProxiedClient {
    pub address: IpAddr,
    pub tls: bool,
}

/// Whether this peer may name a client. With no `trusted_proxies`, only this machine may.
pub fn check_peer(peer: IpAddr, trusted_proxies: &[IpNet]) -> io::Result<()> {
    let is_trusted = match trusted_proxies {
        [] => peer.is_loopback(),
        networks => networks.iter().any(|network| network.contains(&peer)),
    };
    if is_trusted {
        return Ok(());
    }
    let cause = format!("{peer} reached a proxy_protocol listener, and is not in trusted_proxies");
    limited_log::warn(format_args!("closing a connection: {cause}"));
    Err(io::Error::new(ErrorKind::PermissionDenied, cause))
}

/// Consumes exactly the header. The caller adds the deadline.
pub async fn read_header(stream: &mut TcpStream) -> io::Result<Option<ProxiedClient>> {
    let (mut bytes, mut buffer) = (Vec::new(), [0; PEEK_SIZE]);
    loop {
        let (consumed, seen) = (bytes.len(), stream.peek(&mut buffer).await?);
        if seen == 0 {
            return Err(ErrorKind::UnexpectedEof.into());
        }
        bytes.extend_from_slice(&buffer[..seen]);
        let header = parse(&bytes)?;
        let ours = header.map_or(seen, |header| header.length - consumed);
        stream.read_exact(&mut buffer[..ours]).await?;
        if let Some(header) = header {
            return Ok(header.source);
        }
    }
}

/// The header that a connection's first bytes start with. None if they are too few to tell.
pub fn parse(bytes: &[u8]) -> io::Result<Option<ProxyHeader>> {
    let may_start_with = |prefix: &[u8]| bytes.iter().zip(prefix).all(|(one, other)| one == other);
    if may_start_with(TEXT_PREFIX) {
        parse_text(bytes)
    } else if may_start_with(v2::PROTOCOL_PREFIX) {
        parse_binary(bytes)
    } else {
        Err(invalid("none was sent"))
    }
}

fn parse_text(bytes: &[u8]) -> io::Result<Option<ProxyHeader>> {
    let length = match (bytes.iter().take(LONGEST_TEXT)).position(|byte| *byte == b'\n') {
        Some(end) => end + 1,
        None if bytes.len() < LONGEST_TEXT => return Ok(None),
        None => return Err(invalid("the line is too long")),
    };
    let header = v1::Header::try_from(&bytes[..length]).map_err(invalid)?;
    let address = match header.addresses {
        v1::Addresses::Tcp4(from) => Some(from.source_address.into()),
        v1::Addresses::Tcp6(from) => Some(from.source_address.into()),
        v1::Addresses::Unknown => None,
    };
    let tls = false;
    let source = address.map(|address| ProxiedClient { address, tls });
    Ok(Some(ProxyHeader { length, source }))
}

fn parse_binary(bytes: &[u8]) -> io::Result<Option<ProxyHeader>> {
    let header = match v2::Header::try_from(bytes) {
        Err(v2::ParseError::Incomplete(_) | v2::ParseError::Partial(..)) => return Ok(None),
        parsed => parsed.map_err(invalid)?,
    };
    let address = match header.addresses {
        _ if header.command == v2::Command::Local => None,
        v2::Addresses::IPv4(from) => Some(from.source_address.into()),
        v2::Addresses::IPv6(from) => Some(from.source_address.into()),
        _ => None,
    };
    // The lowest bit of this extension's first byte is PP2_CLIENT_SSL.
    let tls = (header.tlvs().map_while(Result::ok)).any(|extension| {
        extension.kind == v2::Type::SSL as u8
            && extension.value.first().is_some_and(|flags| flags & 1 == 1)
    });
    let (length, source) = (
        header.len(),
        address.map(|address| ProxiedClient { address, tls }),
    );
    Ok(Some(ProxyHeader { length, source }))
}

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    let message = format!("bad PROXY protocol header: {cause}");
    io::Error::new(ErrorKind::InvalidData, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn with_no_trusted_proxies_only_this_machine_may_name_a_client() {
        let may = |peer: &str| check_peer(peer.parse().unwrap(), &[]).is_ok();
        assert!(may("127.0.0.1") && may("::1"));
        assert!(!may("10.0.0.1") && !may("192.0.2.1"));
    }
}
