//! The access log's file, which can be opened again after a rotation.

#![allow(
    clippy::disallowed_methods,
    reason = "runs at start and on the log's thread"
)]

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::metrics::spool::Sink;

pub struct LogFile {
    path: PathBuf,
    file: File,
    is_failing: bool,
}

impl LogFile {
    pub fn open(path: &Path) -> io::Result<LogFile> {
        match File::options()
            .append(true)
            .create(true)
            .mode(0o640)
            .open(path)
        {
            Ok(file) => Ok(LogFile {
                path: path.to_owned(),
                file,
                is_failing: false,
            }),
            Err(error) => {
                let message = format!("cannot open the access log {}: {error}", path.display());
                Err(io::Error::new(error.kind(), message))
            }
        }
    }
}

impl Sink for LogFile {
    fn reopen(&mut self) {
        match LogFile::open(&self.path) {
            Ok(reopened) => *self = reopened,
            Err(error) => tracing::error!("{error}; still writing to the old file"),
        }
    }
}

impl Write for LogFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.file.write(bytes);
        if let (Err(error), false) = (&result, self.is_failing) {
            tracing::error!(
                "dropping lines of the access log {}: {error}",
                self.path.display()
            );
        }
        self.is_failing = result.is_err();
        result
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
