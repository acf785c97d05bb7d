//! Finds the best set of faulty parts greedily, then tries replacing each part.
//! A replacement that scores better is taken; one that scores worse becomes that part's rival.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, BinaryHeap};

use super::parts::Parts;
use super::score::{Candidate, Score};
use crate::infer::blame::{Blame, Explanation, Observation, Rival, Span};
use crate::infer::evidence::Fabric;
use crate::infer::part::{Part, Side};
use crate::infer::symptom::Symptom;
use crate::model::HostId;
use crate::model::thresholds::{COINCIDENCES, PORT_COST};

/// How many rivals are scored for a part, and listed for the pairs that no part explains.
const RIVALS: usize = 6;
const RIVALS_OF_PAIRS: usize = 24;
/// Rounds of proposing hidden uplinks, and of challenging each faulty part between them.
const PROPOSALS: usize = 3;
const CHALLENGES: usize = 4;
/// A part is "wide" if it covers the bad observations of this many faults. Its margin as a rival is
/// cached, because scoring it against each fault would take quadratic time.
const MANY_FAULTS: usize = 8;
/// Scores closer than this are equal.
const ROUNDING: f64 = 1e-4;

struct Search<'a> {
    score: Score<'a>,
    proposed: BTreeSet<Part>,
    /// For each bad observation, the candidates on its path.
    on_path: Vec<Vec<usize>>,
    /// For each candidate, how many of its observations are bad.
    bad_counts: Vec<usize>,
    /// The undo log of a trial, replayed in reverse.
    journal: Vec<(usize, Option<f64>)>,
    /// Cached margins, by wide part and by whether it mostly covers the fault.
    /// Valid until the set of faulty parts changes.
    wide_margins: BTreeMap<(usize, bool), f64>,
}

/// Blames every failure that chance does not explain. Pairs that no part explains come last.
pub fn localise(fabric: &Fabric, symptom: Symptom, observations: &[Observation]) -> Vec<Blame> {
    if !observations.iter().any(Observation::is_bad) {
        return Vec::new();
    }
    let parts = Parts::new(fabric, symptom, observations);
    let mut search = Search {
        score: Score::new(observations, symptom),
        proposed: BTreeSet::new(),
        on_path: vec![Vec::new(); observations.len()],
        bad_counts: Vec::new(),
        journal: Vec::new(),
        wide_margins: BTreeMap::new(),
    };
    search.propose(&parts, parts.known());
    search.improve();
    for _ in 0..PROPOSALS {
        let faulty: Vec<&Part> =
            search.faulty().into_iter().map(|it| &search.score.candidates[it].part).collect();
        if !search.propose(&parts, parts.hidden(&faulty)) {
            break;
        }
        search.improve();
    }
    let blames = search.blames(fabric, symptom);
    fold_coincidences(fabric, blames)
}

impl Search<'_> {
    fn faulty(&self) -> Vec<usize> {
        self.score.faulty.keys().copied().collect()
    }

    /// Adds candidates, and says whether any was new.
    fn propose(&mut self, parts: &Parts, proposals: BTreeSet<Part>) -> bool {
        let before = self.score.candidates.len();
        let fresh = proposals.into_iter().filter(|part| self.proposed.insert(part.clone()));
        for candidate in fresh.flat_map(|part| parts.candidates(&part)) {
            // A refuted uplink is kept, so that the report can show that it was ruled out.
            if self.score.is_hopeless(&candidate) && !matches!(candidate.part, Part::Uplink(_)) {
                continue;
            }
            let is_bad = |place: &&usize| self.score.observations[**place].is_bad();
            let bad = candidate.observations.iter().filter(is_bad);
            self.bad_counts.push(bad.clone().count());
            bad.for_each(|place| self.on_path[*place].push(self.score.candidates.len()));
            self.score.candidates.push(candidate);
        }
        self.score.candidates.len() > before
    }

    fn improve(&mut self) {
        for _ in 0..CHALLENGES {
            self.add_greedily((0..self.score.candidates.len()).collect());
            let mut has_changed = false;
            self.wide_margins.clear();
            for index in self.faulty() {
                if !self.score.faulty.contains_key(&index) {
                    continue;
                }
                self.set(index, None);
                self.add(index);
                if let Some((better, _)) =
                    self.rivals(index).into_iter().find(|(_, margin)| *margin < -ROUNDING)
                {
                    self.replace(index, better);
                    self.wide_margins.clear();
                    has_changed = true;
                }
            }
            if !has_changed {
                return;
            }
        }
    }

    fn set(&mut self, index: usize, passing: Option<f64>) -> f64 {
        self.journal.push((index, self.score.faulty.get(&index).copied()));
        self.score.set(index, passing)
    }

    fn add(&mut self, index: usize) -> f64 {
        self.set(index, Some(self.score.fit(&self.score.candidates[index])))
    }

    fn gain(&self, index: usize) -> f64 {
        self.score.gain(&self.score.candidates[index])
    }

    /// Gains only shrink as parts are added, so each is recomputed only at the top of the queue.
    fn add_greedily(&mut self, pool: BTreeSet<usize>) -> f64 {
        let rank =
            |search: &Self, index| ((search.gain(index) / ROUNDING).round() as i64, Reverse(index));
        let sound = pool.into_iter().filter(|index| !self.score.faulty.contains_key(index));
        let mut queue: BinaryHeap<_> = sound.map(|index| rank(self, index)).collect();
        let mut gained = 0.0;
        while let Some((1.., Reverse(index))) = queue.pop() {
            let now = rank(self, index);
            if now.0 > 0 && queue.peek().is_none_or(|next| now >= *next) {
                gained += self.add(index);
            } else {
                queue.push(now);
            }
        }
        gained
    }

    fn bad_observations(&self, index: usize) -> impl Iterator<Item = usize> + Clone {
        let all = self.score.candidates[index].observations.iter().copied();
        all.filter(|place| self.score.observations[*place].is_bad())
    }

    /// The other candidates that share a bad observation with this one.
    fn overlapping(&self, index: usize) -> BTreeSet<usize> {
        let all = self.bad_observations(index).flat_map(|place| &self.on_path[place]);
        all.copied().filter(|other| *other != index).collect()
    }

    /// Whether `other` is wide (see [`MANY_FAULTS`]) compared with the faulty part `index`.
    fn is_wide(&self, other: usize, index: usize) -> bool {
        self.score.faulty.len() >= MANY_FAULTS
            && self.bad_counts[other] > MANY_FAULTS * self.bad_counts[index]
    }

    fn mostly_covers(&self, by: usize, index: usize) -> bool {
        let covered =
            self.bad_observations(index).filter(|place| self.on_path[*place].contains(&by));
        2 * covered.count() > self.bad_counts[index]
    }

    /// Replaces the faulty part `index`, and any others that `by` mostly covers, with `by`.
    fn replace(&mut self, index: usize, by: Option<usize>) -> f64 {
        let mut change = self.set(index, None);
        let Some(by) = by else { return change };
        let mut pool = self.overlapping(index);
        pool.retain(|other| !self.is_wide(*other, index));
        for other in self.overlapping(by) {
            if self.score.faulty.contains_key(&other) && self.mostly_covers(by, other) {
                change += self.set(other, None);
                pool.insert(other);
            }
        }
        change + self.add(by) + self.add_greedily(pool)
    }

    /// Runs `work`, undoes its changes, and returns its result.
    fn trial<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        self.journal.clear();
        let result = work(self);
        while let Some((index, passing)) = self.journal.pop() {
            self.score.set(index, passing);
        }
        result
    }

    /// What could take a faulty part's place, and by how much each scores worse; the closest first.
    fn rivals(&mut self, index: usize) -> Vec<(Option<usize>, f64)> {
        let mut others = self.overlapping(index);
        others.retain(|other| !self.score.faulty.contains_key(other));
        let (wide, others): (BTreeSet<usize>, _) =
            others.into_iter().partition(|other| self.is_wide(*other, index));
        let likeliest = self.trial(|search| {
            search.set(index, None);
            search.likeliest(others, RIVALS)
        });
        let choices = likeliest.into_iter().map(|(other, _)| Some(other)).chain([None]);
        let mut rivals: Vec<_> =
            choices.map(|by| (by, -self.trial(|search| search.replace(index, by)))).collect();
        for by in wide {
            let key = (by, self.mostly_covers(by, index));
            let known = self.wide_margins.get(&key).copied();
            let margin =
                known.unwrap_or_else(|| -self.trial(|search| search.replace(index, Some(by))));
            self.wide_margins.insert(key, margin);
            rivals.push((Some(by), margin));
        }
        rivals.sort_by(|a, b| a.1.total_cmp(&b.1));
        rivals
    }

    fn likeliest(&self, pool: BTreeSet<usize>, most: usize) -> Vec<(usize, f64)> {
        let mut gains: Vec<_> = pool.into_iter().map(|index| (index, self.gain(index))).collect();
        gains.sort_by(|a, b| b.1.total_cmp(&a.1));
        gains.truncate(most);
        gains
    }

    /// The rival that a port's witnesses are at fault, unless two of them are known to work.
    fn doubt_witnesses(&self, fabric: &Fabric, index: usize) -> Option<Rival> {
        let Candidate { part: Part::Port(host), cost: PORT_COST, .. } =
            self.score.candidates[index]
        else {
            return None;
        };
        let observations = self.score.observations;
        let ends = self
            .bad_observations(index)
            .flat_map(|place| [observations[place].from, observations[place].to]);
        let witnesses: BTreeSet<_> = ends.filter(|other| *other != host).collect();
        let good = observations.iter().filter(|it| it.is_good()).flat_map(|it| [it.from, it.to]);
        // The coordinator counts as sound, because it reached the other agents.
        let mut sound = BTreeSet::new();
        for other in
            [fabric.record.leader()].into_iter().chain(good).filter(|it| witnesses.contains(it))
        {
            if sound.insert(other) && sound.len() == 2 {
                return None;
            }
        }
        let unproven = Part::Nodes(witnesses.difference(&sound).copied().collect());
        Some(Rival::at_odds(
            Explanation::Part(fabric.net, unproven),
            PORT_COST / 2.0 * sound.len() as f64,
        ))
    }

    fn blames(&mut self, fabric: &Fabric, symptom: Symptom) -> Vec<Blame> {
        let observations = self.score.observations;
        let blame = |part, side, bad: &[usize], passing_pairs, mut rivals: Vec<Rival>| {
            rivals.sort_by(|a, b| a.margin.total_cmp(&b.margin));
            let mut pairs: Vec<_> = bad
                .iter()
                .map(|place| (observations[*place].from, observations[*place].to))
                .collect();
            pairs.sort_unstable();
            let seen = bad.iter().map(|place| observations[*place].seen).reduce(Span::join)?;
            Some(Blame { net: fabric.net, symptom, part, side, pairs, passing_pairs, seen, rivals })
        };
        let rival = |search: &Self, by: Option<usize>, margin: f64| {
            let part = by.map(|index| search.score.candidates[index].part.clone());
            let explanation =
                part.map_or(Explanation::Coincidence, |part| Explanation::Part(fabric.net, part));
            Rival::at_odds(explanation, margin.max(0.0))
        };
        let mut blames = Vec::new();
        for index in self.faulty() {
            let rivals = self
                .rivals(index)
                .into_iter()
                .map(|(by, margin)| rival(self, by, margin))
                .chain(self.doubt_witnesses(fabric, index))
                .collect();
            let is_own = |place: &usize| {
                self.on_path[*place]
                    .iter()
                    .all(|other| *other == index || !self.score.faulty.contains_key(other))
            };
            // A pair that also crosses another faulty part says little about this one.
            let (own, shared): (Vec<usize>, Vec<usize>) =
                self.bad_observations(index).partition(is_own);
            let candidate = &self.score.candidates[index];
            let passing = candidate.observations.len() - own.len() - shared.len();
            let bad = if own.is_empty() { &shared } else { &own };
            blames.extend(blame(candidate.part.clone(), candidate.side, bad, passing, rivals));
        }
        let alone: Vec<usize> =
            (0..observations.len()).filter(|place| self.score.stands_alone(*place)).collect();
        let near = alone.iter().flat_map(|place| &self.on_path[*place]).copied();
        let sound = near.filter(|index| !self.score.faulty.contains_key(index)).collect();
        let rivals = self
            .likeliest(sound, RIVALS_OF_PAIRS)
            .into_iter()
            .map(|(by, gain)| rival(self, Some(by), -gain));
        let pairs = alone.iter().map(|place| (observations[*place].from, observations[*place].to));
        blames.extend(blame(Part::Pairs(pairs.collect()), Side::Both, &alone, 0, rivals.collect()));
        blames
    }
}

/// Many bad ports under no known switch are more likely one switch than as many faults.
fn fold_coincidences(fabric: &Fabric, mut blames: Vec<Blame>) -> Vec<Blame> {
    for side in [Side::Both, Side::Inbound, Side::Outbound] {
        let is_unplaced = |blame: &Blame| {
            let is_such = |host: HostId| {
                fabric.record.hosts[host].in_job && fabric.layout.leaf(host).is_none()
            };
            blame.side == side && matches!(blame.part, Part::Port(host) if is_such(host))
        };
        if blames.iter().filter(|blame| is_unplaced(blame)).count() <= COINCIDENCES {
            continue;
        }
        let ports: Vec<Blame> = blames.extract_if(.., |blame| is_unplaced(blame)).collect();
        let hosts: BTreeSet<_> = ports.iter().flat_map(|blame| blame.part.hosts(fabric)).collect();
        let pairs: BTreeSet<_> = ports.iter().flat_map(|blame| &blame.pairs).copied().collect();
        let hosts: Vec<_> = hosts.into_iter().collect();
        let together = Explanation::Part(fabric.net, Part::HiddenUplink(hosts.clone()));
        let folded = Blame {
            part: Part::Nodes(hosts),
            pairs: pairs.into_iter().collect(),
            seen: ports.iter().map(|blame| blame.seen).fold(ports[0].seen, Span::join),
            rivals: vec![Rival::open(together)],
            ..ports[0].clone()
        };
        blames.insert(0, folded);
    }
    blames
}
