//! Response bodies, as hyper polls them.

mod reader;

use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{LocalBoxStream, StreamExt};
use http_body::{Body, Frame, SizeHint};

pub(super) use reader::Reader;

use super::failure::Failure;
use super::fill::Transfer;
use super::tally::Tally;
use crate::origin::Download;
use crate::outbox::Meter;
use crate::store::BodyFile;

/// Where an object's bytes are.
#[derive(Clone)]
pub(super) enum Content {
    Whole(Bytes),
    /// With the object's length. Chunks may be missing.
    File(Arc<BodyFile>, u64),
    Arriving(Arc<Transfer>),
}

impl Content {
    pub fn length(&self) -> Option<u64> {
        match self {
            Content::Whole(bytes) => Some(bytes.len() as u64),
            Content::File(_, length) => Some(*length),
            Content::Arriving(transfer) => transfer.length(),
        }
    }

    pub fn received(&self) -> u64 {
        match self {
            Content::Arriving(transfer) => transfer.received(),
            stored => stored.length().unwrap_or(0),
        }
    }

    /// Has a whole body just come from the origin?
    pub fn has_arrived(&self) -> bool {
        matches!(self, Content::Arriving(transfer) if transfer.is_whole())
    }
}

/// Part of a body, with what its bytes are to be counted on as they are sent.
#[derive(Default)]
pub struct Chunk {
    pub bytes: Bytes,
    pub from_origin: bool,
    pub meter: Option<Rc<dyn Meter>>,
}

/// Ends cleanly only after its last byte. Whatever else happens is an error, which the client sees.
pub struct ResponseBody(Kind);

enum Kind {
    Whole(Chunk),
    Pieces {
        pieces: LocalBoxStream<'static, Result<Chunk, Failure>>,
        remaining: Option<u64>,
    },
    Relayed(Box<(Download, Tally)>),
}

impl Default for ResponseBody {
    fn default() -> ResponseBody {
        Bytes::new().into()
    }
}

/// larder's own words, which are not counted.
impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> ResponseBody {
        ResponseBody(Kind::Whole(Chunk {
            bytes,
            ..Chunk::default()
        }))
    }
}

impl ResponseBody {
    pub(super) fn stored(bytes: Bytes, mut tally: Tally) -> ResponseBody {
        ResponseBody(Kind::Whole(tally.chunk(bytes, false)))
    }

    pub(super) fn relayed(download: Download, tally: Tally) -> ResponseBody {
        ResponseBody(Kind::Relayed(Box::new((download, tally))))
    }

    pub(super) fn read_by(mut reader: Reader, mut tally: Tally) -> ResponseBody {
        if let Some(piece) = reader.take_if_all() {
            return ResponseBody(Kind::Whole(tally.chunk(piece.bytes, piece.from_origin)));
        }
        let remaining = reader.remaining();
        let pieces =
            futures_util::stream::try_unfold(Box::new((reader, tally)), async |mut state| {
                let (reader, tally) = &mut *state;
                let piece = reader.next().await.inspect_err(|failure| {
                    if failure.is_unlogged() {
                        (tally.visit.lane).warn(format_args!("a response was cut: {failure}"));
                    }
                })?;
                let chunk = piece.map(|piece| tally.chunk(piece.bytes, piece.from_origin));
                Ok(chunk.map(|chunk| (chunk, state)))
            });
        ResponseBody(Kind::Pieces {
            pieces: pieces.boxed_local(),
            remaining,
        })
    }

    /// As `poll_frame`, for a caller that sends the bytes to a client.
    pub fn poll_chunk(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Chunk>, Failure>>> {
        Poll::Ready(match &mut self.0 {
            Kind::Whole(chunk) => {
                (!chunk.bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(chunk))))
            }
            Kind::Pieces { pieces, remaining } => {
                ready!(pieces.poll_next_unpin(context)).map(|chunk| {
                    let chunk = chunk?;
                    *remaining = remaining.map(|remaining| remaining - chunk.bytes.len() as u64);
                    Ok(Frame::data(chunk))
                })
            }
            Kind::Relayed(relay) => {
                let (download, tally) = &mut **relay;
                ready!(Pin::new(download).poll_frame(context)).map(|frame| {
                    let lane = &tally.visit.lane;
                    let frame = frame.map_err(|error| {
                        lane.warn(format_args!("a body was cut short: {error}"));
                        Failure::Origin(error)
                    })?;
                    let length = frame.data_ref().map_or(0, Bytes::len);
                    lane.recorder.origin_bytes(length as u64);
                    Ok(frame.map_data(|bytes| tally.chunk(bytes, true)))
                })
            }
        })
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        (self.poll_chunk(context)).map_ok(|frame| frame.map_data(|chunk| chunk.bytes))
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Whole(chunk) => chunk.bytes.is_empty(),
            Kind::Pieces { remaining, .. } => *remaining == Some(0),
            Kind::Relayed(relay) => relay.0.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(chunk) => SizeHint::with_exact(chunk.bytes.len() as u64),
            Kind::Pieces { remaining, .. } => {
                remaining.map_or_else(SizeHint::default, SizeHint::with_exact)
            }
            Kind::Relayed(relay) => relay.0.size_hint(),
        }
    }
}
