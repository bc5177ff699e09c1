//! The small reads that have been posted and not yet begun.
//!
//! Each is a task of its own. But the first to get a thread starts them all on their way, so that
//! most of the others find their bytes in the page cache, and their threads never sleep.

use std::sync::{OnceLock, Weak};

use parking_lot::Mutex;

use super::CacheFile;
use crate::sys::{MOST_STARTED_READS, ReadStarter};

/// A file, an offset and a length.
type Read = (Weak<dyn CacheFile>, u64, usize);

#[derive(Default)]
pub(super) struct UpcomingReads {
    reads: Mutex<Vec<Read>>,
    /// Without one, each read starts when its turn comes.
    starter: OnceLock<Option<ReadStarter>>,
}

impl UpcomingReads {
    pub fn add(&self, file: Weak<dyn CacheFile>, offset: u64, length: usize) {
        let mut reads = self.reads.lock();
        if reads.len() < MOST_STARTED_READS {
            reads.push((file, offset, length));
        }
    }

    /// May block.
    pub fn start(&self) {
        let reads = std::mem::take(&mut *self.reads.lock());
        if reads.len() > 1
            && let Some(starter) = self.starter.get_or_init(ReadStarter::new)
        {
            let open = |(file, offset, length): Read| Some((file.upgrade()?, offset, length));
            let reads = Vec::from_iter(reads.into_iter().filter_map(open));
            starter.start(reads.iter().filter_map(|(file, offset, length)| {
                Some((file.will_read(*offset, *length)?, *offset, *length))
            }));
        }
    }
}
