//! How long an admin, or a job, waits for the verdict.

use std::time::Duration;

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, Lab, PKI, Report, finding, netcheck_bin};

use crate::{median_seconds, row, timed};

const RUNS: usize = 5;
const FPING: &str = "fping -q -c4 -i0 -p10 -t500 -f /run/lab/addresses";

fn lab_of(nodes: usize) -> Lab {
    let racks = (nodes / 16).max(2);
    Lab::builder().racks(racks, nodes / racks).start()
}

/// Times the whole default check from cold caches, with text output. It must exit with `status`.
fn check(lab: &Lab, status: i32) -> Duration {
    // The last run's ARP must have left the budget's window.
    std::thread::sleep(netcheck_proto::arp::WINDOW);
    lab.flush_neighbours();
    let (took, outcome) = timed(|| lab.netcheck().run());
    outcome.exits(status);
    took
}

/// The same check by the release in `NETCHECK_RELEASED`, with its own agents.
fn check_by_release(lab: &Lab) -> Duration {
    let binary =
        std::env::var("NETCHECK_RELEASED").expect("`make bench` names the release to compare with");
    let restart = |options: &AgentOptions| {
        lab.hosts().into_iter().for_each(|host| lab.restart_agent(host, options))
    };
    restart(&AgentOptions::default().binary(&binary));
    lab.flush_neighbours();
    let (took, outcome) = timed(|| lab.netcheck().binary(&binary).run());
    outcome.exits(0);
    restart(&AgentOptions::default());
    took
}

pub fn compare(nodes: usize) {
    let lab = lab_of(nodes);
    lab.start_sshd();
    let addresses = [ETH, IB].map(|net| {
        lab.nodes().iter().map(|node| format!("{}\n", lab.address(node, net))).collect::<String>()
    });
    lab.write("/run/lab/addresses", &addresses.concat());
    let baseline = |run: &dyn Fn() -> String| {
        lab.flush_neighbours();
        let (took, said) = timed(run);
        assert_eq!(
            said.matches("xmt/rcv").count(),
            2 * nodes * nodes,
            "fping did not run everywhere:\n{said:.2000}"
        );
        took
    };
    let through_clush =
        || lab.run(CTL, &["clush", "--nostdin", "-w", &lab.nodes().join(","), FPING]).stderr;
    // The tools take turns, so that a slow spell of the machine affects them all.
    let [mut own, mut released, mut clush, mut bare]: [Vec<_>; 4] = Default::default();
    for _ in 0..RUNS {
        released.push(check_by_release(&lab));
        own.push(check(&lab, 0));
        clush.push(baseline(&through_clush));
        bare.push(baseline(&|| lab.on_every_node(FPING)));
    }
    let [own, released, clush, bare] = [own, released, clush, bare].map(median_seconds);
    let measured = format!(
        "{own:.3} s; the last release {released:.3} s; clush with fping {clush:.2} s, {:.1} times \
         as long; bare fping {bare:.2} s",
        clush / own
    );
    row(
        &format!("Healthy check, {nodes} nodes"),
        &measured,
        "no slower than the release, and 4 times as fast as clush",
        own <= released && clush / own >= 4.0,
    );
}

pub fn faults() {
    let (lab, node) = (lab_of(64), "r2n5");
    let rtt_us = |report: &Report| {
        let measurements = &report.json["measurements"];
        let host = lab.nodes().iter().position(|name| *name == node);
        let samples = measurements["samples"].as_array().into_iter().flatten().filter(|it| {
            it["size"].is_null()
                && [&it["from"], &it["to"]]
                    .iter()
                    .any(|end| end.as_u64().map(|end| end as usize) == host)
        });
        let rtts = samples.flat_map(|it| it["rtt_us"].as_array().cloned().unwrap_or_default());
        1e6 * median_seconds(
            rtts.filter_map(|rtt| rtt.as_u64().map(Duration::from_micros)).collect(),
        )
    };
    let idle = rtt_us(lab.check().passes());
    let median = |status| median_seconds((0..RUNS).map(|_| check(&lab, status)).collect());
    let healthy = median(0);
    let verdict = |what: &str, kind: &str, most: f64| {
        lab.check().includes(&finding(kind).nodes(&[node])).drain(&[node]);
        let took = median(2);
        row(
            &format!("64 nodes, one {what}"),
            &format!("{took:.2} s, against {healthy:.2} s"),
            &format!("{most:.2} s"),
            took <= most,
        );
    };
    lab.unplug(node, IB);
    verdict("unplugged from the second network", "unreachable", 3.0);
    lab.unplug(node, ETH);
    verdict("dead", "node-down", healthy + 1.0);
    lab.replug(node, IB);
    verdict("unplugged from the network of its name", "unreachable", 3.0);
    lab.replug(node, ETH);
    lab.flush_neighbours();

    lab.agent(node).starve(Duration::from_millis(150));
    let starved = rtt_us(lab.check().includes(&finding("slow-host").nodes(&[node])));
    row(
        "Median round trip on a starved host",
        &format!("{starved:.0} µs, against {idle:.0} µs idle"),
        "within 500 µs",
        (starved - idle).abs() <= 500.0,
    );

    lab.agent(node).kill();
    let status = lab.netcheck().run().status.expect("the check exits");
    lab.check().includes(&finding("agent-down").nodes(&[node]));
    let took = median(status);
    row(
        "64 nodes, one without an agent",
        &format!("{took:.2} s, {:.2} times the healthy check", took / healthy),
        "1.5 times",
        took <= 1.5 * healthy,
    );
}

pub fn prolog() {
    let lab = lab_of(16);
    let run = |nodes: &str| {
        let prolog =
            format!("{} prolog --pki {PKI}/operator --history /run/lab/history", netcheck_bin());
        let script = format!(
            "export SLURM_JOB_ID=1 SLURM_JOB_NODELIST='{nodes}'; for _ in $(seq 20); do {prolog} \
             2>&1; done"
        );
        let (took, said) = timed(|| lab.sh(CTL, &script));
        assert!(
            said.lines().all(|line| line.contains("one node") || line.contains(": pass in")),
            "{said}"
        );
        took.as_secs_f64() * 1e3 / 20.0
    };
    let (one, eight) = (run("r1n1"), run("r[1-2]n[1-4]"));
    row(
        "Prolog",
        &format!("{one:.1} ms for one node, {eight:.0} ms for eight"),
        "20 ms for one",
        one < 20.0,
    );
}
