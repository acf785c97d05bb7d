//! Words for where a fault is.

use std::collections::BTreeSet;

use netcheck_core::infer::blame::Blame;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::model::thresholds::CANDIDATE_MARGIN;
use netcheck_core::model::{HostId, NetId, Record, SwitchId};
use netcheck_core::words;
use netcheck_core::words::names;

pub fn labels(evidence: &Evidence, nets: &[NetId]) -> String {
    words::list(nets.iter().map(|net| &evidence.fabric(*net).label))
}

pub trait NamePart {
    /// "the uplink of r2l1"
    fn name(&self, fabric: &Fabric) -> String;
}

impl NamePart for Part {
    fn name(&self, fabric: &Fabric) -> String {
        // A site's topology often describes only its fast network, so an untied switch
        // is named by its nodes.
        let switch = |switch: &SwitchId| match fabric.layout.switches[*switch] {
            switch if switch.network.is_some() => switch.name.clone(),
            switch => {
                format!("the {} switch that serves the nodes of {}", fabric.label, switch.name)
            }
        };
        match self {
            Self::Port(host) => format!(
                "{} on {}, its cable and its switch port",
                fabric.interface_of(*host),
                fabric.record.name(*host)
            ),
            Self::Uplink(one) => format!("the uplink of {}", switch(one)),
            Self::Switch(one) => switch(one),
            Self::HiddenUplink(hosts) if hosts.len() == 1 => {
                format!(
                    "the uplink of a switch that serves no checked node but {}",
                    names(fabric.record, hosts)
                )
            }
            Self::HiddenUplink(hosts) | Self::Nodes(hosts) => {
                format!(
                    "the {} switch or uplink that {} share",
                    fabric.label,
                    names(fabric.record, hosts)
                )
            }
            Self::Network => format!(
                "the core switches of {}, and what was last changed on all nodes",
                fabric.label
            ),
            Self::Pairs(_) => "both ends and the switches between them".into(),
        }
    }
}

pub trait DescribeBlame {
    /// The traffic that is affected: "between the nodes of r2l1 and the rest".
    fn traffic(&self, fabric: &Fabric) -> String;
    /// What to go and look at, with the rival if one is close.
    fn suspect(&self, fabric: &Fabric) -> String;
}

impl DescribeBlame for Blame {
    fn traffic(&self, fabric: &Fabric) -> String {
        let name = |switch: &SwitchId| &fabric.layout.switches[*switch].name;
        let across = |inside: String| match self.side {
            Side::Both => format!("between {inside} and the rest"),
            Side::Inbound => format!("to {inside}"),
            Side::Outbound => format!("from {inside}"),
        };
        match (&self.part, self.twin(&fabric.layout)) {
            (Part::Port(host), _) if self.side == Side::Both => {
                format!("to and from {}", fabric.record.name(*host))
            }
            (Part::Port(host), _) => across(fabric.record.name(*host).into()),
            (Part::Uplink(switch), Some(other)) => {
                format!("between the nodes of {} and those of {}", name(switch), name(&other))
            }
            (Part::Uplink(switch), None) => across(format!("the nodes of {}", name(switch))),
            (Part::Switch(switch), _) if fabric.layout.switches[*switch].level == 0 => {
                format!("for all nodes of {}", name(switch))
            }
            (Part::Switch(switch), _) => format!("between the switches below {}", name(switch)),
            (Part::HiddenUplink(hosts) | Part::Nodes(hosts), _) => {
                across(names(fabric.record, hosts))
            }
            (Part::Network, _) => "between any two nodes".into(),
            (Part::Pairs(_), _) => between_pairs(self, fabric.record),
        }
    }

    fn suspect(&self, fabric: &Fabric) -> String {
        let close = self.rivals.iter().filter(|rival| rival.margin < CANDIDATE_MARGIN);
        let own = self.part.name(fabric);
        match (&self.part, close.filter_map(|rival| rival.part()).next()) {
            _ if self.twin(&fabric.layout).is_some() => {
                "the uplinks of both switches, which only a node of a third could tell apart".into()
            }
            (Part::Port(_), Some(Part::Uplink(_))) => {
                format!(
                    "{own}, or else its leaf's uplink, as no healthy node of that leaf was in the \
                     check"
                )
            }
            (Part::Port(_), Some(Part::HiddenUplink(_))) if fabric.layout.switches.is_empty() => {
                format!("{own}, or else its leaf's uplink, which only a topology could rule out")
            }
            (Part::Pairs(_) | Part::Nodes(_), _) | (_, None) => own,
            (_, Some(other)) => format!("{own}, or else {}", other.name(fabric)),
        }
    }
}

fn between_pairs(blame: &Blame, record: &Record) -> String {
    let (a, b) = blame.pairs[0];
    let hub = [a, b]
        .into_iter()
        .find(|hub| blame.pairs.iter().all(|(from, to)| from == hub || to == hub));
    let ends: BTreeSet<HostId> = blame.pairs.iter().flat_map(|(from, to)| [*from, *to]).collect();
    match hub {
        Some(hub) => format!(
            "between {} and {}",
            record.name(hub),
            names(record, ends.iter().filter(|end| **end != hub))
        ),
        None if blame.pairs.len() <= 3 => {
            let pairs = blame
                .pairs
                .iter()
                .map(|(a, b)| format!("between {} and {}", record.name(*a), record.name(*b)));
            pairs.collect::<Vec<_>>().join(", and ")
        }
        None => format!(
            "for {} among {}",
            words::count(blame.pairs.len(), "pair"),
            names(record, &ends)
        ),
    }
}
