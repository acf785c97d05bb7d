//! What must hold of the diagnosis in every world.

use std::collections::BTreeSet;

use fastrand::Rng;
use netcheck_core::model::{Kind, Severity, Verdict};
use netcheck_report::Report;

use super::cluster::{Cluster, Medium};
use super::draw::shuffled;
use super::faults::Place;
use super::{Fault, Sizes, Trial, What, World};
use crate::sim::cluster::LastLeaf;

const SEEDS: u64 = 400;

#[test]
fn dropping_evidence_never_adds_a_drain() {
    for seed in 0..SEEDS {
        let (trial, mut rng) = (Trial::run(seed, Sizes::Small), Rng::with_seed(seed));
        // The shares of samples, pings and messages to drop.
        let mixes = [[0.05, 0.0, 0.0], [0.5, 0.0, 0.0], [0.0, 0.7, 0.0], [0.0, 0.0, 0.7], [0.8; 3]];
        for shares in mixes {
            let mut record = trial.report.record.clone();
            record.samples.retain(|_| rng.f64() >= shares[0]);
            record.pings.retain(|_| rng.f64() >= shares[1]);
            record.messages.retain(|_| rng.f64() >= shares[2]);
            let mut added = Report::new(record).drain;
            added.retain(|node| !trial.report.drain.contains(node));
            assert!(added.is_empty(), "dropping {shares:?} drains {added:?} in {trial}");
        }
    }
}

#[test]
fn another_fault_never_improves_the_verdict() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(!seed);
        let world = with_plain_faults(seed, rng.usize(1..=2), &mut rng);
        let mut worse = world.clone();
        worse.add_fault(Sizes::Small, &mut rng, |fault| fault.timing().is_none());
        // One fault may hide another, which no diagnosis can help.
        if world.undecidable().or(worse.undecidable()).is_some() {
            continue;
        }
        let [before, after] = [world, worse].map(|world| Trial::of(world, seed));
        let is_better = matches!(
            (before.report.verdict, after.report.verdict),
            (Verdict::Fail, Verdict::Warn)
                | (Verdict::Fail | Verdict::Warn | Verdict::Incomplete, Verdict::Pass)
        );
        assert!(!is_better, "{before}\nbecame\n{after}");
    }
}

#[test]
fn reordering_or_renaming_nodes_never_changes_a_cause() {
    for seed in 0..SEEDS {
        let mut rng = Rng::with_seed(!seed);
        let world = with_plain_faults(seed, 1, &mut rng);
        // One dead member of two kills three round trips in four, so chance decides which agents are reached.
        let is_chancy =
            world.faults.iter().any(|it| matches!(it.what, What::DeadLagMember { of: 2 }));
        if world.undecidable().is_some() || is_chancy {
            continue;
        }
        let (mut reordered, mut renamed) = (world.clone(), world.clone());
        reordered.cluster.order = shuffled(world.cluster.hosts, &mut rng);
        renamed.cluster.name_numbers = shuffled(world.cluster.hosts, &mut rng);
        let before = Trial::of(world, seed);
        for after in [reordered, renamed].map(|world| Trial::of(world, seed)) {
            assert!(causes(&before) == causes(&after), "{before}\nbecame\n{after}");
        }
    }
}

/// Asserts that `change` adds no drain, other than of a node that it breaks.
fn adds_no_drain(change: impl Fn(&mut World, &mut Rng)) {
    for seed in 0..SEEDS / 2 {
        let mut rng = Rng::with_seed(!seed);
        let world = with_plain_faults(seed, 1, &mut rng);
        let mut changed = world.clone();
        change(&mut changed, &mut rng);
        let broken = changed.faults[world.faults.len()..]
            .iter()
            .filter(|it| it.what != What::AgentDown)
            .filter_map(Fault::host);
        let broken: Vec<String> = broken.flat_map(|host| changed.cluster.nodes(host)).collect();
        let [before, after] = [world, changed].map(|world| Trial::of(world, seed));
        let hosts = |trial: &Trial, nodes: &[String]| -> BTreeSet<usize> {
            nodes.iter().filter_map(|it| trial.world.cluster.host_named(it)).collect()
        };
        let old = &hosts(&before, &before.report.drain) | &hosts(&after, &broken);
        assert!(hosts(&after, &after.report.drain).is_subset(&old), "{before}\nbecame\n{after}");
    }
}

#[test]
fn stopping_agents_never_adds_a_drain() {
    adds_no_drain(|world, rng| {
        let stopped = (0..world.cluster.hosts)
            .filter(|host| world.faults_of(*host).next().is_none() && rng.bool())
            .collect::<Vec<_>>();
        world.faults.extend(stopped.into_iter().map(|host| Fault {
            what: What::AgentDown,
            place: Place::Host(host),
            net: None,
        }));
    });
}

#[test]
fn shrinking_the_job_never_adds_a_drain() {
    adds_no_drain(World::shrink_job);
}

#[test]
fn breaking_another_node_never_adds_a_drain() {
    adds_no_drain(|world, rng| {
        world.add_fault(Sizes::Small, rng, |fault| {
            fault.host().is_some() && fault.timing().is_none()
        });
    });
}

#[test]
fn adding_nodes_of_another_class_never_adds_a_drain() {
    adds_no_drain(|world, _| {
        // They fill new leaves, and have only the first network. A fault there would gain witnesses.
        let cluster = &mut world.cluster;
        let is_apart = world
            .faults
            .iter()
            .all(|it| it.net.is_some_and(|net| net > 0) || it.what == What::MissingAdapter);
        if is_apart
            && cluster.site.gpu_nodes == Some(cluster.hosts)
            && cluster.hosts.is_multiple_of(cluster.per_leaf)
            && cluster.last_leaf == LastLeaf::Ordinary
        {
            cluster.hosts += 2 * cluster.per_leaf;
            (cluster.order, cluster.name_numbers) = Default::default();
            cluster
                .nets
                .iter_mut()
                .filter(|net| net.fabric == 0)
                .for_each(|net| net.hosts = cluster.hosts);
        }
    });
}

/// A small cluster whose faults are steady, and so clear that chance cannot change their report.
fn with_plain_faults(seed: u64, faults: usize, rng: &mut Rng) -> World {
    let mut world = World { faults: Vec::new(), ..World::draw(seed, Sizes::Small) };
    world.cluster.job_hosts.clear();
    let can_be_sought = world.cluster.carries_broadcasts();
    let is_plain = |fault: &Fault| match fault.what {
        What::Loss { percent, .. } | What::BusyPort { percent } => percent >= 10,
        What::SlightLoss { .. } | What::BurstyLoss { .. } => false,
        // A dead member drops the control connections that hash onto it, and only a broadcast
        // search finds another path to those hosts.
        What::DeadLagMember { .. } => can_be_sought,
        _ => fault.timing().is_none(),
    };
    (0..faults).for_each(|_| world.add_fault(Sizes::Small, rng, is_plain));
    world
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Cause<'a> {
    kind: Kind,
    network: Option<&'a str>,
    hosts: BTreeSet<usize>,
    switches: &'a [String],
}

fn causes(Trial { world, report, .. }: &Trial) -> BTreeSet<Cause<'_>> {
    let findings = report.findings.iter().filter(|finding| finding.severity > Severity::Info);
    let causes = findings.map(|finding| Cause {
        kind: finding.kind,
        network: finding.network.as_deref(),
        hosts: finding.nodes.iter().filter_map(|node| world.cluster.host_named(node)).collect(),
        switches: &finding.switches,
    });
    causes.collect()
}

#[test]
fn a_throttled_port_or_uplink_is_named_alone_at_any_size_and_drains_nothing() {
    for seed in 0..60 {
        let mut rng = Rng::with_seed(seed);
        let (leaves, per_leaf) = (rng.usize(3..10), rng.usize(3..9));
        let mut cluster = Cluster { per_leaf, ..Cluster::plain(leaves * per_leaf, 2) };
        cluster.nets[1].medium = if rng.bool() { Medium::Infiniband } else { Medium::Ethernet };
        let place = if rng.bool() {
            Place::Host(rng.usize(..cluster.hosts))
        } else {
            Place::Uplink(rng.usize(..leaves))
        };
        let fault =
            Fault { what: What::Throttled { percent: rng.u32(5..75) }, place, net: Some(1) };
        let trial = Trial::of(World { cluster, faults: vec![fault] }, seed);
        assert!(trial.judgement.is_exact() && trial.report.drain.is_empty(), "{trial}");
        let rounds: BTreeSet<u32> = trial
            .report
            .record
            .transfers
            .iter()
            .filter(|it| !it.retest)
            .map(|it| it.at_ms)
            .collect();
        assert!(rounds.len() <= 2 * 12, "{} rounds in {trial}", rounds.len());
    }
}
