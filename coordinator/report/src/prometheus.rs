//! Prometheus's text format. Series grow with nodes and switches, never with pairs.

use std::collections::BTreeMap;
use std::time::SystemTime;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::Severity;
use netcheck_core::words::printable;

use super::Report;
use super::figures::{Figures, Places};
use crate::Finding;

/// Gauges by name, each with its help and its series.
#[derive(Default)]
pub struct Metrics(BTreeMap<String, (String, BTreeMap<String, f64>)>);

type Labels<'a> = [(&'a str, &'a str)];

impl Metrics {
    /// Of two values for one series, the greater stays.
    pub fn set(&mut self, name: &str, help: &str, labels: &Labels, value: f64) {
        let label = |(key, text): &(&str, &str)| {
            format!("{key}=\"{}\"", printable(text).replace('\\', "\\\\").replace('"', "\\\""))
        };
        let labels = labels.iter().map(label).collect::<Vec<_>>().join(",");
        let series =
            &mut self.0.entry(name.into()).or_insert_with(|| (help.into(), BTreeMap::new())).1;
        let known = series
            .entry(if labels.is_empty() { labels } else { format!("{{{labels}}}") })
            .or_insert(value);
        *known = known.max(value);
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        for (name, (help, series)) in &self.0 {
            text += &format!("# HELP netcheck_{name} {help}\n# TYPE netcheck_{name} gauge\n");
            text.extend(
                series.iter().map(|(labels, value)| format!("netcheck_{name}{labels} {value}\n")),
            );
        }
        text
    }

    /// Sets a series for each switch of a finding or, without any, each node.
    /// Nodes under a blamed switch are not at fault.
    pub fn culprits(&mut self, name: &str, help: &str, finding: &Finding, value: f64) {
        let (place, culprits) = if finding.switches.is_empty() {
            ("node", &finding.nodes)
        } else {
            ("switch", &finding.switches)
        };
        let (kind, network) =
            (finding.kind.to_string(), finding.network.as_deref().unwrap_or_default());
        for culprit in culprits {
            self.set(
                &format!("{place}_{name}"),
                help,
                &[(place, culprit), ("kind", &kind), ("network", network)],
                value,
            );
        }
    }

    fn figures(&mut self, place: &str, labels: &Labels, figures: &Figures) {
        let values = [
            (
                "bandwidth_bytes_per_second",
                "What was carried in the slower direction; for a network, by its median node.",
                figures.bandwidth_mbit.map(|mbit| mbit * 125_000.0),
            ),
            (
                "rtt_seconds",
                "The median round trip.",
                figures.rtt_us().map(|rtt| f64::from(rtt) / 1e6),
            ),
            (
                "loss_ratio",
                "The share of probes lost between nodes that reach each other.",
                figures.loss(),
            ),
            (
                "timeout_ratio",
                "The slowest Slurm-like exchange, as a share of its timeout.",
                figures.timeout_share,
            ),
        ];
        for (name, help, value) in values {
            value
                .into_iter()
                .for_each(|value| self.set(&format!("{place}_{name}"), help, labels, value));
        }
    }
}

fn seconds(time: SystemTime) -> f64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs() as f64
}

pub fn metrics(report: &Report) -> Metrics {
    let (mut metrics, record) = (Metrics::default(), &report.record);
    metrics.set(
        "verdict",
        "0 pass, 1 warn, 2 fail, 3 incomplete.",
        &[],
        report.verdict.exit_status().into(),
    );
    metrics.set("check_timestamp_seconds", "When the check started.", &[], seconds(report.started));
    metrics.set(
        "check_duration_seconds",
        "How long the check took.",
        &[],
        report.elapsed_ms as f64 / 1e3,
    );
    let drained: std::collections::HashSet<&String> = report.drain.iter().collect();
    for (_, host) in record.nodes() {
        let (labels, is_checked) = ([("node", host.name.as_str())], host.was_checked());
        metrics.set("node_checked", "1 if the node's agent took part.", &labels, is_checked.into());
        metrics.set(
            "node_drain",
            "1 if the node is at fault by itself and should be drained.",
            &labels,
            drained.contains(&host.name).into(),
        );
        if let Some(agent) = &host.agent {
            metrics.set(
                "node_identity_expiry_timestamp_seconds",
                "When the agent's identity expires.",
                &labels,
                seconds(agent.identity_expires),
            );
        }
    }
    for finding in report.findings.iter().filter(|finding| finding.severity > Severity::Info) {
        let (kind, level) = (finding.kind.to_string(), f64::from(finding.severity as u8));
        metrics.set(
            "finding",
            "1 warn, 2 fail.",
            &[("kind", &kind), ("network", finding.network.as_deref().unwrap_or_default())],
            level,
        );
        metrics.culprits("finding", "1 warn, 2 fail.", finding, level);
    }
    let evidence = Evidence::new(record);
    for (fabric, summary) in evidence.all_fabrics().zip(&report.networks) {
        let (network, places) =
            (("network", fabric.network.id.as_str()), Places::of(&evidence, fabric));
        let unreachable = report
            .unreachable_pairs
            .iter()
            .filter(|pair| pair.network == fabric.network.id)
            .count();
        metrics.set(
            "network_unreachable_pairs",
            "Ordered pairs that nothing gets through.",
            &[network],
            unreachable as f64,
        );
        metrics.set(
            "network_coverage_ratio",
            "The share of pairs that were probed.",
            &[network],
            summary.pairs_probed as f64 / summary.pairs_total.max(1) as f64,
        );
        if let Some(limit) = summary.broadcasts.as_ref().and_then(|broadcasts| broadcasts.limit_pps)
        {
            metrics.set(
                "network_broadcast_limit_per_second",
                "The limit that the storm ran into.",
                &[network],
                limit.into(),
            );
        }
        if let Some(pairs) = summary.rdma_pairs_probed {
            metrics.set(
                "network_rdma_coverage_ratio",
                "The share of pairs that were probed over RDMA.",
                &[network],
                pairs as f64 / summary.pairs_total.max(1) as f64,
            );
        }
        metrics.figures("network", &[network], &places.whole);
        places.nodes.iter().for_each(|(host, figures)| {
            metrics.figures("node", &[("node", record.name(*host)), network], figures)
        });
        places.switches.iter().for_each(|(name, figures)| {
            metrics.figures("switch", &[("switch", name), network], figures)
        });
    }
    metrics
}
