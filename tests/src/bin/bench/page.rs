//! How the time for a page grows with a cluster that has many faults.

use netcheck_report::{Report, html};
use netcheck_tests::sim::{Cluster, Fault, Place, Trial, What, World};

use crate::{median_seconds, row, timed};

pub fn growth() {
    let [small, large] = [1000, 10_000].map(seconds);
    let measured =
        format!("{small:.2} s at 1,000 nodes, {large:.2} s at 10,000: {:.1} times", large / small);
    row("The page, with 1% of the nodes faulty", &measured, "12 times", large <= 12.0 * small);
}

/// The time to diagnose the record of a cluster of this size, and draw its page.
fn seconds(nodes: usize) -> f64 {
    let kinds = [
        What::Unplugged,
        What::BlackHole,
        What::Loss { percent: 10, inbound: true, outbound: true },
    ];
    let faults = (50..nodes).step_by(100).zip(kinds.into_iter().cycle());
    let faults = faults.map(|(host, what)| Fault { what, place: Place::Host(host), net: Some(1) });
    let world = World { cluster: Cluster::plain(nodes, 2), faults: faults.collect() };
    let records = vec![Trial::of(world, 0).report.record; 3];
    let draw = |record| timed(|| html::render(&Report::new(record))).0;
    median_seconds(records.into_iter().map(draw).collect())
}
