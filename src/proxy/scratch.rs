//! Memory that a worker uses again and again, so that making a response allocates nothing and
//! touches only what is in the processor's cache.

use std::cell::RefCell;
use std::net::IpAddr;

use bytes::BytesMut;
use http::{HeaderMap, HeaderValue};

/// Header values are cut from a block of this size, which is reused once they have all been sent.
const TEXT_BLOCK: usize = 4096;
const SPARE_MAPS: usize = 64;
/// A map that has held more fields than this is not worth its memory.
const LARGEST_SPARE_MAP: usize = 48;

#[derive(Default)]
pub(super) struct Scratch {
    text: RefCell<BytesMut>,
    maps: RefCell<Vec<HeaderMap>>,
    last_address: RefCell<Option<(IpAddr, HeaderValue)>>,
}

impl Scratch {
    /// `write` writes only tokens, numbers and punctuation.
    pub fn value(&self, write: impl FnOnce(&mut BytesMut)) -> HeaderValue {
        let mut text = self.text.borrow_mut();
        if text.capacity() < TEXT_BLOCK / 16 {
            text.reserve(TEXT_BLOCK);
        }
        write(&mut text);
        HeaderValue::from_maybe_shared(text.split().freeze())
            .expect("tokens and numbers are valid in a header")
    }

    pub fn number(&self, number: u64) -> HeaderValue {
        self.value(|text| text.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()))
    }

    pub fn address(&self, address: IpAddr) -> HeaderValue {
        let mut last = self.last_address.borrow_mut();
        last.take_if(|(known, _)| *known != address);
        let spell = || {
            (
                address,
                self.value(|text| text.extend_from_slice(address.to_string().as_bytes())),
            )
        };
        last.get_or_insert_with(spell).1.clone()
    }

    /// An empty map. hyper parses its next request into the map of its last response, so the maps
    /// of requests that have ended go round.
    pub fn headers(&self) -> HeaderMap {
        self.maps.borrow_mut().pop().unwrap_or_default()
    }

    pub fn copy_of(&self, headers: &HeaderMap) -> HeaderMap {
        let mut copy = self.headers();
        for (name, value) in headers {
            copy.append(name, value.clone());
        }
        copy
    }

    pub fn recycle(&self, mut headers: HeaderMap) {
        let mut maps = self.maps.borrow_mut();
        if maps.len() < SPARE_MAPS && headers.capacity() <= LARGEST_SPARE_MAP {
            headers.clear();
            maps.push(headers);
        }
    }
}
