//! Ranks the nodes that keep failing, other than for their switch.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use netcheck_core::words;
use serde::Serialize;

use super::{Incident, Past};

#[derive(Serialize)]
pub struct Recurring<'a> {
    pub node: &'a str,
    /// The runs for one job count once.
    pub runs: usize,
    /// How often the node went wrong after being sound, or its link was seen to drop.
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
    let mut by_node = BTreeMap::<&str, Vec<&Incident>>::new();
    for incident in past.incidents.iter().filter(|it| it.switches.is_empty()) {
        incident.nodes.iter().for_each(|node| by_node.entry(node).or_default().push(incident));
    }
    let span = past
        .runs
        .first()
        .zip(past.runs.last())
        .and_then(|(first, last)| last.started.duration_since(first.started).ok());
    let observed =
        span.unwrap_or_default().max(Duration::from_secs(past.summary.watched_seconds.max(3600)));
    let mut all = Vec::new();
    for (node, own) in by_node {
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
                node,
                runs: jobs.len() + own.iter().map(|it| it.other_runs).sum::<usize>(),
                episodes,
                per_day: (episodes as f64 * 864_000.0 / observed.as_secs_f64()).round() / 10.0,
                kinds: own.iter().map(|it| it.kind.as_str()).collect(),
                cables: own
                    .iter()
                    .filter_map(|it| it.cables.get(node))
                    .map(String::as_str)
                    .collect(),
                last: words::time(last_time),
                last_time,
            });
        }
    }
    all.sort_by_key(|it| std::cmp::Reverse((it.episodes, it.runs)));
    all
}
