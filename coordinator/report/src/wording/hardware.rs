//! Words for faults of adapters and RDMA ports.

use std::collections::BTreeSet;

use netcheck_core::faults::{
    AdapterMismatch, BadRdmaPorts, Difference, MissingAdapters, Need, RdmaPortState, Shortfall,
    UnmetExpectation,
};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::words;
use netcheck_core::words::{agree, names, speed};

use super::describe::{Describe, Wording};
use crate::wording::class_peers::{IF_INTENDED, the_others};

impl Describe for MissingAdapters {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let Self { active, usual, missing, is_rare } = self;
        let mut summary = format!(
            "{} {} {}, against {usual} on {}",
            names(evidence.record, &cause.hosts),
            agree(cause.hosts.len(), "has", "have"),
            words::count(*active, "active RDMA port"),
            the_others(evidence, &cause.hosts)
        );
        if (1..=usual - active).contains(&missing.len()) {
            summary += &format!(
                ": {} {} missing",
                words::list(missing),
                agree(missing.len(), "is", "are")
            );
        }
        let advice = "See whether every adapter is there (`ibstat`, `lspci`) and its driver loaded";
        let advice = if *is_rare { advice.into() } else { format!("{advice}; {IF_INTENDED}") };
        Wording::new(summary, advice).with("active_ports", active).with("usual_active_ports", usual)
    }
}

impl Describe for BadRdmaPorts {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let verb = |one, several| agree(self.labels.len(), one, several);
        let (is, has, its) = (verb("is", "are"), verb("has", "have"), verb("its", "their"));
        let keys = |keys: &BTreeSet<u16>| {
            if keys.is_empty() {
                "none".into()
            } else {
                words::list(keys.iter().map(|key| format!("{key:#06x}")))
            }
        };
        let (state, advice) = match &self.state {
            RdmaPortState::NoManager { state, .. } => (
                format!(
                    "{has} a link but {is} {state}: no subnet manager has set {} up",
                    verb("it", "them")
                ),
                "Check that the subnet manager runs (`sminfo`), and read its log",
            ),
            RdmaPortState::Inactive { state, physical, .. } => (
                format!("{is} {state} ({physical})"),
                "Check the cable and the switch port; `ibstat` shows the state",
            ),
            RdmaPortState::Layer { own, usual } => (
                format!(
                    "{is} set to {}, where {its} peers run {}",
                    words::link_layer(*own),
                    words::link_layer(*usual)
                ),
                "Set the port's link type (LINK_TYPE_P1 in `mlxconfig`), and reboot",
            ),
            RdmaPortState::Partition { own, usual, .. } => (
                format!(
                    "{has} the partition keys {}, where {its} peers have {}",
                    keys(own),
                    keys(usual)
                ),
                "Add the port's GUID to the partition in the subnet manager's partitions.conf",
            ),
            RdmaPortState::LimitedMember => (
                format!(
                    "{is} a full member of no partition, so these nodes cannot reach each other over InfiniBand"
                ),
                "Make them full members in the subnet manager's partitions.conf; if the ports are for storage alone, list them in `ignore_rdma_ports`",
            ),
            RdmaPortState::Slower { own, usual } => (
                format!(
                    "{} at {}, against {} on {its} peers",
                    verb("runs", "run"),
                    speed(*own),
                    speed(*usual)
                ),
                "The link came up narrow or slow: reseat or replace its cable",
            ),
            RdmaPortState::Saturated(counters) => (
                format!(
                    "{has} {} at the maximum, so that new errors cannot show",
                    words::list(counters)
                ),
                "Note the counts, reset them with `perfquery -R`, and see whether they rise again",
            ),
            RdmaPortState::Errors(counters) => (
                format!("counted errors during the check: {}", words::list(counters)),
                "Watch them with `perfquery`; if they keep rising, replace the cable",
            ),
        };
        let (labels, nodes) = (words::list(&self.labels), names(evidence.record, &cause.hosts));
        let advice = match self.state.need() {
            _ if !cause.switches.is_empty() => format!(
                "They share the leaf {}: check its power and its uplinks before any cable",
                words::list(&cause.switches)
            ),
            Some(Need::Some) => format!("{advice}; {IF_INTENDED}"),
            _ => advice.into(),
        };
        Wording::new(
            format!("The RDMA {} {labels} on {nodes} {state}", verb("port", "ports")),
            advice,
        )
        .with("port", &self.labels[0])
        .with("ports", &self.labels)
    }
}

impl Describe for AdapterMismatch {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (what, own, usual, advice) = match &self.difference {
            Difference::Pcie { own, usual } => (
                "a PCIe link of",
                words::pcie(*own),
                words::pcie(*usual),
                "The link trained down: compare LnkSta with LnkCap in `lspci -vv`, then reseat \
                 the card or power-cycle the node",
            ),
            Difference::Firmware { own, usual } => (
                "the firmware",
                own.clone(),
                usual.clone(),
                "Give every such card the same firmware; `ibstat` shows the version that runs",
            ),
        };
        let summary = format!(
            "{} on {} {} {what} {own}, against {usual} on {}",
            words::list(&self.cards),
            names(evidence.record, &cause.hosts),
            agree(self.cards.len(), "has", "have"),
            the_others(evidence, &cause.hosts)
        );
        Wording::new(summary, advice)
            .with("adapters", &self.cards)
            .with(self.difference.key(), own)
            .with(&format!("usual_{}", self.difference.key()), usual)
    }
}

impl Describe for UnmetExpectation {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (nodes, of) = (names(evidence.record, &cause.hosts), words::list(&self.of));
        let nodes_have = format!("{nodes} {}", agree(cause.hosts.len(), "has", "have"));
        let ports_have = format!("{of} on {nodes} {}", agree(self.of.len(), "has", "have"));
        let transfers = |millions: &u32| format!("{} GT/s", f64::from(*millions) / 1000.0);
        let (state, wanted, step) = match &self.shortfall {
            Shortfall::Ports(layer, own, wanted) => {
                let noun = format!("active {} port", layer.map_or("RDMA", words::link_layer));
                let among = if of.is_empty() { of } else { format!(" among {of}") };
                (
                    format!("{nodes_have} {}{among}", words::count(*own, &noun)),
                    wanted.to_string(),
                    "See `ibstat` and `lspci`",
                )
            }
            Shortfall::Interfaces(own, wanted) => (
                format!("{nodes_have} {} named {of} with a link", words::count(*own, "interface")),
                wanted.to_string(),
                "See `ip link`",
            ),
            Shortfall::Rate(own, wanted) | Shortfall::Speed(own, wanted) => (
                format!("{ports_have} a rate of {}", speed(*own)),
                speed(*wanted),
                "Check the cables and the switch ports' speed",
            ),
            Shortfall::Lanes(own, wanted) => (
                format!("{ports_have} a PCIe link of x{own}"),
                format!("x{wanted}"),
                "See LnkSta in `lspci -vv`",
            ),
            Shortfall::Transfers(own, wanted) => (
                format!("{ports_have} a PCIe link at {}", transfers(own)),
                transfers(wanted),
                "See LnkSta in `lspci -vv`",
            ),
            Shortfall::Firmware(own, wanted) => {
                (format!("{ports_have} the firmware {own}"), wanted.clone(), "Update the firmware")
            }
            Shortfall::Mtu(own, wanted) => {
                (format!("{ports_have} an MTU of {own}"), wanted.to_string(), "Set the MTU")
            }
        };
        let group = &self.group;
        let wording = Wording::new(
            format!("{state}, where the group {group} must have {wanted}"),
            format!("{step}, or correct that [[group]] in the config"),
        );
        let wording = wording.with("group", group).with("unmet", self.shortfall.key());
        match self.shortfall {
            Shortfall::Mtu(own, wanted) => wording.with("path_mtu", own).with("mtu", wanted),
            _ => wording,
        }
    }
}
