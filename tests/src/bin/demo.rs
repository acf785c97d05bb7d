//! `make demo`: checks a healthy cluster, breaks it, and checks it again.

use std::env;
use std::process::ExitCode;

use netcheck_tests::lab::{CTL, ETH, IB, Lab};

const NODES: &str = "r1u[03-09]n[1-2]";
const RACKS: &[(&str, &[&str])] = &[
    ("r1l1", &["r1u03n1", "r1u03n2", "r1u04n1", "r1u04n2", "r1u05n1", "r1u05n2"]),
    ("r1l2", &["r1u06n1", "r1u06n2", "r1u07n1", "r1u07n2"]),
    ("r1l3", &["r1u08n1", "r1u08n2", "r1u09n1", "r1u09n2"]),
];
const PASS: i32 = 0;
const FAIL: i32 = 2;

fn main() -> ExitCode {
    println!("Starting 14 nodes under 3 leaf switches, on eth0 and ib0, in network namespaces.");
    let lab = Lab::builder().named_racks(RACKS).start();

    println!("\n== 1. Nothing is broken.");
    let healthy = show_check(&lab);

    println!("\n== 2. The ib0 cable of r1u04n2 is pulled.");
    lab.unplug("r1u04n2", IB);
    let unplugged = show_check(&lab);

    println!("\n== 3. The cable is back. Now leaf r1l3 loses its ib0 uplink, eth0 drops what");
    println!("      r1u03n1 sends to r1u06n2, and the agent of r1u05n1 is stopped.");
    lab.replug("r1u04n2", IB);
    lab.cut_uplink("r1l3", IB);
    lab.block("r1u03n1", "r1u06n2", ETH);
    lab.agent("r1u05n1").kill();
    let several = show_check(&lab);

    if [healthy, unplugged, several] != [PASS, FAIL, FAIL].map(Some) {
        eprintln!("\nThe verdicts should have been pass, fail and fail.");
        return ExitCode::FAILURE;
    }
    println!("\nDone. The cluster goes away with this process.");
    ExitCode::SUCCESS
}

/// Runs netcheck on this terminal, and returns its exit status.
fn show_check(lab: &Lab) -> Option<i32> {
    println!("\n{CTL}$ netcheck --nodes '{NODES}'");
    let mut command = lab.enter(CTL);
    command.args(lab.netcheck().nodes(NODES).argv());
    for name in ["TERM", "NO_COLOR"] {
        command.envs(env::var_os(name).map(|value| (name, value)));
    }
    command.status().expect("cannot run nsenter").code()
}
