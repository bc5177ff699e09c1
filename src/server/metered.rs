//! A body buffer that counts its bytes as hyper writes them.
//!
//! hyper takes a whole buffer at once, and may drop most of it unsent. It advances the buffer only
//! by what the stream beneath has accepted.

use std::rc::Rc;

use bytes::Buf;

use super::watchdog::Watched;
use crate::proxy::Chunk;
use crate::write_batch::Receipt;

pub(super) struct Metered {
    chunk: Chunk,
    connection: Rc<Watched>,
}

impl Metered {
    pub fn new(chunk: Chunk, connection: &Rc<Watched>) -> Metered {
        Metered {
            chunk,
            connection: connection.clone(),
        }
    }
}

impl Buf for Metered {
    fn remaining(&self) -> usize {
        self.chunk.bytes.len()
    }

    fn chunk(&self) -> &[u8] {
        &self.chunk.bytes
    }

    fn advance(&mut self, count: usize) {
        self.chunk.bytes.advance(count);
        if let Some((meter, socket)) = self.chunk.meter.clone().zip(self.connection.socket()) {
            let receipt = Receipt {
                meter,
                bytes: count as u64,
                from_origin: self.chunk.from_origin,
            };
            receipt.count_when_sent(socket);
        }
    }
}
