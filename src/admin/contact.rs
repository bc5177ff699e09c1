//! `admin.json`: where a running daemon leaves its admin address and this start's token.
//!
//! The daemon keeps the file locked. A file left by a crash, or copied with its directory, has no lock,
//! so a verb never takes it for a daemon and never sends its token to whoever has the port now.
//!
//! A full disk must not keep the daemon from serving, nor verbs from finding it. So a stopping daemon
//! leaves the file's block in a spare for the next start, and one that finds no room keeps trying.
//! A file that is deleted, alone or with its directory, is written again in the same way.

#![allow(clippy::disallowed_methods, reason = "runs on no event loop")]

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use super::Remote;
use super::response::write_line;
use crate::store::Upkeep;

const NAME: &str = "admin.json";
const SPARE_NAME: &str = "admin.json.spare";
/// How long a disk may take to say that it has no daemon.
const SEARCH_TIME: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct ContactFile {
    url: String,
    token: String,
    pid: u32,
}

/// The locked file. Dropping it makes the file the spare.
struct Published {
    directory: PathBuf,
    locked: File,
}

impl Published {
    fn write(directory: &Path, text: &[u8]) -> io::Result<Published> {
        let (spare, path) = (directory.join(SPARE_NAME), directory.join(NAME));
        // An old file that is overwritten would keep its mode, so it is removed first. If the spare
        // cannot be removed, `create_new` reports that.
        let _ = (fs::remove_file(&spare), fs::remove_file(&path));
        let mut options = OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        let mut file = options.open(&spare)?;
        file.lock()?;
        file.write_all(text)?;
        fs::rename(&spare, &path)?;
        Ok(Published {
            directory: directory.to_owned(),
            locked: file,
        })
    }

    fn is_in_place(&self) -> bool {
        let id = |metadata: fs::Metadata| (metadata.dev(), metadata.ino());
        let there = fs::metadata(self.directory.join(NAME)).map(id);
        there.is_ok_and(|there| self.locked.metadata().is_ok_and(|own| id(own) == there))
    }
}

impl Drop for Published {
    fn drop(&mut self) {
        if self.is_in_place() {
            // A file that stays behind is unlocked, and so harmless.
            let _ = fs::rename(self.directory.join(NAME), self.directory.join(SPARE_NAME));
        }
    }
}

pub struct Contact {
    token: String,
    text: Vec<u8>,
}

impl Contact {
    pub fn new(mut address: SocketAddr) -> io::Result<Contact> {
        if address.ip().is_unspecified() {
            address.set_ip(match address {
                SocketAddr::V4(_) => Ipv4Addr::LOCALHOST.into(),
                SocketAddr::V6(_) => Ipv6Addr::LOCALHOST.into(),
            });
        }
        let mut random = [0; 32];
        getrandom(&mut random, GetRandomFlags::empty())?;
        let contents = ContactFile {
            url: format!("http://{address}"),
            token: hex::encode(random),
            pid: std::process::id(),
        };
        let mut text = Vec::new();
        write_line(&mut text, &contents);
        Ok(Contact {
            token: contents.token,
            text,
        })
    }

    /// Call it while holding the directory's lock. The result writes the file again if it is
    /// missing, and dropping it withdraws the file. All of these block.
    pub fn publish(&self, directory: &Path) -> io::Result<Upkeep> {
        let published = match Published::write(directory, &self.text) {
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                tracing::warn!(
                    "{}: {error}: commands cannot find this daemon until there is room",
                    directory.join(NAME).display()
                );
                None
            }
            published => Some(published?),
        };
        let (published, directory, text) = (
            Mutex::new(published),
            directory.to_owned(),
            self.text.clone(),
        );
        Ok(Arc::new(move || {
            let mut published = published.lock();
            if !published.as_ref().is_some_and(Published::is_in_place) {
                *published = Published::write(&directory, &text).ok();
            }
        }))
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The daemon that is running on any of these. All are asked at once, since one may have stalled.
    pub fn find(directories: &[PathBuf]) -> io::Result<Option<Remote>> {
        let (sender, answers) = mpsc::channel();
        for directory in directories {
            let (directory, sender) = (directory.clone(), sender.clone());
            thread::Builder::new()
                .spawn(move || drop(sender.send(Contact::find_in(&directory))))?;
        }
        drop(sender);
        let mut outcome = None;
        while let Ok(answer) = answers.recv_timeout(SEARCH_TIME) {
            match answer {
                Ok(Some(_)) => return answer,
                _ => outcome = Some(outcome.filter(Result::is_ok).unwrap_or(answer)),
            }
        }
        outcome.unwrap_or(Ok(None))
    }

    fn find_in(directory: &Path) -> io::Result<Option<Remote>> {
        let path = directory.join(NAME);
        let read = || {
            let file = match File::open(&path) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
                file => file?,
            };
            match file.try_lock_shared() {
                Ok(()) => return Ok(None),
                Err(TryLockError::WouldBlock) => {}
                Err(TryLockError::Error(error)) => return Err(error),
            }
            let contents: ContactFile = serde_json::from_reader(BufReader::new(file))?;
            let remote = Remote::new(&contents.url, Some(contents.token));
            remote.map(Some).map_err(io::Error::other)
        };
        read().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    #[test]
    fn only_a_living_daemons_own_file_is_found() {
        let (directory, copy) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let path = directory.path().join(NAME);
        let contact = Contact::new("0.0.0.0:9180".parse().unwrap()).unwrap();
        let published = contact.publish(directory.path()).unwrap();
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );

        let remote = Contact::find(&[copy.path().into(), directory.path().into()])
            .unwrap()
            .unwrap();
        assert_eq!(remote.url(), "http://127.0.0.1:9180");
        assert_eq!(remote.token(), Some(contact.token()));

        fs::copy(&path, copy.path().join(NAME)).unwrap();
        assert!(Contact::find(&[copy.path().into()]).unwrap().is_none());
        drop(published);
        assert!(!path.exists());
    }
}
