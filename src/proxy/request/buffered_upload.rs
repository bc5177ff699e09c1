//! `buffer_uploads`: a request's body, taken whole before the origin is asked.
//!
//! A small body stays in memory. A larger one goes to a body file that no record names, so it counts
//! against the disk bound and is gone when it drops. A buffer of the budget is held only for a
//! moment, so a slow client holds none. If the disk refuses, the rest is streamed as it comes.

use std::collections::VecDeque;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Instant;

use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::{self, LocalBoxStream};
use http_body::{Body, Frame, SizeHint};
use http_body_util::{BodyExt, BodyStream};

use super::upload::TimedUpload;
use crate::BoxError;
use crate::buffers::{IDLE_TIME, LARGE, SMALL};
use crate::cache::{READ_DEADLINE, RouteCache, within};
use crate::store::{ALIGNMENT, BodyFile, Demand, FileReader, FillRoom, Refusal};
use crate::sys::Payload;

/// The origin gets copies of this size, so that a slow one holds none of the budget.
const PIECE: usize = 4 * SMALL;

pub struct BufferedUpload {
    frames: LocalBoxStream<'static, Result<Frame<Bytes>, BoxError>>,
    /// The bytes still to come, if that is known.
    left: Option<u64>,
}

/// The body so far is the file's bytes, then those that are `held`.
struct Intake {
    client: TimedUpload,
    file: Option<(Arc<BodyFile>, FillRoom)>,
    written: u64,
    held: VecDeque<Bytes>,
    trailers: Option<Frame<Bytes>>,
    has_ended: bool,
}

/// An error is the client's: `client` has noted which.
pub async fn take(client: TimedUpload, cache: &RouteCache) -> Result<BufferedUpload, BoxError> {
    let mut intake = Intake {
        client,
        file: None,
        written: 0,
        held: VecDeque::new(),
        trailers: None,
        has_ended: false,
    };
    loop {
        intake.gather().await?;
        if intake.has_ended && intake.held_bytes() <= SMALL {
            break;
        }
        if let Err(refusal) = intake.spill(cache).await? {
            cache.warn(format_args!("an upload is passed on unbuffered: {refusal}"));
            break;
        }
    }
    Ok(intake.into_body(cache))
}

impl Intake {
    fn held_bytes(&self) -> usize {
        self.held.iter().map(Bytes::len).sum()
    }

    async fn receive(&mut self) -> Result<(), BoxError> {
        match self.client.frame().await.transpose()?.map(Frame::into_data) {
            Some(Ok(data)) => self.held.push_back(data),
            Some(Err(trailers)) => self.trailers = Some(trailers),
            None => self.has_ended = true,
        }
        Ok(())
    }

    /// Waits until more than `SMALL` bytes are held, or the body ends.
    async fn gather(&mut self) -> Result<(), BoxError> {
        while !self.has_ended && self.held_bytes() <= SMALL {
            // A copy, since each piece would keep one of hyper's read buffers.
            let joined = Bytes::from(self.held.make_contiguous().concat());
            self.held = VecDeque::from_iter((!joined.is_empty()).then_some(joined));
            self.receive().await?;
        }
        Ok(())
    }

    /// Writes the whole blocks of what is held, and of what follows at once. Loses nothing if the
    /// disk refuses.
    async fn spill(&mut self, cache: &RouteCache) -> Result<Result<(), Refusal>, BoxError> {
        let store = &cache.placed.store;
        let (unread, held) = (self.client.size_hint().exact(), self.held_bytes() as u64);
        let room = async {
            if let Some(unread) = unread.filter(|_| self.file.is_none()) {
                // Only asked, not kept: a stalled client must not hold room for all that it stated.
                (store.admit_gap(Demand::Upload)).grow_to(unread.saturating_add(held))?;
            }
            let (file, room) = match &mut self.file {
                Some(both) => both,
                empty => empty.insert((
                    store.create_body(None, &cache.pool).await?,
                    store.admit_gap(Demand::Upload),
                )),
            };
            room.before_write(self.written + LARGE as u64, true)?;
            Ok((file.clone(), store.charge_fill(LARGE).await?.into_buffer()))
        };
        let (file, mut buffer) = match room.await {
            Ok(both) => both,
            Err(refusal) => return Ok(Err(refusal)),
        };
        let started = Instant::now();
        while buffer.filled().len() < buffer.capacity() {
            if let Some(piece) = self.held.pop_front() {
                let rest = buffer.append(&piece);
                if !rest.is_empty() {
                    self.held.push_front(piece.slice_ref(rest));
                }
                continue;
            }
            let patience = IDLE_TIME.checked_sub(started.elapsed());
            let Some(patience) = patience.filter(|_| !self.has_ended) else {
                break;
            };
            within(patience, self.receive()).await.transpose()?;
        }
        let blocks = buffer.filled().len() - buffer.filled().len() % ALIGNMENT as usize;
        let parts = vec![buffer.share(0..blocks)];
        let result = file.write(self.written, parts, &cache.pool).await;
        let written = if result.is_ok() { blocks } else { 0 };
        self.written += written as u64;
        (self.held).push_front(Bytes::copy_from_slice(&buffer.filled()[written..]));
        Ok(result)
    }

    fn into_body(self, cache: &RouteCache) -> BufferedUpload {
        let unread = match self.has_ended {
            true => self.trailers.is_none().then_some(0),
            false => self.client.size_hint().exact(),
        };
        let left = unread.map(|unread| self.written + self.held_bytes() as u64 + unread);
        let end = self.written;
        let reader = self
            .file
            .map(|(file, room)| (file.reader(&cache.pool), room));
        let stored = stream::try_unfold((reader, 0), move |(mut reader, offset)| async move {
            let Some((file, _)) = reader.as_mut().filter(|_| offset < end) else {
                return Ok(None);
            };
            let piece = read(file, offset, end).await?;
            let next = offset + piece.len() as u64;
            Ok(Some((Frame::data(piece), (reader, next))))
        });
        let held = self.held.into_iter().filter(|piece| !piece.is_empty());
        let held = stream::iter(held.map(Frame::data).chain(self.trailers).map(Ok));
        let rest = stream::iter((!self.has_ended).then(|| BodyStream::new(self.client))).flatten();
        let frames = stored.chain(held).chain(rest).boxed_local();
        BufferedUpload { frames, left }
    }
}

async fn read(file: &mut FileReader, offset: u64, end: u64) -> Result<Bytes, BoxError> {
    let reading = Box::pin(file.read(offset, end - offset, false));
    match within(READ_DEADLINE, reading).await.transpose()? {
        Some((Payload::Memory(bytes), _)) => {
            Ok(Bytes::copy_from_slice(&bytes[..bytes.len().min(PIECE)]))
        }
        _ => Err("the buffered upload could not be read back".into()),
    }
}

impl Body for BufferedUpload {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let frame = ready!(self.frames.poll_next_unpin(context));
        let data = frame.as_ref().and_then(|it| it.as_ref().ok()?.data_ref());
        if let Some((left, data)) = self.left.as_mut().zip(data) {
            *left = left.saturating_sub(data.len() as u64);
        }
        Poll::Ready(frame)
    }

    fn is_end_stream(&self) -> bool {
        self.left == Some(0)
    }

    fn size_hint(&self) -> SizeHint {
        self.left.map_or_else(SizeHint::new, SizeHint::with_exact)
    }
}
