use netcheck_check::probes::diagnose;
use netcheck_core::infer::blame::Explanation;
use netcheck_core::infer::observed::Observed;
use netcheck_core::model::Purpose::Deep;
use netcheck_core::model::testing::Path::{Clear, Cut, Lossy, Untried};
use netcheck_core::model::testing::{Check, Pairs, everyone, interface, pair, port, uplink};
use netcheck_core::model::{
    Contact, Host, HostId, Kind, NetId, Service, Silence, TcpPath, Try, Verdict, WitnessPing,
};
use netcheck_core::policy::drain::Spared;
use netcheck_core::policy::slurm_network;
use netcheck_core::policy::verdict::conclude;
use netcheck_proto::calls::PortState;
use netcheck_proto::inventory::Interface;

use crate::tests::{found, report};

/// The decision on the worst cause.
fn decision(check: &Check) -> Result<(), Spared> {
    conclude(&diagnose(&check.record)).rulings[0].drain
}

fn dead_port() -> Check {
    Check::three_racks().cut(port(5)).rechecked(5, Kind::Unreachable)
}

fn silenced(mut check: Check, kind: Kind, node: &str) -> Check {
    let (nodes, until) = (Some(vec![node.into()]), "2999-01-01".into());
    check.record.policy.silences.push(Silence {
        kind,
        nodes,
        network: None,
        until,
        reason: "".into(),
    });
    check
}

#[test]
fn a_dead_port_that_lasts_is_drained() {
    assert_eq!(decision(&dead_port()), Ok(()));
    assert_eq!(report(&dead_port()).drain, ["n5"]);
}

#[test]
fn a_warning_drains_nothing() {
    let check =
        Check::three_racks().sweep(everyone().are(Clear)).batches(100, Deep, port(5).are(Lossy(2)));
    assert_eq!(decision(&check), Err(Spared::NotAFailure));
}

#[test]
fn a_silence_spares_only_the_node_that_it_names() {
    assert_eq!(decision(&silenced(dead_port(), Kind::Unreachable, "n5")), Err(Spared::Silenced));
    assert_eq!(decision(&silenced(dead_port(), Kind::Unreachable, "n6")), Ok(()));
}

#[test]
fn a_fault_of_an_uplink_or_a_pair_drains_nothing() {
    let check = || Check::three_racks().rechecked(4, Kind::Unreachable);
    assert_eq!(decision(&check().cut(uplink(&[4, 5, 6]))), Err(Spared::NotInANode));
    assert_eq!(decision(&check().cut(pair(1, 4))), Err(Spared::NotInANode));
}

#[test]
fn a_coordinator_that_hears_under_half_of_the_nodes_drains_nothing() {
    let with_unheard = |nodes: usize| {
        let mut check = dead_port();
        let unheard = |n| Host { contact: Contact::Silent, ..Host::node(&format!("far{n}")) };
        check.record.hosts.extend((0..nodes).map(unheard));
        check
    };
    assert_eq!(decision(&with_unheard(9)), Ok(()));
    assert_eq!(decision(&with_unheard(10)), Err(Spared::CoordinatorCutOff));
    assert_eq!(report(&with_unheard(10)).verdict, Verdict::Incomplete);
}

#[test]
fn a_node_alone_under_its_leaf_is_spared_for_its_uplink() {
    let check = Check::of(7).racks(&[3, 3, 1]).cut(port(7)).rechecked(7, Kind::Unreachable);
    assert_eq!(decision(&check), Err(Spared::CloseRival));
}

#[test]
fn a_drain_needs_a_whole_second_and_a_recheck() {
    let until =
        |last_ms| Check::three_racks().sweep(port(5).are(Cut)).silent_at(&[100, last_ms], port(5));
    assert_eq!(decision(&until(1100).rechecked(5, Kind::Unreachable)), Ok(()));
    assert_eq!(decision(&until(1099).rechecked(5, Kind::Unreachable)), Err(Spared::Unconfirmed));
    assert_eq!(decision(&until(1100).rechecked(5, Kind::Loss)), Err(Spared::Unconfirmed));
    assert_eq!(decision(&until(1100)), Err(Spared::Unconfirmed));
}

#[test]
fn a_second_look_that_could_not_be_made_drains_nothing() {
    let mut check = dead_port();
    check.record.unconfirmed = Some("no peer answered".into());
    assert_eq!(decision(&check), Err(Spared::NoSecondLook));
}

#[test]
fn a_leaf_without_power_drains_nobody_with_or_without_a_topology() {
    for check in [Check::three_racks(), Check::of(9)] {
        let check = check.cut(|a, b| (4..=6).contains(&a) || (4..=6).contains(&b));
        let check = (4..=6).fold(check, |check, node| {
            check.read_again(1200, node, |it| it.carrier = false).rechecked(node, Kind::Unreachable)
        });
        assert_eq!(report(&check).drain, [""; 0], "{:?}", found(&check));
    }
}

#[test]
fn a_silenced_fault_does_not_excuse_an_undecided_pair_elsewhere() {
    let lost = |a, b| port(5)(a, b) || pair(1, 9)(a, b);
    let check = Check::three_racks().sweep(lost.are(Cut)).silent_at(&[100, 1200], port(5));
    assert_ne!(report(&silenced(check, Kind::Unreachable, "n5")).verdict, Verdict::Pass);
}

#[test]
fn a_loss_that_has_stopped_on_some_pairs_drains_nothing() {
    let lossy = Check::three_racks()
        .sweep(everyone().are(Clear))
        .batches(100, Deep, port(5).are(Lossy(20)))
        .batches(1200, Deep, port(5).alone(Lossy(20)))
        .rechecked(5, Kind::Loss);
    assert_eq!(decision(&lossy), Err(Spared::CloseRival), "the port may be busy");
    let lossy = lossy.quiet(1200, 5);
    assert_eq!(decision(&lossy), Ok(()));
    let stopped = lossy.batches(1300, Deep, pair(5, 1).alone(Clear));
    assert_eq!(decision(&stopped), Err(Spared::CloseRival));
}

#[test]
fn beside_another_failure_a_lossy_port_needs_four_sound_leaf_mates() {
    let drained = |racks: &[usize]| {
        let path = |a, b| if b == 12 { Untried } else { port(1).are(Lossy(20))(a, b) };
        let check = Check::of(12).racks(racks).cut(port(12));
        let check = [100, 1200].into_iter().fold(check, |check, at| check.batches(at, Deep, path));
        report(&check.quiet(1200, 1).rechecked(1, Kind::Loss)).drain
    };
    assert_eq!(drained(&[5, 3, 4]), ["n1"]);
    assert_eq!(drained(&[4, 4, 4]), [""; 0]);
}

#[test]
fn a_dead_port_behind_a_failing_uplink_is_spared() {
    let path = |a, b| if port(5)(a, b) { Untried } else { uplink(&[4, 5, 6]).are(Lossy(20))(a, b) };
    assert_eq!(report(&dead_port().batches(200, Deep, path)).drain, [""; 0]);
}

#[test]
fn one_listed_leaf_mate_does_not_vouch_for_the_switch_of_several_dead_ports() {
    let dead = |a, b| (5..=7).contains(&a) || (5..=7).contains(&b);
    let across = move |a, b| dead(a, b) && uplink(&[5, 6, 7])(a, b);
    let path = |a, b| if dead(a, b) { across.alone(Cut)(a, b) } else { Clear };
    let check = Check::of(12).racks(&[4; 3]).sweep(path).silent_at(&[100, 1200], across);
    let check = (5..=7).fold(check, |check, node| check.rechecked(node, Kind::Unreachable));
    assert_eq!(report(&check).drain, [""; 0], "{:?}", found(&check));
}

#[test]
fn dead_ports_under_two_leaves_need_two_sound_leaf_mates_each() {
    let drained = |racks: &[usize]| {
        let dead = |a, b| port(1)(a, b) || port(12)(a, b);
        let check = Check::of(12).racks(racks).cut(dead);
        report(&check.rechecked(1, Kind::Unreachable).rechecked(12, Kind::Unreachable)).drain
    };
    assert_eq!(drained(&[4, 4, 4]), ["n1", "n12"]);
    assert_eq!(drained(&[5, 5, 2]), [""; 0]);
}

#[test]
fn half_of_a_leaf_is_not_drained_on_the_word_of_the_other_half() {
    let drained = |racks: &[usize]| {
        let check = Check::of(12).racks(racks).cut(|a, b| port(1)(a, b) || port(2)(a, b));
        report(&check.rechecked(1, Kind::Unreachable).rechecked(2, Kind::Unreachable)).drain
    };
    assert_eq!(drained(&[5, 4, 3]), ["n1", "n2"]);
    assert_eq!(drained(&[4, 4, 4]), [""; 0]);
}

#[test]
fn a_port_is_spared_while_the_only_node_of_another_leaf_is_silent() {
    let drained = |racks: &[usize], silent: &[usize]| {
        let is_gone = |a, b| silent.contains(&a) || silent.contains(&b);
        let path = |a, b| if is_gone(a, b) { Untried } else { port(1).are(Cut)(a, b) };
        let cut = |a, b| port(1)(a, b) && !is_gone(a, b);
        let mut check = Check::of(10).racks(racks).sweep(path).silent_at(&[100, 1200], cut);
        for node in silent {
            check.record.hosts[HostId(node - 1)].contact = Contact::Lost("no answer".into());
        }
        report(&check.rechecked(1, Kind::Unreachable)).drain
    };
    assert_eq!(drained(&[4, 4, 2], &[9, 10]), ["n1"]);
    assert_eq!(drained(&[4, 5, 1], &[10]), [""; 0]);
}

#[test]
fn a_node_that_misses_the_controller_is_spared_while_others_miss_it_now_and_then() {
    let drained = |first_of_n2| {
        let mut check =
            Check::of(10).racks(&[3, 3, 3]).with_controller().sweep(everyone().are(Clear));
        for (node, at_ms) in (0..9).flat_map(|node| [100, 400, 1200].map(|at_ms| (node, at_ms))) {
            let state = match (node, at_ms) {
                (4, _) => PortState::Blocked,
                (1, 100) => first_of_n2,
                _ => PortState::Listening,
            };
            let path =
                TcpPath { to: Service::Slurmctld(HostId(9)), port: 6817, from: HostId(node) };
            check.record.tries.push(Try { path, state, at_ms });
        }
        report(&check.rechecked(5, Kind::TcpBlocked)).drain
    };
    assert_eq!(drained(PortState::Listening), ["n5"]);
    assert_eq!(drained(PortState::Blocked), [""; 0]);
}

#[test]
fn beside_a_silent_leaf_mate_a_dead_port_needs_two_sound_ones() {
    let drained = |racks: &[usize]| {
        let path = |a, b| if port(2)(a, b) { Untried } else { port(1).are(Cut)(a, b) };
        let silent = |a, b| port(1)(a, b) && !port(2)(a, b);
        let mut check = Check::of(12).racks(racks).sweep(path).silent_at(&[100, 1200], silent);
        check.record.hosts[HostId(1)].contact = Contact::Lost("no answer".into());
        report(&check.rechecked(1, Kind::Unreachable)).drain
    };
    assert_eq!(drained(&[4, 4, 4]), ["n1"]);
    assert_eq!(drained(&[3, 4, 5]), [""; 0]);
}

#[test]
fn a_leaf_mate_whose_address_or_carrier_has_changed_is_no_witness() {
    let drained = |change: fn(&mut Interface)| {
        let path = |a, b| if pair(1, 2)(a, b) { Untried } else { port(1).are(Cut)(a, b) };
        let check = Check::of(9).racks(&[2, 3, 4]).sweep(path).silent_at(&[100, 1200], port(1));
        report(&check.rechecked(1, Kind::Unreachable).read_again(50, 2, change)).drain
    };
    assert_eq!(drained(|_| {}), ["n1"]);
    assert_eq!(drained(|it| it.addresses = vec!["10.0.0.22/24".parse().unwrap()]), [""; 0]);
    assert_eq!(drained(|it| it.carrier_changes += 2), [""; 0]);
}

#[test]
fn a_lossy_port_is_spared_while_an_agent_is_heard_and_out_of_reach() {
    let mut check = [100, 1200]
        .into_iter()
        .fold(Check::three_racks().sweep(everyone().are(Clear)), |check, at| {
            check.batches(at, Deep, port(5).are(Lossy(20)))
        })
        .quiet(1200, 5)
        .rechecked(5, Kind::Loss);
    assert_eq!(report(&check).drain, ["n5"]);
    let heard = WitnessPing {
        witness: HostId(0),
        host_answered: true,
        agent_answered: true,
        link_asked: None,
        slurmd_tried: false,
        port_closed: false,
        at_ms: 0,
    };
    check.record.hosts.push(Host { peer_pings: vec![heard], ..Host::node("n10") });
    assert_eq!(report(&check).drain, [""; 0]);
}

#[test]
fn the_headline_of_a_pass_owns_up_to_a_silenced_fault() {
    let report = report(&silenced(dead_port(), Kind::Unreachable, "n5"));
    assert_eq!(report.verdict, Verdict::Pass);
    assert!(
        report.summary.starts_with("The only fault is a known one: n5 reaches none"),
        "{}",
        report.summary
    );
}

#[test]
fn the_headline_counts_the_faults_and_calls_no_network_fine_that_has_one() {
    use netcheck_core::model::testing::interface;
    let nics = |n| {
        vec![
            interface("eth0", &[&format!("10.0.0.{n}/24")]),
            interface("ib0", &[&format!("10.1.0.{n}/24")]),
        ]
    };
    let on = |net: NetId, mut check: Check| {
        check.record.samples.retain(|sample| sample.net == net);
        check
    };
    let racks = || Check::with(9, nics).racks(&[3, 3, 3]);
    let mut check = on(NetId(1), racks().cut(port(1)));
    check.record.samples.extend(on(NetId(0), racks().cut(uplink(&[4, 5, 6]))).record.samples);
    let report = report(&check);
    assert!(report.summary.ends_with("(the worst of 2 faults)"), "{}", report.summary);
    assert!(report.findings.iter().all(|it| !it.summary.contains("fine")), "{:?}", report.findings);
}

#[test]
fn a_silent_host_is_not_drained_on_the_word_of_one_peer() {
    let doubts_it = |witnesses: &[usize]| {
        let mut check =
            Check::three_racks().sweep(port(5).are(Untried)).rechecked(5, Kind::NodeDown);
        let ping = |witness: &usize| WitnessPing {
            witness: HostId(*witness),
            host_answered: false,
            agent_answered: false,
            link_asked: Some(true),
            slurmd_tried: true,
            port_closed: false,
            at_ms: 1100,
        };
        let host = &mut check.record.hosts[HostId(4)];
        host.was_sought = true;
        (host.contact, host.agent, host.peer_pings) =
            (Contact::Silent, None, witnesses.iter().map(ping).collect());
        check.record.networks = netcheck_core::networks::find(&check.record, &Default::default());
        let diagnosis = diagnose(&check.record);
        let mut rivals = diagnosis.causes.0.iter().flat_map(|cause| &cause.rivals);
        (rivals.any(|it| it.explanation == Explanation::StoppedAgent), decision(&check).is_ok())
    };
    assert_eq!(doubts_it(&[3]), (true, false));
    assert_eq!(doubts_it(&[3, 5, 0]), (false, true));
}

#[test]
fn a_slow_host_does_not_rule_out_its_network_for_slurm() {
    let two = |n| {
        vec![
            interface("eth0", &[&format!("10.0.0.{n}/24")]),
            interface("ib0", &[&format!("10.1.0.{n}/24")]),
        ]
    };
    let check = Check::with(9, two).racks(&[3, 3, 3]).sweep(everyone().are(Clear));
    let mut check = check.batches(100, Deep, uplink(&[4, 5, 6]).are(Lossy(10)));
    check.record.samples.retain(|it| it.net == NetId(0) || it.purpose != Deep);
    let diagnosis = diagnose(&check.record);
    let best = |kind| {
        let lossy = diagnosis.causes.0[0].clone();
        let other = Observed { kind, nets: vec![NetId(1)], ..lossy.observed.clone() }.into();
        slurm_network::best(&diagnosis.evidence, &[lossy, other])
    };
    assert_eq!([Kind::SlowHost, Kind::Mtu].map(best), [Some(NetId(1)), Some(NetId(0))]);
}

#[test]
fn a_dead_port_is_spared_until_most_of_its_leaf_and_every_other_leaf_are_asked() {
    let mut few_mates = dead_port();
    few_mates.record.switches[1].size = 5;
    let mut other_leaf = dead_port();
    other_leaf.record.unasked_leaves = 1;
    for (check, rival) in [(few_mates, Explanation::Leaf), (other_leaf, Explanation::OtherLeaf)] {
        assert_eq!(diagnose(&check.record).causes.0[0].rivals[0].explanation, rival);
        assert_eq!(
            (decision(&check), report(&check).avoid),
            (Err(Spared::CloseRival), vec!["n5".into()])
        );
    }
}

#[test]
fn a_host_that_slurm_does_not_know_is_not_listed_to_drain() {
    let mut check = dead_port();
    check.record.hosts[HostId(4)].is_foreign = true;
    assert_eq!(decision(&check), Err(Spared::NotASlurmNode));
}

#[test]
fn a_link_that_has_never_been_up_since_a_boot_is_spared() {
    let after = |uptime_ms, carrier_changes| {
        let mut check = dead_port();
        let agent = check.agent(5);
        agent.greeting.uptime_ms = Some(uptime_ms);
        (agent.inventory.interfaces[0].carrier, agent.inventory.interfaces[0].carrier_changes) =
            (false, carrier_changes);
        decision(&check).is_ok()
    };
    assert_eq!([after(20_000, 1), after(20_000, 3), after(900_000, 1)], [false, true, true]);
}

#[test]
fn avoiding_takes_the_shared_end_of_several_cut_pairs() {
    let check = Check::three_racks().cut(|a, b| pair(1, 4)(a, b) || pair(1, 7)(a, b));
    assert_eq!((report(&check).avoid, report(&check).drain), (vec!["n1".into()], vec![]));
}
