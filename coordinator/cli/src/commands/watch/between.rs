//! What a watch does between checks: it follows the mesh.

use std::collections::HashSet;
use std::time::{Duration, SystemTime};

use anyhow::Result;
use netcheck_check::mesh::{Cut, Mesh};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::HostId;
use netcheck_report::timeline::cuts;
use netcheck_report::{Finding, Report};
use tokio::time::{Instant, timeout_at};

use super::{Watch, keep};

/// A new cut is followed for this long before it is checked: if it is short, only the mesh can time it.
const FOLLOWING: Duration = Duration::from_millis(2500);

/// The mesh, and the last full check, whose hosts and networks it refers to.
pub struct Standing {
    pub mesh: Mesh,
    pub report: Report,
    /// The cuts that only a check, or their end, can tell from dead agents.
    pub in_doubt: Vec<Cut>,
}

impl Watch<'_> {
    /// Returns when the next check is due. A change brings it forward.
    pub(super) async fn between_checks(
        &mut self,
        standing: &mut Standing,
        until: Instant,
    ) -> Result<()> {
        while Instant::now() < until {
            self.keeper.beat();
            if let Ok(at) =
                timeout_at(until.min(Instant::now() + keep::BEAT), standing.mesh.change()).await
            {
                return self.follow_cuts(standing, at).await;
            }
        }
        Ok(())
    }

    /// Reports the cuts that a change `at` began or ended, and returns when a check should look.
    pub(super) async fn follow_cuts(
        &mut self,
        standing: &mut Standing,
        mut at: Instant,
    ) -> Result<()> {
        let (Standing { mesh, report, in_doubt: held }, until) =
            (standing, Instant::now() + FOLLOWING);
        self.rota.on_change();
        let mut has_asked = false;
        loop {
            let all = mesh.gather(&report.record).await;
            if !all.is_empty() && !std::mem::replace(&mut has_asked, true) {
                self.follow_slurm().await;
            }
            let (in_doubt, sure): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.is_in_doubt);
            // An agent that answers again had not died, so that was a cut.
            let mut proven = std::mem::replace(held, in_doubt);
            proven.retain(|it| mesh.is_mended(it));
            if let Some(since) = proven.iter().map(|it| it.since).min() {
                self.show_cuts(report, proven.iter().chain(&sure), since).await?;
            }
            self.show_cuts(report, &sure, mesh.date(at)).await?;
            match timeout_at(if sure.is_empty() { at } else { until }, mesh.change()).await {
                Ok(next) if Instant::now() < until + FOLLOWING => at = next,
                _ => return Ok(()),
            }
        }
    }

    /// Takes a check that ended before the mesh had its answer. If it met the same agents, they had not died.
    pub(super) async fn settle_doubts(
        &mut self,
        standing: &mut Standing,
        checked: &Report,
    ) -> Result<()> {
        let (Standing { report, in_doubt, .. }, now) = (standing, &checked.record);
        if in_doubt.is_empty() {
            return Ok(());
        }
        let living: HashSet<u64> = now.agents().map(|(_, it)| it.greeting.instance).collect();
        let lives = |host: &HostId| {
            report.record.hosts[*host]
                .agent
                .as_ref()
                .is_some_and(|it| living.contains(&it.greeting.instance))
        };
        let mut proven = std::mem::take(in_doubt);
        proven.retain(|it| it.blame.pairs.iter().all(|(a, b)| lives(a) && lives(b)));
        match proven.iter().map(|it| it.since).min() {
            Some(since) => self.show_cuts(report, &proven, since).await,
            None => Ok(()),
        }
    }

    async fn show_cuts(
        &mut self,
        report: &mut Report,
        cuts: impl IntoIterator<Item = &Cut>,
        at: Instant,
    ) -> Result<()> {
        let (evidence, time) = (Evidence::new(&report.record), SystemTime::now() - at.elapsed());
        let mut findings: Vec<Finding> =
            cuts.into_iter().map(|it| cuts::finding(&evidence, &it.blame)).collect();
        findings.retain(|it| self.watches(it.nodes.iter().chain(it.pairs.iter().flatten())));
        let news = self.timeline.add_cuts(report, findings, time);
        self.with_standing_faults(report, Self::publish);
        self.screen.update(report, time, &self.timeline, &news, None)?;
        self.keeper.mark(&news, self.site()).await;
        Ok(())
    }
}
