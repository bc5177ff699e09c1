//! The PROXY protocol header, versions 1 and 2, by which a balancer names the real client.

use std::io::{self, ErrorKind};
use std::net::IpAddr;

use ppp::{v1, v2};
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

/// `PROXY UNKNOWN\r\n`: reading this much never takes a byte of what follows.
const SHORTEST: usize = 15;
const LONGEST_TEXT: usize = 107;
const BINARY_FIXED: usize = 16;

/// The client, as the balancer saw it.
pub struct Source {
    pub address: IpAddr,
    pub tls: bool,
}

/// Consumes exactly the header. None if it names no client, as in a balancer's own health check.
/// The caller adds the deadline.
pub async fn read_header(stream: &mut TcpStream) -> io::Result<Option<Source>> {
    let mut header = vec![0; SHORTEST];
    stream.read_exact(&mut header).await?;
    if header.starts_with(v2::PROTOCOL_PREFIX) {
        read_binary(stream, header).await
    } else if header.starts_with(b"PROXY ") {
        read_text(stream, header).await
    } else {
        Err(invalid("none was sent"))
    }
}

async fn read_binary(stream: &mut TcpStream, mut header: Vec<u8>) -> io::Result<Option<Source>> {
    header.push(stream.read_u8().await?);
    let length = u16::from_be_bytes([header[14], header[15]]);
    header.resize(BINARY_FIXED + usize::from(length), 0);
    stream.read_exact(&mut header[BINARY_FIXED..]).await?;
    let header = v2::Header::try_from(&header[..]).map_err(invalid)?;
    // The lowest bit of this extension's first byte is PP2_CLIENT_SSL.
    let tls = (header.tlvs().map_while(Result::ok)).any(|extension| {
        extension.kind == v2::Type::SSL as u8
            && extension.value.first().is_some_and(|flags| flags & 1 == 1)
    });
    let source = |address| Some(Source { address, tls });
    Ok(match header.addresses {
        _ if header.command == v2::Command::Local => None,
        v2::Addresses::IPv4(from) => source(from.source_address.into()),
        v2::Addresses::IPv6(from) => source(from.source_address.into()),
        _ => None,
    })
}

async fn read_text(stream: &mut TcpStream, mut header: Vec<u8>) -> io::Result<Option<Source>> {
    let mut buffer = [0; LONGEST_TEXT];
    while !header.ends_with(b"\n") {
        if header.len() == LONGEST_TEXT {
            return Err(invalid("the line is too long"));
        }
        let seen = (stream.peek(&mut buffer[header.len()..])).await?;
        let seen = &buffer[header.len()..][..seen];
        let line_end = seen.iter().position(|&byte| byte == b'\n');
        // At the end of the stream, asking for one byte gives the error.
        let ours = line_end.map_or(seen.len().max(1), |end| end + 1);
        stream.read_exact(&mut buffer[..ours]).await?;
        header.extend_from_slice(&buffer[..ours]);
    }
    let header = v1::Header::try_from(&header[..]).map_err(invalid)?;
    let source = |address| {
        Some(Source {
            address,
            tls: false,
        })
    };
    Ok(match header.addresses {
        v1::Addresses::Tcp4(from) => source(from.source_address.into()),
        v1::Addresses::Tcp6(from) => source(from.source_address.into()),
        v1::Addresses::Unknown => None,
    })
}

fn invalid(cause: impl std::fmt::Display) -> io::Error {
    let message = format!("bad PROXY protocol header: {cause}");
    io::Error::new(ErrorKind::InvalidData, message)
}
