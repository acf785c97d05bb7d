//! What an agent costs the node that it sits on.

use std::thread::sleep;
use std::time::Duration;

use netcheck_tests::lab::{CTL, Lab, Process};

use crate::row;

/// Longer than QUIC's idle timeout, and than the time that a resolver's thread lingers.
const SETTLE: Duration = Duration::from_secs(12);
const IDLE: Duration = Duration::from_secs(20);

pub fn mebibytes(agent: &Process, key: &str) -> f64 {
    agent.status(key) as f64 / 1024.0
}

pub fn agent() {
    let lab = Lab::builder().racks(2, 2).start();
    let agent = lab.agent("r1n1");
    let check = lab.netcheck().argv().join(" ");
    let after = |runs: usize| {
        for _ in 0..runs / 100 {
            lab.sh(CTL, &format!("for _ in $(seq 100); do {check} >/dev/null; done"));
        }
        sleep(SETTLE);
        (mebibytes(&agent, "VmRSS"), agent.status("RssAnon"), agent.open_files())
    };
    let (_, heap, files) = after(100);
    let (resident, later_heap, later_files) = after(1000);
    row(
        "Agent, idle after 1,100 runs",
        &format!("{resident:.1} MiB resident"),
        "8 MiB",
        resident <= 8.0,
    );
    let measured = format!("{heap} to {later_heap} KiB of its own, {files} to {later_files} files");
    // A leak of even 100 bytes a run would show; the allocator moves by a few pages.
    row(
        "Agent, over 1,000 runs",
        &measured,
        "no growth",
        later_heap < heap + 100 && later_files <= files,
    );

    // An allocator's high-water mark levels off, and a leak does not.
    let later = [(); 3].map(|()| after(1000).1);
    println!("       After each further 1,000 runs: {later:?} KiB");

    let switches =
        || agent.status("voluntary_ctxt_switches") + agent.status("nonvoluntary_ctxt_switches");
    let before = switches();
    sleep(IDLE);
    let (wake_ups, threads) = (switches() - before, agent.status("Threads"));
    row(
        "Agent, idle for 20 s",
        &format!("{wake_ups} wake-ups, {threads} thread"),
        "none",
        wake_ups == 0 && threads == 1,
    );
}
