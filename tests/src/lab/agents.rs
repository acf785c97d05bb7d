//! Starting and stopping agents.

use std::os::unix::net::UnixDatagram;

use super::hosts::in_parallel;
use super::{CTL, ETH, Lab, PKI, Process, netcheck_bin, rogue_bin, wait_until};

/// How an agent is started. By default it has CAP_NET_RAW and no other network privilege.
#[derive(Clone, Default)]
#[must_use]
pub struct AgentOptions {
    without_raw: bool,
    config: Option<String>,
    wrapper: Vec<String>,
    pki: Option<String>,
    binary: Option<String>,
}

impl AgentOptions {
    /// Takes CAP_NET_RAW away.
    pub fn without_raw(self) -> Self {
        Self { without_raw: true, ..self }
    }

    /// The text of the file passed with `--config`.
    pub fn config(self, toml: &str) -> Self {
        Self { config: Some(toml.to_owned()), ..self }
    }

    /// A command that runs the agent, such as `faketime`.
    pub fn wrapper(self, argv: &[&str]) -> Self {
        Self { wrapper: argv.iter().map(|&arg| arg.to_owned()).collect(), ..self }
    }

    /// An identity folder other than the host's own.
    pub fn pki(self, folder: &str) -> Self {
        Self { pki: Some(folder.to_owned()), ..self }
    }

    /// A netcheck other than the one under test.
    pub fn binary(self, path: &str) -> Self {
        Self { binary: Some(path.to_owned()), ..self }
    }
}

#[derive(Clone)]
pub(super) struct Agent {
    pid: u32,
    log: String,
}

impl Lab {
    /// The agent last started on `host`.
    pub fn agent(&self, host: &str) -> Process<'_> {
        let agent = self.agents.lock().unwrap().get(host).cloned();
        let Agent { pid, log } = agent.unwrap_or_else(|| panic!("{host} never had an agent"));
        Process { lab: self, pid, log }
    }

    /// Ends the agent of `host` if it is running, and starts another.
    pub fn restart_agent(&self, host: &str, options: &AgentOptions) {
        let agent = self.agent(host);
        agent.try_signal("KILL");
        agent.wait();
        self.start_agents(&[host], options);
    }

    /// Opens idle runs on the agent of `host`, as checks led by `leader` with `identity` would.
    pub fn hold_runs(&self, host: &str, runs: usize, leader: &str, identity: &str) -> Process<'_> {
        let (address, runs) = (self.address(host, ETH).to_string(), runs.to_string());
        let holder = self.spawn(leader, &[&rogue_bin(), "hold", identity, &address, leader, &runs]);
        wait_until("the runs have begun", || {
            assert!(holder.is_running(), "{}", holder.log());
            holder.log().contains("ready")
        });
        holder
    }

    /// Makes the authority in [`PKI`], and an identity for every host.
    pub fn issue_identities(&self) {
        let (netcheck, hosts) = (netcheck_bin(), self.hosts().join(","));
        self.run(CTL, &[&netcheck, "pki", "init", "--dir", PKI]).exits(0);
        self.run(CTL, &[&netcheck, "pki", "issue", "--dir", PKI, "--nodes", &hosts]).exits(0);
    }

    /// Starts agents, and waits until each says that it is listening.
    pub fn start_agents(&self, hosts: &[&str], options: &AgentOptions) {
        in_parallel(hosts, |host| self.start_agent(host, options));
    }

    fn start_agent(&self, host: &str, options: &AgentOptions) {
        let socket = self.sandbox.unique("/run/lab/notify");
        let notify = UnixDatagram::bind(self.path(&socket)).expect("the socket's name is new");
        notify.set_nonblocking(true).expect("the socket is open");

        // Overriding file modes lets root run a binary that lies in someone's home folder.
        let raw = if options.without_raw { "" } else { ",+net_raw" };
        let bounds = format!("--bounding-set=-all,+dac_override{raw}");
        let variable = format!("NOTIFY_SOCKET={socket}");
        let netcheck = options.binary.clone().unwrap_or_else(netcheck_bin);
        let pki = options.pki.clone().unwrap_or_else(|| format!("{PKI}/nodes/{host}"));
        let config = format!("/run/lab/agent.{host}.toml");

        let mut argv = vec!["setpriv", "--inh-caps=-all", &bounds, "env", &variable];
        argv.extend(options.wrapper.iter().map(String::as_str));
        argv.extend([&netcheck, "agent", "--pki", &pki]);
        if let Some(text) = &options.config {
            self.write(&config, text);
            argv.extend(["--config", &config]);
        }
        let process = self.spawn(host, &argv);

        let mut message = [0; 1024];
        wait_until(&format!("the agent of {host} is ready"), || {
            assert!(process.is_running(), "the agent of {host} ended:\n{}", process.log());
            let length = notify.recv(&mut message).unwrap_or(0);
            message[..length].split(|&byte| byte == b'\n').any(|line| line == b"READY=1")
        });
        let agent = Agent { pid: process.pid, log: process.log };
        self.agents.lock().unwrap().insert(host.to_owned(), agent);
    }
}
