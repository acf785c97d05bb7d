//! Words for faults of a host's interfaces.

use netcheck_core::model::Severity;
use std::time::Duration;

use netcheck_core::faults::{
    AddressChanged, CarrierDropped, DeadMember, Lack, MissingInterface, NoCarrier, Renamed,
    SlowerLink, UnstableLink,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words;
use netcheck_core::words::{agree, names, speed};
use netcheck_proto::inventory::PortEvents;

use super::describe::{Describe, Wording};
use crate::wording::class_peers::{IF_INTENDED, the_other, the_others};

impl Describe for MissingInterface {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (interface, id, hosts) =
            (&self.interface, &cause.fabric(evidence).network.id, &cause.hosts);
        let (what, mut advice) = match self.lack {
            Lack::Hardware => (
                format!("no {interface}"),
                "See whether the adapter is there (`lspci`) and its driver loaded (`dmesg`)".into(),
            ),
            Lack::Link => (
                format!("no link and no address on {interface}"),
                format!("Check the cable of {interface}, then bring it up with its address"),
            ),
            Lack::Address => (
                format!("no address on {interface}"),
                format!("Configure {interface}, or see why DHCP gave it nothing"),
            ),
            Lack::RightAddress => (
                format!("an address on {interface} that is outside {id}"),
                format!("Correct the address of {interface}"),
            ),
            Lack::Name => (
                format!("another interface with the routes of {interface}"),
                format!("If that is {interface} under another name, rename it; it was not probed"),
            ),
            Lack::ExtraAddress => (
                format!("no address in {id} on {interface}"),
                format!("Add the address to {interface}, if these nodes need it"),
            ),
        };
        if !self.is_rare {
            advice += &format!("; {IF_INTENDED}");
        }
        let summary = format!(
            "{} {} {what}, unlike {}",
            names(evidence.record, hosts),
            agree(hosts.len(), "has", "have"),
            the_other(self.others, evidence, hosts)
        );
        Wording::new(summary, advice)
    }
}

impl Describe for CarrierDropped {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let interface = cause.fabric(evidence).interface_of(cause.hosts[0]);
        let agent = evidence.record.hosts[cause.hosts[0]].agent.iter();
        let earlier = agent
            .flat_map(|it| &it.inventory.last_hour)
            .find(|it| it.port == interface && it.counter.is_none() && it.count > 1);
        let earlier = earlier
            .map(|it| format!("; before that it {}", in_words(evidence, it, it.count, "hour")))
            .unwrap_or_default();
        let summary = format!(
            "{interface} on {} lost its carrier {} during the check, and came back{earlier}",
            names(evidence.record, &cause.hosts),
            if self.drops == 1 { "once".into() } else { words::count(self.drops as usize, "time") },
        );
        let advice = "Run `netcheck watch` to see whether it recurs; `dmesg` and the switch \
                      port's log show earlier drops";
        Wording::new(summary, advice).with("drops", self.drops)
    }
}

impl Describe for AddressChanged {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let [before, after] =
            [self.before, self.after].map(|it| it.map_or("none".into(), |it| it.to_string()));
        let summary = format!(
            "The address of {} on {} changed during the check, from {before} to {after}",
            cause.fabric(evidence).interface_of(cause.hosts[0]),
            names(evidence.record, &cause.hosts),
        );
        let advice =
            "Check again; if nobody changed it, see what DHCP or the network manager did there";
        Wording::new(summary, advice)
            .with("address_before", self.before)
            .with("address", self.after)
    }
}

impl Describe for NoCarrier {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (name, interface) = (
            evidence.record.name(cause.hosts[0]),
            cause.fabric(evidence).interface_of(cause.hosts[0]),
        );
        Wording::new(
            format!("{interface} on {name} has no carrier"),
            "Check its cable and switch port",
        )
    }
}

impl Describe for DeadMember {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, Self { whole, member, is_bond }) = (names(evidence.record, &cause.hosts), self);
        let (summary, state) = match is_bond {
            true => (
                format!("On {nodes}, {whole} runs without its member {member}, which has no link"),
                format!("/proc/net/bonding/{whole} shows its state"),
            ),
            false => (
                format!("On {nodes}, the uplink {member} carries none of the traffic of {whole}"),
                "`ip link` and the routing daemon show its state".into(),
            ),
        };
        Wording::new(summary, format!("Check the cable and switch port of {member}; {state}"))
    }
}

impl Describe for UnstableLink {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let PortEvents { port, counter, seconds_ago, .. } = &self.0;
        let (count, span) = if cause.severity == Severity::Info {
            (self.0.in_a_day, "day")
        } else {
            (self.0.count, "hour")
        };
        let at_worst = if cause.hosts.len() > 1 { ", at worst," } else { "" };
        let summary = format!(
            "{port} on {}{at_worst} {}",
            names(evidence.record, &cause.hosts),
            in_words(evidence, &self.0, count, span)
        );
        let advice = "It works now: check its cable and its switch port's log. The warning ends an hour after the last";
        let wording = Wording::new(summary, advice).with("seconds_ago", seconds_ago);
        match counter {
            None => wording.with("drops", count),
            Some(name) => wording.with("drops", 0).with("counter", name).with("errors", count),
        }
    }
}

/// "dropped 26 times in the last hour, last at 03:12 UTC"
fn in_words(evidence: &Evidence, it: &PortEvents, count: u64, span: &str) -> String {
    let (count, started) = (count as usize, evidence.record.started);
    let time = words::time(
        started.checked_sub(Duration::from_secs(it.seconds_ago.into())).unwrap_or(started),
    );
    match &it.counter {
        None => format!(
            "dropped {} in the last {span}, last at {} UTC",
            words::count(count, "time"),
            &time[11..16]
        ),
        Some(name) => format!(
            "counted {} of {name} in the last {span}, last seen at {} UTC",
            words::thousands(count),
            &time[11..16]
        ),
    }
}

impl Describe for Renamed {
    fn describe(&self, _: &Cause, evidence: &Evidence) -> Wording {
        let usual = &self.usual;
        let parts = self
            .others
            .iter()
            .map(|(name, hosts)| format!("{name} on {}", names(evidence.record, hosts)));
        let advice = "Rename it with a systemd .link file, or have MPI, UCX and NCCL choose by \
                      subnet and not by name";
        Wording::new(
            format!("The interface that other nodes call {usual} is {}", words::list(parts)),
            advice,
        )
    }
}

impl Describe for SlowerLink {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} runs at {} on {}, against {} on {}",
            cause.fabric(evidence).label,
            speed(self.slowest),
            names(evidence.record, &cause.hosts),
            speed(self.usual),
            the_others(evidence, &cause.hosts)
        );
        let advice = "The link may have negotiated down: reseat or replace its cable, and compare \
                      `ethtool` with a good node";
        Wording::new(summary, advice)
            .with("speed_mbit", self.slowest)
            .with("usual_speed_mbit", self.usual)
    }
}
