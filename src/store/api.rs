//! What the rest of the program calls. A method that blocks says so; the others suit an event loop.

use std::collections::BTreeSet;
use std::io;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::*};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};

use super::core::Core;
use super::format::record::encode_tags;
use super::key::Salt;
use super::member::Membership;
use super::open::{Parameters, read_journal};
use super::refresh::Refresh;
use super::*;
use crate::buffers::{Budget, Charge};
use crate::clock::Clock;
use crate::descriptors;
use crate::pool::{Overflow, Pool};

/// How long a lookup waits for the index at start-up.
const LOADING_TIMEOUT: Duration = Duration::from_secs(5);

pub type Upkeep = Arc<dyn Fn() + Send + Sync>;

pub struct Store {
    pub(super) core: Arc<Core>,
    id: u64,
    pub(super) membership: Membership,
    upkeep: Mutex<Option<Upkeep>>,
    has_closed: AtomicBool,
    threads: Mutex<Vec<JoinHandle<()>>>,
    /// Lookups wait for the index until then, and are misses afterwards.
    loading_deadline: std::time::Instant,
}

impl Store {
    /// Locks and checks the directory now, and loads the index in the background. Blocks.
    pub fn open(
        options: Options,
        disk: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Store>, OpenError> {
        let directory = options.directory.clone();
        let failed = |cause| OpenError::io(&directory, cause);
        let mut salt = Salt([0; 16]);
        getrandom(&mut salt.0, GetRandomFlags::empty()).map_err(|errno| failed(errno.into()))?;
        let store = Store::around(Core::open(
            options,
            disk,
            clock,
            Parameters {
                salt,
                chunk: CHUNK,
                alignment: ALIGNMENT,
            },
        )?);
        descriptors::register(Arc::downgrade(&store.core) as _);
        for (name, work) in [
            ("store-flusher", background::flusher as fn(&_)),
            ("store-journal", background::journal_writer),
        ] {
            let thread = background::spawn(&store.core, name, work).map_err(failed)?;
            store.threads.lock().push(thread);
        }
        Ok(Arc::new(store))
    }

    /// With no threads.
    pub(super) fn around(core: Arc<Core>) -> Store {
        static OPENED: AtomicU64 = AtomicU64::new(0);
        Store {
            core,
            id: OPENED.fetch_add(1, Relaxed),
            membership: Membership::default(),
            upkeep: Mutex::default(),
            has_closed: false.into(),
            threads: Mutex::default(),
            loading_deadline: std::time::Instant::now() + LOADING_TIMEOUT,
        }
    }

    /// Differs for each disk, and each time that one is opened.
    #[inline]
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The text that the directory was last opened with. Needs no lock. Blocks.
    pub fn remembered_settings(directory: &Path) -> io::Result<Option<String>> {
        let journal = read_journal(&RealFileSystem, directory).map_err(io::Error::other)?;
        Ok(journal
            .map(|(manifest, ..)| manifest.settings)
            .filter(|text| !text.is_empty()))
    }

    /// Replaces the text that the directory remembers. Blocks. A failure is logged and tried again.
    pub(super) fn remember(&self, settings: String) {
        self.core.journal.copies.lock().manifest.settings = settings;
        self.core.journal.note_change();
        let _ = self.core.sync_journal();
    }

    /// Has `upkeep` run once a second for as long as the directory is this store's, and as soon as
    /// a deleted one is made again. It may block. It is dropped before the directory is unlocked.
    pub(super) fn while_held(&self, upkeep: Upkeep) {
        let weak = Arc::downgrade(&upkeep);
        *self.upkeep.lock() = Some(upkeep);
        let run = move || weak.upgrade().iter().for_each(|upkeep| upkeep());
        self.core.upkeep.get_or_init(|| Box::new(run));
    }

    pub(super) fn capacity(&self) -> u64 {
        self.core.space.capacity()
    }

    pub fn is_loaded(&self) -> bool {
        self.core.state.writable.load(Acquire)
    }

    pub async fn loaded(&self) {
        self.until(&self.core.state.writable).await;
    }

    async fn until(&self, flag: &AtomicBool) {
        loop {
            let progress = self.core.space.progress.notified();
            if flag.load(Acquire) {
                return;
            }
            progress.await;
        }
    }

    pub(super) fn block_until_loaded(&self) -> io::Result<()> {
        while !self.core.state.readable.load(Acquire) {
            self.core.check_open()?;
            thread::park_timeout(Duration::from_millis(5));
        }
        self.core.check_open()
    }

    /// From now on it has nothing and takes nothing. `close` does the rest.
    pub(super) fn withdraw(&self) {
        self.core.state.closing.store(true, SeqCst);
        self.core.rules.move_epoch();
        self.core.space.progress.notify_waiters();
    }

    pub fn is_closed(&self) -> bool {
        self.core.state.closing.load(Relaxed)
    }

    /// Writes out what is in memory, seals the open segments and unlocks the directory. Blocks.
    pub fn close(&self) {
        let mut threads = self.threads.lock();
        if self.has_closed.swap(true, SeqCst) {
            return;
        }
        self.withdraw();
        threads.iter().for_each(|thread| thread.thread().unpark());
        for thread in threads.drain(..) {
            // A panic has been printed already.
            let _ = thread.join();
        }
        self.upkeep.lock().take();
        if let Err(error) = self.core.close() {
            tracing::warn!(
                "closing cache directory {}: {error}",
                self.core.directory.root.display()
            );
        }
    }

    pub fn buffers(&self) -> &Arc<Budget> {
        &self.core.writes.buffers
    }

    pub fn stats(&self) -> Stats {
        self.core.stats()
    }

    /// The bytes of memory that the index, the aliases and the ghosts take.
    pub fn index_memory(&self) -> usize {
        let ghosts = self.core.evictor.policy().memory();
        let segments = self.core.log.all_segments();
        let aliases =
            (segments.iter()).filter_map(|segment| Some(segment.aliases.lock().as_ref()?.memory()));
        ghosts + aliases.sum::<usize>() + self.core.log.index.memory()
    }

    pub fn key(&self, name: &[u8], variant: &[u8]) -> Key {
        self.core.salt.key(name, variant)
    }

    /// Any damage is a miss.
    pub async fn get(
        &self,
        key: &Key,
        pool: &Pool,
        touch: Touch,
    ) -> Result<Option<Record>, Overflow> {
        if self.is_closed() {
            return Ok(None);
        }
        let readable = &self.core.state.readable;
        if !readable.load(Acquire) {
            // Boxed, to keep the timer out of every lookup's future.
            let _ = Box::pin(tokio::time::timeout_at(
                self.loading_deadline.into(),
                self.until(readable),
            ))
            .await;
        }
        self.core.get(key, pool, touch).await
    }

    /// Whether `get` would surely find nothing.
    pub fn lacks(&self, key: &Key) -> bool {
        self.core.state.readable.load(Acquire) && self.core.log.index.find(key.hash()).is_none()
    }

    /// What `get` would return, if that needs no wait. Counts a hit if it succeeds.
    pub fn get_at_once(&self, key: &Key, pool: &Pool) -> Option<Record> {
        if self.is_closed() {
            return None;
        }
        self.core.get_at_once(key, pool)
    }

    /// Whether `get` would still return this. Counts a hit. Usually two loads and no lock.
    #[inline]
    pub fn is_current(&self, version: &Version) -> bool {
        self.core.is_current(version)
    }

    /// Take it before the origin is asked.
    pub fn ticket(&self, key: &Key) -> Ticket {
        self.core.tickets.issue(key)
    }

    /// Whether a purge, hard or soft, has matched the ticket's name or these tags since it was taken.
    /// A closed store cannot tell, nor can one that did not issue it.
    pub fn is_purged(&self, ticket: &Ticket, tags: &[Bytes]) -> bool {
        self.is_closed()
            || !self.core.tickets.has_issued(ticket)
            || self.core.is_purged(ticket, &encode_tags(tags))
    }

    /// Room for a body of this length, or of none yet if it is unknown. Ask once a response: a
    /// refusal is remembered.
    pub fn admit(
        &self,
        key: &Key,
        length: Option<u64>,
        demand: Demand,
    ) -> Result<FillRoom, Refusal> {
        let mut room = FillRoom::new(&self.core, Some(key), demand);
        room.grow_to(length.unwrap_or(0))?;
        Ok(room)
    }

    /// Room for the chunks that a stored body lacks. It is empty, and grows as they are written.
    pub fn admit_gap(&self, demand: Demand) -> FillRoom {
        FillRoom::new(&self.core, None, demand)
    }

    /// Holds a new fill back while earlier records wait for the disk or for eviction.
    pub fn caught_up(&self) -> impl Future<Output = Result<(), Refusal>> {
        self.core.writes.caught_up()
    }

    /// Memory for a fill, once the disk has taken enough of what others hold.
    pub async fn charge_fill(&self, bytes: usize) -> Result<Charge, Refusal> {
        self.core.writes.charge_fill(bytes).await
    }

    /// Stores a record, unless a later ticket already has. `get` sees it at once. Waits if eviction
    /// or the disk has fallen behind. Like every write, it gives up if the disk has stalled.
    pub fn put(
        &self,
        ticket: &Ticket,
        record: NewRecord<'_>,
    ) -> impl Future<Output = Result<(), Refusal>> {
        self.note_replacement(record.key);
        self.core.put(ticket, record)
    }

    /// Gives a record a new head. A `lazy` one is visible at once, and written much later.
    pub async fn refresh(
        &self,
        ticket: &Ticket,
        version: &Version,
        old: &Body,
        head: &[u8],
        tags: &[Bytes],
        lazy: bool,
    ) -> Result<(), Refusal> {
        let tags = &encode_tags(tags);
        match self.core.prepare_refresh(
            ticket,
            Refresh {
                version,
                old,
                head,
                tags,
                lazy,
            },
        )? {
            Some(prepared) => {
                self.core
                    .writes
                    .retry_write(|| self.core.commit(&prepared))
                    .await
            }
            None => Ok(()),
        }
    }

    /// Drops an entry, if it is still that one.
    pub fn remove(&self, version: &Version) {
        self.note_replacement(&version.key);
        self.core.log.drop_entry(version.key.hash(), version.place);
    }

    /// The file is removed when its last reference drops, unless a `put` names it.
    pub async fn create_body(
        self: &Arc<Self>,
        length: Option<u64>,
        pool: &Pool,
    ) -> Result<Arc<BodyFile>, Refusal> {
        self.core.create_body(length, pool).await
    }

    /// A body whose file is open already.
    pub fn body_at_hand(&self, body: BodyRef) -> Option<Arc<BodyFile>> {
        self.core.directory.files.bodies.get(&body.id)
    }

    /// `None` if it is no longer the key's body, or is missing or damaged.
    pub async fn open_body(
        self: &Arc<Self>,
        key: &Key,
        body: BodyRef,
        pool: &Pool,
    ) -> Result<Option<Arc<BodyFile>>, Overflow> {
        self.core.open_body(key, body, pool).await
    }

    /// [`Disks::purge`] for a store that was opened by itself, as benchmarks and tests do.
    pub fn purge(&self, purge: &Purge) -> io::Result<Purged> {
        self.finish_purge(self.core.issue_purge(purge), true)
    }

    /// What a purge of these would match. Blocks.
    pub fn count_matches(&self, targets: &[Target]) -> io::Result<Purged> {
        self.block_until_loaded()?;
        self.core.count_matches(targets)
    }

    /// The spellings of `name`, with its own, under which something is stored. Blocks.
    pub fn spellings(&self, name: &[u8]) -> io::Result<BTreeSet<Vec<u8>>> {
        self.block_until_loaded()?;
        self.core.spellings(name)
    }

    #[cfg(test)]
    pub(super) fn has_unsettled_purges(&self) -> bool {
        !self.core.journal.pending.lock().unsettled.is_empty()
    }

    /// Visits the objects whose names are `wanted`, in no useful order. One that eviction moves
    /// meanwhile may be missed. Blocks.
    pub fn list(
        &self,
        wanted: impl Fn(&[u8]) -> bool,
        visit: impl FnMut(&Listed) -> ControlFlow<()>,
    ) -> io::Result<()> {
        self.block_until_loaded()?;
        self.core.list(wanted, visit)
    }

    /// Checks every checksum and adds to `report`, calling `progress` after each object. With
    /// `repair`, drops what is bad. Blocks.
    pub fn verify(
        &self,
        repair: bool,
        digest_of: super::DigestOf,
        report: Verification,
        progress: impl FnMut(&Verification) -> ControlFlow<()>,
    ) -> io::Result<Verification> {
        self.block_until_loaded()?;
        self.core.verify(repair, digest_of, report, progress)
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
