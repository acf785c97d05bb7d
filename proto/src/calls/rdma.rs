//! Calls that use RDMA verbs. An *end* is a port's index in the run's [`OpenRdma`], and a *link* is
//! a connection's index in the latest [`MakeLinks`].

use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};

/// Asks for the addresses of the active RDMA ports. It needs no library, and sends nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ListRdma;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PortTables {
    pub device: String,
    pub port: u8,
    pub lid: u16,
    /// The LID of the port's subnet manager.
    pub manager_lid: u16,
    /// GIDs with their indexes: a RoCE port's RoCE v2 GIDs, or any other port's first GID.
    pub gids: Vec<(u8, Ipv6Addr)>,
    /// Partition keys by index, empty slots included.
    pub partitions: Vec<u16>,
}

/// Opens a datagram queue pair on each port, which answers the run's peers until the run ends.
/// iWARP has no datagrams, and listens for connections instead.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct OpenRdma {
    pub ends: Vec<RdmaSetup>,
    pub traffic_class: u8,
    pub service_level: u8,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RdmaSetup {
    pub device: String,
    pub port: u8,
    /// Set on RoCE only.
    pub gid_index: Option<u8>,
    pub partition_index: u16,
    /// Set on iWARP only.
    pub listen_on: Option<IpAddr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Opened {
    /// The datagram queue pair; on iWARP, the TCP port of the listener.
    pub queue_pair: u32,
    pub mtu: u16,
    /// Packets to and from the port need a global route header, as on a virtual function.
    pub needs_grh: bool,
}

/// Why the agent cannot use a port. None of it says anything about the network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Obstacle {
    NoLibrary,
    /// The library does not list the device: its provider or its node in /dev is missing.
    NoProvider,
    NoAccess,
    /// librdmacm or its device is missing or barred.
    NoConnectionManager,
    Memlock,
    Errno(i32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RdmaPeer {
    pub gid: Ipv6Addr,
    pub lid: u16,
    pub queue_pair: u32,
}

/// Sends unreliable datagrams, and times their echoes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SendDatagrams {
    pub batches: Vec<DatagramBatch>,
    /// How long to wait after the last datagram. Later echoes still count.
    pub wait_ms: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct DatagramBatch {
    /// Unique in the run.
    pub id: u32,
    pub end: u8,
    pub peer: RdmaPeer,
    pub count: u16,
}

/// Asks the sender or the responder of these batches for its counts. It first reads all the
/// datagrams that are waiting.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CountDatagrams(pub Vec<u32>);

/// The responder knows `arrived`, and the sender the rest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DatagramCount {
    pub id: u32,
    pub sent: u16,
    pub arrived: u16,
    pub echoed: u16,
    /// The shortest round trip, because the hosts' scheduling can only lengthen one.
    pub rtt_us: Option<u32>,
}

/// Makes a reliable queue pair with a scratch buffer on each of these ends. They replace any
/// earlier links.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MakeLinks(pub Vec<u8>);

/// What the other side needs, to write to a link's scratch buffer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct RemoteBuffer {
    pub queue_pair: u32,
    pub address: u64,
    pub key: u32,
}

/// Connects links to their peers. The reply says which were connected.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ConnectLinks(pub Vec<LinkTarget>);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct LinkTarget {
    pub link: u8,
    pub gid: Ipv6Addr,
    pub lid: u16,
    pub scratch: RemoteBuffer,
    pub mtu: u16,
    /// On iWARP, the TCP port to dial. Only the end that will write is told to connect.
    pub dial: Option<u16>,
}

/// Writes full-size packets over each link, reads them back, and compares.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WriteLinks {
    pub links: Vec<u8>,
    pub wait_ms: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Written {
    Intact,
    /// The transfer ran out of retries or of time.
    Lost,
    Corrupt,
    /// The transfer failed for a reason that says nothing about the network.
    Void,
}
