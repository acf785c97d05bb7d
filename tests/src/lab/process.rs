//! Running commands on hosts, in the foreground and in the background.

use std::fmt;
use std::time::Duration;

use super::sandbox::must;
use super::{Lab, wait_until};

/// Seconds after which a foreground command counts as hung and is killed.
const PATIENCE: u32 = 100;

impl Lab {
    /// Runs a command on `host` to its end, whatever its exit status.
    pub fn run(&self, host: &str, argv: &[&str]) -> Outcome {
        self.run_within(PATIENCE, host, argv)
    }

    /// Like [`Lab::run`], with a longer limit for a command that is slow even when all is well.
    pub fn run_within(&self, seconds: u32, host: &str, argv: &[&str]) -> Outcome {
        let mut command = self.enter(host);
        command.args(["timeout", "--signal=KILL", &seconds.to_string()]).args(argv);
        let output = command.output().expect("cannot run nsenter");
        Outcome {
            command: format!("{host}$ {}", argv.join(" ")),
            status: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs a script that must succeed on `host`, and returns what it printed.
    #[track_caller]
    pub fn sh(&self, host: &str, script: &str) -> String {
        let outcome = self.run(host, &["sh", "-ec", script]);
        outcome.exits(0);
        outcome.stdout
    }

    /// Starts a command on `host`. It runs until it ends, is killed, or the lab ends.
    pub fn spawn(&self, host: &str, argv: &[&str]) -> Process<'_> {
        let log = format!("/run/lab/log/{}", self.sandbox.unique(&format!("{host}.")));
        self.write(&log, "");
        // Once detached, the command is a child of the lab's first process, which reaps it even
        // if it is frozen.
        let detach = r#"echo $$; exec "$@" >>"$0" 2>&1 </dev/null"#;
        let mut command = self.enter(host);
        command.args(["setsid", "--fork", "sh", "-c", detach, &log]).args(argv);
        let pid = must(&mut command, "").trim().parse().expect("the shell prints its id");
        Process { lab: self, pid, log }
    }
}

/// How a foreground command ended.
pub struct Outcome {
    command: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    /// Asserts the exit status.
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert!(self.status == Some(status), "expected exit status {status}\n{self}");
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub fn complains(&self, text: &str) -> &Self {
        assert!(self.stderr.contains(text), "expected {text:?} on standard error\n{self}");
        self
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n{}{}", self.command, self.stdout, self.stderr)?;
        match self.status {
            Some(status) => write!(f, "(exit status {status})"),
            None => write!(f, "(killed by a signal, as the lab does to a command that hangs)"),
        }
    }
}

/// A background command. Signals go to its process group, so they pass through wrappers.
pub struct Process<'a> {
    pub(super) lab: &'a Lab,
    pub(super) pid: u32,
    pub(super) log: String,
}

impl Process<'_> {
    /// The process's id inside the lab, as in `lab.read(&format!("/proc/{pid}/status"))`.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// What the process has printed so far, on either stream.
    pub fn log(&self) -> String {
        self.lab.read(&self.log)
    }

    pub fn is_running(&self) -> bool {
        self.lab.path(&format!("/proc/{}", self.pid)).exists()
    }

    /// Sends the signal with this name, such as `TERM`. The process must be running.
    pub fn signal(&self, name: &str) {
        assert!(self.try_signal(name), "the process has already ended:\n{}", self.log());
    }

    /// Waits until the process and its children have ended.
    pub fn wait(&self) {
        wait_until("the process has ended", || !self.try_signal("0"));
    }

    /// Ends the process with no chance to clean up. It must be running.
    pub fn kill(&self) {
        self.signal("KILL");
        self.wait();
    }

    /// Whether any process was left to take the signal.
    pub(super) fn try_signal(&self, name: &str) -> bool {
        self.lab.switch_sh(&format!("kill -s {name} -- -{} || echo gone", self.pid)).is_empty()
    }

    pub fn freeze(&self) {
        self.signal("STOP");
    }

    /// Lets the process run for only 10 ms after every `stall`, for two minutes. The load of other
    /// labs can stretch the 10 ms until a check misses the stalls, so a test that expects them to
    /// be found runs `alone`.
    pub fn starve(&self, stall: Duration) {
        let (group, stall) = (self.pid, stall.as_secs_f64());
        let rounds = (120.0 / (stall + 0.01)).ceil();
        let script = format!(
            "for _ in $(seq {rounds}); do
                kill -s STOP -- -{group}; sleep {stall}; kill -s CONT -- -{group}; sleep 0.01
            done"
        );
        self.lab.spawn(super::CTL, &["sh", "-ec", &script]);
    }
}
