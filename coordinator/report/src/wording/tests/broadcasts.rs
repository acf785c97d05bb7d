use netcheck_core::model::testing::Path::Clear;
use netcheck_core::model::testing::{Check, Pairs, everyone};
use netcheck_core::model::{Burst, HostId, Sample};

use crate::tests::found;

/// From n1 to its eight peers, of which the first `answered` answer.
fn burst(answered: usize) -> Burst {
    let (targets, missed) = ((1..9).map(HostId).collect(), (answered..8).collect());
    Burst { arp: true, targets, missed, ..Default::default() }
}

fn found_after(bursts: impl Into<Vec<Burst>>) -> Vec<String> {
    let mut check = Check::three_racks().sweep(everyone().are(Clear));
    check.record.bursts = bursts.into();
    found(&check)
}

#[test]
fn a_burst_that_met_a_flapping_uplink_is_no_storm_control() {
    assert_eq!(found_after([Burst { void: true, ..burst(2) }]), [""; 0]);
    assert_eq!(found_after([burst(2), burst(8)]), [""; 0]);
}

#[test]
fn a_burst_that_is_cut_each_time_is_storm_control() {
    assert_eq!(found_after([burst(2), burst(2)]), ["fail storm-control n1"]);
}

#[test]
fn a_limit_that_arp_has_used_up_is_no_network_without_broadcasts() {
    let found_with = |is_late: fn(&&Sample) -> bool| {
        let mut check = Check::three_racks().sweep(everyone().are(Clear));
        let firsts = check.record.samples.iter().filter(is_late);
        let late: Vec<_> =
            firsts.map(|it| Sample { rtt_us: vec![1_020_000], ..it.clone() }).collect();
        check.record.samples.splice(..0, late);
        check.record.bursts = vec![Burst { arp: false, none_arrived: true, ..burst(0) }; 2];
        found(&check)
    };
    assert!(
        found_with(|it| it.from == HostId(4) || it.to == HostId(4))[0]
            .starts_with("info storm-control")
    );
    assert_eq!(found_with(|it| it.from.0.abs_diff(it.to.0) == 1), ["fail storm-control n1"]);
}
