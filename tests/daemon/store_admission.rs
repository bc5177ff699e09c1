//! Large fills, many at once or left by their clients, against a cache with a hot set.

use std::ops::Range;

use crate::support::*;

const CACHE: u64 = 256 * MIB;
const HOT_OBJECTS: u64 = 2000;
/// The hot set takes a sixth of the cache.
const HOT_LENGTH: u64 = CACHE / 6 / HOT_OBJECTS;

/// A path is `/LENGTH/NAME`.
fn body(path: &str) -> Pattern {
    Pattern::new(path, 1, path.split('/').nth(1).unwrap().parse().unwrap())
}

fn paths(length: u64, names: Range<u64>) -> Vec<String> {
    names.map(|name| format!("/{length}/{name}")).collect()
}

fn hits(larder: &Larder, paths: &[String]) -> usize {
    let mut client = larder.connect();
    let is_hit = |path: &&String| client.send(*path).assert_body(body(path)).is_hit();
    paths.iter().filter(is_hit).count()
}

fn file(request: &Request) -> Reply {
    Reply::file(request, body(request.path()))
}

struct Scene {
    origin: Origin,
    larder: Larder,
    hot: Vec<String>,
}

impl Scene {
    fn new(hot: Vec<String>) -> Scene {
        let origin = Origin::start(file);
        let size = format!("{}KiB", CACHE / KIB);
        let setup = Setup::new().origin(&origin).flags(["--max-size", &size]);
        let larder = setup.start();
        wait_until("the hot set to be hit", || hits(&larder, &hot) == hot.len());
        Scene {
            origin,
            larder,
            hot,
        }
    }

    fn with_hot_set() -> Scene {
        Scene::new(paths(HOT_LENGTH, 0..HOT_OBJECTS))
    }

    /// Has every response begin before any goes on. Returns the paths that were to be stored.
    fn at_once(
        &self,
        requests: &[Request],
        reply: fn(&Request) -> Reply,
        is_read: bool,
    ) -> Vec<String> {
        let gate = Gate::new();
        let origins_gate = gate.clone();
        (self.origin).switch_to(move |request| reply(request).pause_at(KIB, &origins_gate));
        let begin = |request: &Request| {
            let mut client = self.larder.connect();
            let is_stored = client.begin(request.clone()).is_stored();
            (is_read.then_some(client), is_stored)
        };
        let (clients, stored): (Vec<_>, Vec<_>) = requests.iter().map(begin).unzip();
        let clients = Vec::from_iter(clients.into_iter().map(std::sync::Mutex::new));
        gate.open();
        in_parallel(clients.len(), |index| {
            if let Some(client) = &mut *clients[index].lock().unwrap() {
                client.expect_rest(body(requests[index].path()));
            }
        });
        self.origin.await_standstill();
        self.origin.switch_to(file);
        let stored = requests.iter().zip(stored).filter(|(_, it)| *it);
        stored.map(|(request, _)| request.path().into()).collect()
    }

    fn evictions(&self) -> f64 {
        self.larder.metric("larder_store_evictions_total", &[])
    }

    fn assert_hot_set_stays(&self) {
        let (hits, all) = (hits(&self.larder, &self.hot), self.hot.len());
        assert!(hits * 100 >= all * 95, "{hits} of {all} are left");
    }

    fn assert_stored(&self, paths: &[String]) {
        let fetched = self.origin.total();
        hits(&self.larder, paths);
        assert_eq!(
            self.origin.total(),
            fetched,
            "not all of {paths:?} were kept"
        );
    }
}

fn gets(length: u64, count: u64) -> Vec<Request> {
    paths(length, 0..count).iter().map(Request::from).collect()
}

#[test]
fn of_eight_large_misses_at_once_those_that_fit_are_stored_and_the_rest_evict_nothing() {
    let scene = Scene::with_hot_set();
    let stored = scene.at_once(&gets(CACHE * 19 / 100, 8), file, true);
    assert_eq!((stored.len(), scene.evictions()), (4, 0.0));
    scene.assert_stored(&stored);
    scene.assert_hot_set_stays();
}

#[test]
fn large_misses_that_return_together_displace_each_other_and_not_the_hot_set() {
    let scene = Scene::with_hot_set();
    let requests = gets(CACHE * 19 / 100, 12);
    scene.at_once(&requests, file, true);
    let stored = scene.at_once(&requests[4..], file, true);
    assert_eq!(stored.len(), 4);
    scene.assert_stored(&stored);
    scene.assert_hot_set_stays();
}

#[test]
fn a_crowd_of_middling_misses_is_stored_only_as_far_as_it_spares_the_hot_set() {
    let scene = Scene::with_hot_set();
    let stored = scene.at_once(&gets(CACHE / 25, 40), file, true);
    assert!((18..=20).contains(&stored.len()), "{stored:?}");
    scene.assert_stored(&stored);
    scene.assert_hot_set_stays();
}

#[test]
fn large_ranges_and_bodies_of_unknown_length_spare_the_hot_set() {
    let scene = Scene::with_hot_set();
    let requests = gets(CACHE * 19 / 100, 16);
    let (whole, ranges) = requests.split_at(8);
    scene.at_once(whole, |request| file(request).chunked(), true);
    scene.assert_hot_set_stays();
    let ranges = Vec::from_iter(ranges.iter().map(|it| it.clone().with("range", "bytes=0-")));
    scene.at_once(&ranges, file, true);
    scene.assert_hot_set_stays();
}

#[test]
fn of_ten_abandoned_large_misses_those_that_fit_are_stored_and_the_hot_set_stays() {
    let scene = Scene::with_hot_set();
    let stored = scene.at_once(&gets(CACHE * 28 / 100, 10), file, false);
    assert_eq!((stored.len(), scene.evictions()), (2, 0.0));
    scene.assert_stored(&stored);
    scene.assert_hot_set_stays();
}

#[test]
fn a_large_object_displaces_what_has_been_hit_only_while_somebody_reads_it() {
    let scene = Scene::new(paths(CACHE / 250, 0..200));
    let film = gets(CACHE / 2, 1);
    assert!(scene.at_once(&film, file, false).is_empty());
    assert_eq!(scene.at_once(&film, file, false).len(), 1);
    let given_up = [("reason", "no_space")];
    wait_until("the fill to be given up", || {
        scene.larder.metric("larder_not_stored_total", &given_up) == 1.0
    });
    assert_eq!(scene.evictions(), 0.0);
    let stored = scene.at_once(&film, file, true);
    assert_eq!(stored.len(), 1);
    scene.assert_stored(&stored);
}
