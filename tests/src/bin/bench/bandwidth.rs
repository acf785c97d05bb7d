//! The TCP bandwidth probe beside iperf3, on the same two nodes and with as many streams.

use netcheck_tests::lab::{ETH, Lab, wait_until};

use crate::row;

const RUNS: usize = 5;

pub fn compare() {
    let lab = Lab::builder().racks(1, 2).networks(&[ETH]).alone().start();
    lab.spawn("r1n2", &["iperf3", "--server"]);
    wait_until("iperf3 listens", || !lab.sh("r1n2", "ss -Hltn sport = :5201").is_empty());
    let own = || {
        lab.netcheck().args(&["--probes", "bandwidth"]).report().network(ETH)["bandwidth_mbit"]
            .as_f64()
    };
    let iperf3 = || {
        let said = lab.sh("r1n1", "iperf3 --client r1n2 --parallel 4 --time 2 --json");
        serde_json::from_str::<serde_json::Value>(&said).ok()?["end"]["sum_received"]
            ["bits_per_second"]
            .as_f64()
            .map(|bits| bits / 1e6)
    };
    for (shape, target, shares) in
        [(None, "90% or more", 0.9..f64::INFINITY), (Some(500), "within 5%", 0.95..1.05)]
    {
        for (node, mbit) in lab.nodes().into_iter().filter_map(|node| Some((node, shape?))) {
            lab.shape_port(node, ETH, mbit);
        }
        let runs: (Vec<f64>, Vec<f64>) =
            (0..RUNS).map(|_| own().zip(iperf3()).expect("both give a rate")).unzip();
        let [own, other] = [runs.0, runs.1].map(|mut rates| {
            rates.sort_by(f64::total_cmp);
            rates[RUNS / 2]
        });
        let link =
            shape.map_or("an unshaped link".into(), |mbit| format!("a link of {mbit} Mbit/s"));
        row(
            &format!("TCP on {link}"),
            &format!("{own:.0} Mbit/s, iperf3 {other:.0}"),
            target,
            shares.contains(&(own / other)),
        );
    }
}
