//! `message-timeout`: Slurm-like exchanges come near their limit, or pass it.

use netcheck_proto::calls::Outcome;

use crate::diagnose::locate::Blame;
use crate::diagnose::messages::{is_blocked, latest, timeout_share, timeout_shares};
use crate::diagnose::view::{Symptom, View, key};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::words::{duration, percent};

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    causes
        .follow(case, Symptom::Overdue)
        .into_iter()
        .filter_map(|(view, blame)| cause(view, blame))
        .collect()
}

fn cause(view: &View, blame: Blame) -> Option<Cause> {
    let (record, slurm) = (view.record, &view.record.policy.slurm);
    let messages = latest(view)
        .into_values()
        .filter(|message| blame.pairs.binary_search(&key(message.from, message.to)).is_ok());
    let worst = messages.max_by(|a, b| {
        timeout_share(record, &a.result).total_cmp(&timeout_share(record, &b.result))
    })?;
    let (connect, whole) = timeout_shares(record, &worst.result);
    let (took, share, name, limit) = match connect > whole {
        true => (worst.result.connect_us, connect, "TCPTimeout", slurm.tcp_timeout),
        false => (worst.result.total_us, whole, "MessageTimeout", slurm.message_timeout),
    };
    let (traffic, network, took, limit) = (
        blame.traffic(view),
        &view.label,
        duration(took.into()),
        duration(limit.as_micros() as u64),
    );
    let summary = match worst.result.outcome {
        _ if is_blocked(view, worst) => {
            format!("No Slurm-like message gets through {traffic} on {network}")
        }
        Outcome::Done => format!(
            "Slurm-like messages {traffic} take {took} on {network}, {} of {name} ({limit})",
            percent(share)
        ),
        _ => format!(
            "Slurm-like messages {traffic} get no answer within \
             {took} on {network}; {name} is {limit}"
        ),
    };
    // A controller that is not on the fast network does Slurm no harm.
    let carries_slurm = crate::diagnose::slurm_network::current(record) == Some(view.net);
    let severity = if carries_slurm && (share >= 1.0 || is_blocked(view, worst)) {
        Severity::Fail
    } else {
        Severity::Warn
    };
    let advice = format!("Check {}; raising {name} only buys time", blame.suspect(view));
    let finding = Finding::new(Kind::MessageTimeout, severity, summary, advice)
        .with("connect_us", worst.result.connect_us)
        .with("exchange_us", worst.result.total_us)
        .with("timeout_percent", (share * 100.0).round());
    Some(Cause::of_blame(finding, view, Symptom::Overdue, blame).draining(false))
}
