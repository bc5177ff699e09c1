//! Remembers that a sandbox or a file system refuses a call that `sendfile` depends on.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

static IS_REFUSED: AtomicBool = AtomicBool::new(false);

pub(super) fn is_sendfile_refused() -> bool {
    IS_REFUSED.load(Relaxed)
}

/// Whether `call` will always fail so. If it will, `sendfile` is given up, and the log says why.
pub(super) fn note_failure(call: &str, error: &io::Error) -> bool {
    let lasting = [libc::ENOSYS, libc::EPERM, libc::EACCES, libc::EOPNOTSUPP];
    let is_lasting = error.raw_os_error().is_some_and(|it| lasting.contains(&it));
    if is_lasting && !IS_REFUSED.swap(true, Relaxed) {
        tracing::warn!(
            "the system call {call} is refused: {error}; hits are now copied, which is slower \
             than sendfile. Allow it in the seccomp filter (SystemCallFilter={call})"
        );
    }
    is_lasting
}
