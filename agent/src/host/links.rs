//! Works out which interfaces lead off the host, and which interface each route belongs to.
//!
//! With routing to the host, its address is on a loopback and its uplinks have none. Peers see only
//! the loopback, so the loopback is given the uplinks' routes, MTU and carrier.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;
use netcheck_proto::inventory::{Interface, InterfaceKind, LinkRole, Mac, StaticRange};

/// An interface with more routes than this is taken to reach everything.
const ROUTES: usize = 512;
const GATEWAYS: usize = 64;
/// The most ranges used to describe an interface's static neighbours of one address family.
const STATIC_RANGES: usize = 16;

#[derive(Default)]
pub struct Device {
    pub interface: Interface,

    /// The other end of a veth, if it is on this host.
    pub peer: Option<u32>,
}

pub struct Route {
    pub destination: IpNet,
    pub exits: Vec<u32>,
    pub source: Option<IpAddr>,
    pub gateways: Vec<IpAddr>,
    pub mtu: Option<u32>,
}

pub struct Links {
    devices: BTreeMap<u32, Device>,
    /// The addresses on loopbacks, each with its interface.
    loopbacks: Vec<(IpNet, u32)>,
    pub gateways: BTreeSet<IpAddr>,
}

impl Links {
    pub fn new(mut devices: BTreeMap<u32, Device>) -> Self {
        let holders = devices.values().filter(|it| it.interface.role == LinkRole::Loopback);
        let loopbacks: Vec<(IpNet, u32)> = holders
            .flat_map(|it| it.interface.addresses.iter().map(|own| (*own, it.interface.index)))
            .collect();
        // An unnumbered uplink may borrow the address of `lo`.
        let is_lo = |index: &u32| devices[index].interface.kind == InterfaceKind::Other;
        let lent: Vec<_> =
            loopbacks.iter().filter(|(_, index)| is_lo(index)).map(|(own, _)| own).collect();
        for device in devices.values_mut().filter(|it| it.interface.role != LinkRole::Loopback) {
            device.interface.addresses.retain(|own| !lent.contains(&own));
        }
        Self { devices, loopbacks, gateways: BTreeSet::new() }
    }

    pub fn add_route(&mut self, route: Route) {
        let room = GATEWAYS.saturating_sub(self.gateways.len());
        self.gateways.extend(route.gateways.iter().take(room));
        let loopback = self.loopback_for(&route);
        for owner in loopback.map_or(route.exits.clone(), |index| vec![index]) {
            let Some(Device { interface, .. }) = self.devices.get_mut(&owner) else {
                continue;
            };
            let everything = IpNet::new_assert(route.destination.addr(), 0).trunc();
            let kept = if interface.routes.len() < ROUTES { route.destination } else { everything };
            if !interface.routes.contains(&kept) {
                interface.routes.push(kept);
            }
            interface
                .uplinks
                .extend(route.exits.iter().filter(|exit| loopback.is_some() && **exit != owner));
            interface.uplinks.sort_unstable();
            interface.uplinks.dedup();
        }
    }

    /// The loopback whose address the route's packets leave with.
    fn loopback_for(&self, route: &Route) -> Option<u32> {
        let is_of_family = |own: &IpNet| own.addr().is_ipv6() == route.destination.addr().is_ipv6();
        let is_unnumbered = |exit: &u32| {
            self.devices
                .get(exit)
                .is_some_and(|it| !it.interface.addresses.iter().any(is_of_family))
        };
        let is_source = |own: &IpNet| match route.source {
            Some(source) => own.addr() == source,
            None => {
                is_of_family(own)
                    && !route.gateways.is_empty()
                    && route.exits.iter().all(is_unnumbered)
            }
        };
        self.loopbacks.iter().find(|(own, _)| is_source(own)).map(|(_, index)| *index)
    }

    /// All interfaces. `lo` is left out unless routes leave with one of its addresses.
    pub fn finish(self) -> Vec<Interface> {
        let of = |index: &u32| self.devices.get(index).map(|it| &it.interface);
        let finish = |device: &Device| {
            let mut interface = device.interface.clone();
            let uplinks = device.interface.uplinks.iter().filter_map(of);
            match (interface.role, uplinks.clone().map(|it| it.mtu).min()) {
                (LinkRole::Loopback, Some(mtu)) => {
                    (interface.mtu, interface.mac) = (mtu, Mac::default());
                    interface.carrier = uplinks.clone().any(Interface::is_live);
                }
                (LinkRole::Loopback, None) if interface.kind == InterfaceKind::Other => {
                    return None;
                }
                (LinkRole::Loopback, None) => interface.role = LinkRole::Internal,
                // A veth pair leads off the host only if one of its ends is in a bridge.
                _ if interface.master.is_none()
                    && device.peer.as_ref().and_then(of).is_some_and(|it| it.master.is_none()) =>
                {
                    interface.role = LinkRole::Internal
                }
                _ => {}
            }
            Some(interface)
        };
        self.devices.values().filter_map(finish).collect()
    }
}

/// Sums up addresses of one family as a few ranges, cut at the widest gaps, because a site may
/// have thousands.
pub fn ranges(mut addresses: Vec<IpAddr>) -> Vec<StaticRange> {
    addresses.sort_unstable();
    let bits = |place: usize| match addresses[place] {
        IpAddr::V4(address) => u128::from(address.to_bits()),
        IpAddr::V6(address) => address.to_bits(),
    };
    let gap = |place: &usize| bits(*place) - bits(place - 1);
    let mut cuts: Vec<usize> = (1..addresses.len()).filter(|place| gap(place) > 1).collect();
    cuts.sort_by_key(|place| std::cmp::Reverse(gap(place)));
    cuts.truncate(STATIC_RANGES - 1);
    cuts.extend([0, addresses.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    let range = |ends: &[usize]| StaticRange {
        first: addresses[ends[0]],
        last: addresses[ends[1] - 1],
        entries: (ends[1] - ends[0]) as u32,
    };
    cuts.windows(2).map(range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `lo` is 1, and two uplinks are 2 and 3.
    fn host(lo: &str, uplink: Option<&str>, source: Option<&str>) -> Vec<Interface> {
        let device = |index: u32| {
            let mut it = Device::default();
            let address = if index == 1 { Some(lo) } else { uplink };
            it.interface =
                Interface { index, up: true, carrier: index != 3, mtu: 9000, ..it.interface };
            it.interface.addresses.extend(address.map(|own| own.parse::<IpNet>().unwrap()));
            if index == 1 {
                (it.interface.kind, it.interface.mtu) = (InterfaceKind::Other, 65_536);
                it.interface.role = LinkRole::Loopback;
            }
            (index, it)
        };
        let mut links = Links::new([1, 2, 3].map(device).into());
        links.add_route(Route {
            destination: "0.0.0.0/0".parse().unwrap(),
            exits: vec![2, 3],
            source: source.map(|it| it.parse().unwrap()),
            gateways: vec!["fe80::1".parse().unwrap()],
            mtu: None,
        });
        links.finish()
    }

    #[test]
    fn a_loopback_takes_the_routes_that_leave_with_its_address() {
        let own = "10.0.0.1/32";
        for (uplink, source) in
            [(None, None), (Some(own), None), (Some("10.9.0.1/31"), Some("10.0.0.1"))]
        {
            let [lo, uplink, _] = &host(own, uplink, source)[..] else { panic!("lo is gone") };
            assert_eq!(
                (lo.routes.len(), lo.mtu, lo.is_live(), &lo.uplinks[..]),
                (1, 9000, true, &[2, 3][..])
            );
            assert_eq!(uplink.routes, []);
        }
    }

    #[test]
    fn a_service_address_on_the_loopback_is_left_out() {
        let links = host("10.0.0.1/32", Some("10.9.0.1/24"), None);
        assert_eq!(
            links.iter().map(|it| (it.index, it.routes.len())).collect::<Vec<_>>(),
            [(2, 1), (3, 1)]
        );
    }

    #[test]
    fn ranges_count_every_entry_and_are_few() {
        assert_eq!(ranges(Vec::new()), []);
        let racks = |count: u8| {
            (0..count).flat_map(|rack| (1..=40).map(move |host| IpAddr::from([10, 0, rack, host])))
        };
        assert_eq!(
            ranges(racks(3).collect()).iter().map(|it| it.entries).collect::<Vec<_>>(),
            [40; 3]
        );
        let many = ranges(racks(200).collect());
        assert_eq!((many.len(), many.iter().map(|it| it.entries).sum()), (STATIC_RANGES, 8000));
    }
}
