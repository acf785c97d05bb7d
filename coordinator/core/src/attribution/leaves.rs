//! Tells a node from its leaf switch, by asking the node's leaf-mates.

use std::collections::BTreeSet;

use super::peers::{Peers, Standing};
use crate::faults::{Fault, RdmaPortState};
use crate::infer::blame::{Explanation, Rival, Votes};
use crate::infer::evidence::Evidence;
use crate::infer::observed::Observed;
use crate::model::thresholds::AGREEING_NODES;
use crate::model::{Cabling, Contact, HostId, Layout, Switch, SwitchId, grouped};

/// More faulty nodes than this are in doubt without a look at each one's leaf.
const MOST_HOSTS: usize = 1024;

/// Ports that are down under one leaf, while few or none there are up, show a fault of that leaf.
pub fn group_dead_links(evidence: &Evidence, seen: Observed) -> Vec<Observed> {
    if !matches!(&seen.fault, Fault::BadRdmaPorts(it) if matches!(it.state, RdmaPortState::Inactive { .. }))
        || seen.hosts.len() < 2
    {
        return vec![seen];
    }
    let (record, peers) = (evidence.record, Peers::of(evidence, &seen, &[]));
    let layout = peers.layout();
    let is_up = |host: &HostId| peers.works(*host) == Some(true);
    let by_leaf = grouped(seen.hosts.iter().map(|host| (layout.leaf(*host), *host)));
    let is_dead = |leaf: SwitchId| {
        let down = by_leaf[&Some(leaf)].len();
        down >= 2
            && down > 2 * layout.switches[leaf].members.iter().filter(|host| is_up(host)).count()
    };
    // Where no port at all is up, it is the whole fabric.
    if !record.agents().any(|(host, _)| is_up(&host)) {
        return vec![seen];
    }
    let groups = grouped(
        seen.hosts.iter().map(|host| (layout.leaf(*host).filter(|leaf| is_dead(*leaf)), *host)),
    );
    let part = |(leaf, hosts): (Option<SwitchId>, Vec<HostId>)| {
        let switches = leaf.iter().map(|leaf| layout.switches[*leaf].name.clone()).collect();
        Observed { hosts, switches, claims: Vec::new(), ..seen.clone() }
            .claiming(seen.claims.iter().map(|(net, _)| *net))
    };
    groups.into_iter().map(part).collect()
}

/// The rivals that the fault lies in a leaf, for the least proven of its hosts.
pub fn rivals(peers: &Peers) -> Vec<Rival> {
    let (hosts, layout) = (&peers.seen.hosts, peers.layout());
    if hosts.len() > MOST_HOSTS {
        return vec![Rival::open(Explanation::Leaf)];
    }
    let machines = hosts.iter().filter(|host| {
        !matches!(peers.evidence.record.hosts[**host].contact, Contact::SameHost(_))
    });
    let own = machines.clone().map(|host| match layout.leaf(*host) {
        Some(leaf) => mates(peers, &layout, leaf, *host),
        None => Rival::open(Explanation::UnknownLeaf),
    });
    let own = own.min_by(|a, b| a.margin.total_cmp(&b.margin));
    let elsewhere = peers.is_of_a_link()
        && machines.take(8).any(|host| may_be_misplaced(peers, &layout, *host));
    own.into_iter().chain(elsewhere.then(|| Rival::open(Explanation::OtherLeaf))).collect()
}

impl<'a> Peers<'a> {
    fn layout(&self) -> Layout<'a> {
        let record = self.evidence.record;
        let of_rail = match &self.seen.fault {
            Fault::BadRdmaPorts(it) => Layout::of_rail(record, &it.labels[0]),
            _ => None,
        };
        of_rail
            .or_else(|| self.fabric.map(|it| it.layout.clone()))
            .unwrap_or_else(|| Layout::of(record, None))
    }
}

/// Most leaf-mates must be sound. Those that were not asked count against the node's blame.
fn mates(peers: &Peers, layout: &Layout, leaf: SwitchId, host: HostId) -> Rival {
    let (record, switch) = (peers.evidence.record, layout.switches[leaf]);
    let machine = |it: HostId| {
        (record.hosts[it].address().is_none().then_some(it), record.hosts[it].address())
    };
    let mut known = std::collections::HashSet::from([machine(host)]);
    let mates: Vec<_> =
        switch.members.iter().filter(|mate| known.insert(machine(**mate))).collect();
    let standing = |mate: &HostId| match peers.standing(*mate) {
        // No switch takes an adapter or a setting from a host, so any live leaf-mate will do.
        Standing::Without if !peers.is_of_a_link() && record.is_present(*mate) => Standing::Sound,
        other => other,
    };
    let standings: Vec<_> = mates.iter().copied().map(standing).collect();
    let unasked = switch.size.saturating_sub(switch.members.len());
    let sound = standings.iter().filter(|it| **it == Standing::Sound).count();
    let asked = standings.iter().filter(|it| **it != Standing::Without).count() + unasked;
    // One line of the topology may be wrong, so it takes two, unless the leaf has no more.
    let needed = AGREEING_NODES.min(standings.len() + unasked).max(1);
    // Links that fail together speak for their switch, so sound ones must outnumber them.
    let alike =
        mates.iter().filter(|mate| peers.is_of_a_link() && peers.alike.contains(mate)).count();
    let is_outvoted = alike == 0 || sound > alike + 1;
    Rival::by_votes(
        Explanation::Leaf,
        Votes { sound, asked },
        sound >= needed && 2 * sound > asked && is_outvoted,
    )
}

/// Whether the host could be under another leaf than the topology says, one that has failed.
fn may_be_misplaced(peers: &Peers, layout: &Layout, host: HostId) -> bool {
    let (record, own) = (peers.evidence.record, layout.leaf(host));
    if is_placed_by_lldp(peers, layout, host) {
        return false;
    }
    let is_reached = record.hosts[host].agent.as_ref().is_some_and(|agent| agent.via.is_none());
    let is_home = peers.fabric.is_some_and(|fabric| peers.evidence.slurm_net == Some(fabric.net));
    let is_vouched_for = |leaf: &Switch| {
        let members = &leaf.members;
        let hosts = || members.iter().map(|member| &record.hosts[*member]);
        let is_pinged = hosts()
            .any(|it| it.is_unknown() && it.peer_pings.iter().any(|ping| ping.host_answered));
        let asked = members.iter().filter(|member| record.is_present(**member));
        match asked.clone().filter_map(|member| peers.works(*member)).max() {
            Some(works) => {
                works
                    || asked.clone().all(|member| has_carrier(peers, *member))
                        != has_carrier(peers, host)
                        && record.is_present(host)
            }
            // The leaf has no such part, or its rack is off while this host is on.
            // The silence of a leaf's only node shows nothing of the rack.
            None => {
                asked.count() > 0 || if is_pinged { is_home } else { is_reached && leaf.size > 1 }
            }
        }
    };
    let mut others =
        layout.switches.iter_enumerated().filter(|(leaf, it)| it.level == 0 && Some(*leaf) != own);
    record.unasked_leaves > 0
        || others.any(|(_, leaf)| !is_vouched_for(leaf))
        || may_share_a_leaf(peers, layout, host)
}

/// Nodes that fail alike under different leaves may be under one, whatever the topology says. It
/// takes two sound nodes beside each to rule that out, as a single one may be misplaced itself.
fn may_share_a_leaf(peers: &Peers, layout: &Layout, host: HostId) -> bool {
    let leaves: BTreeSet<SwitchId> =
        peers.alike.iter().chain([&host]).filter_map(|it| layout.leaf(*it)).collect();
    let is_thin = |leaf: &SwitchId| {
        let members = layout.switches[*leaf].members.iter();
        members.filter(|it| peers.standing(**it) == Standing::Sound).count() < AGREEING_NODES
    };
    leaves.len() > 1 && leaves.iter().any(is_thin)
}

fn has_carrier(peers: &Peers, host: HostId) -> bool {
    match &peers.seen.fault {
        Fault::BadRdmaPorts(_) => peers.works(host) == Some(true),
        _ => peers.fabric.is_none_or(|fabric| !fabric.is_link_down(host)),
    }
}

/// The host hears the same switch as a sound leaf-mate does.
fn is_placed_by_lldp(peers: &Peers, layout: &Layout, host: HostId) -> bool {
    let record = peers.evidence.record;
    let (Some(fabric), Some(leaf)) = (peers.fabric, layout.leaf(host)) else { return false };
    if record.hosts[host].agent.as_ref().is_none_or(|agent| agent.inventory.cables.is_empty()) {
        return false;
    }
    let cabling = Cabling::of(record);
    let heard = |host: HostId| cabling.leaf(fabric.end(host)?);
    let mut mates = layout.switches[leaf]
        .members
        .iter()
        .filter(|mate| peers.standing(**mate) == Standing::Sound);
    heard(host).is_some_and(|own| mates.any(|mate| heard(*mate).as_ref() == Some(&own)))
}
