//! Ranks the nodes and switches that keep failing. A switch's faults do not count for its nodes.

use netcheck_proto::hostlist;
use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use netcheck_core::words;
use serde::Serialize;

use super::{Incident, Past};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place<'a> {
    Node(&'a str),
    /// The switch, or its uplink.
    Switch(&'a str),
}

impl std::fmt::Display for Place<'_> {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Node(name) => out.write_str(name),
            Self::Switch(name) => write!(out, "switch {name}"),
        }
    }
}

#[derive(Serialize)]
pub struct Recurring<'a> {
    #[serde(flatten)]
    pub place: Place<'a>,
    /// The runs for one job count once.
    pub runs: usize,
    /// How often it went wrong after being sound, or its link was seen to drop.
    pub episodes: usize,
    /// Episodes for each day that was observed.
    pub per_day: f64,
    pub kinds: BTreeSet<&'a str>,
    pub cables: BTreeSet<&'a str>,
    pub last: String,
    #[serde(skip)]
    pub last_time: SystemTime,
}

/// The most frequent first.
pub fn recurring(past: &Past) -> Vec<Recurring<'_>> {
    let mut by_place = BTreeMap::<Place, Vec<&Incident>>::new();
    for incident in &past.incidents {
        let nodes = incident.nodes.iter().filter(|_| incident.switches.is_empty());
        let switches = incident.switches.iter().map(|it| Place::Switch(it));
        for place in nodes.map(|it| Place::Node(it)).chain(switches) {
            by_place.entry(place).or_default().push(incident);
        }
    }
    let (observed, mut all) = (observed(past), Vec::new());
    for (place, own) in by_place {
        let node = if let Place::Node(name) = place { Some(name) } else { None };
        // Incidents that overlap are one episode.
        let (mut episodes, mut until) = (0, Some(SystemTime::UNIX_EPOCH));
        for incident in &own {
            episodes += usize::from(until.is_some_and(|until| incident.start > until));
            until = until.zip(incident.end).map(|(a, b)| a.max(b));
        }
        let episodes = own.iter().map(|it| it.drops as usize).fold(episodes, usize::max);
        let jobs: BTreeSet<&String> = own.iter().flat_map(|it| &it.jobs).collect();
        let last_time = own.iter().map(|it| it.last_seen).max().unwrap_or(SystemTime::UNIX_EPOCH);
        if episodes > 1 || jobs.len() > 1 {
            all.push(Recurring {
                place,
                runs: jobs.len() + own.iter().map(|it| it.other_runs).sum::<usize>(),
                episodes,
                per_day: (episodes as f64 * 86_400_000.0
                    / observed(node, own[0].start).as_secs_f64())
                .round()
                    / 1000.0,
                kinds: own.iter().map(|it| it.kind.as_str()).collect(),
                cables: own
                    .iter()
                    .filter_map(|it| it.cables.get(node?))
                    .map(String::as_str)
                    .collect(),
                last: words::time(last_time),
                last_time,
            });
        }
    }
    all.sort_by(|a, b| {
        b.per_day.total_cmp(&a.per_day).then((b.episodes, b.runs).cmp(&(a.episodes, a.runs)))
    });
    all
}

/// Tells for how long a node that had a fault at some time was observed: from its first run on, and an hour at least.
fn observed(past: &Past) -> impl Fn(Option<&str>, SystemTime) -> Duration {
    let between = |from: SystemTime, to: SystemTime| to.duration_since(from).unwrap_or_default();
    let times =
        past.runs.iter().map(|it| it.started).chain(past.incidents.iter().map(|it| it.start));
    let (first, last) = times
        .clone()
        .min()
        .zip(times.max())
        .unwrap_or((SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH));
    let whole = between(first, last).max(Duration::from_secs(past.summary.watched_seconds));
    let (mut joined, mut lists) = (BTreeMap::new(), BTreeSet::new());
    // Where older runs are not listed, every node counts as observed throughout.
    for run in past
        .runs
        .iter()
        .filter(|it| past.runs.len() == past.runs_total && lists.insert(&it.hostlist))
    {
        for node in hostlist::expand(&run.hostlist).unwrap_or_default() {
            joined.entry(node).or_insert(run.started);
        }
    }
    move |node, fault| {
        let late =
            between(first, node.and_then(|it| joined.get(it)).map_or(first, |it| fault.min(*it)));
        whole.saturating_sub(late).max(Duration::from_secs(3600))
    }
}
