//! Leaf/spine clusters of real agents in network namespaces.
//!
//! This is test code: whatever goes wrong panics, with the command and what it printed.

mod agents;
mod builder;
mod check;
mod congestion;
mod faults;
mod hardware;
mod hosts;
mod jobs;
mod layout;
mod limits;
mod lldp;
mod machines;
pub mod playbook;
mod policing;
mod process;
mod report;
mod sandbox;
mod slurm;
mod ssh;
mod verbs;
mod wiring;

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

pub use agents::AgentOptions;
pub use builder::Builder;
pub use check::Check;
pub use faults::{BROADCASTS, Counter, PROBES};
pub use layout::{ETH, IB, IB6, Network};
pub use process::{Outcome, Process};
pub use report::{Finding, Report, finding};
pub use slurm::Slurm;

/// The controller. It hangs off the spines and has an agent, but is not one of the nodes.
pub const CTL: &str = "ctl";
/// The authority, as hosts see it; `operator` and `nodes/NAME` are under it.
pub const PKI: &str = "/run/lab/pki";
/// The topology.conf, as hosts see it.
pub const TOPOLOGY: &str = "/run/lab/topology.conf";
/// Where `/dev/log` leads on every host. Nothing listens there unless a test does.
pub const SYSLOG: &str = "/run/lab/syslog";

/// A running cluster. Dropping it, or the death of this process, removes all of it.
pub struct Lab {
    sandbox: sandbox::Sandbox,
    layout: layout::Layout,
    agent_options: AgentOptions,
    /// The process that holds each host's namespaces.
    hosts: Mutex<HashMap<String, u32>>,
    /// The switch port of each host and interface.
    ports: Mutex<HashMap<(String, &'static str), String>>,
    agents: Mutex<HashMap<String, agents::Agent>>,
}

impl Lab {
    /// Starts the default cluster: three racks of four nodes, on [`ETH`] and [`IB`].
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Describes another cluster.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// The nodes, in rack order.
    pub fn nodes(&self) -> Vec<&str> {
        self.layout.nodes().collect()
    }

    /// The controller, then the nodes.
    pub fn hosts(&self) -> Vec<&str> {
        self.layout.hosts().collect()
    }

    /// The nodes under the leaf switch `name`.
    pub fn rack(&self, name: &str) -> Vec<&str> {
        self.layout.racks[self.layout.rack_index(name)].nodes.iter().map(String::as_str).collect()
    }

    /// The address that `host` was given on `net`.
    pub fn address(&self, host: &str, net: Network) -> IpAddr {
        self.layout.address(host, net)
    }

    /// Every ordered pair of nodes with one end in `group` and the other outside it.
    pub fn pairs_across(&self, group: &[&str]) -> Vec<(&str, &str)> {
        let pairs = self.layout.nodes().flat_map(|a| self.layout.nodes().map(move |b| (a, b)));
        pairs.filter(|(a, b)| group.contains(a) != group.contains(b)).collect()
    }

    /// Where this process finds a path under the lab's `/run` or `/proc`.
    pub fn path(&self, inside: &str) -> PathBuf {
        self.sandbox.path(inside)
    }

    /// Writes a file under the lab's `/run`, which all hosts share.
    pub fn write(&self, inside: &str, text: &str) {
        let path = self.path(inside);
        let folder = path.parent().expect("a file has a folder");
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, text));
        written.unwrap_or_else(|error| panic!("cannot write {inside}: {error}"));
    }

    /// Reads a file under the lab's `/run` or `/proc`.
    pub fn read(&self, inside: &str) -> String {
        let bytes = fs::read(self.path(inside));
        let bytes = bytes.unwrap_or_else(|error| panic!("cannot read {inside}: {error}"));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

/// The binary under test: `$NETCHECK_BIN`, or the one built with this executable.
pub fn netcheck_bin() -> String {
    match env::var_os("NETCHECK_BIN") {
        Some(path) => executable(Path::new(&path)),
        None => built("netcheck"),
    }
}

/// This package's traffic generator.
pub fn traffic_bin() -> String {
    built("lab-traffic")
}

/// This package's lying agent, bare client and flooder.
pub fn rogue_bin() -> String {
    built("lab-rogue")
}

/// Polls until `ready` holds. The limit only turns a hang into a failure.
#[track_caller]
pub fn wait_until(what: &str, mut ready: impl FnMut() -> bool) {
    let start = Instant::now();
    while !ready() {
        assert!(start.elapsed() < Duration::from_secs(30), "gave up waiting until {what}");
        thread::sleep(Duration::from_millis(5));
    }
}

fn built(name: &str) -> String {
    let mut folder = env::current_exe().expect("this executable has a path");
    folder.pop();
    // Cargo keeps test executables one level below the binaries.
    if folder.ends_with("deps") {
        folder.pop();
    }
    executable(&folder.join(name))
}

fn executable(path: &Path) -> String {
    match path.canonicalize() {
        Ok(path) => path.display().to_string(),
        Err(error) => panic!("{}: {error}; run `make build`", path.display()),
    }
}
