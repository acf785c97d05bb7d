//! `--dry-run`: what a check would do.

use std::io::IsTerminal;

use anyhow::Result;
use netcheck_check::job::{Job, Probe};
use netcheck_check::probes::bandwidth;
use netcheck_check::probes::broadcasts::{bursts, storm};
use netcheck_core::words;
use netcheck_report::SCHEMA;
use netcheck_report::text::page::{PLAIN, Page};
use serde_json::{Map, Value, json};

use super::output::{self, Format};
use crate::config::Config;

pub fn show(job: &Job, config: &Config, format: Format) -> Result<()> {
    let names: Vec<&String> = job.nodes().map(|host| &host.name).collect();
    let probes: Vec<Probe> = [
        Probe::Latency,
        Probe::ArpBurst,
        Probe::MessageTimeout,
        Probe::Rdma,
        Probe::Storm,
        Probe::Bandwidth,
    ]
    .into_iter()
    .filter(|probe| *probe == Probe::Latency || job.runs(*probe))
    .collect();
    let (first_burst, budget) = (
        bursts::width(names.len() - 1, job.policy.slurm.tree_width, job.sends_real_arp),
        bursts::budget(names.len()),
    );
    let budgeted = netcheck_proto::arp::limit(config.agent.arp_per_second, 0) as usize;
    let burst = if job.runs(Probe::ArpBurst) { first_burst } else { 0 };
    // A burst that loses a frame is sent again, and each ARP request has a unicast control.
    let (arp, broadcasts) =
        (budgeted + if job.sends_real_arp { 4 * burst } else { 0 }, budgeted + 2 * burst);
    let broadcasts = broadcasts + if job.runs(Probe::Storm) { job.storm_cap as usize } else { 0 };
    anyhow::ensure!(
        matches!(format, Format::Text | Format::Json),
        "a dry run has no measurements to draw or export: use text or json"
    );
    if format == Format::Json {
        let addresses: Map<String, Value> =
            job.nodes().map(|host| (host.name.clone(), host.dial.clone().into())).collect();
        let plan = json!({
            "schema": SCHEMA,
            "nodes": names,
            "addresses": addresses,
            "controller": job.controller.map(|host| &job.hosts[host].name),
            "deadline_ms": job.deadline.as_millis() as u64,
            "probes": probes,
            "port_per_second_at_most": {"arp": arp, "broadcasts": broadcasts},
            "arp_burst": job.runs(Probe::ArpBurst).then(|| json!({
                "first_burst": first_burst,
                "frames_per_network_at_most": budget,
            })),
            "storm": job.runs(Probe::Storm).then(|| json!({
                "senders_at_most": storm::senders_at_most(job),
                "up_to_pps": job.storm_cap,
                "frames_per_sender_at_most": storm::most(job.storm_cap).0,
                "frames_per_network_at_most":
                    storm::most(job.storm_cap).0 * storm::senders_at_most(job),
            })),
            "bandwidth": job.runs(Probe::Bandwidth).then(|| json!({
                "rounds_per_network": bandwidth::plan::rounds(job),
                "ms_per_network": bandwidth::plan::duration(job).as_millis() as u64,
            })),
            "notes": job.notes,
        });
        return output::print(&format!("{plan:#}\n"));
    }
    let mut page = Page::new(output::width());
    let within = humantime::format_duration(std::time::Duration::from_millis(
        (job.deadline.as_millis() as u64).next_multiple_of(100),
    ));
    page.line(
        PLAIN,
        &format!(
            "Would check {} within {within}: {}",
            words::count(names.len(), "node"),
            netcheck_proto::hostlist::fold(names)
        ),
    );
    let renamed: Vec<_> = job.nodes().filter(|host| host.dial != host.name).collect();
    if !renamed.is_empty() {
        page.line(
            PLAIN,
            &format!(
                "Would dial {}.",
                words::list(renamed.iter().map(|host| format!("{} as {}", host.name, host.dial)))
            ),
        );
    }
    let probes = probes.iter().filter_map(clap::ValueEnum::to_possible_value);
    page.line(
        PLAIN,
        &format!("Would run {}.", words::list(probes.map(|probe| probe.get_name().to_owned()))),
    );
    page.line(
        PLAIN,
        &format!(
            "In any second, a node's port would send at most {} and {}.",
            words::count(arp, "ARP frame"),
            words::count(broadcasts, "broadcast")
        ),
    );
    if job.sends_real_arp {
        page.item(PLAIN, "warn", &burst_notice(job));
    } else if job.runs(Probe::ArpBurst) {
        page.line(
            PLAIN,
            &format!(
                "The burst is one UDP broadcast for each peer that its sender has no entry for: \
                 at most {first_burst} at once, and {} on each network.",
                words::thousands(budget)
            ),
        );
    }
    if job.runs(Probe::Storm) {
        page.item(PLAIN, "warn", &storm_notice(job));
    }
    if job.runs(Probe::Bandwidth) {
        let took = words::duration(bandwidth::plan::duration(job).as_micros() as u64);
        page.item(
            PLAIN,
            "warn",
            &format!(
                "Bandwidth fills every link: {} on each network, about {took}, and a few more for \
                 a suspect.",
                words::count(bandwidth::plan::rounds(job), "round")
            ),
        );
    }
    job.notes.iter().for_each(|note| page.item(PLAIN, "note", note));
    output::print_styled(&page.finish())
}

/// A notice of what the storm will send, shown before it starts.
pub fn storm_notice(job: &Job) -> String {
    let senders = match &job.storm_senders[..] {
        [] => format!("up to {}", words::count(storm::senders_at_most(job), "node")),
        named => words::nodes(named.iter().map(|host| &job.hosts[*host].name)),
    };
    format!(
        "The storm ramps broadcasts up to {} frames a second from {senders}, one at a time, on \
         each network: at most {} each. It stops rising at the first loss. A switch that shuts \
         ports over its limit may do so.",
        words::thousands(job.storm_cap as usize),
        words::count(storm::most(job.storm_cap).0, "frame")
    )
}

/// A notice of what a named ARP burst will send, shown before it starts.
pub fn burst_notice(job: &Job) -> String {
    let nodes = job.nodes().count();
    format!(
        "The ARP burst is {} wide, each with a unicast control, and broadcasts at most {} on each \
         network. A switch with ARP inspection shuts a port that sends over 15 in a second.",
        words::count(bursts::width(nodes - 1, job.policy.slurm.tree_width, true), "frame"),
        words::thousands(bursts::budget(nodes))
    )
}

/// Says what the probes that a switch may shut a port for will send.
/// At a terminal it asks before a storm that only `all` has brought in.
pub fn give_notice(job: &Job) -> Result<()> {
    let notices = [
        job.sends_real_arp.then(|| burst_notice(job)),
        job.runs(Probe::Storm).then(|| storm_notice(job)),
    ];
    notices.iter().flatten().for_each(|notice| output::complain(notice));
    if job.probes.contains(&Probe::All)
        && !job.probes.contains(&Probe::Storm)
        && std::io::stdin().is_terminal()
        && std::io::stderr().is_terminal()
    {
        output::complain("Send the storm? [y/N]");
        let answer = std::io::stdin().lines().next().transpose()?.unwrap_or_default();
        anyhow::ensure!(
            ["y", "yes"].contains(&answer.trim().to_lowercase().as_str()),
            "nothing was sent; without --probes, a check sends no storm"
        );
    }
    Ok(())
}
