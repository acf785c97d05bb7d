//! Words for faults of TCP exchanges.

use std::collections::BTreeSet;

use netcheck_check::probes::messages::read::timeout_shares;
use netcheck_core::faults::{HostFirewall, MessageTimeout, PathFirewall, ProbePortFiltered};
use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::part::Side;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{Port, Record};
use netcheck_core::words;
use netcheck_core::words::{duration, names, percent};
use netcheck_proto::calls::Outcome;

use super::describe::{Describe, Wording};
use super::places::{DescribeBlame, labels};

impl Describe for MessageTimeout {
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

impl Describe for ProbePortFiltered {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let agent = evidence.record.hosts[cause.hosts[0]].agent.as_ref();
        let port = agent.map_or(netcheck_proto::PROBE_PORT, |agent| agent.greeting.probe_port);
        let protocol =
            |blame: &Blame| if blame.symptom == Symptom::Filtered { "UDP" } else { "TCP" };
        let summary = format!(
            "{} {} peers on {}, but netcheck's own port ({} {port}) is filtered",
            names(evidence.record, &cause.hosts),
            words::agree(cause.hosts.len(), "answers its", "answer their"),
            labels(evidence, &cause.nets),
            words::list(cause.blames.iter().map(protocol).collect::<BTreeSet<_>>()),
        );
        let advice = format!(
            "Open UDP and TCP {port} between the nodes; until then loss and latency there go \
             partly unchecked"
        );
        Wording::new(summary, advice)
    }
}

impl Describe for HostFirewall {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let is_outgoing = cause.blames.iter().all(|blame| blame.side == Side::Outbound);
        let summary = format!(
            "A firewall on {} blocks {} TCP connections to {} on {}",
            names(evidence.record, &cause.hosts),
            if is_outgoing { "outgoing" } else { "incoming" },
            port_names(evidence.record, &self.0),
            labels(evidence, &cause.nets)
        );
        let advice = "Trust the cluster's networks in that firewall (`nft list ruleset`, \
                      `firewall-cmd --list-all`), or set and open SrunPortRange and MPI's ports";
        Wording::new(summary, advice)
    }
}

impl Describe for PathFirewall {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        Wording::new(
            format!(
                "TCP connections {} to {} are blocked on {}",
                blame.traffic(fabric),
                port_names(evidence.record, &self.0),
                fabric.label
            ),
            format!("Look for a firewall rule or an ACL at {}", blame.suspect(fabric)),
        )
    }
}

pub(super) fn port_names(record: &Record, ports: &BTreeSet<Port>) -> String {
    let name = |port: &Port| match (port, record.policy.slurm.srun_ports) {
        (Port::Srun, Some((first, last))) => format!("SrunPortRange ({first}-{last})"),
        (Port::Srun, None) => "the ephemeral ports of srun and MPI".into(),
        (Port::Low, _) => "Open MPI's ports from 1024".into(),
        (Port::Ephemeral, _) => "the ephemeral ports of MPI and NCCL".into(),
        _ => "torchrun's ports".into(),
    };
    let mut names: Vec<String> = ports.iter().map(name).collect();
    names.dedup();
    words::list(names)
}
