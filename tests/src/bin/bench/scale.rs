//! The largest runs, all with 1,024 files and socket buffers of 208 KiB.

use netcheck_tests::lab::{
    AgentOptions, CTL, ETH, IB, Lab, PKI, Report, finding, netcheck_bin, wait_until,
};
use netcheck_tests::sim::{Cluster, World, stand_ins};
use std::time::{Duration, Instant};

use crate::footprint::mebibytes;
use crate::{row, timed};

/// The seconds between a watch's checks.
const INTERVAL: u64 = 45;

pub fn all_pairs() {
    let lab = Lab::builder().racks(8, 31).without_agents().start();
    let limits = lab.stock_limits();
    lab.issue_identities();
    lab.start_agents(&lab.hosts(), &AgentOptions::default().wrapper(&limits));
    let check = lab.netcheck().args(&["--format", "json"]).argv();
    let (took, outcome) = timed(|| {
        lab.run(
            CTL,
            &limits.into_iter().chain(check.iter().map(String::as_str)).collect::<Vec<_>>(),
        )
    });
    let report = Report::new(&outcome);
    let is_whole = [ETH, IB].iter().all(|net| report.network(*net)["pairs_probed"] == 248 * 247);
    let measured = format!(
        "{} in {:.1} s, {}",
        report.json["verdict"],
        took.as_secs_f64(),
        if is_whole { "all pairs" } else { "not all pairs" }
    );
    row(
        "248 real agents",
        &measured,
        "all pairs pass in 10 s",
        is_whole && outcome.status == Some(0) && took.as_secs_f64() <= 10.0,
    );
    report.notes().iter().for_each(|note| println!("       {note}"));
    let peak =
        lab.nodes().iter().map(|node| mebibytes(&lab.agent(node), "VmHWM")).fold(0.0, f64::max);
    row(
        "Agent, the highest peak of the 248",
        &format!("{peak:.1} MiB resident"),
        "12 MiB",
        peak <= 12.0,
    );
}

pub fn stand_ins() {
    let [(small_cpu, small_memory, _), (cpu, memory, [quiet, round])] = [1000, 10_000].map(cost);
    row(
        "10,000 nodes, sampled",
        &format!("{cpu:.1} s of CPU, {memory:.0} MiB"),
        "8 s, 300 MiB",
        cpu <= 8.0 && memory <= 300.0,
    );
    row(
        "10,000 nodes, a later check of a watch",
        &format!("{round:.1} s of CPU"),
        "3 s",
        round <= 3.0,
    );
    row(
        "10,000 nodes, a watch between checks",
        &format!("{quiet:.1}% of a core"),
        "10%",
        quiet <= 10.0,
    );
    let growth = [cpu / small_cpu, memory / small_memory];
    row(
        "From 1,000 to 10,000 nodes",
        &format!("{:.1} times the CPU, {:.1} times the memory", growth[0], growth[1]),
        "12 times",
        growth.iter().all(|times| *times <= 12.0),
    );
}

/// The coordinator's CPU seconds and peak MiB, for a check that must find both faults, and what a
/// watch takes: per cent of a core between checks, and CPU seconds for a later check.
fn cost(nodes: usize) -> (f64, f64, [f64; 2]) {
    let lab = Lab::builder().racks(1, 1).without_agents().start();
    let (world, netcheck) = (World::with_bad_node_and_leaf(nodes), netcheck_bin());
    let [slurm_conf, topology] = world.slurm_files();
    lab.write("/run/lab/slurm/slurm.conf", &slurm_conf);
    lab.write("/run/lab/slurm/topology.conf", &topology);
    lab.issue_identities();
    lab.sh(
        CTL,
        &format!(
            "ip route add local 10.0.0.0/8 dev lo; {netcheck} pki issue --dir {PKI} --shared \
             stand-ins"
        ),
    );
    let own = std::env::current_exe().expect("this executable has a path");
    let agents = lab.spawn(CTL, &[&own.display().to_string(), "--stand-in", &nodes.to_string()]);
    wait_until("the stand-ins listen", || agents.log().contains("ready"));

    let (limits, last) = (lab.stock_limits().join(" "), world.cluster.name(nodes - 1));
    let check =
        format!("{netcheck} --nodes n[00000-{}] --pki {PKI}/operator --format json", &last[1..]);
    let command =
        format!("time --quiet --output=/run/lab/cost --format=%U,%S,%M,%e {limits} {check}");
    let report = Report::new(&lab.run(CTL, &command.split(' ').collect::<Vec<_>>()));
    let (node, leaf) =
        (world.cluster.name(nodes / 3), Cluster::leaf_name(world.cluster.leaves() - 2));
    let members: Vec<String> = world
        .cluster
        .members(world.cluster.leaves() - 2)
        .map(|host| world.cluster.name(host))
        .collect();
    let cut = finding("unreachable")
        .switches(&[&leaf])
        .nodes(&members.iter().map(String::as_str).collect::<Vec<_>>());
    report.findings(&[finding("loss").nodes(&[&node]), cut]).drain(&[&node]);
    let used: Vec<f64> = lab
        .read("/run/lab/cost")
        .trim()
        .split(',')
        .filter_map(|figure| figure.parse().ok())
        .collect();
    let [user, system, kibibytes, wall] = used[..] else { panic!("time printed {used:?}") };
    println!(
        "       {nodes} nodes: both faults found in {wall:.1} s, with {:.2} s of CPU and {:.0} MiB",
        user + system,
        kibibytes / 1024.0
    );
    let watch = check.replacen(
        " --nodes",
        &format!(" watch --interval {INTERVAL}s --history /run/lab/history --nodes"),
        1,
    );
    let (watch, began) = (
        lab.spawn(CTL, &format!("{limits} {watch}").split(' ').collect::<Vec<_>>()),
        Instant::now(),
    );
    let [rested, due, checked] = [INTERVAL - 15, INTERVAL - 1, INTERVAL + 15].map(|second| {
        std::thread::sleep(Duration::from_secs(second).saturating_sub(began.elapsed()));
        let stat = lab.read(&format!("/proc/{}/stat", watch.pid()));
        stat.split(' ').skip(13).take(2).filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>()
            / 100.0
    });
    watch.signal("INT");
    watch.wait();
    assert!(watch.log().contains(r#""checks":2"#), "{:.2000}", watch.log());
    let quiet = (due - rested) / 14.0;
    (user + system, kibibytes / 1024.0, [100.0 * quiet, checked - due - 16.0 * quiet])
}

pub fn stand_in(nodes: usize) {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime starts");
    let identity = format!("{PKI}/nodes/stand-ins");
    let served = runtime.block_on(stand_ins::serve(
        World::with_bad_node_and_leaf(nodes),
        identity.as_ref(),
        || println!("ready"),
    ));
    served.expect("the stand-ins start");
}
