//! Which host has which address, and when.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::cluster::{Cluster, HEAD_LEAF, Medium, Subnets};
use super::faults::What;
use super::timing::Moment;
use super::world::World;

/// What an interface's second address adds to the last byte of its first.
pub const SECOND_ADDRESS: u8 = 128;
/// The last byte of a changed address is this plus the number of its fault.
const CHANGED: u8 = 124;

impl Cluster {
    /// The address that a host has before any change.
    pub fn address(&self, host: usize, net: usize) -> IpAddr {
        let (leaf, own) = (self.leaf(host), self.nets[net]);
        let place = host - self.members(leaf).start;
        let block = if own.subnets == Subnets::Shared { 65 } else { 1 };
        let ipv4 = Ipv4Addr::new(10, block + net as u8, leaf as u8, place as u8 + 1);
        if own.medium != Medium::Ipv6 {
            return ipv4.into();
        }
        let subnet = if own.subnets == Subnets::PerRack { leaf as u128 } else { 0 };
        Ipv6Addr::from_bits(0xfd00 << 112 | subnet << 64 | u128::from(ipv4.to_bits())).into()
    }

    /// The host and the network of an address that [`Cluster::address`] gave.
    pub fn owner(&self, address: IpAddr) -> Option<(usize, usize)> {
        let [_, block, leaf, place] = last_bytes(address).map(usize::from);
        let net = (block % 64).checked_sub(1)?;
        let place = (place % usize::from(SECOND_ADDRESS)).checked_sub(1)?;
        let is_leaf = leaf < self.leaves() || leaf == HEAD_LEAF;
        let host = is_leaf.then(|| self.members(leaf))?.nth(place)?;
        (net < self.nets.len() && self.has(host, net)).then_some((host, net))
    }
}

impl World {
    pub fn address_at(&self, host: usize, net: usize, now: Moment) -> IpAddr {
        let address = self.cluster.address(host, net);
        let change = self.faults.iter().position(|fault| {
            (fault.host(), fault.net) == (Some(host), Some(net))
                && matches!(fault.what, What::AddressChange { at } if at <= now)
        });
        change.map_or(address, |number| with_last_byte(address, |_| CHANGED + number as u8))
    }

    /// The host and the network that have an address at some time.
    pub fn owner(&self, address: IpAddr) -> Option<(usize, usize)> {
        match (last_bytes(address)[3] % SECOND_ADDRESS).checked_sub(CHANGED) {
            None => self.cluster.owner(address),
            Some(number) => {
                let fault = self.faults.get(usize::from(number))?;
                fault.host().zip(fault.net)
            }
        }
    }

    /// Whether the address is on its owner's interface at that moment.
    pub fn is_assigned(&self, address: IpAddr, now: Moment) -> bool {
        let first = with_last_byte(address, |byte| byte % SECOND_ADDRESS);
        self.owner(address).is_some_and(|(host, net)| self.address_at(host, net, now) == first)
    }
}

pub fn with_last_byte(address: IpAddr, change: impl Fn(u8) -> u8) -> IpAddr {
    let byte = change(last_bytes(address)[3]);
    match address {
        IpAddr::V4(it) => Ipv4Addr::from_bits(it.to_bits() & !0xff | u32::from(byte)).into(),
        IpAddr::V6(it) => Ipv6Addr::from_bits(it.to_bits() & !0xff | u128::from(byte)).into(),
    }
}

fn last_bytes(address: IpAddr) -> [u8; 4] {
    match address {
        IpAddr::V4(address) => address.octets(),
        IpAddr::V6(address) => (address.to_bits() as u32).to_be_bytes(),
    }
}
