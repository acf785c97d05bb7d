//! The first look at each rail, and the retests that it calls for.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::Diagnosis;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::infer::witnesses::suspects;
use netcheck_core::model::{HostId, NetId, Purpose, Rail, RdmaPurpose, pair_key};
use netcheck_proto::limits::RDMA_RECEIVES;

use super::read::{self, Pairs};
use crate::job;
use crate::job::ALL_PAIRS_NODES;
use crate::probes::latency::plan::sweep;
use crate::session::order::{Order, close_look};

/// Round trips through each port in the first look. 2% loss then goes unseen once in 130 checks.
const DATAGRAMS_PER_PORT: usize = 240;
const REACH_DATAGRAMS: u16 = 6;
const DEEP_DATAGRAMS: u16 = 128;
/// The most deep tests of one pair, and the most suspects that get them.
const DEEP_TESTS: usize = 4;
const SUSPECTS: usize = 4;
/// A silent pair is retested while either end has had fewer retests than this.
const RETESTS_PER_PORT: usize = 12;
/// The first look does not judge silence, so its wait can be short.
const SHORT_WAIT: Duration = Duration::from_millis(100);
const RECHECK_WAIT: Duration = Duration::from_millis(300);

pub type RdmaPath = (NetId, HostId, HostId);

#[derive(Default)]
pub struct Round {
    pub batches: Vec<(RdmaPath, RdmaPurpose, u16)>,
    pub writes: Vec<RdmaPath>,
    pub wait: Duration,
    /// IP traffic just afterwards, which shows whether a failure is RDMA's alone.
    pub controls: Vec<Order>,
    /// How many datagrams each port is to receive.
    loads: HashMap<(NetId, HostId), usize>,
}

impl Round {
    fn with_controls(mut self, evidence: &Evidence) -> Self {
        let retests = self
            .batches
            .iter()
            .filter(|(_, purpose, _)| *purpose != RdmaPurpose::Sweep)
            .map(|(path, ..)| path);
        let rewrites = self.writes.iter().filter(|_| !evidence.record.rdma.writes.is_empty());
        let pairs: BTreeSet<_> =
            retests.chain(rewrites).map(|(net, a, b)| (*net, pair_key(*a, *b))).collect();
        let control = |(net, (a, b))| {
            Some(close_look(evidence.fabrics.get::<NetId>(net)?, a, b, Purpose::Control))
        };
        self.controls = pairs.into_iter().filter_map(control).collect();
        self
    }

    /// Adds a batch, unless it could overflow a busy host's receive queue and look like loss.
    fn add(&mut self, path @ (net, from, to): RdmaPath, purpose: RdmaPurpose, count: u16) {
        let load = |host| self.loads.get(&(net, host)).unwrap_or(&0) + usize::from(count);
        if load(from).max(load(to)) <= RDMA_RECEIVES {
            self.loads.extend([from, to].map(|host| ((net, host), load(host))));
            self.batches.push((path, purpose, count));
        }
    }

    fn both_directions(&mut self, (net, a, b): RdmaPath) {
        [(net, a, b), (net, b, a)]
            .into_iter()
            .for_each(|path| self.add(path, RdmaPurpose::Reach, REACH_DATAGRAMS));
    }
}

pub fn next(known: &Diagnosis, coverage: job::Pairs, timeout: Duration) -> Round {
    let (record, mut round) =
        (known.evidence.record, Round { wait: SHORT_WAIT, ..Default::default() });
    for rail in &record.rdma.rails {
        let (fabric, pairs) = (known.evidence.fabric(rail.net), read::pairs(record, rail.net));
        // Skip hosts that are broken for IP: RDMA fails there too, and the fault has its finding.
        let hosts: Vec<HostId> = rail
            .hosts()
            .filter(|host| record.is_present(*host) && !known.causes.troubles(fabric, *host))
            .collect();
        if pairs.is_empty() {
            first(fabric, rail, hosts, coverage, &mut round);
            continue;
        }
        let is_open = |symptom, (a, b): (HostId, HostId)| {
            [a, b].iter().all(|host| hosts.binary_search(host).is_ok())
                && !known.causes.explain(fabric, symptom, a, b)
        };
        let before = round.batches.len();
        reach(rail.net, &pairs, |ends| is_open(Symptom::RdmaSilence, ends), &mut round);
        if round.batches.len() > before {
            round.wait = round.wait.max(timeout / 4);
            continue;
        }
        loss(fabric, &hosts, &pairs, &mut round);
        writes(fabric, &hosts, &pairs, |ends| is_open(Symptom::RdmaWrite, ends), &mut round);
    }
    round.with_controls(&known.evidence)
}

fn first(
    fabric: &Fabric,
    rail: &Rail,
    hosts: Vec<HostId>,
    coverage: job::Pairs,
    round: &mut Round,
) {
    if hosts.len() < 2 {
        return;
    }
    let most = if coverage == job::Pairs::All { RDMA_RECEIVES } else { ALL_PAIRS_NODES };
    // RoCE resolves its peers through the neighbour table, so it keeps to the pairs
    // that IP had room for.
    let had_room = fabric.pairs.is_empty()
        || 2 * fabric.pairs.len() >= rail.ends.len() * (rail.ends.len() - 1);
    let all = coverage != job::Pairs::Sample && hosts.len() <= most && had_room;
    let leaves = fabric.layout.by_leaf(hosts.iter().copied());
    let peers = (2 * fabric.pairs.len())
        .checked_sub(1)
        .map_or(usize::MAX, |ends| ends / fabric.network.ends.len() + 1);
    let chosen = sweep::choose(&leaves, all, peers);
    let count = (DATAGRAMS_PER_PORT * hosts.len()).div_ceil(2 * chosen.len()) as u16;
    chosen
        .iter()
        .filter(|_| !rail.is_iwarp())
        .for_each(|(from, to)| round.add((rail.net, *from, *to), RdmaPurpose::Sweep, count));
    round.writes.extend(
        sweep::near_and_far(&leaves.concat(), &chosen)
            .into_iter()
            .map(|(from, to)| (rail.net, from, to)),
    );
}

fn reach(net: NetId, pairs: &Pairs, is_open: impl Fn((HostId, HostId)) -> bool, round: &mut Round) {
    let (done, mut due): (Vec<_>, Vec<_>) = pairs
        .iter()
        .filter(|(_, pair)| !pair.may_write())
        .partition(|(_, pair)| pair.tests(RdmaPurpose::Reach).next().is_some());
    let mut retests = HashMap::<HostId, usize>::new();
    done.iter()
        .flat_map(|((a, b), _)| [*a, *b])
        .for_each(|host| *retests.entry(host).or_default() += 1);
    due.sort_by_key(|((a, b), _)| b.0 - a.0);
    for &(a, b) in due.into_iter().map(|(ends, _)| ends) {
        let [least, most] = [usize::min, usize::max]
            .map(|pick| pick(*retests.get(&a).unwrap_or(&0), *retests.get(&b).unwrap_or(&0)));
        if least < RETESTS_PER_PORT && most < 4 * RETESTS_PER_PORT && is_open((a, b)) {
            [a, b].into_iter().for_each(|host| *retests.entry(host).or_default() += 1);
            round.both_directions((net, a, b));
        }
    }
}

/// Pairs to retest for the hosts that most of `bad` touch: each with a peer that it failed with,
/// with its least suspect near and far peers, and those peers with each other.
fn witnessed(
    fabric: &Fabric,
    hosts: &[HostId],
    pairs: &Pairs,
    bad: &[(HostId, HostId)],
) -> BTreeSet<(HostId, HostId)> {
    let mut weights = HashMap::<HostId, usize>::new();
    bad.iter().flat_map(|(a, b)| [*a, *b]).for_each(|host| *weights.entry(host).or_default() += 1);
    let mut chosen = BTreeSet::new();
    for suspect in suspects(bad, SUSPECTS) {
        let is_heard = |peer: &HostId| {
            pairs.get(&pair_key(suspect, *peer)).is_some_and(|pair| pair.may_write())
        };
        let mut peers: Vec<HostId> = hosts.iter().copied().filter(is_heard).collect();
        peers.sort_by_key(|peer| weights.get(peer));
        let (near, far): (Vec<HostId>, Vec<HostId>) =
            peers.iter().partition(|peer| fabric.layout.are_mates(suspect, **peer));
        let circle: Vec<HostId> = near.iter().take(2).chain(&far).take(4).copied().collect();
        chosen.extend(bad.iter().find(|(a, b)| *a == suspect || *b == suspect));
        chosen.extend(circle.iter().map(|peer| pair_key(suspect, *peer)));
        chosen.extend(circle.windows(2).map(|two| pair_key(two[0], two[1])));
    }
    chosen.retain(|(a, b)| [a, b].iter().all(|host| hosts.binary_search(host).is_ok()));
    chosen
}

fn loss(fabric: &Fabric, hosts: &[HostId], pairs: &Pairs, round: &mut Round) {
    let lost = |pair: &read::Pair, purpose| pair.tests(purpose).any(|it| it.echoed < it.sent);
    let bad: Vec<_> = pairs
        .iter()
        .filter(|(_, pair)| pair.has_echo() && lost(pair, RdmaPurpose::Sweep))
        .map(|(ends, _)| *ends)
        .collect();
    let tests = |ends: &(HostId, HostId)| {
        pairs.get(ends).map_or(0, |pair| pair.tests(RdmaPurpose::Deep).count())
    };
    // One clean round of deep tests clears all suspects.
    let wanted =
        if pairs.values().any(|pair| lost(pair, RdmaPurpose::Deep)) { DEEP_TESTS } else { 1 };
    let mut due: Vec<_> = witnessed(fabric, hosts, pairs, &bad)
        .into_iter()
        .filter(|ends| tests(ends) < wanted)
        .collect();
    due.sort_by_key(tests);
    due.into_iter()
        .for_each(|(a, b)| round.add((fabric.net, a, b), RdmaPurpose::Deep, DEEP_DATAGRAMS));
}

fn writes(
    fabric: &Fabric,
    hosts: &[HostId],
    pairs: &Pairs,
    is_open: impl Fn((HostId, HostId)) -> bool,
    round: &mut Round,
) {
    let first_ms = pairs.values().flat_map(|pair| &pair.writes).map(|it| it.at_ms).min();
    let failed_first = |pair: &read::Pair| {
        pair.may_write() && pair.failed_writes().any(|it| Some(it.at_ms) == first_ms)
    };
    let bad: Vec<_> =
        pairs.iter().filter(|(_, pair)| failed_first(pair)).map(|(ends, _)| *ends).collect();
    for (a, b) in witnessed(fabric, hosts, pairs, &bad)
        .into_iter()
        .chain(bad.iter().copied())
        .collect::<BTreeSet<_>>()
    {
        let pair = pairs.get(&(a, b));
        if pair.is_none_or(|it| {
            it.writes.is_empty() || it.writes.len() == 1 && it.failed_writes().count() == 1
        }) && is_open((a, b))
        {
            round.writes.push((fabric.net, a, b));
        }
    }
}

/// Retests the pairs that showed each cause.
pub fn rechecks(evidence: &Evidence, causes: &[&Cause]) -> Round {
    let record = evidence.record;
    let mut round = Round { wait: RECHECK_WAIT, ..Default::default() };
    for blame in
        causes.iter().flat_map(|cause| &cause.blames).filter(|it| it.symptom.is_over_rdma())
    {
        for &(a, b) in
            blame.pairs.iter().filter(|(a, b)| record.is_present(*a) && record.is_present(*b))
        {
            match blame.symptom {
                Symptom::RdmaSilence => round.both_directions((blame.net, a, b)),
                Symptom::RdmaWrite => round.writes.push((blame.net, a, b)),
                _ => {}
            }
        }
    }
    round.with_controls(evidence)
}
