//! The raw result of each probe.

use netcheck_proto::calls::{Delay, Exchanged, Halt};
use netcheck_proto::inventory::Mac;
use serde::{Deserialize, Serialize};

use super::ids::{HostId, NetId};
use super::statistics::quantile;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Why a batch of probes was sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Purpose {
    /// The first look at a pair.
    #[default]
    Sweep,
    /// A retest of a silent pair, with a long wait.
    Reach,
    /// Once on every flow, for a silent pair that nothing else explains.
    EveryFlow,
    /// Several times on every flow, to tell loss from a dead path.
    Deep,
    /// Spaced-out probes, to time a pair that was slow.
    Timing,
    /// A first look with full-size packets.
    FullSize,
    /// A retest, where full-size packets were lost.
    FullSizeAgain,
    /// One size in the search for a path's MTU.
    SizeSearch,
    /// A brief timing of a host that seemed slow; `HostTiming` follows if it still does.
    HostTimingBrief,
    HostTiming,
    /// Plain traffic beside a more specific test, to show that the path was up.
    Control,
}

/// One batch of UDP probes and its echoes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    #[serde(skip_serializing_if = "is_default")]
    pub purpose: Purpose,
    /// The IP packet's size; 0 for the smallest.
    #[serde(skip_serializing_if = "is_default")]
    pub size: u16,
    /// The round trip of each probe that was answered.
    pub rtt_us: Vec<u32>,
    /// The sequence numbers of the probes that got no echo.
    #[serde(skip_serializing_if = "is_default")]
    pub lost: Vec<u16>,
    /// How many of the lost probes did reach `to`, so that only the echo was lost.
    #[serde(skip_serializing_if = "is_default")]
    pub echoes_lost: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub halt: Option<Halt>,
    /// `from` never learnt the link address to send to.
    #[serde(skip_serializing_if = "is_default")]
    pub unresolved: bool,
    /// The losses prove nothing: a socket overflowed, or an end could not be asked for its count.
    #[serde(skip_serializing_if = "is_default")]
    pub void: bool,
    /// How long a batch without any echo was waited for.
    #[serde(skip_serializing_if = "is_default")]
    pub waited_ms: u32,
    /// Median and maximum time in the answering host, and in the asking one.
    pub dwell_us: Delay,
    pub pickup_us: Delay,
    /// The index of the interface that the probes came in on, if not the expected one.
    #[serde(skip_serializing_if = "is_default")]
    pub strayed_to: Option<u32>,
    /// The answering agent was serving several checks, so its delay is not the host's fault.
    #[serde(skip_serializing_if = "is_default")]
    pub crowded: bool,
    /// When it was sent, from the start of the check.
    #[serde(skip_serializing_if = "is_default")]
    pub at_ms: u32,
}

impl Sample {
    pub fn sent(&self) -> usize {
        self.rtt_us.len() + self.lost.len()
    }

    pub fn median_us(&self) -> Option<u32> {
        quantile(&mut self.rtt_us.clone(), 0.5)
    }
}

/// Whether a host answered ping or another port, on a path where probes got no echo.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PairPing {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub answered: bool,
    /// When it was sent, from the start of the check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_ms: u32,
}

/// A neighbour entry of `host` that gave `peer` a MAC that is not its own.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WrongEntry {
    pub net: NetId,
    pub host: HostId,
    pub peer: HostId,
    pub mac: Mac,
    pub permanent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Port {
    /// netcheck's own port.
    Probe,
    /// A port that srun could have been given.
    Srun,
    /// The first free port from 1024, as Open MPI takes it.
    Low,
    /// As MPICH, NCCL and Open MPI's daemons take it, where srun has a range of its own.
    Ephemeral,
    /// torchrun's ports, which a job needs free, so they get only a SYN.
    TorchStore,
    TorchRendezvous,
    /// netcheck's own port, with a long stream.
    Stream,
}

impl Port {
    /// The ports that jobs listen on.
    pub const OF_JOBS: [Self; 5] =
        [Self::Srun, Self::Low, Self::Ephemeral, Self::TorchStore, Self::TorchRendezvous];

    pub fn is_torchruns(self) -> bool {
        matches!(self, Self::TorchStore | Self::TorchRendezvous)
    }
}

/// One rehearsed Slurm RPC.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Message {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub port: Port,
    pub retest: bool,
    #[serde(flatten)]
    pub result: Exchanged,
    /// When it was sent, from the start of the check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_ms: u32,
}

/// Broadcasts sent at once: numbered datagrams, or ARP requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Burst {
    pub net: NetId,
    pub from: HostId,
    pub arp: bool,
    /// For each frame, the host that it asked for or that was to count it.
    pub targets: Vec<HostId>,
    /// The frames that got no result although their unicast controls did.
    pub missed: Vec<usize>,
    pub controls_missed: usize,
    /// The burst was of UDP broadcasts, and none arrived.
    #[serde(default)]
    pub none_arrived: bool,
    /// Other MACs that answered for a target's address as well.
    pub strangers: Vec<(HostId, Mac)>,
    /// Plain traffic on the same paths failed too, so the burst proves nothing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub void: bool,
}

/// One host's ARP request for another, made by its agent or by its kernel.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct ArpRequest {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub answered: bool,
    /// It was sent twice, or is a retest.
    pub is_repeated: bool,
    /// A kernel also learns a peer from that peer's ARP requests, so on IPv4 its success proves no reply.
    #[serde(default)]
    pub by_kernel: bool,
    pub at_ms: u32,
}

/// Broadcasts at rising rates from one sender.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ramp {
    pub net: NetId,
    pub from: HostId,
    pub to: HostId,
    pub steps: Vec<RampStep>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RampStep {
    pub per_second: u32,
    pub sent: u32,
    pub elapsed_us: u32,
    pub received: u32,
    pub controls_received: u32,
    /// The number of the first broadcast that did not arrive.
    pub first_lost: Option<u32>,
}

/// The source port of each flow that a host's probes took, by number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FlowPorts {
    pub net: NetId,
    pub host: HostId,
    pub ports: Vec<u16>,
}

impl RampStep {
    /// The rate that was asked for, unless the sender fell well short of it.
    pub fn rate(&self) -> u32 {
        let achieved = u64::from(self.sent) * 1_000_000 / u64::from(self.elapsed_us.max(1));
        if achieved * 10 < u64::from(self.per_second) * 9 {
            achieved as u32
        } else {
            self.per_second
        }
    }
    /// More broadcasts were lost than chance, measured by the controls, explains.
    pub fn is_limited(&self) -> bool {
        let (lost, controls_lost) = (
            u64::from(self.sent.saturating_sub(self.received)),
            u64::from(self.sent.saturating_sub(self.controls_received)),
        );
        lost >= 3 + 2 * controls_lost && lost * 100 >= u64::from(self.sent)
    }
}

/// What a port counted while it was retested for loss.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct PortLoad {
    pub net: NetId,
    pub host: HostId,
    pub from_ms: u32,
    pub until_ms: u32,
    /// In its busier direction, probes included.
    pub bytes: u64,
    pub errors: u64,
}
