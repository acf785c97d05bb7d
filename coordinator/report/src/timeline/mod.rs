//! Follows findings from one check to the next, in bounded memory. Nothing here does IO.

pub mod cuts;
mod dropouts;

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, SystemTime};

use netcheck_core::model::{Kind, Severity, Verdict};
use serde::Serialize;

use crate::{Finding, Place, Report};

/// Past this many, the incident that ended longest ago is forgotten.
const INCIDENTS: usize = 512;
/// Episodes whose times are kept for each incident; all are counted.
const EPISODES: usize = 8;
/// A fault that returns within this time is flapping, until it has been gone for as long.
const FLAPPING: Duration = Duration::from_secs(600);

#[derive(Default)]
pub struct Timeline {
    incidents: BTreeMap<Place, Incident>,
    dropouts: dropouts::Dropouts,
    /// The incidents that only the mesh has shown.
    cuts: std::collections::BTreeSet<Place>,
    pub checks: u64,
    pub incomplete_checks: u64,
    was_incomplete: bool,
    pub forgotten: u64,
    worst: Option<Severity>,
}

/// One fault, however often it comes and goes.
#[derive(Clone, Debug, Serialize)]
pub struct Incident {
    /// The finding as last seen.
    pub finding: Finding,
    pub is_active: bool,
    /// The fault has returned soon after clearing, at some time in the watch.
    pub flapped: bool,
    pub times: u64,
    #[serde(with = "humantime_serde")]
    pub first_seen: SystemTime,
    pub episodes: VecDeque<Episode>,
    pub total_ms: u64,
}

/// From the start of the first check that showed a fault to the start of the first that did not, or
/// of the latest check.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Episode {
    #[serde(with = "humantime_serde")]
    pub from: SystemTime,
    #[serde(with = "humantime_serde")]
    pub to: SystemTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    Appeared,
    /// The fault has come back.
    Flapping,
    /// The same fault, of another kind or severity.
    Changed,
    Cleared,
}

/// What one check changed.
#[derive(Default)]
pub struct News {
    pub changes: Vec<(Change, Incident)>,
    /// This is the first check, or the checks have become incomplete or complete again.
    pub is_turn: bool,
}

impl Episode {
    pub fn length(&self) -> Duration {
        self.to.duration_since(self.from).unwrap_or_default()
    }
}

impl Incident {
    pub fn latest(&self) -> Episode {
        self.episodes
            .back()
            .copied()
            .unwrap_or(Episode { from: self.first_seen, to: self.first_seen })
    }

    fn is_recent(&self, now: SystemTime) -> bool {
        now.duration_since(self.latest().to).unwrap_or_default() < FLAPPING
    }

    pub fn is_flapping(&self, now: SystemTime) -> bool {
        self.flapped && self.is_recent(now)
    }

    fn last_until(&mut self, now: SystemTime) {
        if let Some(episode) = self.episodes.back_mut() {
            self.total_ms += now.duration_since(episode.to).unwrap_or_default().as_millis() as u64;
            episode.to = episode.to.max(now);
        }
    }

    /// Notes that a check showed the fault, and returns what changed.
    fn see(&mut self, finding: Finding, now: SystemTime) -> Option<Change> {
        let differs =
            (finding.kind, finding.severity) != (self.finding.kind, self.finding.severity);
        self.finding = finding;
        if std::mem::replace(&mut self.is_active, true) {
            self.last_until(now);
            return differs.then_some(Change::Changed);
        }
        let is_back = self.times > 0 && self.is_recent(now);
        let is_back = is_back && self.finding.kind != Kind::AgentDown;
        self.flapped |= is_back;
        self.times += 1;
        self.episodes.drain(..(self.episodes.len() + 1).saturating_sub(EPISODES));
        self.episodes.push_back(Episode { from: now, to: now });
        Some(if is_back { Change::Flapping } else { Change::Appeared })
    }
}

impl Timeline {
    pub fn add(&mut self, report: &Report) -> News {
        let (now, is_incomplete) = (report.started, report.verdict == Verdict::Incomplete);
        let mut news = News {
            is_turn: self.checks == 0 || self.was_incomplete != is_incomplete,
            ..Default::default()
        };
        self.was_incomplete = is_incomplete;
        self.checks += 1;
        self.cuts.clear();
        self.incomplete_checks += u64::from(is_incomplete);

        let mut seen = BTreeMap::new();
        for finding in self.dropouts.findings(report, self.checks == 1) {
            self.worst = self.worst.max(Some(finding.severity));
            seen.entry(place(&finding, report)).or_insert(finding);
        }

        for (_, incident) in self
            .incidents
            .iter_mut()
            .filter(|(place, incident)| incident.is_active && !seen.contains_key(place))
        {
            incident.last_until(now);
            let has_left = !incident.finding.nodes.is_empty()
                && !report
                    .record
                    .nodes()
                    .any(|(_, host)| incident.finding.nodes.contains(&host.name));
            if has_left || report.could_show(&incident.finding) {
                incident.is_active = false;
                news.changes.push((Change::Cleared, incident.clone()));
            }
        }
        self.see(seen, now, &mut news);
        // Never forget what this check showed, or it would appear as new in every check.
        while self.incidents.len() > INCIDENTS.max(report.findings.len() + 2 * dropouts::MOST) {
            let stalest = self
                .incidents
                .iter()
                .min_by_key(|(_, incident)| (incident.is_active, incident.latest().to))
                .map(|(place, _)| place.clone());
            self.forgotten +=
                stalest.and_then(|place| self.incidents.remove(&place)).map_or(0, |_| 1);
        }
        news
    }

    fn see(&mut self, seen: BTreeMap<Place, Finding>, now: SystemTime, news: &mut News) {
        for (place, finding) in seen {
            let new = || Incident {
                finding: finding.clone(),
                is_active: false,
                flapped: false,
                times: 0,
                first_seen: now,
                episodes: VecDeque::new(),
                total_ms: 0,
            };
            let incident = self.incidents.entry(place).or_insert_with(new);
            news.changes
                .extend(incident.see(finding, now).map(|change| (change, incident.clone())));
        }
    }

    /// Takes the cuts that the mesh shows from `now` on, after the check of `report`.
    pub fn add_cuts(&mut self, report: &Report, cuts: Vec<Finding>, now: SystemTime) -> News {
        let mut seen: BTreeMap<_, _> = cuts
            .into_iter()
            .filter(|it| !dropouts::is_silenced(report, it))
            .map(|it| (place(&it, report), it))
            .collect();
        let mut news = News::default();
        for gone in self.cuts.extract_if(.., |place| !seen.contains_key(place)) {
            if let Some(incident) = self.incidents.get_mut(&gone).filter(|it| it.is_active) {
                incident.last_until(now);
                incident.is_active = false;
                news.changes.push((Change::Cleared, incident.clone()));
            }
        }
        seen.retain(|place, _| self.incidents.get(place).is_none_or(|it| !it.is_active));
        self.cuts.extend(seen.keys().cloned());
        self.worst = self.worst.max(seen.values().map(|it| it.severity).max());
        seen.values().for_each(|it| self.dropouts.forget(it));
        self.see(seen, now, &mut news);
        news
    }

    /// In order of first appearance.
    pub fn incidents(&self) -> Vec<&Incident> {
        let mut incidents: Vec<_> = self.incidents.values().collect();
        incidents.sort_by_key(|incident| incident.first_seen);
        incidents
    }

    /// The worst verdict so far.
    pub fn verdict(&self) -> Verdict {
        match self.worst {
            Some(Severity::Fail) => Verdict::Fail,
            _ if 2 * self.incomplete_checks >= self.checks => Verdict::Incomplete,
            Some(_) => Verdict::Warn,
            None => Verdict::Pass,
        }
    }
}

/// The key of an incident. A link that drops during a check can show as loss, silence or a dead
/// host, depending on the moment.
fn place(finding: &Finding, report: &Report) -> Place {
    let mut place = finding.place();
    if finding.kind == Kind::NodeDown {
        place.network.clone_from(&report.slurm_network.current);
    }
    if matches!(finding.kind, Kind::NodeDown | Kind::Loss | Kind::Flapping | Kind::Unreachable) {
        (place.kind, place.fault) = (Kind::Unreachable, None);
    }
    place
}

#[cfg(test)]
mod tests {
    use netcheck_core::model::testing::{interface, record_of};

    use super::*;

    #[test]
    fn memory_is_bounded_however_many_faults_come_and_go() {
        let address = |number| format!("10.0.0.{number}/24");
        let mut report = Report::new(record_of(2, |n| vec![interface("eth0", &[&address(n)])]));
        report.verdict = Verdict::Warn;
        let fault = |switch: String| Finding {
            switches: vec![switch],
            ..Finding::new(Kind::Latency, Severity::Warn, "", "")
        };
        let mut timeline = Timeline::default();
        for check in 0..2000 {
            report.started += Duration::from_secs(1);
            report.findings = vec![fault(format!("once{check}")), fault("always".into())];
            report.findings.extend((check % 2 == 0).then(|| fault("flapping".into())));
            timeline.add(&report);
        }
        let incidents = timeline.incidents();
        assert_eq!((incidents.len(), timeline.forgotten), (INCIDENTS, 2002 - INCIDENTS as u64));
        let of = |name: &str| incidents.iter().find(|it| it.finding.switches == [name]).unwrap();
        assert_eq!((of("always").times, of("always").total_ms), (1, 1_999_000));
        assert_eq!((of("flapping").times, of("flapping").episodes.len()), (1000, EPISODES));
    }
}
