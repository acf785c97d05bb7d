//! Hosts on which software can be installed.

use super::Lab;
use super::hosts::in_parallel;

impl Lab {
    /// Gives every host its own writable `/usr`, `/etc` and `/var`, and a stand-in for systemctl
    /// that really runs a unit's `ExecStart`. Needs real root. Call it after [`Lab::start_sshd`].
    ///
    /// All that a host writes there lands under `/run/host/changes`.
    pub fn make_installable(&self) {
        self.write("/run/lab/systemctl", include_str!("systemctl.sh"));
        in_parallel(&self.hosts(), |host| drop(self.sh(host, include_str!("machine.sh"))));
    }

    /// The files that `host` has written since [`Lab::make_installable`], with their change times.
    pub fn changes(&self, host: &str) -> String {
        self.sh(host, "find /run/host/changes ! -type d -printf '%P %C@\\n' | sort")
    }
}
