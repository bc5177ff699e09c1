//! What is wrong now, and where. A count is a fault only while it is rising.

use serde::{Deserialize, Serialize};
use strum::{EnumIter, EnumMessage, IntoStaticStr};

use super::figures::ratio;
use super::units::{count, percent, span};
use super::{Figures, Limit, Outage, Snapshot, Traffic};

/// The share of a route's responses or origin requests from which failures are a fault.
const FAILING: f64 = 0.01;
/// Any public port gets some stray requests. From this share on they are a fault.
const STRAY: f64 = 0.05;
/// A node that has just started has not had time to reach NATS.
const CONNECTING_SECONDS: f64 = 3.0;
const ROUTES_NAMED: usize = 3;

/// In the order in which they are shown.
#[derive(Clone, Copy, Debug, PartialEq, EnumIter, EnumMessage, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub(super) enum FaultKind {
    /// A route's origin gives no answer or a 5xx, to every request or again and again.
    Origin,
    /// 1% of a route's responses are 5xx, and its origin is not the cause.
    ServerErrors,
    /// `limits.connections` or `limits.fills` was reached, or a request came round in a loop.
    Limit,
    /// 5% of requests match no route, or are malformed or too large.
    BadRequests,
    /// A disk is out of service, failed or held damaged data, or the cache directory was deleted.
    Disk,
    /// A thread pool's queue overflowed.
    Pool,
    /// NATS is unreachable, or a purge reached only this node.
    Fleet,
    /// A mirror's origin points to a host that `file_hosts` lacks.
    Mirror,
    /// The last reload was refused.
    Reload,
    /// Log lines were dropped.
    Log,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Fault {
    pub kind: String,
    /// Tells it from others of its kind, from one look to the next.
    #[serde(skip)]
    pub(super) place: String,
    pub finding: String,
    /// Its size at its worst, and the finding that says so once it is over.
    #[serde(skip)]
    pub(super) worst: Option<(u64, String)>,
    /// May name the origin's address, so it is empty for readers without the token.
    pub cause: String,
    pub remedy: String,
    /// Milliseconds since the Unix epoch. Zero until the fault log has dated it.
    pub since: u64,
    /// Set once it is over.
    pub until: Option<u64>,
    /// Set where several nodes are added up.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub node: String,
}

impl Fault {
    fn new(kind: FaultKind, place: &str, finding: impl Into<String>, remedy: &str) -> Fault {
        Fault {
            kind: <&str>::from(kind).to_owned(),
            place: place.to_owned(),
            finding: finding.into(),
            remedy: remedy.to_owned(),
            ..Fault::default()
        }
    }
}

/// The counts that [`detect`] needs of an earlier snapshot.
pub(super) fn baseline(snapshot: &Snapshot) -> Snapshot {
    Snapshot {
        uptime_seconds: snapshot.uptime_seconds,
        total: snapshot.total.clone(),
        store: snapshot.store.clone(),
        pools: snapshot.pools.clone(),
        fleet: snapshot.fleet.clone(),
        log_lines_dropped: snapshot.log_lines_dropped.clone(),
        ..Snapshot::default()
    }
}

/// `before` is the [`baseline`] of the same node, about a minute ago.
pub(super) fn detect(now: &Snapshot, before: &Snapshot) -> Vec<Fault> {
    let minute = now.total.since(&before.total);
    let mut faults = outages(now);
    faults.extend(failing_routes(now, &minute));
    faults.extend(refusals(&minute));
    faults.extend(disks(now, before));
    faults.extend(fleet(now, before));
    faults.extend(configuration(now));
    faults.extend(dropped_log_lines(now, before));
    faults
}

/// `None` if it did not happen.
fn counted(kind: FaultKind, what: &str, times: u64, remedy: &str) -> Option<Fault> {
    (times > 0).then(|| Fault {
        worst: Some((
            times,
            format!("{what}: up to {} in a minute.", count(times)),
        )),
        ..Fault::new(
            kind,
            what,
            format!("{what}: {} in the last minute.", count(times)),
            remedy,
        )
    })
}

/// Routes that share an origin share its fault.
fn outages(now: &Snapshot) -> Vec<Fault> {
    let mut groups: Vec<(&Outage, Vec<String>)> = Vec::new();
    for (route, origin) in &now.origins {
        let Some(outage) = &origin.outage else {
            continue;
        };
        match groups.iter_mut().find(|(known, _)| *known == outage) {
            Some((_, routes)) => routes.push(format!("{route:?}")),
            None => groups.push((outage, vec![format!("{route:?}")])),
        }
    }
    let fault = |(outage, routes): (&Outage, Vec<String>)| {
        let named = match routes.len() {
            1 => format!("route {}", routes[0]),
            ..=ROUTES_NAMED => format!("routes {}", routes.join(", ")),
            all => format!("route {} and {} others", routes[0], all - 1),
        };
        let run = format!("({}): {} in a row", outage.error, count(outage.failures));
        let quiet = span(now.time.saturating_sub(outage.last) as f64 / 1e3);
        let finding = format!("The origin of {named} is failing {run}, the last {quiet} ago.");
        let remedy = "Check the origin. `larder explain --fetch` tries it again.";
        Fault {
            worst: Some((
                outage.failures,
                format!("The origin of {named} failed {run}."),
            )),
            since: outage.since,
            cause: outage.cause.clone(),
            ..Fault::new(FaultKind::Origin, &routes[0], finding, remedy)
        }
    };
    groups.into_iter().map(fault).collect()
}

fn failing_routes(now: &Snapshot, minute: &Traffic) -> Vec<Fault> {
    let faults = now.origins.iter().filter_map(|(route, origin)| {
        let traffic = (minute.routes.get(route)).filter(|_| origin.outage.is_none())?;
        let (route, failures) = (format!("{route:?}"), traffic.origin_trouble());
        let failed = ratio(failures, traffic.origin_requests());
        if origin.is_unsteady && failed >= Some(FAILING) {
            let failed = percent(failed);
            let finding =
                format!("The origin of route {route} failed {failed} of a minute's requests.");
            let remedy = "Check the origin. The daemon's log and the access log have the errors.";
            return Some(Fault::new(FaultKind::Origin, &route, finding, remedy));
        }
        // The errors of an outage that is over are no fault now.
        let errors = ratio(traffic.server_errors(), traffic.requests());
        (failures == 0 && errors >= Some(FAILING)).then(|| {
            let errors = percent(errors);
            let finding = format!("On route {route}, {errors} of a minute's responses were 5xx.");
            let remedy = "The access log shows which.";
            Fault::new(FaultKind::ServerErrors, &route, finding, remedy)
        })
    });
    faults.collect()
}

fn refusals(minute: &Traffic) -> Vec<Fault> {
    let times = |limit: Limit| *minute.refused.get(<&str>::from(limit)).unwrap_or(&0);
    let limits = [
        (
            Limit::Connections,
            "Clients turned away at the connection limit",
            "Raise `limits.connections`, or add a node.",
        ),
        (
            Limit::Fills,
            "Responses not stored at the limit on fills",
            "Raise `limits.fills`, or look for a slow origin or disk.",
        ),
        (
            Limit::Loop,
            "Requests that came back to this cache in a loop",
            "An origin's address leads here. Check `origin` and its DNS.",
        ),
    ];
    let strays = [
        (
            Limit::NoRoute,
            "Requests that match no route",
            "The access log has their hosts and paths. Add a route, or correct the clients.",
        ),
        (
            Limit::BadRequest,
            "Malformed requests",
            "Check that clients and the listener agree on TLS and the PROXY protocol.",
        ),
        (
            Limit::HeaderSize,
            "Requests whose head is too large",
            "Raise `limits.header_size`.",
        ),
        (
            Limit::UrlSize,
            "Requests whose URL is too long",
            "Raise `limits.url_size`.",
        ),
    ];
    let served = minute.all_routes().requests();
    let is_many = |limit| ratio(times(limit), served + times(limit)) >= Some(STRAY);
    let strays = strays.into_iter().filter(|(limit, ..)| is_many(*limit));
    (limits.into_iter().map(|row| (FaultKind::Limit, row)))
        .chain(strays.map(|row| (FaultKind::BadRequests, row)))
        .filter_map(|(kind, (limit, what, remedy))| counted(kind, what, times(limit), remedy))
        .collect()
}

fn disks(now: &Snapshot, before: &Snapshot) -> Vec<Fault> {
    let (store, kind) = (now.store.since(&before.store), FaultKind::Disk);
    let mut faults = Vec::new();
    if now.store.directory_missing > 0 {
        let finding = "The cache directory was deleted or replaced, and nothing is being stored.";
        let remedy = "The daemon's log says why it cannot be used.";
        faults.push(Fault::new(kind, "", finding, remedy));
    } else if store.directory_losses > 0 {
        let finding = "The cache directory was deleted or replaced.";
        let remedy = "It was made again, empty. To empty a cache, use `larder purge --all`.";
        faults.push(Fault::new(kind, "", finding, remedy));
    }
    for (path, _) in now.disks.iter().filter(|(_, it)| it.out_of_service > 0) {
        let finding = format!("The disk {path} is out of service.");
        let remedy = "The daemon's log says why. It is brought back as soon as it works.";
        faults.push(Fault::new(kind, path, finding, remedy));
    }
    faults.extend(counted(
        kind,
        "Disk errors and damaged records",
        store.checksum_failures + store.disk_errors,
        "Check the disk, then run `larder verify`.",
    ));
    for (name, pool) in now.pools.since(&before.pools) {
        faults.extend(counted(
            FaultKind::Pool,
            &format!("Overflows of pool {name:?}"),
            pool.overflows,
            "The disk fell behind. Raise the pool's `threads` or `max_queue`.",
        ));
    }
    faults
}

fn fleet(now: &Snapshot, before: &Snapshot) -> Vec<Fault> {
    let mut faults = Vec::new();
    if now.fleet.disconnected > 0 && now.uptime_seconds >= CONNECTING_SECONDS {
        let finding = "NATS is unreachable, so the fleet's purges neither arrive nor leave.";
        let remedy = "Check the servers in `fleet.nats`. The daemon's log has the error.";
        faults.push(Fault::new(FaultKind::Fleet, "", finding, remedy));
    }
    faults.extend(counted(
        FaultKind::Fleet,
        "Purges that reached only this node",
        now.fleet.since(&before.fleet).local_purges,
        "Repeat them once NATS is back.",
    ));
    faults
}

fn configuration(now: &Snapshot) -> Vec<Fault> {
    let mut faults = Vec::new();
    for notice in &now.unlisted_hosts {
        let remedy = "Until then, clients go there themselves.";
        faults.push(Fault::new(
            FaultKind::Mirror,
            notice,
            format!("{notice}."),
            remedy,
        ));
    }
    if now.last_reload_failed {
        let finding = "The last reload was refused; the older configuration still serves.";
        let remedy = "`larder check` shows the cause.";
        faults.push(Fault::new(FaultKind::Reload, "", finding, remedy));
    }
    faults
}

fn dropped_log_lines(now: &Snapshot, before: &Snapshot) -> Option<Fault> {
    let dropped = now.log_lines_dropped.since(&before.log_lines_dropped);
    counted(
        FaultKind::Log,
        "Log lines dropped",
        dropped.values().sum(),
        "Check the disk or pipe that the log goes to.",
    )
}
