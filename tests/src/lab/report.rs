//! Assertions over the JSON report. They read it as any other program would, by its keys.

use std::collections::BTreeSet;
use std::fmt::{self, Debug};

use ipnet::IpNet;
use serde_json::Value;

use super::{Network, Outcome};

/// The verdicts, in the order of their exit statuses.
const VERDICTS: [&str; 4] = ["pass", "warn", "fail", "incomplete"];

/// A report. Each assertion prints the findings if it fails, and returns the report for the next.
pub struct Report {
    pub json: Value,
}

impl Report {
    /// Parses a command's output, and asserts that its exit status follows the verdict.
    #[track_caller]
    pub fn new(outcome: &Outcome) -> Self {
        let Ok(json) = serde_json::from_str(&outcome.stdout) else {
            panic!("no JSON report\n{outcome}");
        };
        let report = Self { json };
        let status = VERDICTS.iter().position(|&verdict| report.json["verdict"] == verdict);
        report.equal("exit status", outcome.status, status.map(|status| status as i32));
        report
    }

    /// Nothing is wrong anywhere.
    #[track_caller]
    pub fn passes(&self) -> &Self {
        self.verdict("pass").findings(&[]).drain(&[]).all_reachable().symmetric()
    }

    #[track_caller]
    pub fn verdict(&self, verdict: &str) -> &Self {
        self.equal("verdict", text(&self.json["verdict"]), verdict)
    }

    /// The findings above `info` are exactly these, each with a summary and advice.
    #[track_caller]
    pub fn findings(&self, expected: &[Finding]) -> &Self {
        let mut left = self.raised();
        for wanted in expected {
            let Some(index) = left.iter().position(|found| self.matches(wanted, found)) else {
                panic!("missing: {wanted:?}\n{self}");
            };
            let found = left.remove(index);
            let explained = ["summary", "advice"].iter().all(|&key| !text(&found[key]).is_empty());
            assert!(explained, "no summary or no advice: {wanted:?}\n{self}");
        }
        assert!(left.is_empty(), "unexpected: {}\n{self}", left[0]["summary"]);
        self
    }

    /// Every finding above `info`, if there is any, is of one of these kinds.
    #[track_caller]
    pub fn only_kinds(&self, kinds: &[&str]) -> &Self {
        let found = self.raised().into_iter().map(|found| text(&found["kind"]));
        self.equal("other kinds", found.filter(|kind| !kinds.contains(kind)).collect(), vec![])
    }

    #[track_caller]
    pub fn drain(&self, nodes: &[&str]) -> &Self {
        self.equal("drain", names(&self.json["drain"]), nodes.iter().copied().collect())
    }

    /// The unreachable ordered pairs on `net` are exactly these.
    #[track_caller]
    pub fn unreachable(&self, net: Network, pairs: &[(&str, &str)]) -> &Self {
        let all = list(&self.json["unreachable_pairs"]).iter();
        let here = all.filter(|pair| self.is(net, &pair["network"]));
        let found: BTreeSet<_> =
            here.map(|pair| (text(&pair["from"]), text(&pair["to"]))).collect();
        self.equal("unreachable pairs", found, pairs.iter().copied().collect())
    }

    #[track_caller]
    pub fn all_reachable(&self) -> &Self {
        self.equal("unreachable pairs", list(&self.json["unreachable_pairs"]), &[])
    }

    /// Exactly these nodes are listed as bad on one network and good on the other.
    #[track_caller]
    pub fn asymmetry(&self, nodes: &[&str], bad: Network, good: Network) -> &Self {
        let rows = list(&self.json["asymmetry"]).iter().filter(|row| {
            self.is(bad, &row["bad"]) && list(&row["good"]).iter().any(|id| self.is(good, id))
        });
        let found: BTreeSet<_> = rows.flat_map(|row| names(&row["nodes"])).collect();
        self.equal("asymmetry", found, nodes.iter().copied().collect())
    }

    #[track_caller]
    pub fn symmetric(&self) -> &Self {
        self.equal("asymmetry", list(&self.json["asymmetry"]), &[])
    }

    /// The report has these networks and no other, and all pairs of `nodes` nodes were probed.
    #[track_caller]
    pub fn covers(&self, networks: &[Network], nodes: u64) -> &Self {
        let found = list(&self.json["networks"]);
        for &net in networks {
            let entry = found.iter().find(|entry| self.is(net, &entry["id"]));
            let probed = entry.and_then(|entry| entry["pairs_probed"].as_u64());
            self.equal(
                &format!("pairs probed on {}", net.iface),
                probed,
                Some(nodes * (nodes - 1)),
            );
        }
        self.equal("number of networks", found.len(), networks.len())
    }

    /// This finding is among those above `info`.
    #[track_caller]
    pub fn includes(&self, wanted: &Finding) -> &Self {
        let is_there = self.raised().into_iter().any(|found| self.matches(wanted, found));
        assert!(is_there, "missing: {wanted:?}\n{self}");
        self
    }

    /// Slurm's traffic uses `current`, and `best` would serve it best.
    #[track_caller]
    pub fn slurm_network(&self, current: Network, best: Network) -> &Self {
        let found = &self.json["slurm_network"];
        self.equal("current network", &found["current"], &self.network(current)["id"]);
        self.equal("best network", &found["best"], &self.network(best)["id"])
    }

    /// The figures of `net`.
    #[track_caller]
    pub fn network(&self, net: Network) -> &Value {
        let entry = list(&self.json["networks"]).iter().find(|entry| self.is(net, &entry["id"]));
        let Some(entry) = entry else { panic!("no network {}\n{self}", net.subnet) };
        entry
    }

    /// The evidence of the first finding of this kind, whatever its severity.
    #[track_caller]
    pub fn evidence(&self, kind: &str) -> &Value {
        let found = list(&self.json["findings"]).iter().find(|found| found["kind"] == kind);
        let Some(found) = found else { panic!("no {kind} finding\n{self}") };
        &found["evidence"]
    }

    /// The summary or the advice of some finding, whatever its severity, holds `words`.
    #[track_caller]
    pub fn says(&self, words: &str) -> &Self {
        let all = list(&self.json["findings"]).iter();
        let mut sentences = all.flat_map(|found| [text(&found["summary"]), text(&found["advice"])]);
        assert!(sentences.any(|sentence| sentence.contains(words)), "not said: {words}\n{self}");
        self
    }

    /// What the run says it skipped.
    pub fn notes(&self) -> Vec<&str> {
        list(&self.json["notes"]).iter().map(text).collect()
    }

    /// The findings above `info`.
    pub fn raised(&self) -> Vec<&Value> {
        list(&self.json["findings"]).iter().filter(|found| found["severity"] != "info").collect()
    }

    fn matches(&self, wanted: &Finding, found: &Value) -> bool {
        let same = |wanted: &Option<Vec<&str>>, key: &str| {
            wanted.as_ref().is_none_or(|all| names(&found[key]) == all.iter().copied().collect())
        };
        found["kind"] == wanted.kind
            && wanted.network.is_none_or(|net| self.is(net, &found["network"]))
            && same(&wanted.nodes, "nodes")
            && same(&wanted.switches, "switches")
    }

    /// Whether `id` stands for `net`. A routed network has a name for its id, and several subnets.
    fn is(&self, net: Network, id: &Value) -> bool {
        let inside = |subnet: &Value| {
            text(subnet).parse::<IpNet>().is_ok_and(|subnet| net.prefix().contains(&subnet))
        };
        let mut entries = list(&self.json["networks"]).iter();
        entries.any(|entry| entry["id"] == *id && list(&entry["subnets"]).iter().any(inside))
    }

    #[track_caller]
    fn equal<T: PartialEq + Debug>(&self, what: &str, found: T, expected: T) -> &Self {
        assert!(found == expected, "{what}: expected {expected:?}, found {found:?}\n{self}");
        self
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "verdict {}, notes {}", self.json["verdict"], self.json["notes"])?;
        for found in list(&self.json["findings"]) {
            for key in ["severity", "kind", "network", "nodes", "switches"] {
                write!(f, "{key}={} ", found[key])?;
            }
            writeln!(f, "\n    {}", found["summary"])?;
        }
        Ok(())
    }
}

/// An expected finding.
#[derive(Clone, Debug)]
#[must_use]
pub struct Finding<'a> {
    kind: &'a str,
    network: Option<Network>,
    nodes: Option<Vec<&'a str>>,
    switches: Option<Vec<&'a str>>,
}

/// A finding of this kind, on any network, that blames no node and no switch.
pub fn finding(kind: &str) -> Finding<'_> {
    Finding { kind, network: None, nodes: Some(Vec::new()), switches: Some(Vec::new()) }
}

impl<'a> Finding<'a> {
    pub fn on(self, net: Network) -> Self {
        Self { network: Some(net), ..self }
    }

    pub fn nodes(self, nodes: &[&'a str]) -> Self {
        Self { nodes: Some(nodes.to_vec()), ..self }
    }

    pub fn switches(self, switches: &[&'a str]) -> Self {
        Self { switches: Some(switches.to_vec()), ..self }
    }

    /// Leaves the nodes and switches uncompared.
    pub fn anywhere(self) -> Self {
        Self { nodes: None, switches: None, ..self }
    }
}

#[track_caller]
fn list(value: &Value) -> &[Value] {
    value.as_array().expect("the report has a list here")
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().expect("the report has a string here")
}

fn names(value: &Value) -> BTreeSet<&str> {
    list(value).iter().map(text).collect()
}
