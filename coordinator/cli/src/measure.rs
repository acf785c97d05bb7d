//! Runs a check on real agents.

use std::cell::Cell;

use anyhow::Result;
use futures_util::FutureExt;
use netcheck_check::fleet::{Fleet, QuicFleet};
use netcheck_check::job::Job;
use netcheck_check::runtime::block_on_agents;
use netcheck_check::{Options, check};
use netcheck_core::model::Record;
use netcheck_proto::identity::Identity;
use netcheck_report::Report;
use netcheck_report::status::note_expiries;
use netcheck_slurm::Site;
use netcheck_slurm::job::revised;
use tokio::time::Instant;

/// Checks a job over connections of its own.
pub fn measure(
    identity: Identity,
    job: &Job,
    site: &Site,
    started: Instant,
    progress: &dyn Fn(&str),
) -> Result<Report> {
    let record = block_on_agents(job.hosts.len(), async {
        let fleet = QuicFleet::new(identity, job.hosts.len())?;
        let mut record =
            checked(&fleet, job, site, started, &Options { progress, ..Default::default() }).await;
        note_expiries(&mut record, fleet.holder());
        fleet.close().await;
        Ok(record)
    })?;
    progress("");
    Ok(Report::new(record))
}

/// Slurm is asked only if a node is silent. Where it knows better than slurm.conf, the check starts
/// again.
async fn checked(
    fleet: &QuicFleet,
    job: &Job,
    site: &Site,
    started: Instant,
    options: &Options<'_>,
) -> Record {
    if !job.asks_slurm {
        return check(fleet, job, started, options).await;
    }
    let was_asked = Cell::new(false);
    let mut asking = Box::pin(async {
        fleet.silence().await;
        was_asked.set(true);
        let slurm =
            site.client(job.reply_timeout().min(job.deadline.saturating_sub(started.elapsed())));
        tokio::task::spawn_blocking(move || slurm.nodes()).await?
    });
    let mut first = Box::pin(check(fleet, job, started, options));
    let (answer, done) = tokio::select! {
     biased;
     answer = &mut asking => (answer, None),
     record = &mut first => match (asking.as_mut().now_or_never(), was_asked.get()) {
      (_, false) => return record,
      (Some(answer), _) => (answer, Some(record)),
      (None, _) => (asking.await, Some(record)),
     },
    };
    if let Some(revised) = answer.as_ref().ok().and_then(|cluster| revised(job, cluster)) {
        drop(first);
        let deadline = job.deadline.saturating_sub(started.elapsed());
        let mut record = check(fleet, &Job { deadline, ..revised }, Instant::now(), options).await;
        record.elapsed_ms = started.elapsed().as_millis() as u64;
        return record;
    }
    let mut record = match done {
        Some(record) => record,
        None => first.await,
    };
    if let Err(error) = answer
        && record.nodes().any(|(_, host)| host.is_unknown())
    {
        record.note(format!(
            "Slurm could not say whether the silent nodes are powered off or have moved: \
             {error:#}."
        ));
    }
    record
}
