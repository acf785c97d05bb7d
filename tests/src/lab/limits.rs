//! Holding programs to a stock machine's limits, and reading what they use.

use super::{CTL, Lab, Process};

/// A preloaded library that caps socket buffers at Linux's default `rmem_max`, because a namespace
/// cannot lower that sysctl.
const CAP_BUFFERS: &str = "
#define _GNU_SOURCE
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>
int setsockopt(int socket, int level, int name, const void *value, socklen_t length) {
    static const int most = 212992;
    int is_buffer = level == SOL_SOCKET && (name == SO_RCVBUF || name == SO_SNDBUF);
    if (is_buffer && *(const int *)value > most) value = &most;
    return syscall(SYS_setsockopt, socket, level, name, value, length);
}";

impl Lab {
    /// A command that runs what follows it with 1,024 files and socket buffers of 208 KiB.
    pub fn stock_limits(&self) -> [&'static str; 4] {
        self.write("/run/lab/buffers.c", CAP_BUFFERS);
        self.sh(CTL, "cc -shared -fPIC -o /run/lab/buffers.so /run/lab/buffers.c");
        ["prlimit", "--nofile=1024:1024", "env", "LD_PRELOAD=/run/lab/buffers.so"]
    }

    /// Runs a command in every node's network namespace at once, with the least possible overhead.
    pub fn on_every_node(&self, command: &str) -> String {
        let each = self
            .nodes()
            .into_iter()
            .map(|node| format!("nsenter --target={} --net {command} &\n", self.holder(node)));
        self.switch_sh(&format!("exec 2>&1\n{}wait", each.collect::<String>()))
    }
}

impl Process<'_> {
    /// A number from the process's /proc status, such as `VmRSS` in KiB.
    pub fn status(&self, key: &str) -> u64 {
        let status = self.lab.read(&format!("/proc/{}/status", self.pid));
        let value = status.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value
            .and_then(|value| value.split_whitespace().next()?.parse().ok())
            .unwrap_or_else(|| panic!("no {key} in\n{status}"))
    }

    pub fn open_files(&self) -> usize {
        std::fs::read_dir(self.lab.path(&format!("/proc/{}/fd", self.pid)))
            .expect("the process is running")
            .count()
    }
}
