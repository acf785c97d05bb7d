//! The RDMA ports that were opened, and what passed between them.

use std::net::{IpAddr, Ipv6Addr};

use netcheck_proto::calls::Written;
use serde::{Deserialize, Serialize};

use super::{HostId, NetId, Network};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RdmaRecord {
    /// InfiniBand networks without IP. Their ids follow those of the record's IP networks.
    pub networks: Vec<Network>,
    pub rails: Vec<Rail>,
    pub batches: Vec<RdmaBatch>,
    pub writes: Vec<RdmaWrite>,
    /// Hosts with an active port that could not be used. The notes say why.
    pub unchecked: Vec<HostId>,
    /// Where the hosts' InfiniBand ports are plugged in, by host.
    pub cables: Vec<super::InfinibandCable>,
}

/// The RDMA ports on one network, by ascending host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rail {
    pub net: NetId,
    pub ends: Vec<RailEnd>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RailEnd {
    pub host: HostId,
    pub device: String,
    pub port: u8,
    pub address: RdmaAddress,
    /// The port's index among those that its agent opened.
    pub place: u8,
    /// The datagram queue pair; on iWARP, the TCP port of the listener.
    pub queue_pair: u32,
    pub mtu: u16,
    /// On InfiniBand: the port's GID, whether packets must carry it, and its subnet manager.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gid: Option<Ipv6Addr>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub needs_grh: bool,
    #[serde(default)]
    pub manager_lid: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RdmaAddress {
    Roce { gid: Ipv6Addr, gid_index: u8 },
    Infiniband { lid: u16, partition: u16, partition_index: u16 },
    Iwarp { address: IpAddr },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum RdmaPurpose {
    Sweep,
    /// A retest of a pair that was silent.
    Reach,
    /// Enough datagrams to measure loss.
    Deep,
}

/// Some datagrams, and their echoes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaBatch {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub purpose: RdmaPurpose,
    pub sent: u16,
    pub arrived: u16,
    pub echoed: u16,
    pub rtt_us: Option<u32>,
    pub at_ms: u32,
}

/// Full-size packets over a reliable connection.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaWrite {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub outcome: Written,
    pub at_ms: u32,
}

impl RdmaRecord {
    /// The paths over which RDMA worked: by a datagram's echo, or by a write.
    pub fn working_paths(&self) -> impl Iterator<Item = (NetId, HostId, HostId)> {
        let echoed = self.batches.iter().filter(|it| it.echoed > 0);
        let written = self.writes.iter().filter(|it| it.outcome == Written::Intact);
        echoed.map(|it| (it.net, it.from, it.to)).chain(written.map(|it| (it.net, it.from, it.to)))
    }
}

impl Rail {
    /// iWARP has no datagrams, so only its writes tell of it.
    pub fn is_iwarp(&self) -> bool {
        self.ends.iter().any(|end| matches!(end.address, RdmaAddress::Iwarp { .. }))
    }

    pub fn is_infiniband(&self) -> bool {
        self.ends.iter().any(|end| matches!(end.address, RdmaAddress::Infiniband { .. }))
    }

    pub fn end(&self, host: HostId) -> Option<&RailEnd> {
        self.ends.binary_search_by_key(&host, |end| end.host).ok().map(|place| &self.ends[place])
    }

    pub fn hosts(&self) -> impl Iterator<Item = HostId> {
        self.ends.iter().map(|end| end.host)
    }
}

impl RailEnd {
    /// The device and port, such as "mlx5_0:1".
    pub fn label(&self) -> String {
        format!("{}:{}", self.device, self.port)
    }
}
