//! Uses a store as the proxy does, with names and heads of ordinary length.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use bytes::Bytes;
use larder::internals::clock::SystemClock;
use larder::internals::pool::Pool;
use larder::internals::store::*;
use tempfile::TempDir;

use crate::Outcome;

const HEAD: [u8; 200] = [b'h'; 200];
static BODY: LazyLock<Bytes> = LazyLock::new(|| vec![b'b'; CHUNK as usize].into());

pub fn directory() -> Outcome<TempDir> {
    Ok(TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?)
}

pub struct Cache<'a> {
    pub store: Arc<Store>,
    pool: &'a Pool,
}

impl<'a> Cache<'a> {
    pub async fn open(
        directory: &Path,
        max_size: u64,
        max_objects: Option<u64>,
        pool: &'a Pool,
    ) -> Outcome<Self> {
        let options = Options {
            directory: directory.into(),
            max_size: Some(max_size),
            max_objects,
            ..Options::default()
        };
        let store = Store::open(options, Arc::new(RealFileSystem), Arc::new(SystemClock))?;
        store.loaded().await;
        Ok(Cache { store, pool })
    }

    pub fn key(&self, number: u64) -> Key {
        let name = format!("https://files.example/assets/{}/{number:016x}", number % 10);
        self.store.key(name.as_bytes(), &[])
    }

    pub async fn has(&self, key: &Key) -> Outcome<bool> {
        Ok(self.store.get(key, self.pool, Touch::Yes).await?.is_some())
    }

    pub async fn fill(&self, key: &Key, length: u64) -> Result<(), Refusal> {
        let ticket = self.store.ticket(key);
        let _room = self.store.admit(key, Some(length), Demand::Whole)?;
        let part = |offset: u64| BODY.slice(..(length - offset).min(CHUNK) as usize);
        let record = |body| NewRecord {
            key,
            head: &HEAD,
            tags: &[],
            body,
            kind: Kind::Object,
            warmed: false,
        };
        if length <= INLINE_LIMIT as u64 {
            return self
                .store
                .put(&ticket, record(NewBody::Inline(&[part(0)])))
                .await;
        }
        let file = self.store.create_body(Some(length), self.pool).await?;
        for index in 0..length.div_ceil(CHUNK) {
            file.write(index * CHUNK, vec![part(index * CHUNK)], self.pool)
                .await?;
        }
        self.store.put(&ticket, record(NewBody::File(&file))).await
    }
}
