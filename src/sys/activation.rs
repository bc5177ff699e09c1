//! The sockets that systemd passes to a socket-activated service.

use std::net::TcpListener;
use std::os::fd::FromRawFd;
use std::sync::LazyLock;

static SOCKETS: LazyLock<Vec<TcpListener>> = LazyLock::new(|| {
    let descriptors = sd_notify::listen_fds().into_iter().flatten();
    // SAFETY: `listen_fds` has checked that these are open and were passed to this very process.
    // This runs once and a static is never dropped, so nothing here closes them.
    let adopt = |descriptor| unsafe { TcpListener::from_raw_fd(descriptor) };
    descriptors.map(adopt).collect()
});

/// Empty unless `LISTEN_FDS` and `LISTEN_PID` say otherwise.
pub fn activated_sockets() -> &'static [TcpListener] {
    &SOCKETS
}
