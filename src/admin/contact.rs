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
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use super::Remote;
use super::response::write_line;
use crate::store::Store;

const NAME: &str = "admin.json";
const SPARE_NAME: &str = "admin.json.spare";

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

/// Dropping it withdraws the file, which may block.
pub struct Contact {
    token: String,
    directory: PathBuf,
    text: Vec<u8>,
    published: Mutex<Option<Published>>,
}

impl Contact {
    /// Call it while holding the store's lock. It blocks.
    pub fn publish(directory: &Path, mut address: SocketAddr) -> io::Result<Contact> {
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

        let published = match Published::write(directory, &text) {
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                tracing::warn!(
                    "{}: {error}: commands cannot find this daemon until there is room",
                    directory.join(NAME).display()
                );
                None
            }
            published => Some(published?),
        };
        Ok(Contact {
            token: contents.token,
            directory: directory.to_owned(),
            text,
            published: Mutex::new(published),
        })
    }

    /// Has the file written again whenever it is missing and the directory is the store's.
    pub fn keep_published(self, store: &Store) -> Arc<Contact> {
        let contact = Arc::new(self);
        let weak = Arc::downgrade(&contact);
        store.while_held(move || weak.upgrade().iter().for_each(|contact| contact.renew()));
        contact
    }

    fn renew(&self) {
        let mut published = self.published.lock();
        if !published.as_ref().is_some_and(Published::is_in_place) {
            *published = Published::write(&self.directory, &self.text).ok();
        }
    }

    pub fn token(&self) -> &str {
        &self.token
    }

    /// The daemon that is running on `directory`, if any.
    pub fn find(directory: &Path) -> io::Result<Option<Remote>> {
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
        let contact = Contact::publish(directory.path(), "0.0.0.0:9180".parse().unwrap()).unwrap();
        assert_eq!(
            fs::metadata(&path).unwrap().permissions().mode() & 0o777,
            0o600
        );

        let remote = Contact::find(directory.path()).unwrap().unwrap();
        assert_eq!(remote.url(), "http://127.0.0.1:9180");
        assert_eq!(remote.token(), Some(contact.token()));

        fs::copy(&path, copy.path().join(NAME)).unwrap();
        assert!(Contact::find(copy.path()).unwrap().is_none());
        drop(contact);
        assert!(!path.exists());
    }
}
