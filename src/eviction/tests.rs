use super::*;

const MEAN: u64 = 100_000;
const CACHE: Occupancy = Occupancy {
    capacity: 1000 * MEAN,
    max_objects: 1 << 20,
    mean_size: MEAN,
    objects: 1000,
};

fn object(key: u64, size: u64) -> Candidate {
    Candidate {
        hash: fastrand::Rng::with_seed(key).u64(..),
        size,
        copy_size: size,
        weight: 1,
    }
}

/// The laps of main that one hit buys, on average.
fn laps(size: u64, cache: Occupancy) -> u64 {
    let (mut policy, mut laps) = (EvictionPolicy::default(), 0);
    for key in 0..1000 {
        policy.earn(u64::MAX, cache);
        let mut hits = 1;
        while let Some(left) = policy.judge(object(key, size), Queue::Main, hits, cache) {
            (hits, laps) = (left, laps + 1);
        }
    }
    laps / 1000
}

#[test]
fn a_small_object_earns_its_place_with_fewer_hits_than_a_large_one() {
    let policy = EvictionPolicy::default();
    assert_eq!(policy.queue_for(object(1, MEAN / 10), CACHE), Queue::Main);
    assert_eq!(policy.queue_for(object(1, MEAN), CACHE), Queue::Probation);
    assert!((17..=21).contains(&laps(MEAN / 10, CACHE)));
    assert_eq!([laps(MEAN, CACHE), laps(10 * MEAN, CACHE)], [1, 1]);
}

#[test]
fn size_counts_for_nothing_where_the_number_of_objects_is_the_bound() {
    let cache = Occupancy {
        max_objects: 500,
        ..CACHE
    };
    let queue = EvictionPolicy::default().queue_for(object(1, 100), cache);
    assert_eq!((queue, laps(100, cache)), (Queue::Probation, 1));
}

#[test]
fn probation_grows_when_what_it_dropped_returns_soon_and_shrinks_when_mains_does() {
    let mut policy = EvictionPolicy::default();
    let mut drop_and_return = |queue, others: u64| {
        for key in 0..100 {
            policy.left(object(key, MEAN), queue, CACHE);
            policy.left(object(1000, others * MEAN), queue, CACHE);
            assert_eq!(policy.queue_for(object(key, MEAN), CACHE), Queue::Main);
            policy.entered(object(key, MEAN), CACHE);
        }
        policy.queue_to_evict(0.5)
    };
    assert_eq!(drop_and_return(Queue::Probation, 500), Queue::Probation);
    assert_eq!(drop_and_return(Queue::Probation, 1), Queue::Main);
    assert_eq!(drop_and_return(Queue::Main, 1), Queue::Probation);
}

#[test]
fn copies_stay_near_half_of_the_new_bytes_even_if_everything_is_hot() {
    let (mut policy, mut copies) = (EvictionPolicy::default(), 0);
    for key in 0..20_000 {
        policy.entered(object(key, MEAN), CACHE);
        while (policy.judge(object(key, MEAN), Queue::Main, MAX_HITS, CACHE)).is_some() {
            copies += 1;
        }
    }
    assert!((10_000..11_000).contains(&copies), "{copies}");
    let with_file = Candidate {
        copy_size: 500,
        ..object(1, 10 * MEAN)
    };
    assert_eq!(policy.judge(with_file, Queue::Main, 1, CACHE), Some(0));
}

#[test]
fn ghosts_remember_the_recent_within_4_bytes_an_object() {
    let mut random = fastrand::Rng::with_seed(1);
    let hashes = Vec::from_iter((0..50_000).map(|_| random.u64(..)));
    let (mut ghosts, ghost) = (Ghosts::default(), Ghost::new(Queue::Main, 15));
    for &hash in &hashes {
        ghosts.insert(hash, ghost, 5000);
    }
    let is_known = |hash: &&u64| ghosts.get(**hash) == Some(ghost);
    let known = |hashes: &[u64]| hashes.iter().filter(is_known).count();
    assert!(known(&hashes[49_000..]) > 850 && known(&hashes[..1000]) < 20);
    assert!(ghosts.memory() <= 4 * 5000);
    assert_eq!((ghost.queue(), ghost.age(1)), (Queue::Main, 2));
}
