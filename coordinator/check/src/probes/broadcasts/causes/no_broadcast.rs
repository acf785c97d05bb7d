//! `storm-control`, as `info`: a network that carries no broadcasts, and works without them.

use netcheck_core::faults::NoBroadcast;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::statistics::commonest;
use netcheck_core::model::{Kind, Severity};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let fabrics = evidence.fabrics.iter().filter(|fabric| carries_none(fabric, causes));
    fabrics
        .map(|it| {
            Observed::of_hosts(NoBroadcast, Kind::StormControl, Severity::Info, []).on([it.net])
        })
        .collect()
}

/// Whether no broadcast ever arrives. A rate limit would pass the first few, or break ARP.
pub fn carries_none(fabric: &Fabric, causes: &Causes) -> bool {
    let record = fabric.record;
    let bursts = record.bursts.iter().filter(|it| it.net == fabric.net && !it.arp && !it.void);
    let steps = record.ramps.iter().filter(|it| it.net == fabric.net).flat_map(|it| &it.steps);
    let mut silences =
        bursts.map(|it| it.none_arrived).chain(steps.map(|it| it.received == 0)).peekable();
    let mut unresolved = fabric.pairs.iter().filter(|(_, pair)| {
        pair.is_silent() && pair.directions.iter().any(|dir| dir.sent > 0 && !dir.resolved)
    });
    let requests = record.arp_requests.iter().filter(|it| it.net == fabric.net && it.is_repeated);
    let has_arp = 2 * requests.clone().filter(|it| it.answered).count() >= requests.count();
    has_arp
        && silences.peek().is_some()
        && silences.all(|is_silent| is_silent)
        && !is_arp_held_up(fabric)
        && unresolved.all(|((a, b), _)| causes.troubles(fabric, *a) || causes.troubles(fabric, *b))
}

/// The kernels' own requests can spend a limit's whole allowance just before a burst. Many pairs
/// then wait for a second request, and not only those of one host, which may have been paused.
fn is_arp_held_up(fabric: &Fabric) -> bool {
    let late = fabric.pairs.iter().filter(|(_, pair)| pair.awaited_arp).map(|((a, b), _)| [*a, *b]);
    let of_one_host = commonest(late.clone().flatten()).map_or(0, |(_, pairs)| pairs);
    let others = late.count() - of_one_host;
    others >= 3 && 10 * others >= fabric.pairs.len()
}
