//! The store on a real disk, with its threads: what the model test leaves out.

use std::fs;
use std::ops::ControlFlow;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use tempfile::tempdir;

use super::format::roster::MissedPurge;
use super::format::{VERSION, journal};
use super::*;
use crate::clock::SystemClock;
use crate::digest::{Algorithm, Digest};
use crate::pool::{Aio, DEFAULT_POOL, Pool, Pools};

fn try_open(directory: &Path, max_size: Option<u64>) -> Result<Arc<Store>, OpenError> {
    let options = Options {
        directory: directory.into(),
        max_size,
        ..Options::default()
    };
    Store::open(options, Arc::new(RealFileSystem), Arc::new(SystemClock))
}

async fn open(directory: &Path) -> Arc<Store> {
    let store = try_open(directory, None).unwrap();
    store.loaded().await;
    store
}

/// One disk of several, whose flusher and journal writer never get their turn.
fn open_without_threads(directory: &Path) -> Store {
    let options = Options {
        directory: directory.into(),
        is_one_of_several: true,
        ..Options::default()
    };
    let parameters = open::Parameters {
        salt: key::Salt([1; 16]),
        chunk: CHUNK,
        alignment: ALIGNMENT,
    };
    let (disk, clock) = (Arc::new(RealFileSystem), Arc::new(SystemClock));
    let core = core::Core::open(options, disk, clock, parameters).unwrap();
    core.load_index().unwrap().finish().unwrap();
    Store::around(core)
}

fn purge_of(name: &[u8]) -> Purge {
    Purge {
        targets: vec![Target::Name(name.into())],
        ..Purge::default()
    }
}

fn with_pool(test: impl AsyncFnOnce(&Path, &Pool)) {
    let directory = tempdir().unwrap();
    tokio::runtime::LocalRuntime::new()
        .unwrap()
        .block_on(async {
            let pools = Pools::start(0, &[], Aio::Auto).unwrap();
            test(directory.path(), &pools.get(DEFAULT_POOL).unwrap()).await;
            pools.shutdown().await;
        });
}

async fn put(store: &Store, key: &Key, body: NewBody<'_>) {
    let record = NewRecord {
        key,
        head: b"first",
        tags: &[],
        body,
        kind: Kind::Object,
        warmed: false,
    };
    store.put(&store.ticket(key), record).await.unwrap();
}

async fn get(store: &Store, name: &str, pool: &Pool) -> Option<Record> {
    store
        .get(&store.key(name.as_bytes(), &[]), pool, Touch::Yes)
        .await
        .unwrap()
}

#[test]
fn a_directory_in_use_foreign_or_newer_is_refused_and_left_alone() {
    let directory = tempdir().unwrap();
    let path = |name| directory.path().join(name);
    for name in ["README.md", ".gitignore", "admin.json", "notes.txt"] {
        fs::write(path(name), "text").unwrap();
    }
    let refusal = || try_open(directory.path(), None).err().unwrap();
    assert!(matches!(refusal(), OpenError::Foreign { name, .. } if name == "notes.txt"));
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 4);

    fs::create_dir(path("segments")).unwrap();
    fs::rename(path("notes.txt"), path("segments/notes.txt")).unwrap();
    assert!(matches!(refusal(), OpenError::Foreign { name, .. } if name == "segments"));

    fs::remove_file(path("segments/notes.txt")).unwrap();
    let store = try_open(directory.path(), None).unwrap();
    assert!(matches!(refusal(), OpenError::Locked(_)));
    drop(store);

    let newer = journal::preamble(VERSION + 1);
    fs::write(path("journal.b"), &newer).unwrap();
    assert!(matches!(refusal(), OpenError::Format { version, .. } if version == VERSION + 1));
    assert_eq!(fs::read(path("journal.b")).unwrap(), newer);
}

#[test]
fn a_directory_remembers_its_size_and_settings() {
    let directory = tempdir().unwrap();
    assert_eq!(Store::remembered_settings(directory.path()).unwrap(), None);
    let store = try_open(directory.path(), Some(10 << 40)).unwrap();
    store.remember("origin".into());
    assert_eq!(
        Store::remembered_settings(directory.path())
            .unwrap()
            .unwrap(),
        "origin"
    );
    drop(store);
    let store = try_open(directory.path(), None).unwrap();
    assert_eq!(store.stats().capacity, 10 << 40);
}

#[test]
fn files_are_private_and_a_body_of_unknown_length_survives_a_restart() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        let file = store.create_body(None, pool).await.unwrap();
        file.write(0, vec![vec![1; CHUNK as usize].into()], pool)
            .await
            .unwrap();
        file.write(CHUNK, vec![Bytes::from("the "), Bytes::from("end")], pool)
            .await
            .unwrap();
        assert_eq!(file.finish(CHUNK + 8, pool).await, Err(Refusal::DiskError));
        file.finish(CHUNK + 7, pool).await.unwrap();
        put(&store, &store.key(b"/a", &[]), NewBody::File(&file)).await;
        drop((file, store));

        let store = open(directory).await;
        let record = get(&store, "/a", pool).await.unwrap();
        let Body::File(body) = record.body else {
            panic!("an inline body")
        };
        let file = store
            .open_body(record.version.key(), body, pool)
            .await
            .unwrap()
            .unwrap();
        assert_eq!(
            file.read_blocking(CHUNK - 1, 99).unwrap(),
            b"\x01the end"[..]
        );
        for path in [
            directory.join("journal.a"),
            file.stored().claim.name.path(directory),
        ] {
            assert_eq!(
                fs::metadata(path).unwrap().permissions().mode() & 0o777,
                0o600
            );
        }
    });
}

#[test]
fn lazy_heads_show_at_once_and_are_written_only_on_closing() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        let key = store.key(b"/a", &[]);
        put(&store, &key, NewBody::Inline(&[vec![1; 100_000].into()])).await;
        for round in 0..50u8 {
            let old = get(&store, "/a", pool).await.unwrap();
            let ticket = store.ticket(&key);
            store
                .refresh(&ticket, &old.version, &old.body, &[round], &[], true)
                .await
                .unwrap();
            assert!(!store.is_current(&old.version));
            assert_eq!(get(&store, "/a", pool).await.unwrap().head, [round][..]);
        }
        store.close();
        assert!(store.stats().written_bytes < 210_000);
        assert_eq!(
            get(&*open(directory).await, "/a", pool).await.unwrap().head,
            [49][..]
        );
    });
}

#[test]
fn a_copy_in_memory_outlives_purges_of_other_things() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        put(&store, &store.key(b"/a", &[]), NewBody::Inline(&[])).await;
        let record = get(&store, "/a", pool).await.unwrap();
        let purge = |prefix: &[u8]| Purge {
            targets: vec![Target::Prefix(prefix.into())],
            ..Purge::default()
        };
        store.purge(&purge(b"/b")).unwrap();
        assert!(store.is_current(&record.version));
        store.core.defer(store.core.issue_purge(&purge(b"/")));
        assert!(!store.is_current(&record.version));
    });
}

#[test]
fn a_purge_too_large_for_the_journal_is_still_exact() {
    with_pool(async |directory, pool| {
        let store = try_open(directory, Some(1 << 20)).unwrap();
        store.loaded().await;
        for name in ["/kept", "/77"] {
            put(
                &store,
                &store.key(name.as_bytes(), &[]),
                NewBody::Inline(&[]),
            )
            .await;
        }
        let targets = (0..5000)
            .map(|number| Target::Name(format!("/{number}").into()))
            .collect();
        assert_eq!(
            store
                .purge(&Purge {
                    targets,
                    ..Purge::default()
                })
                .unwrap()
                .objects,
            1
        );
        assert!(fs::metadata(directory.join("journal.a")).unwrap().len() <= 16 << 10);
        drop(store);

        let (store, mut names) = (open(directory).await, Vec::new());
        let note = |listed: &Listed| {
            names.push(listed.name.to_vec());
            ControlFlow::Continue(())
        };
        store.list(|_| true, note).unwrap();
        assert_eq!(names, [b"/kept"]);
        assert!(get(&store, "/kept", pool).await.is_some());
    });
}

#[test]
fn records_that_one_start_could_not_read_stay_gone_once_a_purge_has_missed_them() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        for name in ["/first", "/second"] {
            put(
                &store,
                &store.key(name.as_bytes(), &[]),
                NewBody::Inline(&[]),
            )
            .await;
        }
        drop(store);
        let mut segments = fs::read_dir(directory.join("segments")).unwrap();
        let segment = segments.next().unwrap().unwrap().path();
        let whole = fs::read(&segment).unwrap();
        fs::write(&segment, &whole[..100]).unwrap();

        let store = open(directory).await;
        store.purge(&purge_of(b"/second")).unwrap();
        drop(store);
        fs::write(&segment, whole).unwrap();

        let store = open(directory).await;
        assert!(get(&store, "/first", pool).await.is_some());
        assert!(get(&store, "/second", pool).await.is_none());
    });
}

/// The real disk, in a process that has run out of descriptors for its next few segments.
struct Short(std::sync::atomic::AtomicI32);

impl FileSystem for Short {
    fn open(&self, path: &Path, access: Access) -> std::io::Result<Arc<dyn DiskFile>> {
        let is_segment = path.parent().is_some_and(|it| it.ends_with("segments"));
        if is_segment && self.0.fetch_sub(1, std::sync::atomic::Ordering::Relaxed) > 0 {
            return Err(rustix::io::Errno::MFILE.into());
        }
        RealFileSystem.open(path, access)
    }

    fn create_directory(&self, path: &Path) -> std::io::Result<()> {
        RealFileSystem.create_directory(path)
    }

    fn list(&self, path: &Path) -> std::io::Result<Vec<String>> {
        RealFileSystem.list(path)
    }

    fn sync_directory(&self, path: &Path) -> std::io::Result<()> {
        RealFileSystem.sync_directory(path)
    }

    fn remove(&self, path: &Path) -> std::io::Result<()> {
        RealFileSystem.remove(path)
    }

    fn allocated(&self, path: &Path) -> std::io::Result<u64> {
        RealFileSystem.allocated(path)
    }

    fn volume(&self, path: &Path) -> std::io::Result<Volume> {
        RealFileSystem.volume(path)
    }
}

#[test]
fn a_shortage_of_descriptors_at_start_up_costs_no_segment() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        put(&store, &store.key(b"/a", &[]), NewBody::Inline(&[])).await;
        drop(store);
        let options = Options {
            directory: directory.into(),
            ..Options::default()
        };
        let store = Store::open(options, Arc::new(Short(2.into())), Arc::new(SystemClock)).unwrap();
        store.loaded().await;
        assert!(get(&store, "/a", pool).await.is_some());
    });
}

#[test]
fn a_checked_body_is_withdrawn_when_a_neighbour_may_have_come_from_the_disk() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        let body = [Bytes::from(vec![7; WORTH_A_VIEW])];
        put(&store, &store.key(b"/a", &[]), NewBody::Inline(&body)).await;
        drop(store);
        let store = open(directory).await;
        // The first read opens the file.
        get(&store, "/a", pool).await;
        let checked = get(&store, "/a", pool).await.unwrap().checked.unwrap();
        assert_eq!(checked.view(1..100).unwrap().length(), 99);
        // It reads the footer, which shares a page with the record.
        store.list(|_| true, |_| ControlFlow::Continue(())).unwrap();
        assert!(checked.view(1..100).is_none());
    });
}

#[test]
fn a_flood_of_purges_on_a_healthy_disk_spares_what_it_does_not_name() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        put(&store, &store.key(b"/a", &[]), NewBody::Inline(&[])).await;
        let flood = Purge {
            targets: vec![Target::Name(b"/b".into()); purge::MAX_UNSWEPT],
            ..Purge::default()
        };
        store.core.defer(store.core.issue_purge(&flood));
        while store.has_unsettled_purges() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        assert!(get(&store, "/a", pool).await.is_some());
    });
}

#[test]
fn a_purge_finds_a_names_first_variant_that_was_being_committed() {
    let directory = tempdir().unwrap();
    let store = open_without_threads(directory.path());
    let key = store.key(b"/a", b"variant");
    thread::scope(|scope| {
        // Stops the commit after it has looked for rules, and before its variant is noted.
        let policy = store.core.evictor.policy();
        scope.spawn(|| put(&store, &key, NewBody::Inline(&[])).now_or_never());
        while !store.core.log.is_locked() {
            thread::yield_now();
        }
        // Neither thread can tell that it has reached its lock. Too short a pause only passes.
        thread::sleep(Duration::from_millis(50));
        let rules = store.core.issue_purge(&purge_of(b"/a"));
        scope.spawn(|| store.core.sweep_now(rules).unwrap());
        thread::sleep(Duration::from_millis(50));
        drop(policy);
    });
    assert!(store.lacks(&key));
}

#[test]
fn invalidations_take_bounded_memory_while_the_journal_writer_is_stuck() {
    with_pool(async |directory, pool| {
        let store = open_without_threads(directory);
        put(&store, &store.key(b"/0", &[]), NewBody::Inline(&[])).await;
        for number in 0..10 * purge::MAX_UNSWEPT {
            store.core.invalidate(format!("/{number}").as_bytes());
        }
        assert!(store.core.journal.pending.lock().unsettled.len() <= 2 * purge::MAX_UNSWEPT);
        assert!(get(&store, "/0", pool).await.is_none());
    });
}

#[test]
fn a_failed_disk_doubts_everything_if_it_has_lost_count_of_what_was_replaced() {
    with_pool(async |directory, _| {
        let (store, all_stale) = (open_without_threads(directory), MissedPurge::ALL_STALE);
        let key = store.key(b"/a", &[]);
        put(&store, &key, NewBody::Inline(&[])).await;
        for extra in [0, 1] {
            (0..member::MOST_REPLACEMENTS + extra).for_each(|_| store.note_replacement(&key));
            assert_eq!(store.unsaved().contains(&all_stale), extra > 0);
        }
    });
}

#[test]
fn an_object_that_is_purged_while_it_is_verified_is_not_damaged() {
    with_pool(async |directory, pool| {
        let store = open(directory).await;
        let file = store.create_body(Some(3), pool).await.unwrap();
        file.write(0, vec!["abc".into()], pool).await.unwrap();
        put(&store, &store.key(b"/a", &[]), NewBody::File(&file)).await;
        let digest_of = |name: &[u8], _: &Bytes| {
            store.purge(&purge_of(name)).unwrap();
            let of_abc = b"ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
            Digest::new(Algorithm::Sha256, of_abc)
        };
        let go_on = |_: &Verification| ControlFlow::Continue(());
        let report = store.verify(false, &digest_of, Verification::default(), go_on);
        assert_eq!(report.unwrap().damaged, 0);
    });
}
