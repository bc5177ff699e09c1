//! How a background thread stays out of the event loop's way.

use std::io;
use std::mem::MaybeUninit;
use std::ptr;

/// Signals raised by a thread's own fault. Blocking them would hide where it happened.
const FAULTS: [libc::c_int; 4] = [libc::SIGILL, libc::SIGFPE, libc::SIGSEGV, libc::SIGBUS];

/// Blocks every signal but the faults on the calling thread.
pub fn block_signals() {
    let mut set = MaybeUninit::uninit();
    // SAFETY: `sigfillset` initialises the set before the other calls read it. They fail only
    // for an invalid signal number or mode, and these are constants.
    unsafe {
        libc::sigfillset(set.as_mut_ptr());
        for signal in FAULTS {
            libc::sigdelset(set.as_mut_ptr(), signal);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, set.as_ptr(), ptr::null_mut());
    }
}

/// Gives the calling thread `SCHED_BATCH`: the same share of the processor, but waking it does
/// not pre-empt the thread that woke it.
pub fn schedule_as_batch() -> io::Result<()> {
    // SAFETY: `sched_param` is plain integers, and zero is the only priority of this policy.
    // The call reads it and changes only the calling thread.
    let error = unsafe {
        let parameters: libc::sched_param = std::mem::zeroed();
        libc::pthread_setschedparam(libc::pthread_self(), libc::SCHED_BATCH, &parameters)
    };
    match error {
        0 => Ok(()),
        _ => Err(io::Error::from_raw_os_error(error)),
    }
}
