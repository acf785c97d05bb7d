//! Hosts: their namespaces and their own files.

use std::fs;
use std::net::IpAddr;
use std::process::Command;

use super::sandbox::must;
use super::{ETH, Lab, Network};

impl Lab {
    /// A command on `host`, for tests that need its pipes; add the program and its arguments.
    pub fn enter(&self, host: &str) -> Command {
        let mut command = self.sandbox.enter();
        command.args(["nsenter", &format!("--target={}", self.holder(host))]);
        command.args(["--net", "--mount", "--uts", "--"]);
        command
    }

    /// Writes one of the files that each host has to itself: `hosts`, `nsswitch.conf`,
    /// `resolv.conf` or anything under `netcheck/`.
    pub fn write_etc(&self, host: &str, name: &str, text: &str) {
        self.write(&etc(host, name), text);
    }

    /// Replaces the config that checks on the controller read.
    pub fn configure(&self, toml: &str) {
        self.write_etc(super::CTL, "netcheck/netcheck.toml", toml);
    }

    /// On `host` alone, `name` resolves to `address`, or to nothing.
    pub fn edit_hosts(&self, host: &str, name: &str, address: Option<IpAddr>) {
        let old = self.read(&etc(host, "hosts"));
        let kept = old.lines().filter(|line| line.split(' ').nth(1) != Some(name));
        let added = address.map(|address| format!("{address} {name}"));
        let new: String = kept.chain(added.as_deref()).flat_map(|line| [line, "\n"]).collect();
        self.write_etc(host, "hosts", &new);
    }

    /// On `host`, looking up a name that /etc/hosts lacks takes minutes. Needs [`ETH`].
    pub fn hang_resolver(&self, host: &str) {
        let (name, address) = (self.sandbox.unique("dns"), self.spare_address(None, ETH));
        self.add_bystander(&name, None, ETH, address);
        self.firewall(&name, &["drop"]);
        self.write_etc(host, "nsswitch.conf", &nsswitch("files dns"));
        let resolv_conf = format!("nameserver {address}\noptions timeout:30 attempts:5\n");
        self.write_etc(host, "resolv.conf", &resolv_conf);
    }

    /// Empties every host's neighbour cache.
    pub fn flush_neighbours(&self) {
        in_parallel(&self.hosts(), |host| drop(self.sh(host, "ip neigh flush all")));
    }

    /// Fills the neighbour caches of `host` and its `peers` with each other.
    #[track_caller]
    pub fn resolve(&self, host: &str, peers: &[&str], net: Network) {
        let ping = |peer: &&str| format!("ping -qc1 {}\n", self.address(peer, net));
        self.sh(host, &peers.iter().map(ping).collect::<String>());
    }

    /// Creates a host with no interface but loopback.
    pub(super) fn boot(&self, host: &str, hosts_file: &str) {
        self.write_etc(host, "hosts", hosts_file);
        self.write_etc(host, "nsswitch.conf", &nsswitch("files"));
        self.write_etc(host, "resolv.conf", "");
        fs::create_dir(self.path(&etc(host, "netcheck"))).expect("host names are unique");

        let mut command = self.sandbox.enter();
        command.args(["unshare", "--net", "--mount", "--uts", "setsid", "--fork"]);
        // Detaching loses the exit status, so a failure is recognised by what is printed.
        command.args(["sh", "-c", concat!("exec 2>&1\n", include_str!("host.sh")), "sh", host]);
        let said = must(&mut command, "");
        let pid = said.trim().parse().unwrap_or_else(|_| panic!("cannot create {host}: {said}"));
        self.hosts.lock().unwrap().insert(host.to_owned(), pid);
    }

    pub(super) fn holder(&self, host: &str) -> u32 {
        let pid = self.hosts.lock().unwrap().get(host).copied();
        pid.unwrap_or_else(|| panic!("the lab has no host {host}"))
    }
}

/// Does `job` for every item. Most of a job is waiting for the kernel, so threads outnumber cores.
pub(super) fn in_parallel<T: Sync>(items: &[T], job: impl Fn(&T) + Sync) {
    std::thread::scope(|scope| {
        for chunk in items.chunks(items.len().div_ceil(16).max(1)) {
            scope.spawn(|| chunk.iter().for_each(&job));
        }
    });
}

fn etc(host: &str, name: &str) -> String {
    format!("/run/lab/hosts/{host}/{name}")
}

fn nsswitch(hosts: &str) -> String {
    format!("passwd: files\ngroup: files\nprotocols: files\nservices: files\nhosts: {hosts}\n")
}
