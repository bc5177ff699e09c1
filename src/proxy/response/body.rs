//! Response bodies, as hyper polls them.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{LocalBoxStream, StreamExt};
use http_body::{Body, Frame, SizeHint};

use super::stats::{MeteredPiece, RequestStats};
use crate::buffers::SendWindow;
use crate::cache::{BodyReader, CacheError};
use crate::origin::Download;
use crate::proxy::error::ProxyError;
use crate::sys::Payload;

pub type Response = http::Response<ResponseBody>;

/// Ends cleanly only after its last byte. Whatever else happens is an error, which the client sees.
pub struct ResponseBody(BodyKind);

enum BodyKind {
    Whole(MeteredPiece),
    Pieces {
        pieces: LocalBoxStream<'static, Result<MeteredPiece, ProxyError>>,
        remaining: Option<u64>,
        window: SendWindow,
        /// The first piece may be in the window before it has been polled for.
        has_begun: bool,
    },
    Relayed(Box<(Download, RequestStats, Option<SendWindow>)>),
}

impl Default for ResponseBody {
    fn default() -> ResponseBody {
        Bytes::new().into()
    }
}

/// larder's own words, which are not counted.
impl From<Bytes> for ResponseBody {
    fn from(bytes: Bytes) -> ResponseBody {
        ResponseBody(BodyKind::Whole(MeteredPiece {
            payload: bytes.into(),
            ..MeteredPiece::default()
        }))
    }
}

impl ResponseBody {
    pub(super) fn stored(payload: Payload, mut stats: RequestStats) -> ResponseBody {
        ResponseBody(BodyKind::Whole(stats.chunk(payload, false)))
    }

    pub(super) fn relayed(download: Download, stats: RequestStats) -> ResponseBody {
        ResponseBody(BodyKind::Relayed(Box::new((download, stats, None))))
    }

    pub(super) fn read_by(mut reader: BodyReader, mut stats: RequestStats) -> ResponseBody {
        if let Some(piece) = reader.take_if_all() {
            return ResponseBody(BodyKind::Whole(
                stats.chunk(piece.payload, piece.from_origin),
            ));
        }
        let (remaining, window) = (reader.remaining(), reader.window().clone());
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
                let chunk = piece.map(|piece| stats.chunk(piece.payload, piece.from_origin));
                Ok(chunk.map(|chunk| (chunk, state)))
            });
        ResponseBody(BodyKind::Pieces {
            pieces: pieces.boxed_local(),
            remaining,
            window,
            has_begun: false,
        })
    }

    /// Ready when the last chunk has been sent, or holds too little to matter.
    pub fn poll_window(&self, context: &mut Context<'_>) -> Poll<()> {
        let window = match &self.0 {
            BodyKind::Whole(_) => None,
            BodyKind::Pieces {
                window, has_begun, ..
            } => has_begun.then_some(window),
            BodyKind::Relayed(relay) => relay.2.as_ref(),
        };
        window.map_or(Poll::Ready(()), |window| window.poll_open(context))
    }

    /// As `poll_frame`, for a caller that sends the bytes to a client.
    pub fn poll_chunk(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<MeteredPiece>, ProxyError>>> {
        Poll::Ready(match &mut self.0 {
            BodyKind::Whole(chunk) => {
                (chunk.payload.length() > 0).then(|| Ok(Frame::data(std::mem::take(chunk))))
            }
            BodyKind::Pieces {
                pieces,
                remaining,
                has_begun,
                ..
            } => ready!(pieces.poll_next_unpin(context)).map(|chunk| {
                let chunk = chunk?;
                *has_begun = true;
                *remaining = remaining.map(|remaining| remaining - chunk.payload.length() as u64);
                Ok(Frame::data(chunk))
            }),
            BodyKind::Relayed(relay) => {
                let (download, stats, window) = &mut **relay;
                ready!(Pin::new(&mut *download).poll_frame(context)).map(|frame| {
                    let cache = stats.context.cache();
                    let frame = frame.map_err(|error| {
                        cache.warn(format_args!("a body was cut short: {error}"));
                        CacheError::Origin(error)
                    })?;
                    let length = frame.data_ref().map_or(0, Bytes::len);
                    stats.context.for_cache().note_read(download, length);
                    Ok(frame.map_data(|mut bytes| {
                        if !download.is_end_stream() {
                            bytes = window
                                .get_or_insert_default()
                                .send(stats.context.store().buffers(), bytes);
                        }
                        stats.chunk(bytes.into(), true)
                    }))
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
        let in_memory = |frame: Frame<MeteredPiece>| match frame.into_data() {
            // Only a request that came on a plain socket gets a file slice.
            Ok(chunk) => {
                (chunk.payload.into_bytes().map(Frame::data)).ok_or(CacheError::Unavailable.into())
            }
            Err(trailers) => Ok(trailers.map_data(|_| Bytes::new())),
        };
        self.poll_chunk(context)
            .map(|frame| frame.map(|frame| in_memory(frame?)))
    }

    fn is_end_stream(&self) -> bool {
        match &self.0 {
            BodyKind::Whole(chunk) => chunk.payload.length() == 0,
            BodyKind::Pieces { remaining, .. } => *remaining == Some(0),
            BodyKind::Relayed(relay) => relay.0.is_end_stream(),
        }
    }

    fn size_hint(&self) -> SizeHint {
        match &self.0 {
            BodyKind::Whole(chunk) => SizeHint::with_exact(chunk.payload.length() as u64),
            BodyKind::Pieces { remaining, .. } => {
                remaining.map_or_else(SizeHint::default, SizeHint::with_exact)
            }
            BodyKind::Relayed(relay) => relay.0.size_hint(),
        }
    }
}
