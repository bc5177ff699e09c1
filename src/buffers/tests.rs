use std::fs;
use std::pin::pin;
use std::task::{Context, Waker};

use bytes::Bytes;
use futures_util::FutureExt;

use super::memory_limit::lowest_limit;
use super::*;
use crate::cgroup::Cgroup;

fn smallest() -> Arc<Budget> {
    Arc::new(Budget::new(MIN_BUDGET))
}

fn exhaust(budget: &Arc<Budget>, purpose: Purpose) -> Vec<Charge> {
    std::iter::from_fn(|| budget.try_charge(purpose, LARGE)).collect()
}

#[test]
fn buffers_are_aligned_and_apart_even_beyond_the_arena_and_through_trims() {
    let (budget, mut rng) = (smallest(), fastrand::Rng::with_seed(1));
    let mut held: Vec<(u8, Bytes)> = Vec::new();
    for round in 0..1000 {
        let mut buffer = budget.uncharged_buffer(rng.usize(..=LARGE));
        buffer.append(&vec![round as u8; LARGE]);
        assert!(buffer.filled().as_ptr().addr().is_multiple_of(SMALL));
        held.push((round as u8, buffer.share(0..buffer.capacity())));
        if held.len() > round % 100 {
            let (mark, bytes) = held.swap_remove(rng.usize(..held.len()));
            assert!(bytes == vec![mark; bytes.len()]);
            budget.trim();
        }
    }
}

#[test]
fn a_buffer_is_charged_until_its_last_shared_part_drops_and_is_then_used_again() {
    let budget = smallest();
    let mut buffer = budget
        .try_charge(Purpose::Read, LARGE)
        .unwrap()
        .into_buffer();
    buffer.append(b"first");
    let first = buffer.share(0..5);
    buffer.append(b" and more");
    drop(buffer);
    assert_eq!((&first[..], budget.in_use()), (&b"first"[..], LARGE as u64));
    let address = first.as_ptr();
    drop(first);
    assert_eq!(budget.in_use(), 0);
    assert_eq!(budget.uncharged_buffer(LARGE).filled().as_ptr(), address);
}

#[test]
fn fills_wait_in_turn_and_leave_room_for_reads() {
    let budget = smallest();
    let mut fills = exhaust(&budget, Purpose::Fill);
    assert!(budget.is_tight() && budget.try_charge(Purpose::Read, LARGE).is_some());
    let mut waiting = pin!(budget.charge(Purpose::Fill, LARGE));
    assert!((&mut waiting).now_or_never().is_none());
    fills.pop();
    assert!(budget.try_charge(Purpose::Fill, SMALL).is_none());
    assert!(waiting.now_or_never().is_some());
    assert_eq!(budget.waits(), 1);
}

#[test]
fn a_wait_that_is_given_up_keeps_nothing() {
    let budget = smallest();
    let reads = exhaust(&budget, Purpose::Read);
    assert!(budget.charge(Purpose::Fill, LARGE).now_or_never().is_none());
    drop(reads);
    assert_eq!(budget.in_use(), 0);
    assert_eq!(budget.free_for(Purpose::Fill) as u64, MIN_BUDGET / 2);
}

#[test]
fn once_clients_hold_their_share_the_next_gets_small_copies_one_at_a_time() {
    let (budget, bytes) = (smallest(), Bytes::from(vec![1; LARGE]));
    let (window, context) = (
        SendWindow::default(),
        &mut Context::from_waker(Waker::noop()),
    );
    assert_eq!(
        window.send_buffer(&budget, bytes.clone()).as_ptr(),
        bytes.as_ptr()
    );
    let _others = exhaust(&budget, Purpose::Client);
    let piece = window.send_buffer(&budget, bytes.clone());
    assert!(piece.len() == SMALL && bytes.is_unique());
    assert!(window.poll_open(context).is_pending());
    drop(piece);
    assert!(window.poll_open(context).is_ready());
}

#[test]
fn the_memory_limit_is_the_lowest_of_a_group_and_its_parents() {
    let mount = tempfile::tempdir().unwrap();
    for (file, text) in [
        ("slice/unit/memory.max", "max\n"),
        ("slice/unit/memory.high", "3000\n"),
        ("slice/memory.max", "2000\n"),
        ("memory/memory.limit_in_bytes", "5000\n"),
    ] {
        let path = mount.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let limit = |groups| lowest_limit(&Cgroup::listed(mount.path(), groups, "memory"));
    assert_eq!(limit("0::/slice/unit\n"), Some(2000));
    assert_eq!(
        limit("5:cpu:/slice\n4:memory:/docker/abc\n0::/\n"),
        Some(5000)
    );
    assert_eq!(limit("0::/other\n"), None);
}
