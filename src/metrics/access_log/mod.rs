//! The access log. Workers format lines into their own buffers; one thread writes them.

mod file;
mod format;
mod request;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::JoinHandle;

use self::file::LogFile;
use self::format::Lines;
pub use self::request::RequestLine;
use super::Exchange;
use super::spool::Spool;
use crate::clock::Timestamp;
use crate::config::{self, LogTarget};

const BATCH_BYTES: usize = 32 << 10;
/// How long a line waits for others to join it.
const BATCH_DELAY: Duration = Duration::from_millis(50);

static DROPPED: AtomicU64 = AtomicU64::new(0);

pub(super) fn dropped() -> u64 {
    DROPPED.load(Ordering::Relaxed)
}

pub struct AccessLog {
    spool: Arc<Spool>,
    config: config::AccessLogConfig,
}

impl AccessLog {
    /// Blocks. An error names the file.
    pub fn open(config: &config::AccessLogConfig) -> io::Result<Arc<AccessLog>> {
        let spool = match &config.target {
            LogTarget::Stdout => Spool::start("access-log", io::stdout(), &DROPPED),
            LogTarget::File(path) => Spool::start("access-log", LogFile::open(path)?, &DROPPED),
        }?;
        Ok(Arc::new(AccessLog {
            spool,
            config: config.clone(),
        }))
    }

    /// Never blocks: the log's thread opens the file again before its next write.
    pub fn reopen(&self) {
        self.spool.reopen();
    }

    /// Blocks for at most two seconds. Drop the writers first, which hands over their last lines.
    pub fn close(&self) {
        self.spool.close();
    }

    /// One a worker, made inside its runtime.
    pub fn writer(&self) -> LogWriter {
        let batch = Rc::new(LineBuffer {
            spool: self.spool.clone(),
            lines: RefCell::new(Lines::new(
                self.config.format,
                self.config.parameters.clone(),
            )),
            begun: Notify::new(),
        });
        let flusher = tokio::task::spawn_local(batch.clone().flush_when_due());
        LogWriter { batch, flusher }
    }
}

pub struct LogWriter {
    batch: Rc<LineBuffer>,
    flusher: JoinHandle<()>,
}

impl LogWriter {
    pub fn line(&self, request: &RequestLine, exchange: &Exchange, route: &str, now: Timestamp) {
        let mut lines = self.batch.lines.borrow_mut();
        if lines.text.is_empty() {
            self.batch.begun.notify_one();
        }
        lines.append(request, exchange, route, now);
        if lines.text.len() >= BATCH_BYTES {
            drop(lines);
            self.batch.flush();
        }
    }
}

impl Drop for LogWriter {
    fn drop(&mut self) {
        self.flusher.abort();
        self.batch.flush();
    }
}

struct LineBuffer {
    spool: Arc<Spool>,
    lines: RefCell<Lines>,
    begun: Notify,
}

impl LineBuffer {
    async fn flush_when_due(self: Rc<Self>) {
        loop {
            self.begun.notified().await;
            tokio::time::sleep(BATCH_DELAY).await;
            self.flush();
        }
    }

    fn flush(&self) {
        let text = &mut self.lines.borrow_mut().text;
        self.spool.push(text);
        text.clear();
    }
}
