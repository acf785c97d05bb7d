use netcheck_core::model::Purpose::Control;
use netcheck_core::model::testing::Path::{Clear, Cut};
use netcheck_core::model::testing::{Check, Pairs, Path, everyone, port, uplink};
use netcheck_core::model::{HostId, Kind};

use crate::tests::{found, report};

/// After a clean sweep `blocked` connections time out, and the probes round each
/// retest meet `control`.
fn timed_out(blocked: impl Pairs, control: Path) -> Check {
    let check = Check::three_racks().sweep(everyone().are(Clear)).messages(100, blocked);
    [300, 1400].into_iter().fold(check.rechecked(5, Kind::TcpBlocked), |check, at_ms| {
        check.batches(at_ms - 10, Control, port(5).alone(control)).messages(at_ms, blocked).batches(
            at_ms + 90,
            Control,
            port(5).alone(control),
        )
    })
}

#[test]
fn connections_that_fail_while_probes_pass_are_a_firewall() {
    assert_eq!(found(&timed_out(|_, to| to == 5, Clear)), ["fail tcp-blocked n5 (drain)"]);
}

#[test]
fn a_cable_pulled_after_the_sweep_is_no_firewall() {
    let check = timed_out(port(5), Cut);
    assert!(report(&check).findings.iter().all(|it| it.kind != Kind::TcpBlocked));
    let check = check.silent_at(&[1500, 2600], port(5)).rechecked(5, Kind::Unreachable);
    assert_eq!(found(&check), ["fail unreachable n5 (drain)"]);
}

#[test]
fn an_address_that_changed_is_no_firewall() {
    let check = timed_out(|_, to| to == 5, Clear)
        .read_again(1500, 5, |it| it.addresses = vec!["10.0.0.55/24".parse().unwrap()]);
    assert_eq!(found(&check), ["warn config-drift n5"]);
}

#[test]
fn connections_that_time_out_once_and_then_work_are_flapping() {
    let check = Check::three_racks()
        .sweep(everyone().are(Clear))
        .messages(100, uplink(&[4, 5, 6]))
        .messages(300, |_, _| false);
    assert_eq!(found(&check), ["warn flapping r2"]);
}

#[test]
fn slow_exchanges_are_excused_only_where_the_agent_was_late_for_other_checks() {
    let is_named = |dwell_us| {
        let check = Check::three_racks().sweep(everyone().are(Clear));
        let mut check = check.messages(100, |_, _| false).messages(300, |_, _| false);
        for message in check.record.messages.iter_mut().filter(|it| it.to == HostId(4)) {
            message.result.total_us = 8_000_000;
        }
        for sample in check.record.samples.iter_mut().filter(|it| it.to == HostId(4)) {
            (sample.crowded, sample.dwell_us.max_us) = (true, dwell_us);
        }
        report(&check).findings.iter().any(|it| it.kind == Kind::MessageTimeout)
    };
    assert_eq!([100, 900_000].map(is_named), [true, false]);
}
