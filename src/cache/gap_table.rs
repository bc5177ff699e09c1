//! The streams that are writing to each body file, so that a chunk is fetched only once.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};

use super::stream::BodyStream;
use crate::store::{BodyFile, Store};

/// A store's id, and a file's in it.
type BodyId = (u64, u64);
type Streams = HashMap<BodyId, Vec<Arc<BodyStream>>>;

#[derive(Default)]
pub(super) struct GapTable(Mutex<Streams>);

/// One file's streams, locked.
pub(super) struct FileStreams<'a> {
    table: &'a Arc<GapTable>,
    streams: MutexGuard<'a, Streams>,
    id: BodyId,
}

impl GapTable {
    pub fn of<'a>(self: &'a Arc<Self>, store: &Store, file: &BodyFile) -> FileStreams<'a> {
        FileStreams {
            table: self,
            streams: self.0.lock(),
            id: (store.id(), file.id()),
        }
    }
}

impl FileStreams<'_> {
    pub fn iter(&self) -> impl Iterator<Item = &Arc<BodyStream>> {
        self.streams.get(&self.id).into_iter().flatten()
    }

    pub fn list(mut self, stream: &Arc<BodyStream>) -> Listing {
        self.streams
            .entry(self.id)
            .or_default()
            .push(stream.clone());
        Listing {
            table: self.table.clone(),
            id: self.id,
            stream: stream.clone(),
        }
    }
}

/// Keeps a stream findable while it is being stored.
pub(super) struct Listing {
    table: Arc<GapTable>,
    id: BodyId,
    stream: Arc<BodyStream>,
}

impl Drop for Listing {
    fn drop(&mut self) {
        let mut streams = self.table.0.lock();
        if let Some(listed) = streams.get_mut(&self.id) {
            listed.retain(|other| !Arc::ptr_eq(other, &self.stream));
            if listed.is_empty() {
                streams.remove(&self.id);
            }
        }
    }
}
