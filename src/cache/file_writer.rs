//! Takes a fill's bytes to its body file.
//!
//! The fill copies each piece from the origin into an aligned buffer, where its readers find it at
//! once. A task of its own writes the full buffers meanwhile, so receiving, sending and writing
//! overlap. A fill that gets too far ahead of the disk waits, and TCP then slows the origin.

use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::pin::pin;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use tokio::sync::{Mutex, Notify, SetOnce};
use tokio::time::{MissedTickBehavior, interval_at};

use super::gap_table::Listing;
use super::lock::FetchOutcome;
use super::ranges::{chunk_end, chunk_start};
use super::record::PendingRecord;
use super::request::Fetcher;
use super::stream::{BodyStream, StreamWriter};
use crate::buffers::{Budget, Buffer, LARGE, SMALL};
use crate::policy::Reason;
use crate::store::{ALIGNMENT, BodyFile, CHUNK, NewBody};

/// The longest that a full buffer waits for others to be written with.
const TICK: Duration = Duration::from_millis(100);
/// How far a fill may run ahead of the disk, and its readers lag behind that and still be served
/// from memory. While the budget is tight, both are one chunk.
const MOST_UNWRITTEN: u64 = 8 * CHUNK;
const MOST_LAG: u64 = 4 * CHUNK;
/// Readers have this many ticks to take the end of a stored body from memory.
const LAST_TICKS: u32 = 10;

/// The fill's side. Dropped unfinished, it leaves the whole chunks that have come to be stored.
pub(super) struct FileWriter(Rc<Writing>);

struct Writing {
    fetcher: Rc<dyn Fetcher>,
    stream: Arc<BodyStream>,
    file: Arc<BodyFile>,
    budget: Arc<Budget>,
    /// Locked only while it is being committed.
    record: Mutex<Option<PendingRecord>>,
    /// The whole chunks of the stream, which alone are stored.
    range: Range<u64>,
    /// The bytes before this are in buffers, and those before `written` are in the file.
    copied: Cell<u64>,
    written: Cell<u64>,
    filling: RefCell<Option<Filling>>,
    /// Follows the origin's pace, so that a slow one holds little.
    next_size: Cell<usize>,
    /// Full buffers, from `written` on, apart from those being written.
    queue: RefCell<Vec<Bytes>>,
    /// The fill waits for the disk, so nothing more will join the queue.
    is_held_up: Cell<bool>,
    ending: Cell<Option<Ending>>,
    work: Notify,
    progress: Notify,
    result: SetOnce<Result<(), Reason>>,
}

struct Filling {
    buffer: Buffer,
    range: Range<u64>,
    since: Instant,
}

#[derive(Clone, Copy, PartialEq)]
enum Ending {
    Complete,
    Unfinished,
}

impl FileWriter {
    /// `record` is `None` for the gap of an object that is already in the store.
    pub fn start(
        fetcher: &Rc<dyn Fetcher>,
        stream: &StreamWriter,
        file: Arc<BodyFile>,
        record: Option<PendingRecord>,
        listing: Option<Listing>,
    ) -> FileWriter {
        let start = chunk_end(stream.start());
        let end = match stream.end() {
            Some(end) if Some(end) == stream.length() => end,
            end => end.map_or(u64::MAX, chunk_start),
        };
        let (request, pin) = (fetcher.request(), file.pin());
        let shared = Rc::new(Writing {
            fetcher: fetcher.clone(),
            stream: Arc::clone(stream),
            file,
            budget: request.store().buffers().clone(),
            record: Mutex::new(record),
            range: start..end.max(start),
            copied: start.into(),
            written: start.into(),
            filling: None.into(),
            next_size: LARGE.into(),
            queue: RefCell::default(),
            is_held_up: false.into(),
            ending: None.into(),
            work: Notify::new(),
            progress: Notify::new(),
            result: SetOnce::new(),
        });
        let writer = FileWriter(shared.clone());
        request.cache.worker.spawn(async move {
            let result = shared.store().await;
            drop((shared.record.lock().await.take(), listing, pin));
            let _ = shared.result.set(result);
            shared.progress.notify_waiters();
            shared.give_memory_back().await;
        });
        writer
    }

    /// Takes the stream's bytes from `offset`, and adds to the stream those that it lacks. After an
    /// error it may lack some.
    pub async fn append(
        &self,
        stream: &StreamWriter,
        mut offset: u64,
        mut bytes: Bytes,
    ) -> Result<(), Reason> {
        let shared = &*self.0;
        while !bytes.is_empty() {
            shared.check()?;
            let length = if shared.range.contains(&offset) {
                if shared.filling.borrow().is_none() {
                    shared.take_buffer().await?;
                }
                shared.copy(stream, &bytes)
            } else {
                let before = shared.range.start.checked_sub(offset).filter(|&it| it > 0);
                let length = before.map_or(bytes.len(), |it| bytes.len().min(it as usize));
                stream.push(bytes.slice(..length));
                length
            };
            offset += length as u64;
            bytes = bytes.slice(length..);
        }
        Ok(())
    }

    /// Waits until all that has come is stored. Of a body that was cut, that is its whole chunks.
    pub async fn finish(&self, is_complete: bool) -> Result<(), Reason> {
        self.0.end(if is_complete {
            Ending::Complete
        } else {
            Ending::Unfinished
        });
        *self.0.result.wait().await
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        self.0.end(Ending::Unfinished);
    }
}

impl Writing {
    fn check(&self) -> Result<(), Reason> {
        self.result.get().copied().unwrap_or(Ok(()))
    }

    fn unwritten(&self) -> u64 {
        self.copied.get() - self.written.get()
    }

    fn end(&self, ending: Ending) {
        if self.ending.get().is_some() {
            return;
        }
        self.ending.set(Some(ending));
        // Nobody may join a fill that has stopped, however long its last writes take.
        if ending == Ending::Unfinished
            && let Ok(mut record) = self.record.try_lock()
            && let Some(record) = &mut *record
        {
            record.permit.release(FetchOutcome::Abandoned);
        }
        if let Some(Filling { buffer, .. }) =
            self.filling.take().filter(|_| ending == Ending::Complete)
        {
            self.queue
                .borrow_mut()
                .push(buffer.share(0..buffer.filled().len()));
        }
        self.work.notify_one();
    }

    async fn take_buffer(&self) -> Result<(), Reason> {
        let start = self.copied.get();
        let size = self
            .next_size
            .get()
            .min((self.buffer_end(start) - start) as usize);
        let buffer = if size <= SMALL && self.unwritten() <= SMALL as u64 {
            self.budget.uncharged_buffer(size)
        } else {
            let mut charging = pin!(self.charge(size.next_multiple_of(SMALL)));
            let buffer = std::future::poll_fn(|context| {
                let charged = charging.as_mut().poll(context);
                if !self.is_held_up.replace(charged.is_pending()) && charged.is_pending() {
                    self.work.notify_one();
                }
                charged
            });
            buffer.await?
        };
        self.begin(buffer, start);
        Ok(())
    }

    async fn charge(&self, size: usize) -> Result<Buffer, Reason> {
        while self.unwritten()
            >= if self.budget.is_tight() {
                CHUNK
            } else {
                MOST_UNWRITTEN
            }
        {
            let _timing = self.budget.time_disk_wait();
            self.check()?;
            self.progress.notified().await;
        }
        Ok(self
            .fetcher
            .request()
            .store()
            .charge_fill(size)
            .await?
            .into_buffer())
    }

    /// No buffer reaches into another chunk, so a chunk that has come can always be written.
    fn buffer_end(&self, start: u64) -> u64 {
        chunk_end(start + 1).min(self.range.end)
    }

    fn begin(&self, buffer: Buffer, start: u64) {
        let range = start..self.buffer_end(start).min(start + buffer.capacity() as u64);
        let since = Instant::now();
        self.filling.replace(Some(Filling {
            buffer,
            range,
            since,
        }));
    }

    /// Returns how many bytes the buffer took.
    fn copy(&self, stream: &StreamWriter, bytes: &[u8]) -> usize {
        let mut filling = self.filling.borrow_mut();
        let Some(Filling {
            buffer,
            range,
            since,
        }) = &mut *filling
        else {
            return 0;
        };
        let length = bytes.len().min((range.end - self.copied.get()) as usize);
        buffer.append(&bytes[..length]);
        self.copied.set(self.copied.get() + length as u64);
        let filled = buffer.share(0..buffer.filled().len());
        stream.push_from(range.start, filled.clone());
        if self.copied.get() == range.end {
            if since.elapsed() < TICK {
                self.next_size.set(LARGE.min(self.next_size.get() * 4));
            }
            *filling = None;
            self.queue.borrow_mut().push(filled);
            self.work.notify_one();
        }
        length
    }

    /// Has a slow origin's buffer written as far as it is filled, and goes on in a small one.
    fn shrink(&self) {
        let is_slow = |it: &mut Filling| it.buffer.capacity() > SMALL && it.since.elapsed() >= TICK;
        let Some(Filling { buffer, range, .. }) = self.filling.borrow_mut().take_if(is_slow) else {
            return;
        };
        let blocks = buffer.filled().len() - buffer.filled().len() % ALIGNMENT as usize;
        self.queue
            .borrow_mut()
            .extend((blocks > 0).then(|| buffer.share(0..blocks)));
        let (mut small, start) = (
            self.budget.uncharged_buffer(SMALL),
            range.start + blocks as u64,
        );
        small.append(&buffer.filled()[blocks..]);
        self.stream
            .replace_from(start, small.share(0..small.filled().len()));
        self.next_size.set(SMALL);
        self.begin(small, start);
    }

    /// Few large writes cost less than many small ones.
    fn is_worth_writing(&self) -> bool {
        let queued: usize = self.queue.borrow().iter().map(Bytes::len).sum();
        let is_nearly_over = self.range.end - self.copied.get() < CHUNK && !self.budget.is_tight();
        self.is_held_up.get()
            || queued as u64 >= CHUNK && !is_nearly_over
            || self.next_size.get() == SMALL
    }

    /// The task that writes. The store gives each of its waits a deadline.
    async fn store(&self) -> Result<(), Reason> {
        let (request, length) = (self.fetcher.request(), self.file.length());
        let mut gap_room = request.store().admit_gap(request.demand(true));
        let mut ticks = interval_at((Instant::now() + TICK).into(), TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let has_ticked = tokio::select! {
                biased;
                _ = ticks.tick() => true,
                () = self.work.notified() => false,
            };
            if has_ticked && self.budget.is_tight() {
                self.shrink();
            }
            let ending = self.ending.get();
            let is_due = has_ticked || ending.is_some() || self.is_worth_writing();
            if is_due && !self.queue.borrow().is_empty() {
                let (start, parts) = (self.written.get(), self.queue.take());
                let end = start + parts.iter().map(|part| part.len() as u64).sum::<u64>();
                let mut record = self.record.lock().await;
                let room = record.as_mut().map_or(&mut gap_room, |it| &mut it.room);
                // Its readers may have had all of it, and so left, before the disk has.
                let has_come =
                    ending == Some(Ending::Complete) || self.copied.get() == self.range.end;
                room.before_write(
                    end - self.range.start,
                    has_come || self.stream.has_readers(),
                )?;
                drop(record);
                self.file.write(start, parts, &request.cache.pool).await?;
                self.written.set(end);
                self.progress.notify_waiters();
                self.commit_part(false).await?;
            }
            self.forget_written(has_ticked);
            match ending {
                Some(Ending::Complete) => break,
                Some(Ending::Unfinished) => {
                    return self.commit_part(true).await.and(Err(Reason::CutShort));
                }
                None => {}
            }
        }
        if length.is_none() {
            self.file
                .finish(self.written.get(), &request.cache.pool)
                .await?;
        }
        match &mut *self.record.lock().await {
            Some(record) => record.commit(request, NewBody::File(&self.file)).await,
            None => Ok(()),
        }
    }

    async fn commit_part(&self, is_cut: bool) -> Result<(), Reason> {
        let has_chunk =
            self.file.length().is_some() && self.file.has_chunk(self.range.start / CHUNK);
        match &mut *self.record.lock().await {
            Some(record) if has_chunk => {
                (record.commit_part(self.fetcher.request(), &self.file, is_cut)).await
            }
            _ => Ok(()),
        }
    }

    /// Written bytes stay in the window for readers that are about to take them.
    fn forget_written(&self, has_ticked: bool) {
        let lag = match self.budget.is_tight() {
            true if has_ticked => 0,
            true => CHUNK,
            false => MOST_LAG,
        };
        let written = self.written.get();
        if written > self.range.start {
            let wanted = self.stream.first_wanted().unwrap_or(written);
            self.stream
                .forget_before(wanted.clamp(written.saturating_sub(lag), written));
        }
    }

    /// A slow reader may keep the stream for long, so in the end its window holds no buffer.
    async fn give_memory_back(&self) {
        self.queue.take();
        self.filling.take();
        let mut ticks = 0;
        while self.check().is_ok()
            && ticks < LAST_TICKS
            && self.stream.has_readers()
            && !self.stream.is_drained()
        {
            ticks += 1;
            let has_left = tokio::time::timeout(TICK, self.stream.until_unread()).await;
            self.forget_written(has_left.is_err());
        }
        if self.written.get() > self.range.start {
            self.stream.forget_before(self.written.get());
        }
        self.stream.copy_window();
    }
}
