//! Every number that a diagnosis or a drain turns on.
//!
//! Costs and margins are natural logarithms of odds: a margin of 3 is 20 to 1.

use std::time::Duration;

use serde::{Deserialize, Serialize};

/// The thresholds that a site may set, in the `[thresholds]` table of the config file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub loss_warn_percent: f64,
    pub loss_fail_percent: f64,
    /// A round trip below this is never slow.
    #[serde(with = "humantime_serde")]
    pub latency_floor: Duration,
    /// A round trip above this is always slow.
    #[serde(with = "humantime_serde")]
    pub latency_ceiling: Duration,
    /// Between floor and ceiling, slow means this many times the network's quicker pairs.
    pub latency_factor: f64,
    #[serde(with = "humantime_serde")]
    pub slow_host: Duration,
    /// The share of MessageTimeout or TCPTimeout that is worth a warning.
    pub timeout_warn_percent: f64,
    /// How long munge credentials live, which is the clock skew that it tolerates.
    #[serde(with = "humantime_serde")]
    pub munge_ttl: Duration,
    pub table_full_percent: f64,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            loss_warn_percent: 1.0,
            loss_fail_percent: 3.0,
            latency_floor: Duration::from_millis(3),
            latency_ceiling: Duration::from_millis(10),
            latency_factor: 5.0,
            slow_host: Duration::from_millis(15),
            timeout_warn_percent: 50.0,
            munge_ttl: Duration::from_secs(300),
            table_full_percent: 90.0,
        }
    }
}

// The cost of blaming each kind of part.
// One pair costs less than a port and two cost more, so it takes two witnesses to name a node.

pub const PAIR_COST: f64 = 6.0;
/// Filter rules that cut a pair are commoner than lossy pairs, so a drain for silence
/// takes three witnesses.
pub const CUT_PAIR_COST: f64 = 5.7;
pub const PORT_COST: f64 = 7.0;
/// The cost of a port whose own host reports no carrier.
pub const LINK_DOWN_COST: f64 = 1.0;
/// A little over a port's, so that a tie names the node and keeps the uplink as a candidate.
pub const UPLINK_COST: f64 = 7.2;
pub const SWITCH_COST: f64 = 8.5;
pub const NETWORK_COST: f64 = 9.5;
/// An uplink that no topology shows, with one node behind it, with two, and for each further one.
pub const HIDDEN_UPLINK_COSTS: [f64; 3] = [9.5, 15.0, 0.5];
/// The cost of each node that the topology would have to list under the wrong switch.
pub const MISPLACED_NODE_COST: f64 = 7.0;
/// The cost of each pair that works through a part which should stop everything.
pub const COUNTEREXAMPLE_COST: f64 = 40.0;
/// The cost of each pair that loses far less than a part on its path does.
pub const PAUSE_COST: f64 = 14.0;
/// Hardware and set-up are judged only if at least this many nodes of the class agree.
pub const AGREEING_NODES: usize = 2;

/// A rival this close is named in the report as a candidate.
pub const CANDIDATE_MARGIN: f64 = 3.0;
/// A node is drained only if its fault beats every rival by this much: 90 to 1.
pub const DRAIN_MARGIN: f64 = 4.5;
/// Retests go on while a rival is this close and some pair could tell them apart.
pub const SETTLED_MARGIN: f64 = 10.0;
/// Beside another failure on its cables, a port that loses packets needs this
/// many sound leaf-mates.
pub const SOUND_MATES: usize = 4;
/// Any other port needs this many sound leaf-mates, if some of its leaf-mates fail too.
pub const SOUND_MATES_BESIDE_TROUBLE: usize = 2;
/// A port needs this many sound witnesses on the network, if any other node fails too.
pub const SOUND_WITNESSES_BESIDE_TROUBLE: usize = 3;
/// Times that a pair must stay silent beside plain traffic, to be cut and not part of a dropout.
pub const CONTROLLED_SILENCES: usize = 2;
/// Margins closer than this are equal.
pub const TIED_MARGIN: f64 = 0.1;
/// A port is quiet while it carries less than this many bytes a second besides the probes.
pub const QUIET_BYTES_PER_SECOND: f64 = 1e6;
/// For this long after a boot, a link that has never been up may still be on its way.
pub const BOOT_MS: u64 = 300_000;
/// The same for an agent that has started `LATE_START_MS` after its peers', as it does with its container.
pub const RESTART_MS: u64 = 60_000;
pub const LATE_START_MS: u64 = 1500;
/// A fault must still be there this long after it was first seen, for a drain.
pub const PERSISTENCE_MS: u32 = 1000;
/// Without a topology, more bad ports than this at once are taken to share a cause.
pub const COINCIDENCES: usize = 4;

/// Half the width of a confidence interval. Each bound is wrong once in a hundred.
pub const STANDARD_ERRORS: f64 = 2.33;
/// The share of round trips that a healthy path loses.
pub const BACKGROUND_LOSS: f64 = 0.0002;
/// The share of TCP handshakes that time out on a healthy path.
pub const LOST_HANDSHAKES: f64 = 0.001;
/// The slightest loss that is looked for.
pub const FAINTEST_LOSS: f64 = 0.002;
/// The share of checks that may miss the loss which a report says it could have seen.
pub const MISSED_LOSS: f64 = 0.04;
/// With this many probes, 2% is told from 1% and 4% from 3%.
pub const PROOF_PROBES: f64 = 12_000.0;
/// A pair counts for at most this many probes or losses, because paths through one part differ.
pub const HEAVIEST_PAIR: (f64, f64) = (768.0, 16.0);
/// So many probes lost in a row are an outage, and no measure of random loss.
pub const OUTAGE_PROBES: usize = 48;
/// A dropped carrier accounts for loss whose runs are this long on average.
pub const DROPPED_RUN: f64 = 3.0;
/// A host or a pair may lose this many probes of its first batches by chance.
pub const STRAY_PROBES: f64 = 2.0;
/// The kernel repeats a lost ARP request after a second, so an echo that waited for it takes this long.
pub const ARP_RETRY_US: u32 = 900_000;
/// Plain probes that show a path to be up, beside a narrower test.
pub const CONTROL_PROBES: u16 = 16;
/// Fewer lost probes than this are no dropout.
pub const DROPOUT_PROBES: f64 = 8.0;
/// How many clean probes show that a loss has stopped.
pub const CLEAN_PROBES: f64 = 1500.0;
/// Loss has stopped if a retest expected at least this many losses, and saw at most a tenth.
pub const OVERDUE_LOSSES: f64 = 10.0;
/// A link that drops or counts errors this often in an hour is flapping.
pub const DROPS_AN_HOUR: u64 = 3;
pub const ERRORS_AN_HOUR: u64 = 10;
/// A healthy InfiniBand link has a few symbol errors, which lose no packets.
pub const SYMBOL_ERRORS_AN_HOUR: u64 = 120;
/// Control connections survive any loss below this percentage.
pub const CONTROL_LOSS_PERCENT: f64 = 15.0;
/// Silent flows are dead if random loss would silence as many less often than this.
pub const DEAD_FLOW_ODDS: f64 = 1e-6;
/// A MAC that answers for this many nodes is a proxy, and holds none of their addresses.
pub const PROXY_ADDRESSES: usize = 3;

/// A node or an uplink warns below the first share of its class's rate, and fails below the second.
pub const BANDWIDTH_SHARES: [f64; 2] = [0.85, 0.5];
/// A host that keeps a transfer waiting for this percentage of the time is the bottleneck.
pub const STARVED_PERCENT: u8 = 40;

/// The most nodes of `all` to blame one by one. More point to the fabric or the site's set-up.
pub fn most_at_fault(all: usize) -> usize {
    2.max(all / 10)
}

/// Whether `some` of `all` nodes are few enough to be at fault one by one.
pub fn are_few(some: usize, all: usize) -> bool {
    some <= most_at_fault(all) && 2 * some < all
}

/// Whether `some` of `all` are so outnumbered that they are not just another kind of hardware.
pub fn are_odd(some: usize, all: usize) -> bool {
    4 * some < all || some == 1 && all >= 3
}
