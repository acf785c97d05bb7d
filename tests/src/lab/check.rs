//! Running the coordinator.

use super::{CTL, Lab, Outcome, PKI, Process, Report, TOPOLOGY, netcheck_bin};

impl Lab {
    /// Checks all nodes from the controller, as the operator and with the topology.
    #[track_caller]
    pub fn check(&self) -> Report {
        self.netcheck().report()
    }

    /// The command that [`Lab::check`] runs, to be changed first.
    pub fn netcheck(&self) -> Check<'_> {
        Check {
            lab: self,
            binary: netcheck_bin(),
            host: CTL.to_owned(),
            nodes: self.nodes().join(","),
            pki: format!("{PKI}/operator"),
            with_topology: true,
            args: Vec::new(),
        }
    }
}

/// A `netcheck --nodes` command that has not run yet.
#[must_use]
pub struct Check<'a> {
    lab: &'a Lab,
    binary: String,
    host: String,
    nodes: String,
    pki: String,
    with_topology: bool,
    args: Vec<String>,
}

impl<'a> Check<'a> {
    /// Runs the check on `host`.
    pub fn on(self, host: &str) -> Self {
        Self { host: host.to_owned(), ..self }
    }

    /// Runs the check on `node`, with that node's identity.
    pub fn as_node(self, node: &str) -> Self {
        self.on(node).pki(&format!("{PKI}/nodes/{node}"))
    }

    pub fn nodes(self, hostlist: &str) -> Self {
        Self { nodes: hostlist.to_owned(), ..self }
    }

    pub fn pki(self, folder: &str) -> Self {
        Self { pki: folder.to_owned(), ..self }
    }

    /// Runs a netcheck other than the one under test.
    pub fn binary(self, path: &str) -> Self {
        Self { binary: path.to_owned(), ..self }
    }

    pub fn without_topology(self) -> Self {
        Self { with_topology: false, ..self }
    }

    /// Adds arguments.
    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Runs the check for a JSON report, and asserts that the exit status follows the verdict.
    #[track_caller]
    pub fn report(self) -> Report {
        Report::new(&self.args(&["--format", "json"]).run())
    }

    /// Runs the check and returns whatever it prints.
    pub fn run(self) -> Outcome {
        self.lab.run(&self.host, &self.argv().iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// Starts the check in the background.
    pub fn spawn(self) -> Process<'a> {
        self.lab.spawn(&self.host, &self.argv().iter().map(String::as_str).collect::<Vec<_>>())
    }

    /// The program and its arguments.
    pub fn argv(&self) -> Vec<String> {
        let mut argv = vec![self.binary.as_str(), "--nodes", &self.nodes, "--pki", &self.pki];
        if self.with_topology {
            argv.extend(["--topology", TOPOLOGY]);
        }
        argv.into_iter().map(str::to_owned).chain(self.args.iter().cloned()).collect()
    }
}
