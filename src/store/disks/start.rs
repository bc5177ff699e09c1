//! Opens the disks at a start, which succeeds if one of them works.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;

use super::Disks;
use super::bay::Bay;
use super::health::STALL_TIME;
use super::set::{Arrival, Set};
use super::threads;
use crate::clock::Clock;
use crate::store::format::roster::Member;
use crate::store::{FileSystem, OpenError, Options, Purge, check_size};

type Opened<T> = Vec<(Arc<Bay>, Result<T, OpenError>)>;

/// One disk alone is waited for, since there is no other to go on with.
fn open_each<T: Send + 'static>(
    bays: Vec<Arc<Bay>>,
    is_alone: bool,
    open: impl Fn(&Bay) -> Result<T, OpenError> + Send + Sync + 'static,
) -> Opened<T> {
    if is_alone {
        return Vec::from_iter(bays.iter().map(|bay| (bay.clone(), open(bay))));
    }
    let start = Instant::now();
    let gives_up = |_| start.elapsed() > STALL_TIME;
    let results = threads::on_each(bays.clone(), move |bay| open(&bay), gives_up);
    let flatten = |(bay, result): (Arc<Bay>, std::io::Result<_>)| {
        let result = result.unwrap_or_else(|cause| Err(bay.failed(cause)));
        (bay, result)
    };
    bays.into_iter().zip(results).map(flatten).collect()
}

impl Disks {
    /// Locks the directories now, and loads their indexes in the background. Blocks.
    pub fn open(
        options: Vec<Options>,
        file_system: Arc<dyn FileSystem>,
        clock: Arc<dyn Clock>,
    ) -> Result<Arc<Disks>, OpenError> {
        let count = options.len();
        options.iter().try_for_each(|it| check_size(it.max_size))?;
        let bays = Vec::from_iter(options.into_iter().enumerate().map(|(disk, options)| {
            Arc::new(Bay::new(
                options,
                (disk, count),
                file_system.clone(),
                clock.clone(),
            ))
        }));

        let (mut arrivals, mut unused, mut faults) = (Vec::new(), Vec::new(), Vec::new());
        for (bay, opened) in open_each(bays.clone(), count == 1, Bay::open_existing) {
            match opened.transpose() {
                Some(opened) => admit(&mut arrivals, &mut faults, bay, opened)?,
                None => unused.push(bay),
            }
        }
        let stores = Vec::from_iter(arrivals.iter().map(|it| it.serving.store.clone()));
        let rosters = stores.iter().filter_map(|store| store.roster());
        let members = Vec::from_iter(rosters.flat_map(|it| it.members).map(|(member, _)| member));
        for (bay, opened) in open_each(unused, count == 1, move |bay| bay.open_new(&members)) {
            admit(&mut arrivals, &mut faults, bay, opened)?;
        }
        if arrivals.is_empty() {
            return Err(faults.swap_remove(0).1);
        }

        let mut set = Set::default();
        let stores = Vec::from_iter(arrivals.iter().map(|it| it.serving.store.clone()));
        let is_expected = |member: &Member| faults.iter().any(|(bay, _)| bay.path == member.path);
        if !set.found(&stores, is_expected) {
            tracing::warn!(
                "half or more of the disks are missing, and may know of purges that the others do not: all that is stored will be revalidated"
            );
        }
        set.seat(arrivals);
        let disks = Arc::new(Disks {
            bays,
            set: Mutex::new(set),
            generation: 0.into(),
            is_closing: false.into(),
            upkeep: Default::default(),
        });
        for (bay, fault) in faults {
            bay.report(&fault.to_string());
            disks.bring_back(bay, None);
        }
        if disks.set.lock().members().count() > 1 || count > 1 {
            let started = disks.start_watching();
            started.map_err(|cause| disks.bays[0].failed(cause))?;
            // Each knows of the others before it stores. A failure is reported, and tried again.
            let _ = disks.purge_uncounted(&Purge::default());
        }
        Ok(disks)
    }
}

/// A disk's fault is noted, and the start goes on. The user's mistake ends it.
fn admit(
    arrivals: &mut Vec<Arrival>,
    faults: &mut Vec<(Arc<Bay>, OpenError)>,
    bay: Arc<Bay>,
    opened: Result<Arrival, OpenError>,
) -> Result<(), OpenError> {
    match opened {
        Ok(arrival) => {
            let earlier = arrivals.iter().map(|other| &other.serving);
            super::check_distinct(earlier, &arrival.serving.store)?;
            arrivals.push(arrival);
        }
        Err(fault @ OpenError::Io { .. }) => faults.push((bay, fault)),
        Err(mistake) => return Err(mistake),
    }
    Ok(())
}
