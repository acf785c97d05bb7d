use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::localise;
use crate::infer::blame::{Blame, Observation, Span};
use crate::infer::evidence::Evidence;
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::testing::{Check, Pairs, pair, port, uplink};
use crate::model::thresholds::{CANDIDATE_MARGIN, DRAIN_MARGIN};
use crate::model::{HostId, NetId, SwitchId};

/// Localises with all pairs tried and `cut` silent.
/// Nodes count from 1 and hosts from 0, so n5 is `Port(4)`.
fn blames(check: &Check, cut: impl Pairs) -> Vec<Blame> {
    let hosts = check.record.hosts.len();
    let pairs = (0..hosts).flat_map(|a| (a + 1..hosts).map(move |b| (a, b)));
    let observations: Vec<_> = pairs
        .map(|(a, b)| Observation::of((HostId(a), HostId(b)), cut(a + 1, b + 1), Span::default()))
        .collect();
    localise(&Evidence::new(&check.record).fabrics[NetId(0)], Symptom::NoEcho, &observations)
}

fn parts(check: &Check, cut: impl Pairs) -> Vec<Part> {
    blames(check, cut).into_iter().map(|blame| blame.part).collect()
}

fn switch(check: &Check, name: &str) -> SwitchId {
    let evidence = Evidence::new(&check.record);
    evidence.fabrics[NetId(0)].layout.switches.position(|it| it.name == name).unwrap()
}

#[test]
fn nothing_is_blamed_where_nothing_fails() {
    assert_eq!(parts(&Check::three_racks(), |_, _| false), []);
}

#[test]
fn silence_that_follows_a_node_is_its_port_by_a_margin_that_drains() {
    let [blame] = &blames(&Check::three_racks(), port(5))[..] else { panic!("not one blame") };
    assert_eq!(
        (&blame.part, blame.pairs.len(), blame.passing_pairs),
        (&Part::Port(HostId(4)), 8, 0)
    );
    assert!(blame.margin() >= DRAIN_MARGIN, "{:?}", blame.rivals);
}

#[test]
fn a_rack_that_works_within_itself_has_lost_its_uplink() {
    let check = Check::three_racks();
    assert_eq!(parts(&check, uplink(&[4, 5, 6])), [Part::Uplink(switch(&check, "r2"))]);
}

#[test]
fn a_rack_that_fails_within_itself_too_has_lost_its_switch() {
    let (check, cut) = (Check::three_racks(), |a, b| (4..=6).contains(&a) || (4..=6).contains(&b));
    assert_eq!(parts(&check, cut), [Part::Switch(switch(&check, "r2"))]);
}

#[test]
fn without_a_topology_an_island_is_behind_a_hidden_uplink() {
    assert_eq!(
        parts(&Check::of(9), uplink(&[2, 5, 7])),
        [Part::HiddenUplink([1, 4, 6].map(HostId).into())]
    );
}

#[test]
fn without_a_topology_a_port_keeps_an_uplink_as_a_candidate() {
    let blame = &blames(&Check::of(9), port(5))[0];
    assert_eq!(blame.part, Part::Port(HostId(4)));
    assert_eq!(blame.rivals[0].part(), Some(&Part::HiddenUplink([4].map(HostId).into())));
    assert!(blame.margin() < CANDIDATE_MARGIN);
}

#[test]
fn one_witness_names_only_the_pair() {
    for check in [Check::of(2), Check::three_racks()] {
        assert_eq!(parts(&check, pair(1, 2)), [Part::Pairs([(HostId(0), HostId(1))].into())]);
    }
}

#[test]
fn a_port_and_an_uplink_at_once_are_both_named() {
    let check = Check::of(12).racks(&[3; 4]);
    let cut = |a, b| port(1)(a, b) || uplink(&[4, 5, 6])(a, b);
    assert_eq!(parts(&check, cut), [Part::Port(HostId(0)), Part::Uplink(switch(&check, "r2"))]);
}

#[test]
fn a_node_under_the_wrong_leaf_is_not_blamed_for_its_true_leafs_uplink() {
    let check = Check::of(12).racks(&[4; 3]);
    assert_eq!(
        parts(&check, uplink(&[1, 5, 6, 7, 8])),
        [Part::HiddenUplink([0, 4, 5, 6, 7].map(HostId).into())]
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_planted_port_or_uplink_is_recovered(
        sizes in prop::collection::vec(2..6usize, 3..6),
        choice: prop::sample::Index,
    ) {
        let nodes = sizes.iter().sum();
        let check = Check::of(nodes).racks(&sizes);
        let host = choice.index(nodes);
        prop_assert_eq!(parts(&check, port(host + 1)), [Part::Port(HostId(host))]);

        let leaf = &check.record.switches[choice.index(sizes.len())];
        let members: Vec<usize> = leaf.members.iter().map(|host| host.0 + 1).collect();
        prop_assert_eq!(
            parts(&check, uplink(&members)),
            [Part::Uplink(switch(&check, &leaf.name))]
        );
    }
}

#[test]
fn many_dead_ports_beside_a_cut_rack_are_each_named_and_weighed_against_one_uplink_for_all() {
    let (check, rack): (_, Vec<usize>) = (Check::of(120).racks(&[10; 12]), (111..=120).collect());
    let is_dead = |node: usize| node % 10 == 5 && node < 111;
    let blames = blames(&check, |a, b| is_dead(a) || is_dead(b) || uplink(&rack)(a, b));
    let ports = (0..11).map(|leaf| Part::Port(HostId(10 * leaf + 4)));
    let expected: Vec<_> = ports.chain([Part::Uplink(switch(&check, "r12"))]).collect();
    assert_eq!(blames.iter().map(|it| it.part.clone()).collect::<Vec<_>>(), expected);
    let all = (0..120).filter(|host| is_dead(host + 1) || rack.contains(&(host + 1)));
    let wide = Part::HiddenUplink(all.map(HostId).collect());
    for blame in &blames {
        assert!(blame.rivals.iter().any(|it| it.part() == Some(&wide)), "{:?}", blame.part);
        assert!(blame.margin() >= DRAIN_MARGIN, "{:?}", blame.part);
    }
}
