//! A lab host with its own root folder and a real systemd, on which packages can be installed.

use std::path::PathBuf;
use std::process;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use netcheck_tests::lab::{Lab, Outcome, Process, wait_until};

static BOOTS: AtomicUsize = AtomicUsize::new(0);

pub struct Machine<'a> {
    lab: &'a Lab,
    host: &'a str,
    boot: Process<'a>,
    systemd: String,
    /// Below this process's own, so that systemd sees and manages nothing else.
    cgroup: PathBuf,
}

impl<'a> Machine<'a> {
    pub fn boot(lab: &'a Lab, host: &'a str) -> Self {
        let name =
            format!("netcheck-lab-{}-{}", process::id(), BOOTS.fetch_add(1, Ordering::Relaxed));
        // In a new cgroup namespace, the mount's root is this process's own cgroup.
        lab.sh(host, "mkdir /run/cgroup; unshare --cgroup mount -t cgroup2 lab /run/cgroup");
        let cgroup = PathBuf::from("/run/cgroup").join(name);

        let enter = r#"mkdir "$0"; echo $$ >"$0/cgroup.procs"
            exec unshare --cgroup --mount --pid --fork sh -c "$1""#;
        let boot = lab
            .spawn(host, &["sh", "-ec", enter, cgroup.to_str().unwrap(), include_str!("boot.sh")]);
        let mut machine = Self { lab, host, boot, systemd: String::new(), cgroup };
        wait_until("systemd has booted", || {
            assert!(machine.boot.is_running(), "systemd ended:\n{}", machine.boot.log());
            let children = format!("/proc/{0}/task/{0}/children", machine.boot.pid());
            machine.systemd = lab.read(&children).trim().to_owned();
            lab.path(&format!("/proc/{}/root/run/systemd/private", machine.systemd)).exists()
                && machine.run("systemctl is-system-running").stdout == "running\n"
        });
        machine
    }

    pub fn run(&self, script: &str) -> Outcome {
        let target = format!("--target={}", self.systemd);
        let enter = ["nsenter", &target, "--mount", "--pid", "--cgroup", "sh", "-ec", script];
        self.lab.run(self.host, &enter)
    }

    /// Runs a script that must succeed, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.run(script).exits(0).stdout.trim().to_owned()
    }

    /// One property of the agent's unit.
    pub fn unit(&self, property: &str) -> String {
        self.sh(&format!("systemctl show --value --property {property} netcheck-agent"))
    }
}

impl Drop for Machine<'_> {
    /// Cgroups are the one thing that the kernel does not remove with the lab.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.run("systemctl status netcheck-agent"));
            eprintln!(
                "{}",
                self.lab.run(self.host, &["cat", "/run/lab/log/systemd", "/run/lab/log/unit"])
            );
        }
        self.lab.run(self.host, &["sh", "-c", r#"kill -s KILL "$0""#, &self.systemd]);
        let remove = ["find", self.cgroup.to_str().unwrap(), "-type", "d", "-delete"];
        for _ in 0..100 {
            if self.lab.run(self.host, &remove).status == Some(0) {
                return;
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        assert!(std::thread::panicking(), "{}", self.lab.run(self.host, &remove));
    }
}
