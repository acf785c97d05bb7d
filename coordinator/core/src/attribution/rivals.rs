//! The other explanations that each sort of fault has, whatever other nodes say.

use netcheck_proto::calls::PortState;

use crate::faults::{Fault, Loss, RdmaPath, RdmaPortState};
use crate::infer::blame::{Explanation, Rival};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::observed::Observed;
use crate::infer::part::{Part, Side};
use crate::model::statistics::{Count, quantile};
use crate::model::thresholds::{
    BOOT_MS, LATE_START_MS, QUIET_BYTES_PER_SECOND, RESTART_MS, are_few,
};
use crate::model::{Contact, HostId, Kind, PortLoad, Record, Service, Severity, TcpPath, grouped};

/// What a small probe takes on the wire, with room for any link's headers.
const FRAME_BYTES: f64 = 128.0;

pub fn of(evidence: &Evidence, seen: &Observed, all: &Causes) -> Vec<Rival> {
    use Explanation::*;
    let record = evidence.record;
    let mut rivals = localised(seen);
    let mut open = match &seen.fault {
        Fault::Loss(loss) => {
            rivals.extend(slighter(record, seen, loss));
            of_loss(seen.fabric(evidence), seen, all)
        }
        Fault::HighLatency(_) | Fault::MessageTimeout(_) | Fault::RdmaPath(RdmaPath::Lossy(..)) => {
            vec![Congestion]
        }
        // A queue that is limited in bytes drops large frames first.
        Fault::MtuHole(_) => match seen.blames.first().map(|it| &it.part) {
            Some(self::Part::Port(host))
                if !record.predates_port_loads && !was_at_rest(seen.fabric(evidence), *host) =>
            {
                vec![Congestion]
            }
            _ => Vec::new(),
        },
        Fault::NodeDown(_) => of_silence(record, seen),
        Fault::SlurmPortBlocked(it) if is_controller_lossy(record, seen, &it.paths) => {
            vec![OtherFailure]
        }
        Fault::SlurmPortBlocked(it) if may_lack_arp(record, &it.paths, all) => {
            vec![DroppedBroadcasts]
        }
        // A port's limit stops its own requests, and MLD snooping can keep solicitations from it.
        Fault::NoArpReply(_)
            if seen.blames[0].side == Side::Outbound || seen.fabric(evidence).network.is_ipv6() =>
        {
            vec![DroppedBroadcasts]
        }
        Fault::HostFirewall(_) if !are_few(seen.hosts.len(), record.agents().count()) => {
            vec![SiteSetup]
        }
        _ => Vec::new(),
    };
    let has_left = |host: &HostId| matches!(record.hosts[*host].contact, Contact::Lost(_));
    if seen.is_in_nodes() && seen.severity == Severity::Fail {
        open.extend(seen.hosts.iter().any(has_left).then_some(UnreportedChange));
        open.extend(is_coming_up(evidence, seen).then_some(ComingUp));
    }
    rivals.extend(open.into_iter().map(Rival::open));
    rivals
}

/// The localiser's rivals. A fault of several hosts is as doubtful as the least proven of them.
fn localised(seen: &Observed) -> Vec<Rival> {
    let best_case = |host: &HostId| {
        let own = seen.blames.iter().filter(|it| it.part == Part::Port(*host));
        own.max_by(|a, b| a.margin().total_cmp(&b.margin()))
            .map_or(vec![Rival::open(Explanation::SiteSetup)], |it| it.rivals.clone())
    };
    match &seen.fault {
        Fault::ProbePortFiltered(_) => Vec::new(),
        Fault::HostFirewall(_) => seen.hosts.iter().flat_map(best_case).collect(),
        _ => seen.blames.first().map(|blame| blame.rivals.clone()).unwrap_or_default(),
    }
}

fn slighter(record: &Record, seen: &Observed, loss: &Loss) -> Option<Rival> {
    let margin = loss.proof.count.odds_above(record.policy.thresholds.loss_fail_percent);
    (seen.severity == Severity::Fail).then(|| Rival::at_odds(Explanation::SlighterLoss, margin))
}

fn of_loss(fabric: &Fabric, seen: &Observed, all: &Causes) -> Vec<Explanation> {
    let blame = &seen.blames[0];
    let is_queued = |(a, b): &(HostId, HostId)| {
        all.on_path(fabric, *a, *b).any(|cause| cause.kind == Kind::Latency)
    };
    let may_be_busy = match blame.part {
        Part::Port(host) if seen.severity == Severity::Fail => {
            !fabric.record.predates_port_loads && !loses_at_rest(fabric, host)
        }
        _ => blame.pairs.iter().all(is_queued),
    };
    let has_stopped = fabric.all_pairs().any(|((a, b), pair)| {
        pair.stopped.is_some_and(|it| it.between_ms[1] >= blame.seen.last_ms)
            && blame.part.covers(&fabric.layout, a, b)
    });
    [
        may_be_busy.then_some(Explanation::Congestion),
        has_stopped.then_some(Explanation::StoppedLoss),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Whether a port lost probes while it carried little else, or while its error counters rose.
pub fn loses_at_rest(fabric: &Fabric, host: HostId) -> bool {
    counts_at_rest(fabric, host)
        .any(|it| it.passes(fabric.record.policy.thresholds.loss_warn_percent))
}

pub fn was_at_rest(fabric: &Fabric, host: HostId) -> bool {
    counts_at_rest(fabric, host).next().is_some()
}

/// The probes of each reading of a port's counters that rules out congestion.
fn counts_at_rest<'a>(fabric: &'a Fabric, host: HostId) -> impl Iterator<Item = Count> + 'a {
    let record = fabric.record;
    let at_rest = move |load: &PortLoad| {
        let during = record.samples.iter().filter(|it| {
            it.net == load.net
                && (it.from == host || it.to == host)
                && (load.from_ms..load.until_ms).contains(&it.at_ms)
                && !it.void
        });
        let count: Count = during.clone().map(|it| Count::new(it.sent(), it.lost.len())).sum();
        let own: f64 = during.map(|it| it.sent() as f64 * (f64::from(it.size) + FRAME_BYTES)).sum();
        let allowed =
            QUIET_BYTES_PER_SECOND * f64::from(load.until_ms.saturating_sub(load.from_ms)) / 1000.0;
        // Some drivers refresh their counters only every second or two, and so miss even the probes.
        let is_quiet = (own / 8.0..own + allowed).contains(&(load.bytes as f64));
        (is_quiet || load.errors > 0).then_some(count)
    };
    record
        .port_loads
        .iter()
        .filter(move |it| it.host == host && fabric.on_same_cables.contains(&it.net))
        .filter_map(at_rest)
}

/// Whether other nodes lost connections to the same controller, so that its own port may drop them.
fn is_controller_lossy(record: &Record, seen: &Observed, paths: &[TcpPath]) -> bool {
    let Some(to @ Service::Slurmctld(_)) = paths.first().map(|path| path.to) else { return false };
    let others =
        record.tries.iter().filter(|it| it.path.to == to && !seen.hosts.contains(&it.path.from));
    let by_path = grouped(others.map(|it| (it.path, it.state)));
    by_path
        .values()
        .any(|it| it.contains(&PortState::Blocked) && it.contains(&PortState::Listening))
}

/// A controller without an agent cannot be resolved before it is tried, so under storm control a
/// connection to it may only have lost its ARP requests.
fn may_lack_arp(record: &Record, paths: &[TcpPath], all: &Causes) -> bool {
    paths.iter().filter_map(|path| path.to.host()).any(|host| !record.is_present(host))
        && all.0.iter().any(|it| it.kind == Kind::StormControl && it.severity > Severity::Info)
}

fn of_silence(record: &Record, seen: &Observed) -> Vec<Explanation> {
    let Some(blame) = seen.blames.first() else { return vec![Explanation::Coincidence] };
    let Part::Port(host) = blame.part else { return Vec::new() };
    let host = &record.hosts[host];
    // Whatever answers ARP on a host's behalf hands out its address too.
    let is_proxied = host.peer_pings.iter().any(|ping| ping.link_asked == Some(false));
    let doubts = [
        (blame.pairs.len() < 2, Explanation::StoppedAgent),
        (host.may_be_firewalled(), Explanation::HostFirewall),
        (!host.was_sought && !is_proxied, Explanation::ChangedAddress),
    ];
    doubts
        .into_iter()
        .filter(|(holds, _)| *holds && host.agent.is_none())
        .map(|(_, it)| it)
        .collect()
}

/// Whether a host has only just started, and nothing shows that the faulty part has worked since.
fn is_coming_up(evidence: &Evidence, seen: &Observed) -> bool {
    let record = evidence.record;
    let mut ages: Vec<u64> = record.agents().filter_map(|(_, it)| it.greeting.running_ms).collect();
    let usual = quantile(&mut ages, 0.5).unwrap_or(0);
    // A port passes through this state on its way up, so the peers' ages say nothing about it.
    let awaits_manager = matches!(&seen.fault, Fault::BadRdmaPorts(it) if matches!(it.state, RdmaPortState::NoManager { .. }));
    seen.hosts.iter().any(|host| {
        let Some(agent) = &record.hosts[*host].agent else { return false };
        let has_booted = agent.greeting.uptime_ms.is_some_and(|ms| ms < BOOT_MS)
            || agent.greeting.running_ms.is_some_and(|ms| {
                ms < RESTART_MS && (awaits_manager || ms + LATE_START_MS < usual)
            });
        let interface =
            seen.nets.first().and_then(|net| evidence.fabric(*net).latest_interface(*host));
        // A driver starts without a carrier, so a link that came and went has changed three times.
        let was_up = interface.is_some_and(|it| it.carrier_changes >= 3);
        has_booted
            && !was_up
            && (seen.blames.is_empty() || interface.is_some_and(|it| !it.is_live()))
    })
}
