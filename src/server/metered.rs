//! A body buffer that counts its bytes as hyper writes them.
//!
//! hyper takes a whole buffer at once, and may drop most of it unsent. It advances the buffer only
//! by what the stream beneath has accepted.

use std::io::IoSlice;
use std::rc::Rc;

use bytes::Buf;

use super::watchdog::Watched;
use crate::proxy::MeteredPiece;
use crate::sys::PayloadBuf;
use crate::write_batch::{Meter, Receipt};

pub(super) struct Metered {
    buffer: PayloadBuf,
    from_origin: bool,
    meter: Option<Rc<dyn Meter>>,
    connection: Rc<Watched>,
}

impl Metered {
    pub fn new(chunk: MeteredPiece, connection: &Rc<Watched>) -> Metered {
        Metered {
            buffer: chunk.payload.into_buf(),
            from_origin: chunk.from_origin,
            meter: chunk.meter,
            connection: connection.clone(),
        }
    }
}

impl Buf for Metered {
    fn remaining(&self) -> usize {
        self.buffer.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.buffer.chunk()
    }

    fn chunks_vectored<'a>(&'a self, into: &mut [IoSlice<'a>]) -> usize {
        self.buffer.chunks_vectored(into)
    }

    fn advance(&mut self, count: usize) {
        self.buffer.advance(count);
        if let Some((meter, socket)) = self.meter.clone().zip(self.connection.socket()) {
            let receipt = Receipt {
                meter,
                bytes: count as u64,
                from_origin: self.from_origin,
            };
            receipt.count_when_sent(socket);
        }
    }
}
