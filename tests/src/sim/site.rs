//! How a site has built its cluster, beyond its networks. None of it is a fault.

use fastrand::Rng;

use super::cluster::{Cluster, Medium, Subnets};
use super::draw::{one_in, pick};

/// The adapters with no IP interface that a GPU node has.
pub const ADAPTERS: usize = 4;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Site {
    /// The hosts below this number are GPU nodes, and the rest another model. With `None`, no host
    /// names its product.
    pub gpu_nodes: Option<usize>,
    /// The other model has other names for its interfaces.
    pub has_other_names: bool,
    /// Each GPU node has an RDMA port with no cable, and the others an active one on Ethernet.
    pub has_spare_ports: bool,
    /// Seven hosts in eight have a tunnel interface.
    pub has_tunnels: bool,
    pub has_bmc_links: bool,
    /// This host has one more NIC, with an address and no cable.
    pub spare_nic: Option<usize>,
    pub arp: Arp,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Arp {
    #[default]
    Plain,
    /// The switches answer broadcast requests, after this long.
    Suppressed { delay_ms: u32 },
    /// A cloud answers for every address, and carries no broadcast.
    Proxied,
    /// Every host has an entry for every peer, and the switches pass next to no broadcast.
    Static,
}

impl Cluster {
    pub(super) fn draw_site(&mut self, rng: &mut Rng) {
        let with_rails =
            self.nets.iter().map(|net| net.hosts).min().filter(|hosts| *hosts < self.hosts);
        let gpu_nodes = with_rails.unwrap_or(pick(&[self.hosts, rng.usize(1..=self.hosts)], rng));
        let has_products = rng.bool();
        let has_infiniband = self.nets.iter().any(|net| net.medium == Medium::Infiniband);
        let has_shared_rails = self.nets.iter().any(|net| net.subnets == Subnets::Shared);
        self.site = Site {
            gpu_nodes: has_products.then_some(gpu_nodes),
            // Rails in one subnet are matched between two models only by their names.
            has_other_names: has_products && !has_shared_rails && one_in(3, rng),
            has_spare_ports: has_products && one_in(3, rng),
            has_tunnels: one_in(6, rng),
            has_bmc_links: one_in(6, rng),
            spare_nic: one_in(6, rng).then(|| rng.usize(..self.hosts)),
            arp: match rng.u32(..20) {
                0 => Arp::Suppressed { delay_ms: rng.u32(100..=800) },
                1 if !has_infiniband => Arp::Proxied,
                2 => Arp::Static,
                _ => Arp::Plain,
            },
        };
        self.has_warm_caches |= matches!(self.site.arp, Arp::Static | Arp::Proxied);
        let first = self.nets[0];
        if (first.medium, first.subnets) == (Medium::Ethernet, Subnets::PerRack)
            && self.riders(0).count() == 1
            && one_in(3, rng)
        {
            self.nets[0].subnets = Subnets::PerHost;
        }
    }

    pub fn is_gpu_node(&self, host: usize) -> bool {
        self.site.gpu_nodes.is_some_and(|nodes| host < nodes)
    }

    /// The hardware class of `host`: the hosts of the same model, itself included.
    pub fn class_of(&self, host: usize) -> std::ops::Range<usize> {
        let gpu_nodes = self.site.gpu_nodes.unwrap_or(0);
        if host < gpu_nodes { 0..gpu_nodes } else { gpu_nodes..self.hosts }
    }

    /// Whether enough broadcasts pass for a "where is" query.
    pub fn carries_broadcasts(&self) -> bool {
        self.site.arp != Arp::Proxied
    }
}
