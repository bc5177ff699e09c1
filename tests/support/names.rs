//! A DNS server on loopback that gives every name the address that the test has set.

use std::net::{IpAddr, Ipv4Addr, SocketAddr, UdpSocket};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;

#[derive(Clone)]
pub enum Record {
    /// With a TTL of one second.
    Addresses(Vec<Ipv4Addr>),
    /// Of either family.
    Mixed(Vec<IpAddr>),
    /// As the inner record, but queries for IPv4 addresses go unanswered.
    DroppingA(Box<Record>),
    DroppingAaaa(Box<Record>),
    NoSuchName,
    Silence,
}

pub struct NameServer {
    pub address: SocketAddr,
    state: Arc<Mutex<(Record, usize)>>,
}

impl NameServer {
    pub fn start(record: Record) -> NameServer {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let tick = Duration::from_millis(200);
        socket.set_read_timeout(Some(tick)).unwrap();
        let server = NameServer {
            address: socket.local_addr().unwrap(),
            state: Arc::new(Mutex::new((record, 0))),
        };
        let state = Arc::downgrade(&server.state);
        thread::spawn(move || {
            let mut query = [0; 1500];
            while let Some(state) = state.upgrade() {
                let Ok((length, asker)) = socket.recv_from(&mut query) else {
                    continue;
                };
                let (record, queries) = &mut *state.lock();
                *queries += 1;
                if let Some(answer) = answer(&query[..length], record) {
                    socket.send_to(&answer, asker).unwrap();
                }
            }
        });
        server
    }

    pub fn set(&self, record: Record) {
        self.state.lock().0 = record;
    }

    pub fn queries(&self) -> usize {
        self.state.lock().1
    }
}

/// RFC 1035 4.1: the query's header and question, then one record for each address.
fn answer(query: &[u8], record: &Record) -> Option<Vec<u8>> {
    let name_end = 12 + query[12..].iter().position(|&byte| byte == 0)?;
    let wants_ipv4 = query[name_end + 1..][..2] == [0, 1];
    let (code, mut addresses) = match record {
        Record::Addresses(addresses) => (0, addresses.iter().map(|&it| it.into()).collect()),
        Record::Mixed(addresses) => (0, addresses.clone()),
        Record::DroppingA(inner) if !wants_ipv4 => return answer(query, inner),
        Record::DroppingAaaa(inner) if wants_ipv4 => return answer(query, inner),
        Record::NoSuchName => (3, Vec::new()),
        _ => return None,
    };
    addresses.retain(|address| address.is_ipv4() == wants_ipv4);
    let mut answer = query[..name_end + 5].to_vec();
    let count = addresses.len() as u8;
    answer[2..12].copy_from_slice(&[0x85, 0x80 | code, 0, 1, 0, count, 0, 0, 0, 0]);
    for address in addresses {
        let (kind, octets) = match address {
            IpAddr::V4(address) => (1, address.octets().to_vec()),
            IpAddr::V6(address) => (28, address.octets().to_vec()),
        };
        answer.extend([0xc0, 12, 0, kind, 0, 1, 0, 0, 0, 1, 0, octets.len() as u8]);
        answer.extend(octets);
    }
    Some(answer)
}
