//! Hands log lines to a thread of their own, so that a stuck disk or pipe stalls nobody else.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

/// Some 15,000 lines: a tenth of a second of one worker at full speed.
const MAX_PENDING: usize = 4 << 20;
const CLOSE_DEADLINE: Duration = Duration::from_secs(2);

/// Where the lines go. Only the spool's thread calls it.
pub(super) trait Sink: Write + Send + 'static {
    fn reopen(&mut self) {}
}

impl Sink for io::Stdout {}
impl Sink for io::Stderr {}

pub(super) struct Spool {
    state: Mutex<SpoolState>,
    changed: Condvar,
    dropped: &'static AtomicU64,
}

#[derive(Default)]
struct SpoolState {
    pending: Vec<u8>,
    reopen: bool,
    closing: bool,
    closed: bool,
}

impl Spool {
    /// Lines that are lost are added to `dropped`.
    pub fn start(
        name: &str,
        sink: impl Sink,
        dropped: &'static AtomicU64,
    ) -> io::Result<Arc<Spool>> {
        let spool = Arc::new(Spool {
            state: Mutex::default(),
            changed: Condvar::new(),
            dropped,
        });
        let writer = spool.clone();
        std::thread::Builder::new()
            .name(name.to_owned())
            .spawn(move || writer.run(sink))?;
        Ok(spool)
    }

    /// Takes whole lines, or drops them all.
    pub fn push(&self, lines: &[u8]) {
        let mut state = self.state.lock();
        if state.closed || state.pending.len() + lines.len() > MAX_PENDING {
            drop(state);
            return self.count_lost(lines);
        }
        state.pending.extend_from_slice(lines);
        self.changed.notify_all();
    }

    pub fn reopen(&self) {
        self.state.lock().reopen = true;
        self.changed.notify_all();
    }

    /// Waits a bounded time for what is pending to be written.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.closing = true;
        self.changed.notify_all();
        self.changed
            .wait_while_for(&mut state, |state| !state.closed, CLOSE_DEADLINE);
    }

    fn run(&self, mut sink: impl Sink) {
        let mut lines = Vec::new();
        let mut is_mid_line = false;
        loop {
            let mut state = self.state.lock();
            self.changed.wait_while(&mut state, |it| {
                it.pending.is_empty() && !it.reopen && !it.closing
            });
            if state.closing && state.pending.is_empty() {
                state.closed = true;
                self.changed.notify_all();
                return;
            }
            std::mem::swap(&mut state.pending, &mut lines);
            let reopen = std::mem::take(&mut state.reopen);
            drop(state);

            if reopen {
                sink.reopen();
            }
            // A line that a full disk cut short must not spoil the next one.
            is_mid_line = is_mid_line && write_some(&mut sink, b"\n") == 0;
            let (written, lost) = lines.split_at(if is_mid_line {
                0
            } else {
                write_some(&mut sink, &lines)
            });
            is_mid_line |= written.last().is_some_and(|&byte| byte != b'\n');
            self.count_lost(lost);
            lines.clear();
        }
    }

    fn count_lost(&self, lines: &[u8]) {
        self.dropped.fetch_add(
            lines.iter().filter(|&&byte| byte == b'\n').count() as u64,
            Relaxed,
        );
    }
}

/// How many bytes were written before the first failure.
fn write_some(sink: &mut impl Write, bytes: &[u8]) -> usize {
    let mut written = 0;
    while written < bytes.len() {
        match sink.write(&bytes[written..]) {
            Ok(count @ 1..) => written += count,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => break,
        }
    }
    written
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc::{Receiver, SyncSender, sync_channel};

    use super::*;

    /// Each write waits to be told how many bytes to take; none is a full disk.
    struct Scripted(Receiver<usize>, Arc<Mutex<Vec<u8>>>);

    impl Sink for Scripted {}

    impl Write for Scripted {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let count = self.0.recv().unwrap_or(usize::MAX).min(bytes.len());
            self.1.lock().extend_from_slice(&bytes[..count]);
            Ok(count)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }

    fn scripted(
        dropped: &'static AtomicU64,
    ) -> (Arc<Spool>, SyncSender<usize>, Arc<Mutex<Vec<u8>>>) {
        let (script, steps) = sync_channel(0);
        let written = Arc::new(Mutex::new(Vec::new()));
        (
            Spool::start("test", Scripted(steps, written.clone()), dropped).unwrap(),
            script,
            written,
        )
    }

    #[test]
    fn a_stuck_sink_loses_whole_lines_and_counts_each() {
        static DROPPED: AtomicU64 = AtomicU64::new(0);
        let (spool, script, written) = scripted(&DROPPED);
        let line = [vec![b'x'; 9999], vec![b'\n']].concat();
        (0..1000).for_each(|_| spool.push(&line));
        drop(script);
        spool.close();
        assert!(DROPPED.load(Relaxed) > 0);
        assert_eq!(
            written.lock().len() as u64,
            (1000 - DROPPED.load(Relaxed)) * 10_000
        );
    }

    #[test]
    fn a_line_cut_by_a_full_disk_does_not_spoil_the_next() {
        static DROPPED: AtomicU64 = AtomicU64::new(0);
        let (spool, script, written) = scripted(&DROPPED);
        spool.push(b"one\ntwo\nthree\n");
        script.send(6).unwrap();
        script.send(0).unwrap();
        drop(script);
        spool.push(b"four\n");
        spool.close();
        assert_eq!(*written.lock(), b"one\ntw\nfour\n");
        assert_eq!(DROPPED.load(Relaxed), 2);
    }
}
