//! One response's way through a body file: views where it can, and otherwise reads that run ahead
//! of the client. What is read ahead is given back if the client stands still and others need it.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bytes::Bytes;
use tokio::time::sleep;

use super::file::BodyFile;
use super::preload;
use super::serve::ReadPlan;
use crate::buffers::{Charge, IDLE_TIME, LARGE, Purpose};
use crate::pool::{Aio, AioRead, Pool, ReadMode, ReadPath, file_cache_aio_read};
use crate::store::PIECE;
use crate::sys::{FileSlice, HUGE_PAGE, Payload};

/// While the budget has room. The disk works on the next read while the last is checked and sent.
/// A read ends on a multiple of this, so that the next can be one huge page.
const LONGEST_READ: u64 = HUGE_PAGE;
const READS_AHEAD: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ReadError {
    #[error("the thread pool's queue is full")]
    Overflow,
    #[error("the stored body is damaged or lacks that part")]
    Damaged,
}

struct PostedRead {
    plan: ReadPlan,
    result: AioRead<bool, Vec<Bytes>>,
}

#[derive(Default)]
struct ReadAhead {
    /// Checked bytes, each with its offset.
    ready: VecDeque<(u64, Bytes)>,
    /// The reads of what follows them.
    reads: VecDeque<PostedRead>,
    /// Whether the client has taken anything since the last look, or is waiting for the disk.
    has_moved: bool,
    is_waiting: bool,
    is_watched: bool,
    /// Counts down the reads of a single piece that follow a standstill.
    short_reads: u8,
    /// Where its first direct read was.
    first_direct: Option<u64>,
}

impl ReadAhead {
    /// Keeps only what leads on from `offset`.
    fn seek(&mut self, offset: u64) {
        self.has_moved = true;
        while (self
            .ready
            .pop_front_if(|(at, bytes)| *at + bytes.len() as u64 <= offset))
        .is_some()
        {}
        let is_next = match (self.ready.front(), self.reads.front()) {
            (Some((at, _)), _) => *at <= offset,
            (None, read) => read.is_none_or(|read| read.plan.range.contains(&offset)),
        };
        if !is_next {
            self.clear();
        }
    }

    fn clear(&mut self) {
        self.ready.clear();
        self.reads.clear();
    }

    fn is_empty(&self) -> bool {
        self.ready.is_empty() && self.reads.is_empty()
    }

    fn end(&self) -> Option<u64> {
        let ready = self.ready.back().map(|(at, bytes)| at + bytes.len() as u64);
        self.reads.back().map(|read| read.plan.range.end).or(ready)
    }
}

pub(super) struct PooledFile {
    pub file: Arc<BodyFile>,
    pub pool: Pool,
}

pub struct FileReader {
    source: PooledFile,
    ahead: Rc<RefCell<ReadAhead>>,
}

impl BodyFile {
    pub fn reader(self: &Arc<Self>, pool: &Pool) -> FileReader {
        let (file, pool) = (Arc::clone(self), pool.clone());
        FileReader {
            source: PooledFile { file, pool },
            ahead: Rc::default(),
        }
    }

    /// At most `limit` bytes from `offset`, if they may be sent unseen. The slice needs a fallback.
    pub fn view(&self, offset: u64, limit: u64, pool: &Pool) -> Option<FileSlice> {
        let length = (pool.aio() == Aio::Auto).then(|| self.sendable(offset, limit))?;
        let view = self.view.get().filter(|_| length > 0)?;
        Some(view.slice(offset, length))
    }
}

impl FileReader {
    /// Checked bytes from `offset`: at least one, and at most `limit`, which is also how far it
    /// reads ahead. With `zero_copy` they may be a view. Says where the file was read, if this call
    /// had to. Damage drops the object. The caller sets the deadline.
    pub async fn read(
        &mut self,
        offset: u64,
        limit: u64,
        zero_copy: bool,
    ) -> Result<(Payload, Option<ReadPath>), ReadError> {
        let PooledFile { file, pool } = &self.source;
        self.ahead.borrow_mut().seek(offset);
        let mut path = None;
        if self.ahead.borrow().ready.is_empty() {
            if self.ahead.borrow().is_empty()
                && let Some(view) = zero_copy.then(|| file.view(offset, limit, pool)).flatten()
            {
                return Ok((Payload::File(view), Some(ReadPath::Inline)));
            }
            self.ahead.borrow_mut().is_waiting = true;
            let filled = self.fill(offset, limit).await;
            self.ahead.borrow_mut().is_waiting = false;
            path = Some(filled?);
        }
        let mut ahead = self.ahead.borrow_mut();
        ahead.seek(offset);
        let (at, bytes) = ahead.ready.front().ok_or(ReadError::Damaged)?;
        let mut bytes = bytes.slice((offset - at) as usize..);
        bytes.truncate(usize::try_from(limit).unwrap_or(usize::MAX));
        file.note_read(offset, bytes.len() as u64);
        self.watch(&mut ahead);
        Ok((Payload::Memory(bytes), path))
    }

    /// Call when a client has been given all that it asked for, which ends at `end`.
    pub fn note_end(&self, end: u64) {
        let start = self.ahead.borrow_mut().first_direct.take();
        if let Some(start) = start.filter(|&start| start < end) {
            preload::start(&self.source, start..end);
        }
    }

    /// Finishes the next read, which it starts if need be.
    async fn fill(&self, offset: u64, limit: u64) -> Result<ReadPath, ReadError> {
        let (next, is_short) = {
            let mut ahead = self.ahead.borrow_mut();
            let is_short = ahead.short_reads > 0;
            ahead.short_reads = ahead.short_reads.saturating_sub(1);
            (ahead.reads.pop_front(), is_short)
        };
        let limit = if is_short {
            limit.min(PIECE - offset % PIECE)
        } else {
            limit
        };
        let read = match next {
            Some(read) => read,
            None => self.source.start(offset, limit).await?,
        };
        if read.plan.mode != ReadMode::Resident {
            self.read_ahead(read.plan.range.end, offset.saturating_add(limit));
        }
        let mut at = read.plan.range.start;
        if read.plan.mode == ReadMode::Direct {
            self.ahead.borrow_mut().first_direct.get_or_insert(at);
        }
        let (parts, path) = self.source.finish(read).await?;
        for bytes in parts {
            let start = at;
            at += bytes.len() as u64;
            self.ahead.borrow_mut().ready.push_back((start, bytes));
        }
        Ok(path)
    }

    /// Starts the reads that follow `offset`, as far as the budget and the pool have room to spare.
    fn read_ahead(&self, offset: u64, end: u64) {
        let (PooledFile { file, pool }, mut ahead) = (&self.source, self.ahead.borrow_mut());
        while let offset = ahead.end().unwrap_or(offset)
            && offset < end
            && offset.is_multiple_of(PIECE)
            && ahead.reads.len() < READS_AHEAD
            && pool.has_room()
            && !file.buffers.is_tight()
            && let Some(mode) = file
                .mode_for(offset, end - offset)
                .filter(|&it| it != ReadMode::Resident)
            && let Some(charge) = file.buffers.try_charge(Purpose::Read, LARGE)
            && let Ok(read) = self.source.post(offset, end - offset, mode, charge)
        {
            ahead.reads.push_back(read);
        }
    }

    /// hyper need not poll a response whose client takes nothing, so a task looks after its memory.
    fn watch(&self, ahead: &mut ReadAhead) {
        if !std::mem::replace(&mut ahead.is_watched, true) {
            let (weak, budget) = (
                Rc::downgrade(&self.ahead),
                Arc::clone(&self.source.file.buffers),
            );
            tokio::task::spawn_local(async move {
                while give_back_if_idle(&weak, budget.is_tight()) {
                    sleep(IDLE_TIME).await;
                }
            });
        }
    }
}

/// False when there is nothing left to look after.
fn give_back_if_idle(ahead: &Weak<RefCell<ReadAhead>>, is_tight: bool) -> bool {
    let Some(ahead) = ahead.upgrade() else {
        return false;
    };
    let mut ahead = ahead.borrow_mut();
    if !std::mem::take(&mut ahead.has_moved) && !ahead.is_waiting && is_tight {
        ahead.clear();
        ahead.short_reads = 8;
    }
    ahead.is_watched = !ahead.is_empty();
    ahead.is_watched
}

impl PooledFile {
    /// Makes one read for the sake of its check, and says where it ended.
    pub(super) async fn check(&self, offset: u64, limit: u64) -> Result<u64, ReadError> {
        let read = self.start(offset, limit).await?;
        let end = read.plan.range.end;
        self.finish(read).await.map(|_| end)
    }

    /// Waits its turn for one buffer, and starts a read.
    async fn start(&self, offset: u64, limit: u64) -> Result<PostedRead, ReadError> {
        let size = (offset % PIECE)
            .saturating_add(limit)
            .min(LARGE as u64)
            .next_multiple_of(PIECE);
        let charge = self.file.buffers.charge(Purpose::Read, size as usize).await;
        let mode = self
            .file
            .mode_for(offset, limit)
            .ok_or(ReadError::Damaged)?;
        self.post(offset, limit, mode, charge)
    }

    /// A read from the disk takes more buffers than the `first`, if they are to spare.
    fn post(
        &self,
        offset: u64,
        limit: u64,
        mode: ReadMode,
        first: Charge,
    ) -> Result<PostedRead, ReadError> {
        let file = &self.file;
        let wanted = match mode {
            ReadMode::Resident => 0,
            _ => (offset % PIECE)
                .saturating_add(limit)
                .min(LONGEST_READ - (offset - offset % PIECE) % LONGEST_READ),
        };
        let (mut room, mut charges) = (first.bytes() as u64, vec![first]);
        while room < wanted
            && !file.buffers.is_tight()
            && let Some(charge) = file.buffers.try_charge(Purpose::Read, LARGE)
        {
            room += charge.bytes() as u64;
            charges.push(charge);
        }
        let plan = file
            .plan(
                offset,
                limit,
                room.min(wanted.max(LARGE as u64).next_multiple_of(PIECE)),
                mode,
            )
            .ok_or(ReadError::Damaged)?;
        charges.truncate(plan.length().div_ceil(LARGE));
        let into = file.destination(
            &plan,
            charges.into_iter().map(Charge::into_buffer).collect(),
        );
        let result = file_cache_aio_read(
            &self.pool,
            file,
            plan.range.start,
            into,
            file.checker(&plan),
        );
        let result = result.map_err(|_| ReadError::Overflow)?;
        Ok(PostedRead { plan, result })
    }

    async fn finish(
        &self,
        PostedRead { plan, result }: PostedRead,
    ) -> Result<(Vec<Bytes>, ReadPath), ReadError> {
        let checked = result.await.and_then(|filled| {
            self.file.conclude(&plan, filled.verdict)?;
            Ok((filled.bytes, filled.path))
        });
        checked.map_err(|error| {
            if let Some(core) = self.file.core.upgrade() {
                core.body_failed(&self.file.stored, &error);
            }
            ReadError::Damaged
        })
    }
}
