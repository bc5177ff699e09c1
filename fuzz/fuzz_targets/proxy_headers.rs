//! A PROXY header reads the same however it arrives, and takes none of the request's bytes.

#![no_main]

use std::net::IpAddr;

use larder::internals::server::proxy_protocol::parse;

libfuzzer_sys::fuzz_target!(|input: &[u8]| check(input));

fn check(input: &[u8]) {
    let read = |length: usize| parse(&input[..length]).map_err(drop);
    let Some(decided) = (0..=input.len()).find(|length| read(*length) != Ok(None)) else {
        let is_binary = input.starts_with(b"\r");
        assert!(is_binary || input.len() < 107, "it waits for ever");
        return;
    };
    assert_eq!(read(decided), read(input.len()));
    if let Ok(Some(header)) = read(decided) {
        assert_eq!(header.length, decided);
        let address = header.source.map(|source| source.address);
        assert_eq!(address, plainly_read(&input[..decided]));
    }
}

fn plainly_read(header: &[u8]) -> Option<IpAddr> {
    if let Some(line) = header.strip_prefix(b"PROXY TCP") {
        let address = str::from_utf8(line).unwrap().split(' ').nth(1);
        return Some(address.unwrap().parse().unwrap());
    }
    match (header[0], header[12], header[13] >> 4) {
        (b'\r', 0x21, 1) => Some(IpAddr::from(*header[16..].first_chunk::<4>()?)),
        (b'\r', 0x21, 2) => Some(IpAddr::from(*header[16..].first_chunk::<16>()?)),
        _ => None,
    }
}
