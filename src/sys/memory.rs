//! Memory for direct I/O: aligned, and used again so that its pages are faulted in only once.

use std::alloc::{self, Layout};
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::{Advice, MmapOptions, MmapRaw, UncheckedAdvice};
use parking_lot::Mutex;

/// Every buffer starts on a multiple of this, and its capacity is one.
pub const UNIT: usize = 16 << 10;

/// One huge page. Direct I/O pins it in one step, and gives the device one long segment.
const SLAB: usize = 2 << 20;
const _: () = assert!(SLAB / UNIT == u128::BITS as usize);

#[derive(Clone, Copy, Default)]
struct Slab {
    /// A bit for each unit.
    taken: u128,
    is_resident: bool,
    used_since_trim: bool,
}

/// One mapping, from which buffers are cut. The lowest free place is the likeliest to be warm.
pub struct Arena {
    /// `None` if the system refused it. Buffers then come from the heap.
    map: Option<MmapRaw>,
    /// Where the first slab starts in the mapping.
    start: usize,
    slabs: Mutex<Vec<Slab>>,
}

impl Arena {
    pub fn new(size: usize) -> Arc<Arena> {
        let count = size.div_ceil(SLAB);
        let mut options = MmapOptions::new();
        let map = options.len((count + 1) * SLAB).no_reserve_swap().map_anon();
        let map = map.ok().map(MmapRaw::from);
        if let Some(map) = &map {
            // Only a hint.
            let _ = map.advise(Advice::HugePage);
        }
        let address = map.as_ref().map_or(0, |map| map.as_ptr().addr());
        Arc::new(Arena {
            start: address.next_multiple_of(SLAB) - address,
            slabs: Mutex::new(vec![Slab::default(); map.as_ref().map_or(0, |_| count)]),
            map,
        })
    }

    /// A buffer of at least `size` bytes, from the heap if the arena has no such gap. `guard` drops
    /// when the memory is free again.
    pub fn take<G>(self: &Arc<Self>, size: usize, guard: G) -> AlignedBuffer<G> {
        let capacity = size.max(1).next_multiple_of(UNIT);
        let (start, arena) = match self.find(capacity / UNIT) {
            Some(start) => (start, Some(Arc::clone(self))),
            None => {
                // SAFETY: the size is not zero.
                let start = NonNull::new(unsafe { alloc::alloc_zeroed(layout(capacity)) });
                let failed = || alloc::handle_alloc_error(layout(capacity));
                (start.unwrap_or_else(failed), None)
            }
        };
        let region = Arc::new(Region {
            start,
            capacity,
            arena,
            _guard: guard,
        });
        AlignedBuffer { region, filled: 0 }
    }

    fn find(&self, units: usize) -> Option<NonNull<u8>> {
        let map = self.map.as_ref().filter(|_| units < SLAB / UNIT)?;
        let mut slabs = self.slabs.lock();
        let offset = slabs.iter_mut().enumerate().find_map(|(index, slab)| {
            let mut places = (0..SLAB / UNIT).step_by(units.next_power_of_two());
            let is_free = |&place: &usize| slab.taken & mask(place, units) == 0;
            let place = (slab.taken != u128::MAX).then(|| places.find(is_free))??;
            slab.taken |= mask(place, units);
            (slab.is_resident, slab.used_since_trim) = (true, true);
            Some(index * SLAB + place * UNIT)
        })?;
        NonNull::new(map.as_mut_ptr().wrapping_add(self.start + offset))
    }

    fn free(&self, start: NonNull<u8>, capacity: usize) {
        let base = self.map.as_ref().map_or(0, |map| map.as_ptr().addr());
        let offset = start.addr().get() - base - self.start;
        self.slabs.lock()[offset / SLAB].taken &= !mask(offset % SLAB / UNIT, capacity / UNIT);
    }

    /// Gives the kernel back the slabs that have not been used since the last call.
    pub fn trim(&self) {
        let Some(map) = &self.map else { return };
        let count = self.slabs.lock().len();
        for index in 0..count {
            let slab = &mut self.slabs.lock()[index];
            if !std::mem::take(&mut slab.used_since_trim) && slab.taken == 0 && slab.is_resident {
                slab.is_resident = false;
                let offset = self.start + index * SLAB;
                // SAFETY: no buffer lies in the slab, and none is cut from it while it is locked.
                let _ =
                    unsafe { map.unchecked_advise_range(UncheckedAdvice::DontNeed, offset, SLAB) };
            }
        }
    }
}

/// The machine's memory, in bytes. Zero if the system does not say.
pub fn physical_memory() -> u64 {
    // SAFETY: the call takes no pointer.
    let pages = unsafe { libc::sysconf(libc::_SC_PHYS_PAGES) };
    u64::try_from(pages).unwrap_or(0) * rustix::param::page_size() as u64
}

fn mask(place: usize, units: usize) -> u128 {
    ((1 << units) - 1) << place
}

fn layout(capacity: usize) -> Layout {
    Layout::from_size_align(capacity, UNIT).expect("a buffer is small")
}

/// Initialised memory that nothing else refers to. It may hold an earlier buffer's bytes.
struct Region<G> {
    start: NonNull<u8>,
    capacity: usize,
    /// `None` for memory from the heap.
    arena: Option<Arc<Arena>>,
    _guard: G,
}

// SAFETY: a region owns its memory, as a `Vec` does.
unsafe impl<G: Send> Send for Region<G> {}
// SAFETY: only its one `AlignedBuffer` writes, through `&mut`, and never to bytes that are shared.
unsafe impl<G: Sync> Sync for Region<G> {}

impl<G> Drop for Region<G> {
    fn drop(&mut self) {
        match &self.arena {
            Some(arena) => arena.free(self.start, self.capacity),
            // SAFETY: it was allocated with this layout.
            None => unsafe { alloc::dealloc(self.start.as_ptr(), layout(self.capacity)) },
        }
    }
}

/// A buffer that only grows, so that what it holds can be shared while more is added.
pub struct AlignedBuffer<G> {
    region: Arc<Region<G>>,
    filled: usize,
}

impl<G: Send + Sync + 'static> AlignedBuffer<G> {
    pub fn capacity(&self) -> usize {
        self.region.capacity
    }

    pub fn filled(&self) -> &[u8] {
        // SAFETY: these bytes lie in the region, and are never written again.
        unsafe { std::slice::from_raw_parts(self.region.start.as_ptr(), self.filled) }
    }

    pub fn spare(&mut self) -> &mut [u8] {
        let (start, length) = (self.region.start, self.capacity() - self.filled);
        // SAFETY: these bytes lie in the region, and no shared part reaches beyond `filled`.
        unsafe { std::slice::from_raw_parts_mut(start.as_ptr().add(self.filled), length) }
    }

    /// Counts the first bytes of `spare` as filled.
    pub fn advance(&mut self, count: usize) {
        assert!(count <= self.capacity() - self.filled);
        self.filled += count;
    }

    /// Appends as much as fits, and returns the rest.
    pub fn append<'a>(&mut self, bytes: &'a [u8]) -> &'a [u8] {
        let spare = self.spare();
        let (now, rest) = bytes.split_at(bytes.len().min(spare.len()));
        spare[..now.len()].copy_from_slice(now);
        self.filled += now.len();
        rest
    }

    /// Filled bytes, uncopied. They keep the whole buffer from being used again.
    pub fn share(&self, range: Range<usize>) -> Bytes {
        let (region, filled) = (Arc::clone(&self.region), self.filled);
        Bytes::from_owner(ReadOnly(AlignedBuffer { region, filled })).slice(range)
    }
}

/// A second handle on a region, which is only ever read.
struct ReadOnly<G>(AlignedBuffer<G>);

impl<G: Send + Sync + 'static> AsRef<[u8]> for ReadOnly<G> {
    fn as_ref(&self) -> &[u8] {
        self.0.filled()
    }
}
