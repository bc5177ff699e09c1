//! Response bodies, as hyper polls them.

mod reader;

use std::pin::Pin;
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

/// Ends cleanly only after its last byte. Whatever else happens is an error, which the client sees.
pub struct ResponseBody(Kind);

enum Kind {
    Whole(Bytes),
    Pieces {
        pieces: LocalBoxStream<'static, Result<Bytes, Failure>>,
        remaining: Option<u64>,
    },
    Relayed(Box<(Download, Tally)>),
}

impl Default for ResponseBody {
    fn default() -> ResponseBody {
        Bytes::new().into()
    }
}

impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> ResponseBody {
        ResponseBody(Kind::Whole(bytes))
    }
}

impl ResponseBody {
    pub(super) fn stored(bytes: Bytes, mut tally: Tally) -> ResponseBody {
        tally.count(bytes.len(), false);
        bytes.into()
    }

    pub(super) fn relayed(download: Download, tally: Tally) -> ResponseBody {
        ResponseBody(Kind::Relayed(Box::new((download, tally))))
    }

    pub(super) fn read_by(mut reader: Reader, mut tally: Tally) -> ResponseBody {
        if let Some(piece) = reader.take_if_all() {
            tally.count(piece.bytes.len(), piece.from_origin);
            return piece.bytes.into();
        }
        let remaining = reader.remaining();
        let pieces =
            futures_util::stream::try_unfold(Box::new((reader, tally)), async |mut state| {
                let Some(piece) = state.0.next().await? else {
                    return Ok(None);
                };
                state.1.count(piece.bytes.len(), piece.from_origin);
                Ok(Some((piece.bytes, state)))
            });
        ResponseBody(Kind::Pieces {
            pieces: pieces.boxed_local(),
            remaining,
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
        Poll::Ready(match &mut self.0 {
            Kind::Whole(bytes) => {
                (!bytes.is_empty()).then(|| Ok(Frame::data(std::mem::take(bytes))))
            }
            Kind::Pieces { pieces, remaining } => {
                ready!(pieces.poll_next_unpin(context)).map(|piece| {
                    let bytes = piece?;
                    *remaining = remaining.map(|remaining| remaining - bytes.len() as u64);
                    Ok(Frame::data(bytes))
                })
            }
            Kind::Relayed(relay) => {
                let (download, tally) = &mut **relay;
                ready!(Pin::new(download).poll_frame(context)).map(|frame| {
                    let recorder = &tally.visit.lane.recorder;
                    let frame = frame.map_err(Failure::Origin)?;
                    let length = frame.data_ref().map_or(0, Bytes::len);
                    recorder.origin_bytes(length as u64);
                    tally.count(length, true);
                    Ok(frame)
                })
            }
        })
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            Kind::Whole(bytes) => bytes.is_empty(),
            Kind::Pieces { remaining, .. } => *remaining == Some(0),
            Kind::Relayed(relay) => relay.0.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            Kind::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Kind::Pieces { remaining, .. } => {
                remaining.map_or_else(SizeHint::default, SizeHint::with_exact)
            }
            Kind::Relayed(relay) => relay.0.size_hint(),
        }
    }
}
