//! Networks on the same cables share their faults. The network with the best evidence places a
//! fault. The others adopt it and add no margin, because one cable is one witness.

use super::search::localise;
use crate::infer::blame::{Blame, Observation, Span};
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::{ByNet, NetId};

/// Localises a symptom on every network, given each network's `observations`.
pub fn localise_all(
    evidence: &Evidence,
    symptom: Symptom,
    observations: &ByNet<Vec<Observation>>,
) -> Vec<Blame> {
    let fabrics = evidence.fabrics.iter();
    let alone: ByNet<Vec<Blame>> =
        fabrics.clone().map(|it| localise(it, symptom, &observations[it.net])).collect();
    let placed = |net: NetId| {
        alone[net].iter().filter(|blame| !matches!(blame.part, Part::Pairs(_) | Part::Network))
    };
    let merit = |net: &NetId| {
        let margin = placed(*net).map(|blame| blame.margin()).reduce(f64::min);
        (
            margin.map(|margin| margin.round() as i64),
            observations[*net].len(),
            std::cmp::Reverse(*net),
        )
    };
    let of_fabric = |fabric: &Fabric| {
        let lead = fabric.on_same_cables.iter().copied().max_by_key(merit).unwrap_or(fabric.net);
        if lead == fabric.net || symptom.is_directed() || alone[fabric.net].is_empty() {
            return alone[fabric.net].clone();
        }
        let observations = &observations[fabric.net];
        let mut blames: Vec<Blame> =
            placed(lead).filter_map(|blame| follow(fabric, blame, observations)).collect();
        let is_open = |it: &&Observation| {
            !it.is_bad()
                || blames.iter().all(|blame| !blame.part.covers(&fabric.layout, it.from, it.to))
        };
        let rest: Vec<Observation> = observations.iter().filter(is_open).copied().collect();
        blames.extend(localise(fabric, symptom, &rest));
        blames
    };
    fabrics.flat_map(of_fabric).collect()
}

/// Copies a blame to another network, if most pairs through its part fail there too.
fn follow(fabric: &Fabric, lead: &Blame, observations: &[Observation]) -> Option<Blame> {
    let covered = observations.iter().filter(|it| lead.part.covers(&fabric.layout, it.from, it.to));
    let (bad, good): (Vec<&Observation>, Vec<_>) = covered.partition(|it| it.is_bad());
    let seen = bad.iter().map(|it| it.seen).reduce(Span::join)?;
    let mut pairs: Vec<_> = bad.iter().map(|it| (it.from, it.to)).collect();
    pairs.sort_unstable();
    let is_alike = bad.len() > good.len() || lead.symptom == Symptom::Dropout;
    is_alike.then(|| Blame {
        net: fabric.net,
        pairs,
        passing_pairs: good.len(),
        seen,
        ..lead.clone()
    })
}
