//! Words for where a fault is, shared by the rules.

use std::collections::BTreeSet;

use super::locate::{Blame, Culprit, Side};
use super::view::View;
use crate::record::{HostId, Record};
use crate::words;

pub fn names(record: &Record, hosts: impl IntoIterator<Item = HostId>) -> String {
    words::nodes(hosts.into_iter().map(|host| record.name(host)))
}

impl Blame {
    /// The traffic that is affected: "between the nodes of r2l1 and the rest".
    pub fn traffic(&self, view: &View) -> String {
        let name = |switch: &usize| &view.layout.switches[*switch].name;
        let across = |inside: String| match self.side {
            Side::Both => format!("between {inside} and the rest"),
            Side::Inbound => format!("to {inside}"),
            Side::Outbound => format!("from {inside}"),
        };
        match &self.culprit {
            Culprit::Node { host, .. } if self.side == Side::Both => {
                format!("to and from {}", view.record.name(*host))
            }
            Culprit::Node { host, .. } => across(view.record.name(*host).into()),
            Culprit::Uplink { switch, or: Some(other) } => {
                format!("between the nodes of {} and those of {}", name(switch), name(other))
            }
            Culprit::Uplink { switch, .. } => across(format!("the nodes of {}", name(switch))),
            Culprit::Switch(switch) if view.layout.switches[*switch].level == 0 => {
                format!("for all nodes of {}", name(switch))
            }
            Culprit::Switch(switch) => format!("between the switches below {}", name(switch)),
            Culprit::Group(members) => across(names(view.record, members.iter().copied())),
            Culprit::Network => "between all nodes".into(),
            Culprit::Pairs(_) => self.between_pairs(view.record),
        }
    }

    /// What to go and look at: "the uplink of r2l1".
    pub fn suspect(&self, view: &View) -> String {
        // A site's topology often describes only its fast network, so an untied one names nodes and not boxes.
        let switch = |switch: &usize| match view.layout.switches[*switch] {
            switch if switch.network.is_some() => switch.name.clone(),
            switch => format!("the {} switch that serves the nodes of {}", view.label, switch.name),
        };
        match &self.culprit {
            Culprit::Node { host, certain } => {
                let own = format!(
                    "{} on {}, its cable and its switch port",
                    view.interface_of(*host),
                    view.record.name(*host)
                );
                if *certain {
                    own
                } else {
                    format!(
                        "{own}; no healthy node of its leaf was in the \
                         check, so it may be the leaf's uplink"
                    )
                }
            }
            Culprit::Uplink { switch: one, or: None } => format!("the uplink of {}", switch(one)),
            Culprit::Uplink { .. } => {
                "the uplinks of both switches; a node of a third would tell them apart".into()
            }
            Culprit::Switch(one) => switch(one),
            Culprit::Group(_) => {
                format!("the {} switch or uplink that these nodes share", view.label)
            }
            Culprit::Network => format!(
                "the core switches of {}, and what was last changed on all nodes",
                view.label
            ),
            Culprit::Pairs(_) => "both ends and the switches between them".into(),
        }
    }

    fn between_pairs(&self, record: &Record) -> String {
        let (a, b) = self.pairs[0];
        let hub = [a, b]
            .into_iter()
            .find(|hub| self.pairs.iter().all(|(from, to)| from == hub || to == hub));
        let ends: BTreeSet<HostId> =
            self.pairs.iter().flat_map(|(from, to)| [*from, *to]).collect();
        match hub {
            Some(hub) => format!(
                "between {} and {}",
                record.name(hub),
                names(record, ends.into_iter().filter(|end| *end != hub))
            ),
            None if self.pairs.len() <= 3 => {
                let pairs = self
                    .pairs
                    .iter()
                    .map(|(a, b)| format!("between {} and {}", record.name(*a), record.name(*b)));
                pairs.collect::<Vec<_>>().join(", and ")
            }
            None => format!(
                "for {} among {}",
                words::count(self.pairs.len(), "pair"),
                names(record, ends)
            ),
        }
    }
}
