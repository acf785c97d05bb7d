//! One page to attach to a ticket. It has no script and makes no request; maud escapes all text.

mod bandwidth;
mod findings;
mod heat_map;
pub mod history;
mod inventory;
mod ramps;
mod tree;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words;
use netcheck_core::words::{duration, percent};

use super::{NetworkSummary, Report};

pub fn render(report: &Report) -> String {
    let evidence = Evidence::new(&report.record);
    let nodes = words::nodes(report.record.nodes().map(|(_, host)| &host.name));
    frame(
        &format!("{} on {nodes}", report.verdict),
        html! {
                    h1 { (findings::badge(report.verdict)) " " (report.summary) "." }
                    p.faint {
                        "Checked " (words::thousands(report.nodes_checked))
                        " of " (words::count(report.nodes_total, "node")) " (" (nodes) ")"
                        @if let Some(job) = &report.job { " for job " (job) }
                        " from " (report.record.coordinator)
                        " at " (words::time(report.started))
                        ", in " (duration(report.elapsed_ms.saturating_mul(1000))) "."
                    }
                    @if !report.drain.is_empty() {
                        p { b { "To drain: " } (netcheck_proto::hostlist::fold(&report.drain)) }
                    }
                    (findings::section(&report.findings))
                    @if !report.networks.is_empty() {
                        (networks(report))
                    }
                    (bandwidth::section(report, &evidence))
                    @if !evidence.fabrics.is_empty() { (heat_map::section(report, &evidence)) }
                    (tree::section(report, &evidence))
                    (ramps::section(&evidence))
                    (inventory::section(&report.record))
                    @if !report.notes.is_empty() {
                        h2 { "Notes" }
                        @for note in &report.notes { p { (note) } }
                    }
        },
    )
}

fn frame(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy"
                    content="default-src 'none'; style-src 'unsafe-inline'; img-src data:";
                link rel="icon" href="data:,";
                title { "netcheck: " (title) }
                style { (PreEscaped(include_str!("style.css"))) }
            }
            body { (body) p.faint { "netcheck " (env!("CARGO_PKG_VERSION")) } }
        }
    };
    page.into_string().lines().map(words::printable).map(|line| line + "\n").collect()
}

fn networks(report: &Report) -> Markup {
    let slurm = &report.record.policy.slurm;
    let [connect, message] =
        [slurm.tcp_timeout, slurm.message_timeout].map(|limit| duration(limit.as_micros() as u64));
    html! {
        h2 { "Networks and timeout headroom" }
        table {
            tr {
                th { "Network" } th { "Pairs probed" } th { "Over RDMA" } th { "Loss" }
                th { "Round trip" } th { "p99" }
                th { "TCPTimeout (" (connect) ") left" }
                th { "MessageTimeout (" (message) ") left" }
            }
            @for network in &report.networks { (network_row(network)) }
        }
        @if let (Some(current), Some(best)) =
            (&report.slurm_network.current, &report.slurm_network.best)
        {
            p {
                "Slurm's traffic uses " (report.label_of(current))
                @if best != current { "; " b { (report.label_of(best)) " would serve it better" } }
                "."
            }
        }
    }
}

fn network_row(network: &NetworkSummary) -> Markup {
    let time = |value: Option<u32>| value.map_or("-".into(), |value| duration(value.into()));
    // Rounded down, so that a little use does not read as none.
    let left = |used: Option<f64>| used.map(|used| (100.0 - used).max(0.0).floor());
    let timeouts = network.timeouts.as_ref();
    html! {
        tr {
            td {
                (network.label)
                @if network.label != network.id && !network.label.contains(&network.id) {
                    " " span.faint { (network.id) }
                }
            }
            td {
                (words::thousands(network.pairs_probed))
                " of " (words::thousands(network.pairs_total))
            }
            td { (network.rdma_pairs_probed.map_or("-".into(), words::thousands)) }
            td {
                @if network.probes_sent == 0 { "-" }
                @else { (percent(network.loss_percent / 100.0)) }
            }
            td { (time(network.rtt_median_us)) }
            td { (time(network.rtt_p99_us)) }
            @for left in [
                left(timeouts.map(|it| it.tcp_timeout_percent)),
                left(timeouts.map(|it| it.message_timeout_percent))
            ] {
                td {
                    @if let Some(left) = left {
                        meter max="100" low="20" high="50" optimum="100" value=(left) {}
                        (left) "%"
                    } @else { "-" }
                }
            }
        }
    }
}
