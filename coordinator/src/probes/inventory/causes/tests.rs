use crate::model::Purpose::{Deep, Reach};
use crate::model::testing::Path::{Clear, Cut, Lossy};
use crate::model::testing::{Check, Pairs, everyone, port};
use crate::model::{Kind, Verdict};
use crate::report::tests::{found, report};

fn silent_n5() -> Check {
    Check::three_racks().cut(port(5)).rechecked(5, Kind::Unreachable)
}

#[test]
fn a_short_carrier_drop_is_flapping_and_drains_nothing() {
    let check = Check::three_racks()
        .sweep(port(5).are(Cut))
        .silent_at(&[100], port(5))
        .read_again(450, 5, |it| it.carrier_changes += 2)
        .rechecked(5, Kind::Unreachable);
    assert_eq!(found(&check), ["warn flapping n5"]);
    assert_eq!(found(&check.trains(500, Reach, port(5).alone(Clear))), ["warn flapping n5"]);
}

#[test]
fn a_carrier_that_stays_down_drains() {
    let check = silent_n5().read_again(1200, 5, |it| (it.carrier, it.carrier_changes) = (false, 1));
    assert_eq!(found(&check), ["fail unreachable n5 (drain)"]);
}

#[test]
fn a_link_that_bounces_before_it_stays_down_still_fails() {
    let check = silent_n5().read_again(1200, 5, |it| (it.carrier, it.carrier_changes) = (false, 3));
    assert_eq!(report(&check).verdict, Verdict::Fail, "{:?}", found(&check));
}

#[test]
fn silence_after_a_change_of_address_drains_nothing() {
    let check =
        silent_n5().read_again(1200, 5, |it| it.addresses = vec!["10.0.0.55/24".parse().unwrap()]);
    assert_eq!(found(&check), ["warn config-drift n5"]);
}

#[test]
fn silence_with_an_unchanged_inventory_drains() {
    assert_eq!(found(&silent_n5().read_again(1200, 5, |_| {})), ["fail unreachable n5 (drain)"]);
}

#[test]
fn a_carrier_drop_does_not_hide_loss_that_goes_on_after_it() {
    let check = Check::three_racks()
        .sweep(everyone().are(Clear))
        .trains(100, Deep, port(5).are(Lossy(20)))
        .read_again(200, 5, |it| it.carrier_changes += 2)
        .trains(1200, Deep, port(5).alone(Lossy(20)));
    assert_eq!(report(&check).verdict, Verdict::Fail, "{:?}", found(&check));
}

#[test]
fn an_address_that_is_gone_fails_and_drains_nothing() {
    let check = silent_n5().read_again(1200, 5, |it| it.addresses.clear());
    assert_eq!(found(&check), ["fail config-drift n5"]);
}
