//! Sizes that every agent accepts, so that a coordinator can plan within them.

use std::time::Duration;

/// The largest request or reply. An all-pairs sweep of eight rails needs about a tenth of it.
pub const FRAME_BYTES: usize = 1 << 20;
/// Source ports that probes are spread over. 64 flows miss one dead path in eight once in 5,000.
pub const FLOWS: u8 = 64;
/// Probes in one request.
pub const PROBES_PER_CALL: usize = 32_768;
/// Connections in one request.
pub const EXCHANGES_PER_CALL: usize = 4096;
/// Hosts pinged in one request.
pub const PINGS_PER_CALL: usize = 128;
/// Names in one "where is" query, which must fit one packet.
pub const NAMES_PER_QUERY: usize = 16;
/// Names that an agent puts to its resolver in one request.
pub const LOOKUPS_PER_CALL: usize = 256;
/// Frames in one burst.
pub const BURST_FRAMES: usize = 256;
/// Frames in a burst that a node identity asks for; Slurm's widest default TreeWidth is 50.
pub const PROLOG_BURST_FRAMES: usize = 64;
/// Between the bursts of two runs on one interface. Switches count broadcasts by the second.
pub const BURST_GAP: Duration = Duration::from_secs(1);
/// One step of a storm ramp. It is short so that broadcasts stop within a second if the
/// coordinator is killed.
pub const RAMP_STEP: Duration = Duration::from_millis(750);
/// The longest that any call may be told to wait.
pub const WAIT: Duration = Duration::from_secs(120);

/// RDMA ports that a run may open, and reliable connections that it may hold at once.
pub const RDMA_ENDS: usize = 16;
pub const RDMA_LINKS: usize = 128;
/// Datagrams that a port can buffer while its host is busy. More in one round could
/// show false loss.
pub const RDMA_RECEIVES: usize = 1024;
/// The longest that one call fills a link, and so the longest that the traffic can outlast a
/// killed coordinator.
pub const FILL: Duration = Duration::from_secs(2);
pub const FILL_STREAMS: u8 = 8;
/// Addresses in a hold on bursts.
pub const SHUT_PORTS: usize = 64;
/// The largest message of an exchange.
pub const MESSAGE_BYTES: u32 = 1 << 20;
/// Services that a node tries in one call.
pub const SERVICES: usize = 64;
/// Paths that one agent follows between checks: four peers on each of 32 rails.
pub const MESH_PATHS: usize = 128;
