//! What differs between two checks, beyond noise.

use std::collections::{BTreeMap, HashMap, HashSet};

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::thresholds::BANDWIDTH_SHARES;
use netcheck_core::model::{Cabling, Record, Severity, SwitchPort};
use netcheck_core::words;
use netcheck_core::words::{duration, percent};
use serde::Serialize;
use serde_json::{Value, json};

use super::Report;
use super::figures::{Figures, Places};
use super::text::page::{BOLD, PLAIN, Page, severity_style};
use crate::Finding;

/// A round trip has changed if it has doubled or halved, by at least this much.
const RTT_NOISE_US: u32 = 500;
/// The least change that counts: in the share of packets lost, and in the share of a timeout.
const LOSS_NOISE: f64 = 0.005;
const TIMEOUT_NOISE: f64 = 0.05;
const ROWS: usize = 20;

pub struct Diff<'a> {
    before: &'a Report,
    after: &'a Report,
    appeared: Vec<&'a Finding>,
    cleared: Vec<&'a Finding>,
    /// Gone from the report, but only because the later check did not look.
    unchecked: Vec<&'a Finding>,
    changes: Vec<Change>,
    moved: Vec<Moved>,
}

#[derive(Debug, Serialize)]
struct Change {
    network: String,
    switch: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    node: Option<String>,
    /// `rtt_us`, `loss_percent`, `timeout_percent` or `bandwidth_mbit`.
    figure: &'static str,
    before: f64,
    after: f64,
}

#[derive(Debug, Serialize)]
struct Moved {
    node: String,
    before: SwitchPort,
    after: SwitchPort,
}

impl<'a> Diff<'a> {
    pub fn new(before: &'a Report, after: &'a Report) -> Self {
        let only_in = |one: &'a Report, other: &Report| {
            let known: HashSet<_> =
                other.findings.iter().map(|finding| (finding.place(), finding.severity)).collect();
            one.findings
                .iter()
                .filter(|finding| !known.contains(&(finding.place(), finding.severity)))
                .collect::<Vec<_>>()
        };
        let appeared = only_in(after, before);
        let places: HashSet<_> = appeared.iter().map(|new| new.place()).collect();
        let gone = only_in(before, after).into_iter().filter(|old| !places.contains(&old.place()));
        let (cleared, unchecked) = gone.partition(|finding| after.could_show(finding));
        Self {
            before,
            after,
            changes: changes(before, after),
            moved: moved(&before.record, &after.record),
            appeared,
            cleared,
            unchecked,
        }
    }

    fn summary(&self) -> String {
        let parts = [
            (self.appeared.len(), "finding", "came"),
            (self.cleared.len(), "finding", "went"),
            (self.changes.len(), "figure", "changed"),
            (self.moved.len(), "cable", "moved"),
        ];
        let parts: Vec<_> = parts
            .iter()
            .filter(|(count, ..)| *count > 0)
            .map(|(count, noun, verb)| format!("{} {verb}", words::count(*count, noun)))
            .collect();
        let what = if parts.is_empty() {
            "Nothing changed beyond noise".into()
        } else {
            words::list(parts)
        };
        format!("{what}; the verdict was {} and is {}", self.before.verdict, self.after.verdict)
    }

    /// The later report's conclusions, and how they differ.
    pub fn json(&self) -> serde_json::Result<Value> {
        let mut whole = serde_json::to_value(self.after)?;
        whole["summary"] = self.summary().into();
        whole["before"] =
            json!({"verdict": self.before.verdict, "started": words::time(self.before.started)});
        (whole["appeared"], whole["cleared"], whole["unchecked"], whole["changes"]) =
            (json!(self.appeared), json!(self.cleared), json!(self.unchecked), json!(self.changes));
        whole["moved"] = json!(self.moved);
        Ok(whole)
    }

    pub fn text(&self, width: Option<usize>) -> String {
        let mut page = Page::new(width);
        page.verdict(self.after.verdict, &self.summary());
        for finding in &self.appeared {
            page.item(severity_style(finding.severity), "came", &format!("{}.", finding.summary));
            page.advice(finding);
        }
        self.cleared
            .iter()
            .for_each(|finding| page.item(BOLD, "went", &format!("{}.", finding.summary)));
        self.unchecked.iter().for_each(|finding| {
            page.item(PLAIN, "note", &format!("Not checked again: {}.", finding.summary))
        });
        let stayed = self.after.findings.iter().filter(|finding| {
            finding.severity > Severity::Info && !self.appeared.contains(finding)
        });
        stayed.for_each(|finding| {
            page.item(severity_style(finding.severity), "same", &format!("{}.", finding.summary))
        });
        for Moved { node, before, after } in &self.moved {
            page.item(
                BOLD,
                "moved",
                &format!(
                    "{} on {node}: from {} port {} to {} port {}.",
                    after.interface, before.switch, before.port, after.switch, after.port
                ),
            );
        }
        if !self.changes.is_empty() {
            let header =
                ["NETWORK", "WHERE", "FIGURE", "BEFORE", "AFTER"].map(String::from).to_vec();
            page.gap();
            page.table(
                3,
                &[header]
                    .into_iter()
                    .chain(self.changes.iter().take(ROWS).map(|change| self.row(change)))
                    .collect::<Vec<_>>(),
            );
            if self.changes.len() > ROWS {
                page.line(
                    PLAIN,
                    &format!("and {} more; --format json has all", self.changes.len() - ROWS),
                );
            }
        }
        page.gap();
        for (label, report) in [("Before", self.before), ("After", self.after)] {
            page.line(
                PLAIN,
                &format!(
                    "{label}: {}, {}",
                    words::time(report.started),
                    words::nodes(report.record.nodes().map(|(_, host)| &host.name))
                ),
            );
        }
        page.finish()
    }

    fn row(&self, change: &Change) -> Vec<String> {
        let (name, show): (_, fn(f64) -> String) = match change.figure {
            "rtt_us" => ("round trip", |value| duration(value as u64)),
            "loss_percent" => ("loss", |value| percent(value / 100.0)),
            "bandwidth_mbit" => ("bandwidth", words::rate),
            _ => ("timeout headroom", |value| percent((1.0 - value / 100.0).max(0.0))),
        };
        vec![
            self.after.label_of(&change.network).into(),
            change.switch.clone().or(change.node.clone()).unwrap_or("all".into()),
            name.into(),
            show(change.before),
            show(change.after),
        ]
    }
}

fn changes(before: &Report, after: &Report) -> Vec<Change> {
    let (earlier, later, mut changes) =
        (Evidence::new(&before.record), Evidence::new(&after.record), Vec::new());
    for fabric in later.all_fabrics() {
        let Some(old) = earlier.all_fabrics().find(|old| old.network.id == fabric.network.id)
        else {
            continue;
        };
        let (old, new) = (Places::of(&earlier, old), Places::of(&later, fabric));
        let by_name: HashMap<&str, &Figures> =
            old.nodes.iter().map(|(host, figures)| (before.record.name(*host), figures)).collect();
        for (node, figures) in
            new.nodes.iter().map(|(host, figures)| (after.record.name(*host), figures))
        {
            changes.extend(by_name.get(node).and_then(|old| bandwidth(old, figures)).map(
                |(figure, before, after)| Change {
                    network: fabric.network.id.clone(),
                    switch: None,
                    node: Some(node.into()),
                    figure,
                    before,
                    after,
                },
            ));
        }
        let switches = new
            .switches
            .iter()
            .filter_map(|(name, figures)| Some((Some(*name), old.switches.get(name)?, figures)));
        for (switch, old, new) in [(None, &old.whole, &new.whole)].into_iter().chain(switches) {
            let change = |(figure, before, after)| Change {
                network: fabric.network.id.clone(),
                switch: switch.map(Into::into),
                node: None,
                figure,
                before,
                after,
            };
            changes.extend(beyond_noise(old, new).map(change));
        }
    }
    changes
}

fn beyond_noise(old: &Figures, new: &Figures) -> impl Iterator<Item = (&'static str, f64, f64)> {
    let rtt = old
        .rtt_us()
        .zip(new.rtt_us())
        .filter(|(a, b)| a.abs_diff(*b) >= RTT_NOISE_US.max(*a.min(b)));
    // Three standard errors of the difference.
    let pooled = (old.lost + new.lost) as f64 / (old.sent + new.sent).max(1) as f64;
    let chance = 3.0
        * (pooled * (1.0 - pooled) * (1.0 / old.sent.max(1) as f64 + 1.0 / new.sent.max(1) as f64))
            .sqrt();
    let loss = old.loss().zip(new.loss()).filter(|(a, b)| (a - b).abs() >= LOSS_NOISE.max(chance));
    let timeout =
        old.timeout_share.zip(new.timeout_share).filter(|(a, b)| (a - b).abs() >= TIMEOUT_NOISE);
    let figures = [
        rtt.map(|(a, b)| ("rtt_us", a.into(), b.into())),
        loss.map(|(a, b)| ("loss_percent", 100.0 * a, 100.0 * b)),
        timeout.map(|(a, b)| ("timeout_percent", 100.0 * a, 100.0 * b)),
        bandwidth(old, new),
    ];
    figures.into_iter().flatten()
}

fn bandwidth(old: &Figures, new: &Figures) -> Option<(&'static str, f64, f64)> {
    let (a, b) = old.bandwidth_mbit.zip(new.bandwidth_mbit)?;
    (a.min(b) < BANDWIDTH_SHARES[0] * a.max(b)).then_some(("bandwidth_mbit", a, b))
}

fn moved(before: &Record, after: &Record) -> Vec<Moved> {
    let cables = |record: &Record| -> BTreeMap<(String, String), (String, SwitchPort)> {
        let (cabling, mut all) = (Cabling::of(record), BTreeMap::new());
        for (host, agent) in record.agents() {
            for nic in &agent.inventory.interfaces {
                let chassis = agent
                    .inventory
                    .cables
                    .iter()
                    .find(|it| it.interface == nic.name)
                    .map(|it| it.chassis.clone());
                all.extend(
                    chassis
                        .zip(cabling.switch_port(host, nic))
                        .map(|it| ((record.name(host).into(), nic.name.clone()), it)),
                );
            }
        }
        all
    };
    let mut earlier = cables(before);
    // A switch that was renamed or replaced has not moved the cable.
    let has_moved = |(key, (chassis, after)): ((String, String), (String, SwitchPort))| {
        let (old_chassis, before) = earlier.remove(&key)?;
        (before.port != after.port || before.switch != after.switch && old_chassis != chassis)
            .then_some(Moved { node: key.0, before, after })
    };
    cables(after).into_iter().filter_map(has_moved).collect()
}
