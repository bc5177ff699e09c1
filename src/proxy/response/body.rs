//! Response bodies, as hyper polls them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{LocalBoxStream, StreamExt};
use http_body::{Body, Frame, SizeHint};

use super::stats::{Chunk, RequestStats};
use crate::cache::{BodyReader, CacheError};
use crate::origin::Download;
use crate::proxy::error::ProxyError;

pub type Response = http::Response<ResponseBody>;

/// Ends cleanly only after its last byte. Whatever else happens is an error, which the client sees.
pub struct ResponseBody(Kind);

enum Kind {
    Whole(Chunk),
    Pieces {
        pieces: LocalBoxStream<'static, Result<Chunk, ProxyError>>,
        remaining: Option<u64>,
    },
    Relayed(Box<(Download, RequestStats)>),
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
    pub(super) fn stored(bytes: Bytes, mut stats: RequestStats) -> ResponseBody {
        ResponseBody(Kind::Whole(stats.chunk(bytes, false)))
    }

    pub(super) fn relayed(download: Download, stats: RequestStats) -> ResponseBody {
        ResponseBody(Kind::Relayed(Box::new((download, stats))))
    }

    pub(super) fn read_by(mut reader: BodyReader, mut stats: RequestStats) -> ResponseBody {
        if let Some(piece) = reader.take_if_all() {
            return ResponseBody(Kind::Whole(stats.chunk(piece.bytes, piece.from_origin)));
        }
        let remaining = reader.remaining();
        let pieces =
            futures_util::stream::try_unfold(Box::new((reader, stats)), async |mut state| {
                let (reader, stats) = &mut *state;
                let piece = reader
                    .next()
                    .await
                    .map_err(ProxyError::from)
                    .inspect_err(|error| {
                        if error.is_unlogged() {
                            stats
                                .context
                                .cache()
                                .warn(format_args!("a response was cut: {error}"));
                        }
                    })?;
                let chunk = piece.map(|piece| stats.chunk(piece.bytes, piece.from_origin));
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
    ) -> Poll<Option<Result<Frame<Chunk>, ProxyError>>> {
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
                let (download, stats) = &mut **relay;
                ready!(Pin::new(download).poll_frame(context)).map(|frame| {
                    let cache = stats.context.cache();
                    let frame = frame.map_err(|error| {
                        cache.warn(format_args!("a body was cut short: {error}"));
                        CacheError::Origin(error)
                    })?;
                    let length = frame.data_ref().map_or(0, Bytes::len);
                    cache.recorder.origin_bytes(length as u64);
                    Ok(frame.map_data(|bytes| stats.chunk(bytes, true)))
                })
            }
        })
    }
}

impl Body for ResponseBody {
    type Data = Bytes;
    type Error = ProxyError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, ProxyError>>> {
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
