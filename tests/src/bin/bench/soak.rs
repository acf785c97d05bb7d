//! Half an hour of `watch` under a real Slurm, through restarts, maintenance and one real fault.

use std::thread::sleep;
use std::time::Duration;

use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, Lab, netcheck_bin};
use serde_json::Value;

use crate::row;

const MINUTES: usize = 30;
const BROKEN: &str = "r2n2";
const SERVICED: &str = "r1n4";

pub fn watch() {
    let lab = Lab::builder().racks(2, 4).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("ReturnToService=0");
    let watch = lab.spawn(
        CTL,
        &[&netcheck_bin(), "watch", "--all", "--format", "json", "--listen", "127.0.0.1:9817"],
    );
    let mut sizes = Vec::new();
    for minute in 1..=MINUTES {
        sleep(Duration::from_secs(60));
        sizes.push((watch.status("RssAnon"), watch.open_files()));
        match minute {
            6 => {
                slurm.take_out(SERVICED, "DOWN", "maintenance");
                [ETH, IB].into_iter().for_each(|net| lab.unplug(SERVICED, net));
            }
            9 => [ETH, IB].into_iter().for_each(|net| lab.replug(SERVICED, net)),
            10 => drop(slurm.ask(&format!("scontrol update NodeName={SERVICED} State=RESUME"))),
            13 => watch.signal("HUP"),
            17 => lab.black_hole(BROKEN, IB),
            20 => lab.stop_dropping(),
            _ if minute % 2 == 0 && minute < MINUTES => {
                lab.restart_agent(lab.nodes()[minute / 2 % 8], &AgentOptions::default())
            }
            _ => {}
        }
    }
    watch.signal("INT");
    watch.wait();
    let events: Vec<Value> =
        watch.log().lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
    let last = events.last().expect("it sums up");
    let incidents = last["incidents"].as_array().expect("it lists its incidents");
    incidents
        .iter()
        .for_each(|it| println!("       {} ({} times)", it["finding"]["summary"], it["times"]));
    let is_alone = matches!(&incidents[..], [only] if only["finding"]["nodes"][0] == BROKEN);
    row(
        "Watch, 30 minutes",
        &format!("{} faults in {} checks", incidents.len(), last["checks"]),
        "the real one alone",
        is_alone,
    );
    let [early, late] = [21, MINUTES].map(|minute| sizes[minute - 1]);
    let measured = format!(
        "{} KiB of its own after 5 minutes, {} after 21 and {} after 30; {} to {} files",
        sizes[4].0, early.0, late.0, sizes[4].1, late.1
    );
    row("Watch, growth", &measured, "none", late.0 <= early.0 + 256 && late.1 <= sizes[4].1 + 2);
}
