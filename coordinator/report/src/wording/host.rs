//! Words for faults of a host's clock, tables and set-up.

use netcheck_core::faults::{
    ClockSkew, ConntrackFull, Exception, Intended, NeighbourTableFull, NoFreePort,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, Severity};
use netcheck_core::words;
use netcheck_core::words::{duration, names, thousands};

use super::describe::{Describe, Wording};
use super::places::labels;

impl Describe for ClockSkew {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "The clock of {} is {}{} {} {}; {} {} credentials at {}",
            names(evidence.record, &cause.hosts),
            if cause.hosts.len() > 1 { "up to " } else { "" },
            duration(self.ahead_ms.unsigned_abs().saturating_mul(1000)),
            if self.ahead_ms > 0 { "ahead of" } else { "behind" },
            if self.is_against_controller { "the controller's" } else { "the other nodes'" },
            if self.slurm_limit_ms.is_some() { "Slurm" } else { "munge" },
            if cause.severity == Severity::Fail { "rejects" } else { "will reject" },
            duration(
                self.slurm_limit_ms
                    .unwrap_or(evidence.record.policy.thresholds.munge_ttl.as_millis() as u64)
                    .saturating_mul(1000)
            ),
        );
        let advice = "See why it does not follow NTP (`chronyc tracking`), then step it with \
                      `chronyc makestep`";
        Wording::new(summary, advice).with("skew_ms", self.ahead_ms)
    }
}

impl Describe for Intended {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let part = |(exception, hosts): &(Exception, Vec<HostId>)| {
            let what = match exception {
                Exception::Interface(name, why) => format!("{name}, {},", words::why(*why)),
                Exception::Networks(nets) => format!("the lack of {}", labels(evidence, nets)),
                Exception::SparePorts(ports) => format!(
                    "the unused RDMA {} {}",
                    words::agree(ports.len(), "port", "ports"),
                    words::list(ports)
                ),
                Exception::StaticNeighbours(net) => format!(
                    "static neighbours, which need no ARP burst on {},",
                    labels(evidence, &[*net])
                ),
            };
            format!("{what} on {}", names(evidence.record, hosts))
        };
        let parts: Vec<String> = self.0.iter().map(part).collect();
        Wording::new(
            format!("Taken as intended and not checked: {}", words::list(&parts)),
            "`netcheck inventory` shows what netcheck believes, and the config can correct it",
        )
        .with("intended", parts)
    }
}

impl Describe for NeighbourTableFull {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let Self { ipv6, table, needed: all } = *self;
        let state = match all > table.gc_thresh2 {
            true => format!(
                "is too small for this job: it needs {} entries, evicts from {} and refuses from \
                 {}",
                thousands(all as usize),
                thousands(table.gc_thresh2 as usize),
                thousands(table.gc_thresh3 as usize)
            ),
            false => format!(
                "is nearly full: {} of {} entries",
                thousands(table.entries as usize),
                thousands(table.gc_thresh3 as usize)
            ),
        };
        let family = self.family();
        let summary = format!(
            "The {} neighbour table on {} {state}",
            if ipv6 { "IPv6" } else { "IPv4" },
            names(evidence.record, &cause.hosts)
        );
        // Below gc_thresh1 nothing is ever evicted, so the whole job should fit there.
        let first = u64::from(all.max(table.entries).max(512)).next_power_of_two();
        let settings = [1, 2, 3].map(|level| {
            format!("net.{family}.neigh.default.gc_thresh{level}={}", first << (level - 1))
        });
        Wording::new(
            summary,
            format!("Run `sysctl -w {}`, and keep it in /etc/sysctl.d", settings.join(" ")),
        )
        .with("entries", table.entries)
        .with("needed", all)
        .with("gc_thresh2", table.gc_thresh2)
        .with("gc_thresh3", table.gc_thresh3)
    }
}

impl Describe for ConntrackFull {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let table = self.0;
        let summary = format!(
            "The conntrack table on {} is nearly full, at {} of {} entries; once it is, new \
             connections are dropped",
            names(evidence.record, &cause.hosts),
            thousands(table.entries as usize),
            thousands(table.max as usize)
        );
        let advice = format!(
            "Run `sysctl -w net.netfilter.nf_conntrack_max={}`, and find what opens so many \
             connections",
            4 * u64::from(table.max)
        );
        Wording::new(summary, advice)
            .with("entries", table.entries)
            .with("nf_conntrack_max", table.max)
    }
}

impl Describe for NoFreePort {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let Self(first, last) = self;
        Wording::new(
            format!(
                "Every ephemeral TCP port on {} is in use ({first}-{last}), so nothing there can \
                 listen or connect",
                names(evidence.record, &cause.hosts)
            ),
            "Find what holds them with `ss -tanp`, or widen net.ipv4.ip_local_port_range",
        )
        .with("ip_local_port_range", [first, last])
    }
}
