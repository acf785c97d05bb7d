use netcheck_core::model::Kind;
use netcheck_core::model::testing::Path::Clear;
use netcheck_core::model::testing::{Check, Pairs, everyone, pair, port};
use netcheck_proto::inventory::{Conntrack, NeighbourTable};
use serde_json::{Value, json};

use super::diff::Diff;
use super::explain::Explained;
use super::{Finding, Report};
use crate::timeline::{Change, Timeline};

pub fn report(check: &Check) -> Report {
    check.record.check().unwrap();
    Report::new(check.record.clone())
}

/// Each finding in brief, as in "fail loss n5 (drain)", "warn flapping r2" or "fail loss n2-n7".
pub fn found(check: &Check) -> Vec<String> {
    let brief = |it: &Finding| {
        let mut words = vec![it.severity.to_string(), it.kind.to_string()];
        words.extend_from_slice(if it.switches.is_empty() { &it.nodes } else { &it.switches });
        words.extend(it.pairs.iter().map(|pair| pair.join("-")));
        words.extend(it.drain.then(|| "(drain)".into()));
        words.join(" ")
    };
    report(check).findings.iter().map(brief).collect()
}

fn healthy() -> Check {
    Check::three_racks().sweep(everyone().are(Clear))
}

fn dead_port() -> Check {
    Check::three_racks().cut(port(5)).rechecked(5, Kind::Unreachable)
}

#[test]
fn the_visible_loss_is_that_of_the_port_with_the_fewest_probes() {
    let visible = |check: &Check| report(check).networks[0].visible_loss_percent;
    // 128 probes all survive 2.5% loss once in 25 times; for 16 probes that is 18.3% loss.
    assert_eq!(visible(&healthy()), Some(2.5));
    let thinly = |a, b| !port(9)(a, b) || pair(8, 9)(a, b);
    assert_eq!(visible(&Check::three_racks().sweep(thinly.alone(Clear))), Some(18.3));
    assert_eq!(visible(&Check::three_racks()), None);
}

/// How many findings came and went by `diff`, and what `watch` says.
fn changes(before: &Check, after: &Check) -> ([usize; 2], Vec<Change>) {
    let (before, after) = (report(before), report(after));
    assert_eq!((before.findings.len(), after.findings.len()), (1, 1));
    let diff = Diff::new(&before, &after).json().unwrap();
    let mut timeline = Timeline::default();
    timeline.add(&before);
    (
        ["appeared", "cleared"].map(|key| diff[key].as_array().unwrap().len()),
        timeline.add(&after).changes.into_iter().map(|(change, _)| change).collect(),
    )
}

#[test]
fn one_cut_pair_in_place_of_another_is_a_change() {
    let cut = |a, b| Check::three_racks().cut(pair(a, b));
    assert_eq!(changes(&cut(1, 4), &cut(2, 7)), ([1, 1], vec![Change::Cleared, Change::Appeared]));
    assert_eq!(changes(&cut(1, 4), &cut(1, 4)), ([0, 0], vec![]));
}

#[test]
fn a_full_neighbour_table_in_place_of_conntrack_is_a_change_but_a_new_count_is_none() {
    let conntrack = |entries| {
        let mut check = healthy();
        check.agent(5).inventory.conntrack = Some(Conntrack { entries, max: 1000 });
        check
    };
    let mut neighbours = healthy();
    neighbours.agent(5).inventory.neighbours_v4 =
        Some(NeighbourTable { entries: 1000, gc_thresh2: 512, gc_thresh3: 1024 });
    assert_eq!(
        changes(&conntrack(950), &neighbours),
        ([1, 1], vec![Change::Cleared, Change::Appeared])
    );
    assert_eq!(changes(&conntrack(950), &conntrack(990)), ([0, 0], vec![]));
}

fn explained(check: &Check, node: &str) -> (Value, String) {
    let report = report(check);
    let explained = Explained::new(&report, node).unwrap();
    (serde_json::to_value(&explained).unwrap(), explained.text(Some(400)))
}

#[test]
fn a_drain_is_explained_by_its_witnesses_and_the_rivals_ruled_out() {
    let (json, text) = explained(&dead_port(), "n5");
    let reasons = &json["findings"][0];
    assert_eq!((&json["drain"], &reasons["spared"]), (&json!(true), &Value::Null));
    assert_eq!(reasons["witnesses"], json!(["n1", "n2", "n3", "n4", "n6", "n7", "n8", "n9"]));
    assert_eq!((&reasons["failing_pairs"], &reasons["seen_ms"]), (&json!(8), &json!(1100)));
    assert!(text.contains("Ruled out: ") && !text.contains("Not ruled out"), "{text}");
}

#[test]
fn a_spared_node_is_explained_by_the_rival_that_is_left() {
    let check = Check::of(7).racks(&[3, 3, 1]).cut(port(7)).rechecked(7, Kind::Unreachable);
    let (json, text) = explained(&check, "n7");
    assert_eq!(json["drain"], false);
    assert_eq!(json["findings"][0]["spared"], "close-rival");
    let summary = json["summary"].as_str().unwrap();
    assert!(summary.contains("not to be drained") && summary.contains("leaf"), "{summary}");
    assert!(text.contains("Not ruled out: "), "{text}");
}

#[test]
fn a_witness_is_explained_as_not_blamed_with_its_counts() {
    let (json, _) = explained(&dead_port(), "n1");
    assert_eq!(json["summary"], "n1 is not blamed: no finding lies in it");
    assert_eq!(json["findings"], json!([]));
    let traffic = &json["networks"][0];
    assert_eq!((&traffic["peers_answering"], &traffic["peers_tried"]), (&json!(7), &json!(8)));
}

#[test]
fn an_unknown_name_is_refused_with_the_nodes_that_were_checked() {
    let error = Explained::new(&report(&healthy()), "gpu1").err().unwrap().to_string();
    assert_eq!(error, "gpu1 is not in this report, which checked n[1-9]");
}
