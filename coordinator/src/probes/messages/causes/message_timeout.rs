//! `message-timeout`: Slurm-like exchanges come near their limit, or pass it.

use netcheck_proto::calls::{Exchanged, Outcome};

use crate::infer::blame::{Blame, Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::symptom::Symptom;
use crate::model::{Kind, Record, Severity, pair_key};
use crate::probes::messages::read::{follow, is_blocked, latest, timeout_share, timeout_shares};
use crate::words::{Wording, duration, percent};

/// The worst exchange.
#[derive(Debug)]
struct Overdue {
    result: Exchanged,
    is_blocked: bool,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let share = |result| timeout_share(evidence.record, result);
        let messages = latest(fabric)
            .into_values()
            .filter(|it| blame.pairs.binary_search(&pair_key(it.from, it.to)).is_ok());
        let worst = messages.max_by(|a, b| share(&a.result).total_cmp(&share(&b.result)))?;
        let fault = Overdue { result: worst.result, is_blocked: is_blocked(fabric, worst) };
        // A controller that is not on the fast network does Slurm no harm.
        let stops_slurm = evidence.slurm_net == Some(fabric.net)
            && (share(&worst.result) >= 1.0 || fault.is_blocked);
        let severity = if stops_slurm { Severity::Fail } else { Severity::Warn };
        let cause = Cause::of_blame(fault, Kind::MessageTimeout, severity, fabric, blame);
        Some(cause.against([Rival::open(Explanation::Congestion)]))
    };
    follow(evidence, causes, Symptom::Overdue).into_iter().filter_map(cause).collect()
}

impl Fault for Overdue {
    fn could_show_in(&self, record: &Record) -> bool {
        !record.messages.is_empty()
    }

    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame, slurm) =
            (cause.fabric(evidence), &cause.blames[0], &evidence.record.policy.slurm);
        let (connect, whole) = timeout_shares(evidence.record, &self.result);
        let (took, share, name, limit) = match connect > whole {
            true => (self.result.connect_us, connect, "TCPTimeout", slurm.tcp_timeout),
            false => (self.result.total_us, whole, "MessageTimeout", slurm.message_timeout),
        };
        let (traffic, network, took, limit) = (
            blame.traffic(fabric),
            &fabric.label,
            duration(took.into()),
            duration(limit.as_micros() as u64),
        );
        let summary = match self.result.outcome {
            _ if self.is_blocked => {
                format!("No Slurm-like message gets through {traffic} on {network}")
            }
            Outcome::Done => format!(
                "Slurm-like messages {traffic} take {took} on {network}, {} of {name} ({limit})",
                percent(share)
            ),
            _ => format!(
                "Slurm-like messages {traffic} get no answer within {took} on {network}; {name} \
                 is {limit}"
            ),
        };
        let advice = format!("Check {}; raising {name} only buys time", blame.suspect(fabric));
        Wording::new(summary, advice)
            .with("connect_us", self.result.connect_us)
            .with("exchange_us", self.result.total_us)
            .with("timeout_percent", (share * 100.0).round())
    }
}
