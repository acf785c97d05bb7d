//! `make demo`: checks a healthy cluster, breaks it, and checks it again.

use std::env;
use std::process::ExitCode;
use std::time::Duration;

use netcheck_tests::lab::{CTL, ETH, IB, Lab};

const NODES: &str = "r1u[03-09]n[1-2]";
const RACKS: &[(&str, &[&str])] = &[
    ("r1l1", &["r1u03n1", "r1u03n2", "r1u04n1", "r1u04n2", "r1u05n1", "r1u05n2"]),
    ("r1l2", &["r1u06n1", "r1u06n2", "r1u07n1", "r1u07n2"]),
    ("r1l3", &["r1u08n1", "r1u08n2", "r1u09n1", "r1u09n2"]),
];
const PASS: i32 = 0;
const WARN: i32 = 1;
const FAIL: i32 = 2;

fn main() -> ExitCode {
    println!("Starting 14 nodes under 3 leaf switches, on eth0 and ib0, in network namespaces.");
    let lab = Lab::builder().named_racks(RACKS).start();

    println!("\n== 1. Nothing is broken.");
    let healthy = show_check(&lab);

    println!("\n== 2. Docker is installed. Every network works, and an Open MPI job would hang.");
    lab.install_docker();
    let hanging = show_check(&lab);

    println!("\n== 3. The job's script takes the cure: eval \"$(netcheck --print environment)\"");
    let check = lab.netcheck().argv().join(" ");
    let cure = lab.run(CTL, &["sh", "-c", &format!("{check} --print environment")]).stdout;
    let after = lab.run(CTL, &["sh", "-c", &format!("{cure}{check}")]);
    println!("\n{cure}{}", after.stdout.lines().next().unwrap_or_default());
    let cured = after.status;
    lab.nodes().into_iter().for_each(|node| drop(lab.sh(node, "ip link delete docker0")));

    println!("\n== 4. Storm control: the eth0 switches pass 5 broadcasts a second from each node.");
    println!("      Every ping would work, but a job's start on cold ARP caches would hang.");
    std::thread::sleep(netcheck_proto::arp::WINDOW);
    lab.flush_neighbours();

    lab.storm_control(&lab.nodes(), ETH, 5, 5);
    let throttled = show_check(&lab);

    println!("\n== 5. The limit is lifted. Now bulk traffic fills the eth0 uplink of leaf r1l2.");
    lab.stop_dropping();
    lab.congest("r1l2", ETH, Duration::from_millis(40));
    let congested = show_check(&lab);

    println!("\n== 6. On top of that, the ib0 cable of r1u08n2, under leaf r1l3, is pulled.");
    lab.unplug("r1u08n2", IB);
    let unplugged = show_check(&lab);

    if [healthy, hanging, cured, throttled, congested, unplugged]
        != [PASS, WARN, PASS, FAIL, WARN, FAIL].map(Some)
    {
        eprintln!("\nThe verdicts should have been pass, warn, pass, fail, warn and fail.");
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
