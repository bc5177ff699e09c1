//! Starts many reads into the page cache with one system call.
//!
//! A read with `RWF_NOWAIT` starts the pages that it lacks on their way and returns. Made through
//! `io_submit`, a batch of them reaches the device together, which costs one doorbell and fewer
//! interrupts. The call may sleep on a full device queue, so it is for pool threads.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::ptr::null_mut;

use memmap2::{MmapOptions, MmapRaw};

pub const MOST_STARTED_READS: usize = 64;
const LONGEST_READ: usize = 256 << 10;

/// The kernel's `struct iocb`, on a little-endian machine.
#[derive(Default)]
#[repr(C)]
struct Request {
    data: u64,
    key: u32,
    rw_flags: i32,
    /// Zero is a read.
    opcode: u16,
    priority: i16,
    descriptor: u32,
    buffer: u64,
    length: u64,
    offset: u64,
    reserved: [u64; 2],
}
const _: () = assert!(size_of::<Request>() == 64);

/// The system allows only so many of these to all its programs, so threads share one.
pub struct ReadStarter {
    context: libc::c_ulong,
    /// Takes whatever is in the page cache already. Only the kernel touches it.
    scratch: MmapRaw,
}

impl ReadStarter {
    /// `None` where the system refuses one.
    pub fn new() -> Option<ReadStarter> {
        let scratch = MmapOptions::new().len(LONGEST_READ).map_anon().ok()?.into();
        let mut context: libc::c_ulong = 0;
        // SAFETY: it writes only to `context`.
        let is_set_up = cfg!(target_endian = "little")
            && unsafe { libc::syscall(libc::SYS_io_setup, MOST_STARTED_READS, &mut context) } == 0;
        is_set_up.then(|| ReadStarter { context, scratch })
    }

    /// Each read is a file, an offset and a length. Only a hint: whoever wants the bytes reads them.
    pub fn start<'a>(&self, reads: impl Iterator<Item = (BorrowedFd<'a>, u64, usize)>) {
        let request = |(file, offset, length): (BorrowedFd, u64, usize)| Request {
            rw_flags: libc::RWF_NOWAIT,
            descriptor: file.as_raw_fd() as u32,
            buffer: self.scratch.as_mut_ptr().expose_provenance() as u64,
            length: length.min(LONGEST_READ) as u64,
            offset,
            ..Request::default()
        };
        let mut requests = Vec::from_iter(reads.take(MOST_STARTED_READS).map(request));
        let pointers = Vec::from_iter(requests.iter_mut().map(std::ptr::from_mut));
        let (count, list) = (pointers.len(), pointers.as_ptr());
        let mut events = [[0u64; 4]; MOST_STARTED_READS];
        let (room, results) = (events.len(), events.as_mut_ptr());
        // SAFETY: each request names an open file and at most all of `scratch`, and `events` has
        // `room` for results. Asking for at least none of those never waits.
        unsafe {
            libc::syscall(libc::SYS_io_submit, self.context, count, list);
            let no_timeout = null_mut::<libc::timespec>();
            libc::syscall(
                libc::SYS_io_getevents,
                self.context,
                0usize,
                room,
                results,
                no_timeout,
            );
        }
    }
}

impl Drop for ReadStarter {
    fn drop(&mut self) {
        // SAFETY: the context is ours. The call waits for its reads, so `scratch` outlives them.
        unsafe { libc::syscall(libc::SYS_io_destroy, self.context) };
    }
}
