//! Shares the process's descriptors. Files that are kept open only for speed give way to clients,
//! origin connections and other files when the limit is near.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Weak;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};

/// The pauses between tries for a descriptor, which add up to about a second.
pub const PAUSES: [Duration; 10] = {
    let mut pauses = [Duration::ZERO; 10];
    let mut index = 0;
    while index < pauses.len() {
        pauses[index] = Duration::from_millis(1 << index);
        index += 1;
    }
    pauses
};

/// Holds descriptors that it can do without.
pub trait Holder: Send + Sync {
    /// Has some of them closed soon. Never blocks.
    fn give_way(&self);
}

/// Global, as the limit is.
static HOLDERS: Mutex<Vec<Weak<dyn Holder>>> = Mutex::new(Vec::new());

pub fn register(holder: Weak<dyn Holder>) {
    let mut holders = HOLDERS.lock();
    holders.retain(|holder| holder.strong_count() > 0);
    holders.push(holder);
}

fn make_room() {
    let holders = Vec::from_iter(HOLDERS.lock().iter().filter_map(Weak::upgrade));
    holders.iter().for_each(|holder| holder.give_way());
}

pub fn limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn ran_out(error: &io::Error) -> bool {
    matches!(
        Errno::from_io_error(error),
        Some(Errno::MFILE | Errno::NFILE)
    )
}

/// The kernel gives out the lowest free number, so a high one shows that few are left.
pub fn note_opened(descriptor: impl AsFd) {
    if descriptor.as_fd().as_raw_fd() as u64 >= limit() / 8 * 7 {
        make_room();
    }
}

pub fn note_failure(error: &io::Error) {
    if ran_out(error) {
        make_room();
    }
}

/// Opens a socket. If descriptors have run out, makes room and tries again for a moment.
pub async fn open<T: AsFd, F>(attempt: impl Fn() -> F) -> io::Result<T>
where
    F: Future<Output = io::Result<T>>,
{
    let mut pauses = PAUSES.into_iter();
    loop {
        let opened = attempt().await.inspect_err(note_failure);
        match (opened, pauses.next()) {
            (Err(error), Some(pause)) if ran_out(&error) => tokio::time::sleep(pause).await,
            (opened, _) => return opened.inspect(|socket| note_opened(socket)),
        }
    }
}
