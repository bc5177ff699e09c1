//! A disk in memory that fails, fills up, tears writes and loses what was not synced.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use rustix::io::Errno;

use super::inode::{BLOCK, Inode};
use crate::pool::{CacheFile, ReadMode};
use crate::store::{Access, DiskFile, FileSystem, Stamp, Volume};

thread_local! {
    /// Runs before each call, in the place of the threads that would run during it.
    pub static MEANWHILE: RefCell<Option<Rc<dyn Fn()>>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// The process dies, and the kernel keeps what it was given.
    Kill,
    /// Any part of what was not synced is lost.
    PowerLoss,
    /// This many calls in a row fail so.
    Error(Errno, u32),
}

pub struct State {
    rng: Rng,
    inodes: Vec<Inode>,
    /// By the text of the path, which compares much faster than a `Path`.
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    directories: BTreeSet<String>,
    allocated: u64,
    pub size: u64,
    pub descriptor_limit: u64,
    /// Checked at every write.
    pub bound: Option<u64>,
    pub calls: u64,
    /// Of segments, and of bodies.
    pub direct_writes: [u64; 2],
    /// By the number of the call that each strikes.
    pub faults: BTreeMap<u64, Fault>,
    pub failing: Option<(Errno, u32)>,
    /// Until the next boot, every call fails.
    pub crashed: Option<Fault>,
    pub has_misbehaved: bool,
    /// Segments and bodies, whose names must never be used twice.
    pub ever_created: BTreeSet<String>,
}

#[derive(Clone)]
pub struct FakeDisk(Arc<Mutex<State>>);

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn parent(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl State {
    /// With directories, and files that are removed but still open.
    pub fn usage(&self) -> u64 {
        self.allocated + self.directories.len() as u64 * BLOCK
    }

    pub fn files(&self) -> Vec<String> {
        self.names.keys().cloned().collect()
    }

    pub fn open_files(&self) -> usize {
        self.inodes.iter().map(|inode| inode.handles).sum()
    }

    fn edit<T>(&mut self, number: usize, edit: impl FnOnce(&mut Inode, &mut Rng) -> T) -> T {
        let inode = &mut self.inodes[number];
        self.allocated -= inode.allocated();
        let result = edit(inode, &mut self.rng);
        self.allocated += inode.allocated();
        result
    }

    fn unlink(&mut self, name: &str) -> Option<()> {
        let number = self.names.remove(name)?;
        self.edit(number, |inode, _| inode.is_linked = false);
        Some(())
    }

    /// Flips a bit of some file, cuts it, or deletes it. Returns its name.
    pub fn damage(&mut self) -> Option<String> {
        let name = self.rng.choice(self.files())?;
        self.has_misbehaved = true;
        match self.rng.u8(..4) {
            0 => self.unlink(&name)?,
            1 => self.edit(self.names[&name], Inode::cut),
            _ => self.edit(self.names[&name], Inode::flip),
        }
        Some(name)
    }

    pub fn reboot(&mut self) {
        assert_eq!(self.open_files(), 0, "the store left files open");
        if self.crashed.take() != Some(Fault::PowerLoss) {
            return;
        }
        self.has_misbehaved = true;
        let all: BTreeSet<String> = self
            .names
            .keys()
            .chain(self.synced_names.keys())
            .cloned()
            .collect();
        let mut survivors = BTreeMap::new();
        for name in all {
            let source = if self.rng.bool() {
                &self.names
            } else {
                &self.synced_names
            };
            if let Some(&number) = source.get(&name) {
                self.directories.insert(parent(&name).into());
                survivors.insert(name, number);
            }
        }
        for number in 0..self.inodes.len() {
            let is_linked = survivors.values().any(|&survivor| survivor == number);
            self.edit(number, |inode, rng| inode.lose_power(is_linked, rng));
        }
        (self.names, self.synced_names) = (survivors.clone(), survivors);
    }
}

impl FakeDisk {
    pub fn new(seed: u64, size: u64, descriptor_limit: u64) -> FakeDisk {
        FakeDisk(Arc::new(Mutex::new(State {
            rng: Rng::with_seed(seed),
            inodes: Vec::new(),
            names: BTreeMap::new(),
            synced_names: BTreeMap::new(),
            directories: BTreeSet::new(),
            allocated: 0,
            size,
            descriptor_limit,
            bound: None,
            calls: 0,
            direct_writes: [0; 2],
            faults: BTreeMap::new(),
            failing: None,
            crashed: None,
            has_misbehaved: false,
            ever_created: BTreeSet::new(),
        })))
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    /// Starts a call. If a fault strikes it, `struck` does as much of its work as gets done.
    fn call(&self, struck: impl FnOnce(&mut State)) -> io::Result<MutexGuard<'_, State>> {
        if let Some(meanwhile) = MEANWHILE.with_borrow(Clone::clone) {
            meanwhile();
        }
        let mut state = self.state();
        if state.crashed.is_some() {
            return Err(Errno::IO.into());
        }
        state.calls += 1;
        let call = state.calls;
        match state.faults.remove(&call) {
            Some(Fault::Error(errno, count)) => state.failing = Some((errno, count)),
            Some(crash) => (state.crashed, state.failing) = (Some(crash), Some((Errno::IO, 1))),
            None => {}
        }
        let Some((errno, count)) = state.failing else {
            return Ok(state);
        };
        state.failing = (count > 1).then_some((errno, count - 1));
        state.has_misbehaved = true;
        struck(&mut state);
        Err(errno.into())
    }
}

impl FileSystem for FakeDisk {
    fn create_directory(&self, path: &Path) -> io::Result<()> {
        let all = path.ancestors().map(text).filter(|path| !path.is_empty());
        self.call(|_| {})?.directories.extend(all.map(String::from));
        Ok(())
    }

    fn list(&self, path: &Path) -> io::Result<Vec<String>> {
        let (state, path) = (self.call(|_| {})?, text(path));
        if !state.directories.contains(path) {
            return Err(Errno::NOENT.into());
        }
        let inside = state
            .names
            .keys()
            .chain(&state.directories)
            .filter(|name| parent(name) == path);
        Ok(inside
            .map(|name| name[path.len() + 1..].to_owned())
            .collect())
    }

    fn sync_directory(&self, path: &Path) -> io::Result<()> {
        let state = &mut *self.call(|_| {})?;
        let is_inside = |name: &String| parent(name) == text(path);
        state.synced_names.retain(|name, _| !is_inside(name));
        let inside = state.names.iter().filter(|(name, _)| is_inside(name));
        state
            .synced_names
            .extend(inside.map(|(name, &number)| (name.clone(), number)));
        Ok(())
    }

    fn open(&self, path: &Path, access: Access) -> io::Result<Arc<dyn DiskFile>> {
        let (mut state, name) = (self.call(|_| {})?, text(path));
        if !state.names.contains_key(name) {
            if access != Access::Create || !state.directories.contains(parent(name)) {
                return Err(Errno::NOENT.into());
            }
            let is_numbered = parent(name).contains('/') && !name.ends_with(".dead");
            assert!(
                !is_numbered || state.ever_created.insert(name.into()),
                "{name} is reused"
            );
            let number = state.inodes.len();
            state.inodes.push(Inode::new());
            state.names.insert(name.into(), number);
        }
        let number = state.names[name];
        state.inodes[number].handles += 1;
        Ok(Arc::new(FakeFile(self.clone(), number)))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (mut state, name) = (self.call(|_| {})?, text(path));
        if state.names.keys().any(|other| parent(other) == name) {
            return Err(Errno::NOTEMPTY.into());
        }
        let was_there = state.directories.remove(name) || state.unlink(name).is_some();
        was_there.then_some(()).ok_or(Errno::NOENT.into())
    }

    fn allocated(&self, path: &Path) -> io::Result<u64> {
        let state = self.call(|_| {})?;
        match state.names.get(text(path)) {
            Some(&number) => Ok(state.inodes[number].allocated()),
            None if state.directories.contains(text(path)) => Ok(BLOCK),
            None => Err(Errno::NOENT.into()),
        }
    }

    fn volume(&self, _: &Path) -> io::Result<Volume> {
        let state = self.call(|_| {})?;
        let free = state.size.saturating_sub(state.usage());
        Ok(Volume {
            size: state.size,
            free,
            block: BLOCK,
        })
    }

    fn file_id(&self, _: &Path) -> io::Result<(u64, u64)> {
        Ok((0, 0))
    }

    fn descriptor_limit(&self) -> u64 {
        self.state().descriptor_limit
    }
}

pub fn root() -> PathBuf {
    "cache".into()
}

struct FakeFile(FakeDisk, usize);

impl Drop for FakeFile {
    fn drop(&mut self) {
        self.0.state().edit(self.1, |inode, _| inode.handles -= 1);
    }
}

impl CacheFile for FakeFile {
    fn read_at(&self, offset: u64, length: usize, buffer: &mut Vec<u8>) -> io::Result<()> {
        let state = self.0.call(|_| {})?;
        let bytes = state.inodes[self.1]
            .bytes()
            .get(offset as usize..offset as usize + length);
        buffer.extend_from_slice(bytes.ok_or(io::ErrorKind::UnexpectedEof)?);
        Ok(())
    }

    fn read_resident(&self, _: u64, _: usize, _: &mut Vec<u8>) -> bool {
        false
    }

    fn read_parts(
        &self,
        offset: u64,
        length: usize,
        parts: &mut [&mut [u8]],
        mode: ReadMode,
    ) -> io::Result<()> {
        if mode == ReadMode::Direct {
            assert_aligned(offset, parts.iter().map(|part| &**part));
        }
        let state = self.0.call(|_| {})?;
        let bytes = state.inodes[self.1].bytes().get(offset as usize..);
        let mut bytes = bytes
            .filter(|bytes| bytes.len() >= length)
            .ok_or(io::ErrorKind::UnexpectedEof)?;
        for part in parts {
            let (now, rest) = bytes.split_at(part.len().min(bytes.len()));
            part[..now.len()].copy_from_slice(now);
            bytes = rest;
        }
        Ok(())
    }
}

/// What `O_DIRECT` demands.
fn assert_aligned<'a>(offset: u64, parts: impl Iterator<Item = &'a [u8]>) {
    let numbers = parts.flat_map(|part| [part.as_ptr().addr() as u64, part.len() as u64]);
    assert!(
        numbers
            .chain([offset])
            .all(|number| number.is_multiple_of(BLOCK)),
        "direct I/O is not aligned"
    );
}

impl DiskFile for FakeFile {
    fn write_at(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = parts.concat();
        let write = |state: &mut State, length: usize| {
            state.edit(self.1, |inode, _| {
                inode.write(offset as usize, &bytes[..length])
            });
            let (usage, bound) = (state.usage(), state.bound.unwrap_or(u64::MAX));
            assert!(
                usage <= bound,
                "the directory holds {usage} bytes, over its bound of {bound}"
            );
        };
        let tear = |state: &mut State| {
            let length = state.rng.usize(..=bytes.len());
            write(state, length);
        };
        let mut state = self.0.call(tear)?;
        let growth = state.inodes[self.1].growth(offset as usize, bytes.len());
        if growth > 0 && state.usage() + growth > state.size {
            state.has_misbehaved = true;
            return Err(Errno::NOSPC.into());
        }
        write(&mut state, bytes.len());
        Ok(())
    }

    fn write_direct(&self, offset: u64, parts: &[&[u8]]) -> io::Result<()> {
        assert_aligned(offset, parts.iter().copied());
        let mut state = self.0.state();
        let is_body =
            (state.names.iter()).any(|(name, &number)| number == self.1 && name.contains("bodies"));
        state.direct_writes[usize::from(is_body)] += 1;
        drop(state);
        self.write_at(offset, parts)
    }

    fn set_length(&self, length: u64) -> io::Result<()> {
        self.0
            .call(|_| {})?
            .edit(self.1, |inode, _| inode.set_length(length as usize));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        // After a failed sync Linux counts the pages as clean, and never tries them again.
        let forget = |state: &mut State| {
            if state.crashed.is_none() {
                state.inodes[self.1].forget_unsynced();
            }
        };
        self.0.call(forget)?.inodes[self.1].sync();
        Ok(())
    }

    fn stamp(&self) -> io::Result<Stamp> {
        let length = self.0.call(|_| {})?.inodes[self.1].bytes().len() as u64;
        Ok(Stamp {
            length,
            modified: (0, 0),
        })
    }

    fn try_lock(&self) -> io::Result<bool> {
        Ok(true)
    }

    fn descriptor(self: Arc<Self>) -> Option<Arc<dyn AsFd + Send + Sync>> {
        None
    }
}
