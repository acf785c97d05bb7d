//! Words for faults in what a job needs besides a working network.
use netcheck_core::faults::{
    BadChoice, BrokenStream, ClosedJobPorts, DaemonDown, NoLoopback, NotResponding,
    ServerOutOfReach, Trap,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::Environment;
use netcheck_core::words::{self, agree, names};
use netcheck_proto::calls::{Daemon, DaemonState, ServerRole};

use super::describe::{Describe, Wording};
use super::messages::port_names;
use super::places::DescribeBlame;

const TAKE_THE_CURE: &str = "`netcheck --print environment` gives the lines for a batch script";

fn settings(cure: &Environment) -> String {
    cure.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" ")
}

impl Describe for BadChoice {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (list, nodes, count) = (
            words::list(&self.interfaces),
            names(evidence.record, &cause.hosts),
            self.interfaces.len(),
        );
        let (summary, mend) = match self.trap {
            Trap::LeadsNowhere => (
                format!(
                    "{list} on {nodes} {} to no other node, and a job over TCP would pick {} and \
                     hang",
                    agree(count, "leads", "lead"),
                    agree(count, "it", "them")
                ),
                "Take the address off that interface",
            ),
            Trap::SecondAddress => (
                format!(
                    "{list} on {nodes} {} a second IPv4 address, and Open MPI over TCP hangs on \
                     that",
                    agree(count, "has", "have")
                ),
                "Remove the second address, or move it to an interface of its own",
            ),
        };
        let advice = if self.cure.is_empty() {
            mend.into()
        } else {
            format!("Give jobs {}; {TAKE_THE_CURE}", settings(&self.cure))
        };
        Wording::new(summary, advice)
            .with("interfaces", &self.interfaces)
            .with("environment", &self.cure)
    }
}

impl Describe for ClosedJobPorts {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "The firewall on {} lets Slurm through but blocks {}, so an MPI job would hang",
            names(evidence.record, &cause.hosts),
            port_names(evidence.record, &self.ports)
        );
        let advice = format!(
            "Trust the cluster's networks in that firewall, which NCCL needs in any case, or move \
             MPI into SrunPortRange: {TAKE_THE_CURE}"
        );
        Wording::new(summary, advice).with("environment", &self.cure)
    }
}

impl Describe for BrokenStream {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let (what, look_for) = match self.is_corrupt {
            true => ("arrive changed", "a faulty card or checksum offload"),
            false => (
                "stall or crawl once they are connected",
                "a firewall rule, a rate limit or a faulty offload",
            ),
        };
        Wording::new(
            format!("TCP streams {} on {} {what}", blame.traffic(fabric), fabric.label),
            format!("Look for {look_for} at {}", blame.suspect(fabric)),
        )
    }
}

impl Describe for NoLoopback {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        Wording::new(
            format!(
                "No TCP connection can be made on the loopback of {}, so MPI cannot start there",
                names(evidence.record, &cause.hosts)
            ),
            "Bring `lo` up there, and accept its traffic in the firewall",
        )
    }
}

impl Describe for ServerOutOfReach {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let role = match self.server.role {
            ServerRole::Nfs => "the NFS server",
            ServerRole::Lustre => "the Lustre server",
            ServerRole::Beegfs => "the BeeGFS server",
            ServerRole::Ceph => "the Ceph monitor",
            ServerRole::Resolver => "the name server",
            ServerRole::Slurmctld => "slurmctld",
            ServerRole::Named => "the service",
        };
        let server = format!("{role} at {}", self.server.endpoints.join(" or "));
        let (summary, advice): (String, String) = match (&cause.hosts[..], &cause.switches[..]) {
            ([], _) if self.is_refused => (
                format!("Nothing listens for {server}"),
                "Its host is up: start the service".into(),
            ),
            ([], _) => (
                format!("No node reaches {server}"),
                "Check that host, its name and its firewall".into(),
            ),
            (hosts, []) => (
                format!("{} cannot reach {server}", names(evidence.record, hosts)),
                "Check their routes and firewalls, and whom the server lets in".into(),
            ),
            (_, switches) => (
                format!(
                    "The nodes of {} cannot reach {server}, though the others can",
                    words::list(switches)
                ),
                format!("Look for an ACL or a missing route on {}", words::list(switches)),
            ),
        };
        Wording::new(summary, advice)
            .with("server", &self.server.endpoints)
            .with("role", self.server.role)
    }
}

impl Describe for DaemonDown {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (name, unit) =
            if self.0 == Daemon::Slurmd { ("slurmd", "slurmd") } else { ("munged", "munge") };
        let state = if self.1 == DaemonState::Frozen { "is frozen" } else { "is not running" };
        Wording::new(
            format!(
                "{name} on {} {state}, so no job can start there",
                names(evidence.record, &cause.hosts)
            ),
            format!("See `systemctl status {unit}` there, and restart it"),
        )
        .with("daemon", self.0)
    }
}

impl Describe for NotResponding {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let seen = format!(
            "Slurm has {} as not responding, though netcheck reaches {}",
            names(evidence.record, &cause.hosts),
            agree(cause.hosts.len(), "it", "them")
        );
        match self.0 {
            Some(kind) => Wording::new(
                format!("{seen}: the {kind} finding says why"),
                "Mend that, and Slurm will notice",
            ),
            None => Wording::new(
                format!("{seen} and finds no fault in the network"),
                "Read slurmd's log there, and compare munge.key and slurm.conf with the \
                 controller's",
            ),
        }
    }
}
