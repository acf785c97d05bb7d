use netcheck_core::model::Purpose::{Control, Deep, FullSize, FullSizeAgain, Reach, Timing};
use netcheck_core::model::testing::Path::{Clear, Cut, LosesOne, Lossy, Slow};
use netcheck_core::model::testing::{Check, Pairs, Path, everyone, interface, pair, port, uplink};
use netcheck_core::model::{Kind, Verdict};

use crate::PartKind;
use crate::tests::{found, report};

const R2: &[usize] = &[4, 5, 6];

#[test]
fn an_uplink_that_was_down_for_150_ms_is_flapping() {
    let check = Check::three_racks()
        .sweep(uplink(R2).are(Cut))
        .batches(160, Reach, uplink(R2).alone(Clear))
        .batches(200, Deep, uplink(R2).alone(Clear));
    assert_eq!(found(&check), ["warn flapping r2"]);
}

#[test]
fn loss_that_the_table_shows_is_no_pass_even_if_no_retest_placed_it() {
    let check = Check::three_racks().sweep(uplink(R2).are(Cut)).batches(
        160,
        Reach,
        uplink(R2).alone(Clear),
    );
    assert_eq!(report(&check).networks[0].loss_percent, 50.0);
    assert_eq!(found(&check), ["warn flapping"]);
}

#[test]
fn an_uplink_that_stays_down_fails_and_drains_nobody() {
    assert_eq!(found(&Check::three_racks().cut(uplink(R2))), ["fail unreachable r2"]);
}

fn dual_stack() -> Check {
    let addresses = |n| [format!("10.0.0.{n}/24"), format!("fd00::{n}/64")];
    let check = Check::with(7, |n| {
        let [v4, v6] = addresses(n);
        vec![interface("eth0", &[&v4, &v6])]
    });
    assert_eq!(check.record.networks.len(), 2);
    check.racks(&[3, 3, 1])
}

#[test]
fn two_networks_on_one_cable_do_not_tell_a_lone_node_from_its_uplink() {
    let check = dual_stack().cut(port(7)).rechecked(7, Kind::Unreachable);
    assert_eq!(found(&check), ["fail unreachable n7"]);
    let candidates = &report(&check).findings[0].candidates;
    assert!(candidates.iter().any(|it| it.part == PartKind::Uplink && it.switches == ["r3"]));
}

#[test]
fn a_dual_stack_node_that_its_rack_cannot_reach_is_one_finding_and_drained() {
    let check = dual_stack().cut(port(5)).rechecked(5, Kind::Unreachable);
    assert_eq!(found(&check), ["fail unreachable n5 (drain)"]);
}

#[test]
fn of_two_racks_with_no_witness_both_uplinks_are_named() {
    let check = Check::of(6).racks(&[3, 3]).cut(uplink(R2));
    assert_eq!(found(&check), ["fail unreachable r1 r2"]);
}

#[test]
fn of_two_racks_the_controller_shows_which_is_cut_off() {
    for (nodes, expected) in [(&[1, 2, 3][..], "fail unreachable r1"), (R2, "fail unreachable r2")]
    {
        let check = Check::of(7).with_controller().racks(&[3, 3]).cut(uplink(nodes));
        assert_eq!(found(&check), [expected]);
        assert_eq!(report(&check).findings[0].nodes.len(), 3);
    }
}

/// Deep tests of n5's pairs, in as many rounds, and of all others once.
fn lossy_port(percent: usize, rounds: u32) -> Check {
    let check = Check::three_racks()
        .sweep(everyone().are(Clear))
        .batches(100, Deep, port(5).are(Lossy(percent)))
        .rechecked(5, Kind::Loss);
    (1..rounds).fold(check, |check, round| {
        check.batches(100 + 1100 * round, Deep, port(5).alone(Lossy(percent)))
    })
}

#[test]
fn two_percent_loss_warns_and_never_fails_however_few_the_probes() {
    for rounds in [1, 2, 4, 16] {
        assert_eq!(found(&lossy_port(2, rounds)), ["warn loss n5"], "{rounds} rounds");
    }
}

#[test]
fn eight_percent_loss_that_lasts_drains() {
    assert_eq!(found(&lossy_port(8, 2).quiet(1200, 5)), ["fail loss n5 (drain)"]);
    assert_eq!(found(&lossy_port(8, 2)), ["fail loss n5"], "the port may be full");
}

#[test]
fn one_lucky_witness_does_not_clear_a_lossy_node() {
    for lucky in [1, 4] {
        let unlucky = move |a, b| port(5)(a, b) && !pair(5, lucky)(a, b);
        let check = Check::three_racks().sweep(everyone().are(Clear)).batches(
            100,
            Deep,
            unlucky.are(Lossy(2)),
        );
        assert_eq!(found(&check), ["warn loss n5"], "n{lucky} lost nothing");
    }
}

#[test]
fn a_slow_pair_does_not_hide_loss_on_another() {
    let check = Check::three_racks()
        .sweep(pair(1, 4).are(Slow))
        .batches(100, Timing, pair(1, 4).alone(Slow))
        .batches(200, Deep, pair(2, 7).alone(Lossy(10)));
    assert_eq!(found(&check), ["fail loss n2-n7", "warn latency n1-n4"]);
}

#[test]
fn loss_on_the_slow_pair_itself_is_the_same_finding() {
    let check = Check::three_racks().sweep(pair(1, 4).are(Slow)).batches(
        100,
        Timing,
        pair(1, 4).alone(Slow),
    );
    let mut check = check.batches(200, Deep, pair(1, 4).alone(Lossy(10)));
    check.record.samples.last_mut().unwrap().rtt_us.fill(20_000);
    assert_eq!(found(&check), ["fail latency n1-n4"]);
}

#[test]
fn scattered_single_losses_on_a_large_network_raise_nothing() {
    let scattered = |a: usize, b: usize| (a * 131 + b * 37).is_multiple_of(401);
    let either_way = move |a, b| scattered(a, b) || scattered(b, a);
    let check = Check::of(120).racks(&[12; 10]).sweep(scattered.are(LosesOne));
    assert!(report(&check).networks[0].probes_lost > 20);
    // At the background rate, one deep test in 13 loses a probe.
    let again = |a: usize, b: usize| match either_way(a, b) {
        true if (a + b).is_multiple_of(13) => LosesOne,
        true => Clear,
        false => Path::Untried,
    };
    let retested = check.clone().batches(100, Deep, again);
    assert!(retested.record.samples.iter().any(|it| it.purpose == Deep && it.lost.len() == 1));
    for check in [check, retested] {
        assert_eq!((found(&check), report(&check).verdict), (vec![], Verdict::Pass));
    }
}

/// n5's full-size probes are lost, and the small ones beside them meet `control`.
fn full_size_lost(control: Path) -> Check {
    let check =
        Check::three_racks().sweep(everyone().are(Clear)).batches(20, FullSize, port(5).are(Cut));
    [100, 1200].into_iter().fold(check.rechecked(5, Kind::Mtu), |check, at_ms| {
        check.batches(at_ms, FullSizeAgain, port(5).alone(Cut)).batches(
            at_ms,
            Control,
            port(5).alone(control),
        )
    })
}

#[test]
fn a_cable_pulled_after_the_sweep_is_no_mtu() {
    let check = full_size_lost(Cut);
    assert!(report(&check).findings.iter().all(|it| it.kind != Kind::Mtu));
    let check = check.silent_at(&[1300, 2400], port(5)).rechecked(5, Kind::Unreachable);
    assert_eq!(found(&check), ["fail unreachable n5 (drain)"]);
}

#[test]
fn full_size_probes_lost_beside_small_ones_that_pass_are_an_mtu() {
    assert_eq!(found(&full_size_lost(Clear)), ["fail mtu n5"], "a full queue could do the same");
    assert_eq!(found(&full_size_lost(Clear).quiet(100, 5)), ["fail mtu n5 (drain)"]);
}

#[test]
fn a_pair_that_was_tested_in_a_pause_does_not_split_a_lossy_uplink() {
    let lossy = |a, b| uplink(R2)(a, b) && !pair(1, 4)(a, b) && !pair(4, 8)(a, b);
    let check =
        Check::three_racks().sweep(everyone().are(Clear)).batches(100, Deep, lossy.are(Lossy(20)));
    assert_eq!(found(&check), ["fail loss r2"]);
}

#[test]
fn a_pair_that_stays_silent_beside_plain_traffic_is_no_part_of_a_dropout() {
    let back = |a, b| uplink(R2)(a, b) && !pair(1, 4)(a, b);
    let check = Check::three_racks()
        .sweep(uplink(R2).are(Cut))
        .batches(160, Reach, back.alone(Clear))
        .batches(200, Deep, back.alone(Clear))
        .silent_at(&[300, 1400], pair(1, 4));
    assert_eq!(found(&check), ["warn flapping r2"]);
    let beside = |check: Check, at| check.batches(at, Control, pair(1, 5).alone(Clear));
    let check = [300, 1400].into_iter().fold(check, beside);
    assert_eq!(found(&check), ["fail unreachable n1-n4", "warn flapping r2"]);
}

#[test]
fn full_size_probes_that_meet_a_filtered_port_are_no_mtu() {
    let inward = |_, to| to == 5;
    let check = Check::three_racks().sweep(inward.are(Cut));
    let check = [100, 1200].into_iter().fold(check, |check, at_ms| {
        check.batches(at_ms, FullSizeAgain, inward.alone(Cut)).batches(
            at_ms,
            Control,
            (|from, _| from == 5).alone(Clear),
        )
    });
    assert!(report(&check).findings.iter().all(|it| it.kind != Kind::Mtu), "{:?}", found(&check));
}
