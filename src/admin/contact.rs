//! `admin.json`: where a running daemon leaves its admin address and this start's token.
//!
//! The daemon keeps the file locked. A file left by a crash, or copied with its directory, has no lock,
//! so a verb never takes it for a daemon and never sends its token to whoever has the port now.

#![allow(
    clippy::disallowed_methods,
    reason = "runs only at start and stop, and in verbs"
)]

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::ErrorKind::{QuotaExceeded, StorageFull};
use std::io::{self, BufReader, Write};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::rand::{GetRandomFlags, getrandom};
use serde::{Deserialize, Serialize};

use super::Remote;
use super::reply::write_line;

const NAME: &str = "admin.json";
const DRAFT_NAME: &str = "admin.json.new";

#[derive(Serialize, Deserialize)]
struct Contents {
    url: String,
    token: String,
    pid: u32,
}

/// The published file. Dropping it removes the file, which may block.
pub struct Contact {
    path: PathBuf,
    token: String,
    _locked: Option<File>,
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
        let contents = Contents {
            url: format!("http://{address}"),
            token: hex::encode(random),
            pid: std::process::id(),
        };
        let mut text = Vec::new();
        write_line(&mut text, &contents);

        let (draft, path) = (directory.join(DRAFT_NAME), directory.join(NAME));
        // A leftover would keep its old mode, and may hold the disk's last block. If the draft
        // cannot be removed, `create_new` says so.
        let _ = (fs::remove_file(&draft), fs::remove_file(&path));
        let write = || {
            let mut options = OpenOptions::new();
            options.write(true).create_new(true).mode(0o600);
            let mut file = options.open(&draft)?;
            file.lock()?;
            file.write_all(&text)?;
            fs::rename(&draft, &path).map(|()| file)
        };
        let file = match write() {
            // A full disk must not keep the daemon from serving.
            Err(error) if matches!(error.kind(), StorageFull | QuotaExceeded) => {
                let path = path.display();
                tracing::warn!(
                    "{path}: {error}: commands cannot find this daemon until it restarts"
                );
                None
            }
            file => Some(file?),
        };
        Ok(Contact {
            path,
            token: contents.token,
            _locked: file,
        })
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
            let contents: Contents = serde_json::from_reader(BufReader::new(file))?;
            let remote = Remote::new(&contents.url, Some(contents.token));
            remote.map(Some).map_err(io::Error::other)
        };
        read().map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
    }
}

impl Drop for Contact {
    fn drop(&mut self) {
        // A file that stays behind is unlocked, and so harmless.
        let _ = fs::remove_file(&self.path);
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
