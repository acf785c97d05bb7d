//! The jobs that carry agents where there is no allocation: ones that Slurm can grant at once.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use netcheck_slurm::client::NodeState;
use netcheck_slurm::jobs::Offer;

use super::session::Outcomes;

/// How long a job may wait for its nodes.
const QUEUE_SECONDS: u32 = 10;
/// Enough to start the agents and to end them.
const SPARE: Duration = Duration::from_secs(180);
/// Sites may refuse a job that names no memory, and their default may be the whole node's.
const MEGABYTES: u64 = 256;

/// Each job's nodes, and the options to try in turn.
/// Nodes that Slurm would not give are put in `outcomes` instead.
pub fn plan<'a>(
    cluster: &[NodeState],
    offers: &[Offer],
    nodes: Vec<&'a str>,
    needed: Duration,
    outcomes: &mut Outcomes,
) -> Vec<(Vec<&'a str>, Vec<Vec<String>>)> {
    let usual = || vec![format!("--immediate={QUEUE_SECONDS}"), "--oversubscribe".into()];
    // Slurm gave no answer.
    if cluster.is_empty() || offers.is_empty() {
        return vec![(nodes, vec![usual()])];
    }
    let states: HashMap<&str, &NodeState> =
        cluster.iter().map(|node| (node.host.name.as_str(), node)).collect();
    let is_in = |node: &str, state| states.get(node).is_some_and(|it| it.state.starts_with(state));
    let chosen = std::env::var("SLURM_PARTITION").ok();
    let mut open = HashMap::<&str, Vec<&Offer>>::new();
    for offer in offers.iter().filter(|it| {
        it.is_open
            && chosen.as_ref().is_none_or(|names| names.split(',').any(|name| name == it.partition))
    }) {
        open.entry(&offer.node)
            .or_default()
            .extend(Some(offer).filter(|it| it.oversubscribes || !is_in(&it.node, "alloc")));
    }
    let mut rest = Vec::new();
    for node in nodes {
        let why = match (states.get(node), open.get(node)) {
            (None, _) => "Slurm has no such node".into(),
            (Some(it), _) if it.is_absent() || it.is_out_of_service() => {
                format!("Slurm has it as {}; --launch ssh does not ask Slurm", it.state)
            }
            (_, None) => "no partition of it takes jobs; --launch ssh does not ask Slurm".into(),
            (_, Some(own)) if own.is_empty() => "a job fills it; use --job or --launch ssh".into(),
            (_, Some(own)) => {
                rest.push((node, own));
                continue;
            }
        };
        outcomes.insert(node.into(), Err(why));
    }
    let mut jobs = Vec::new();
    // A node that is partly in use may have no room after all, and must not hold the idle ones up.
    while let Some(is_idle) = rest.first().map(|(node, _)| is_in(node, "idle")) {
        let mut counts = BTreeMap::<&str, usize>::new();
        let alike = rest.iter().filter(|(node, _)| is_in(node, "idle") == is_idle);
        alike
            .flat_map(|(_, own)| own.iter())
            .for_each(|offer| *counts.entry(&offer.partition).or_default() += 1);
        let Some((widest, _)) = counts.into_iter().rev().max_by_key(|(_, count)| *count) else {
            break;
        };
        let taken: Vec<_> = rest
            .extract_if(.., |(node, own)| {
                is_in(node, "idle") == is_idle && own.iter().any(|it| it.partition == widest)
            })
            .collect();
        // Try partitions one by one: the user may be barred from some, and EnforcePartLimits
        // then refuses a list.
        let holds_all = |offer: &&&Offer| {
            taken.iter().all(|(_, own)| own.iter().any(|it| it.partition == offer.partition))
        };
        let megabytes = taken.iter().map(|(_, own)| own[0].megabytes).fold(MEGABYTES, u64::min);
        let options = |offer: &&Offer| {
            let minutes = (offer
                .longest
                .map_or(needed + SPARE, |longest| longest.min(needed + SPARE))
                .as_secs()
                / 60)
                .max(1);
            [
                usual(),
                vec![
                    format!("--partition={}", offer.partition),
                    format!("--time={minutes}"),
                    format!("--mem={megabytes}M"),
                ],
            ]
            .concat()
        };
        jobs.push((
            taken.iter().map(|(node, _)| *node).collect(),
            taken[0].1.iter().filter(holds_all).map(options).collect(),
        ));
    }
    jobs
}
