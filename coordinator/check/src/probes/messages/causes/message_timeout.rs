//! `message-timeout`: Slurm-like exchanges come near their limit, or pass it.

use netcheck_core::faults::MessageTimeout;
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Kind, Port, Severity, pair_key};

use crate::probes::messages::read::{follow, is_blocked, latest, timeout_share};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let share = |result| timeout_share(evidence.record, result);
        let messages = latest(fabric).into_values().filter(|it| {
            it.port != Port::Stream && blame.pairs.binary_search(&pair_key(it.from, it.to)).is_ok()
        });
        let worst = messages.max_by(|a, b| share(&a.result).total_cmp(&share(&b.result)))?;
        let fault = MessageTimeout { result: worst.result, is_blocked: is_blocked(fabric, worst) };
        // Fail only on Slurm's own network: slow exchanges on another do Slurm no harm.
        let stops_slurm = evidence.slurm_net == Some(fabric.net)
            && (share(&worst.result) >= 1.0 || fault.is_blocked);
        let severity = if stops_slurm { Severity::Fail } else { Severity::Warn };
        let cause = Observed::of_blame(fault, Kind::MessageTimeout, severity, fabric, blame);
        Some(cause)
    };
    follow(evidence, causes, Symptom::Overdue).into_iter().filter_map(cause).collect()
}
