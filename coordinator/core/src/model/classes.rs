//! Hardware classes: nodes with the same hardware. A difference is a fault only within a class.

use std::collections::BTreeMap;

use super::groups::Group;
use super::ids::HostId;
use super::record::Record;
use super::statistics::commonest;
use super::thresholds::{AGREEING_NODES, are_odd};
use crate::model::ByHost;

/// What firmware says where the maker has not named the machine.
const NO_PRODUCT: [&str; 6] = [
    "",
    "Default string",
    "Not Specified",
    "Super Server",
    "System Product Name",
    "To be filled by O.E.M.",
];
/// How the product names of hypervisors start. They say nothing of a guest's hardware.
const HYPERVISORS: [&str; 16] = [
    "AHV",
    "Alibaba Cloud",
    "Bochs",
    "CloudStack",
    "Droplet",
    "Google Compute Engine",
    "HVM domU",
    "KubeVirt",
    "KVM",
    "OpenStack",
    "oVirt",
    "QEMU",
    "RHEV",
    "Standard PC",
    "Virtual",
    "VMware",
];

pub struct HardwareClasses<'a> {
    pub groups: Vec<HardwareClass<'a>>,
    /// The index of each host's class, if it has one.
    places: ByHost<Option<usize>>,
}

#[derive(Debug)]
pub struct HardwareClass<'a> {
    /// A group of the config overrides the product and the features.
    pub group: Option<&'a Group>,
    pub product: Option<&'a str>,
    pub features: &'a [String],
    /// Its hosts are a hypervisor's guests.
    pub is_virtual: bool,
    /// In ascending order.
    pub hosts: Vec<HostId>,
    /// How many nodes without an agent may also belong to the class.
    pub unasked: usize,
}

impl Record {
    pub fn product_of(&self, host: HostId) -> Option<&str> {
        self.dmi_product(host).filter(|product| {
            !NO_PRODUCT.iter().any(|none| none.eq_ignore_ascii_case(product))
                && !self.is_guest(host)
        })
    }

    fn dmi_product(&self, host: HostId) -> Option<&str> {
        self.hosts[host].agent.as_ref()?.inventory.product.as_deref()
    }

    fn is_guest(&self, host: HostId) -> bool {
        self.dmi_product(host)
            .is_some_and(|product| HYPERVISORS.iter().any(|name| product.starts_with(name)))
    }
}

impl<'a> HardwareClasses<'a> {
    pub fn of(record: &'a Record) -> Self {
        let listing = |host: HostId| (&record.hosts[host].group, &record.hosts[host].features);
        let mut unasked = BTreeMap::<_, usize>::new();
        for (host, _) in record.nodes().filter(|(_, host)| host.is_unknown()) {
            *unasked.entry(listing(host)).or_default() += 1;
        }
        let (mut known, mut groups, mut places) =
            (BTreeMap::new(), Vec::new(), ByHost::from(vec![None; record.hosts.len()]));
        for (host, agent) in record.agents() {
            let product = record.product_of(host);
            let group = record.policy.groups.iter().find(|group| match &record.hosts[host].group {
                Some(name) => group.name == *name,
                None => product.is_some() && group.product.as_deref() == product,
            });
            let (product, features) = if group.is_some() {
                (None, &[][..])
            } else {
                (product, &record.hosts[host].features[..])
            };
            // A host whose sysfs stalled would seem to lack hardware, so it is classed apart.
            let key = (group.map(|it| &it.name), product, features, agent.inventory.sysfs_stalled);
            let place = *known.entry(key).or_insert_with(|| {
                let unasked = unasked.get(&listing(host)).copied().unwrap_or(0);
                groups.push(HardwareClass {
                    group,
                    product,
                    features,
                    is_virtual: record.is_guest(host),
                    hosts: Vec::new(),
                    unasked,
                });
                groups.len() - 1
            });
            groups[place].hosts.push(host);
            places[host] = Some(place);
        }
        Self { groups, places }
    }

    pub fn place(&self, host: HostId) -> Option<usize> {
        *self.places.get(host)?
    }

    pub fn class(&self, host: HostId) -> Option<&HardwareClass<'a>> {
        self.place(host).map(|place| &self.groups[place])
    }
}

impl HardwareClass<'_> {
    /// Whether the hardware is identified. If not, the class may mix several models.
    pub fn is_known(&self) -> bool {
        // Guests of any make share features such as "cloud". A Gres, as "gpu:8", tells of hardware.
        self.group.is_some()
            || self.product.is_some()
            || self.features.iter().any(|it| !self.is_virtual || it.contains(':'))
    }

    /// Whether `some` of `all` nodes are few enough that differing from the rest is a fault.
    pub fn are_exceptions(&self, some: usize, all: usize) -> bool {
        some + AGREEING_NODES <= all
            && if self.is_known() { 2 * some <= all } else { are_odd(some, all) }
    }

    /// The level that every node should reach. On known hardware, that is the best level two share.
    pub fn standard<T: Ord + Clone>(&self, mut levels: Vec<T>) -> Option<T> {
        levels.sort_unstable();
        if self.is_known() {
            let mut runs = levels.chunk_by(T::eq);
            return runs.rfind(|run| run.len() >= AGREEING_NODES).map(|run| run[0].clone());
        }
        let (usual, agreeing) = commonest(&levels)?;
        let below = levels.partition_point(|level| level < usual);
        (agreeing >= AGREEING_NODES && are_odd(below, levels.len())).then(|| usual.clone())
    }

    /// The class's name in a report, such as "DGX H100".
    pub fn label(&self) -> String {
        let features = (!self.features.is_empty()).then(|| self.features.join(","));
        match (self.group, self.product, features) {
            (Some(group), ..) => group.name.clone(),
            (_, Some(product), Some(features)) => format!("{product} ({features})"),
            (_, product, features) => features.or(product.map(Into::into)).unwrap_or_default(),
        }
    }
}
