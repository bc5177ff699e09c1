//! The disks that serve at one moment. Each worker keeps a reference, and places names with no lock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use crate::store::share::{Contender, Lot, Share, winner};
use crate::store::{Key, Store, Ticket};

const NOTED_LOTS: usize = 1 << 12;

#[derive(Clone)]
pub struct Serving {
    /// Its place among the configured disks.
    pub disk: usize,
    pub store: Arc<Store>,
}

/// A serving disk, as the requests that one placement sends to it see it.
#[derive(Clone)]
pub struct Placed {
    pub disk: usize,
    pub store: Arc<Store>,
    term: u64,
}

impl From<Serving> for Placed {
    fn from(Serving { disk, store }: Serving) -> Placed {
        let term = store.term();
        Placed { disk, store, term }
    }
}

impl Placed {
    /// If the disk's share has changed since, the name may have gone to another, so the name is
    /// purged here, and nothing can be stored with the ticket.
    pub fn ticket(&self, key: &Key) -> Ticket {
        let ticket = self.store.ticket(key);
        if self.store.term() != self.term {
            self.store.core.invalidate(key.name());
        }
        ticket
    }
}

#[derive(Default)]
pub struct Placement {
    /// While no disk serves, the last that did. It is closed, so it has nothing and takes nothing.
    pub serving: Vec<Placed>,
    contenders: Vec<Contender>,
    /// Of the disks that are away. `None` is every name.
    absent: Vec<Option<Share>>,
    /// Some lots that those are known to have missed, which spares a hot name the lock.
    noted: Box<[AtomicU64]>,
}

impl Placement {
    pub(super) fn new(
        serving: Vec<Placed>,
        contenders: Vec<Contender>,
        absent: Vec<Option<Share>>,
    ) -> Placement {
        let noted = if absent.is_empty() { 0 } else { NOTED_LOTS };
        Placement {
            serving,
            contenders,
            absent,
            noted: (0..noted).map(|_| AtomicU64::new(0)).collect(),
        }
    }

    /// The name's place in `serving`. Calls `note` first, if an absent disk may hold it.
    #[inline]
    pub(in crate::store) fn place(&self, name: &[u8], note: impl FnOnce()) -> usize {
        if self.serving.len() == 1 && self.absent.is_empty() {
            return 0;
        }
        let lot = Lot::of(name);
        let may_hold = |share: &Option<Share>| share.as_ref().is_none_or(|it| it.contains(lot));
        if let Some(noted) = self.noted.get(lot.0 as usize % NOTED_LOTS)
            && noted.load(SeqCst) != lot.0
            && self.absent.iter().any(may_hold)
        {
            note();
            noted.store(lot.0, SeqCst);
        }
        winner(&self.contenders, lot)
    }
}
