//! The namespaces around the whole lab. No packet can leave them, and they die with their owner.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, thread};

pub(super) struct Sandbox {
    holder: Child,
    /// Real root gets no user namespace, so that daemons in the lab can switch users.
    rootless: bool,
    serial: AtomicUsize,
    _turn: Vec<File>,
}

impl Sandbox {
    /// Waits until this machine has room for a lab, then opens one. With `alone`, waits until no
    /// other lab is running.
    pub fn open(alone: bool) -> Self {
        let turn = wait_for_turn(alone);
        let rootless = fs::metadata("/proc/self").expect("/proc is mounted").uid() != 0;
        let mut unshare = isolated("unshare");
        if rootless {
            unshare.args(["--user", "--map-root-user"]);
        }
        let mut holder = unshare
            .args(["--net", "--mount", "--uts", "--ipc", "--pid", "--mount-proc"])
            .args(["--fork", "--kill-child", "sh", "-c", include_str!("sandbox.sh")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .expect("cannot run unshare; tests/install-packages.sh installs it");

        let mut line = String::new();
        let _ = BufReader::new(holder.stdout.take().expect("piped")).read_line(&mut line);
        if line != "ready\n" {
            let output = holder.wait_with_output().expect("the holder is our child");
            panic!(
                "cannot create the lab: {}It needs root or unprivileged user namespaces; see \
                 tests/README.md",
                String::from_utf8_lossy(&output.stderr)
            );
        }
        Self { holder, rootless, serial: AtomicUsize::new(0), _turn: turn }
    }

    /// A command that runs beside the switches; the caller adds the program and its arguments.
    pub fn enter(&self) -> Command {
        let pid = self.holder.id();
        let mut nsenter = isolated("nsenter");
        nsenter.arg(format!("--target={pid}")).args(["--net", "--mount", "--uts", "--ipc"]);
        // The holder itself stays outside the process namespace that it made.
        nsenter.arg(format!("--pid=/proc/{pid}/ns/pid_for_children"));
        if self.rootless {
            nsenter.args(["--user", "--preserve-credentials"]);
        }
        nsenter.arg("--").stdin(Stdio::null());
        nsenter
    }

    pub fn path(&self, inside: &str) -> PathBuf {
        // Any other path would lead to the machine's own files.
        let private = inside.starts_with("/run/") || inside.starts_with("/proc/");
        assert!(private, "{inside} is not under /run or /proc");
        format!("/proc/{}/root{inside}", self.holder.id()).into()
    }

    /// A name that this lab has not handed out before.
    pub fn unique(&self, prefix: &str) -> String {
        format!("{prefix}{}", self.serial.fetch_add(1, Ordering::Relaxed))
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // This closes the holder's input, which ends it.
        let _ = self.holder.wait();
    }
}

/// Runs a command that must succeed, and returns what it printed.
pub(super) fn must(command: &mut Command, input: &str) -> String {
    let piped = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = piped.spawn().expect("cannot run nsenter");
    let mut stdin = child.stdin.take().expect("piped");
    let output = thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input.as_bytes()));
        child.wait_with_output().expect("the command is our child")
    });
    let argv: Vec<_> = command.get_args().skip_while(|&arg| arg != "--").skip(1).collect();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{argv:?}: {}\n{input}\n{errors}", output.status);
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// Keeps the caller's Slurm, netcheck, colour and locale settings out of the lab.
fn isolated(program: &str) -> Command {
    let path = env::var("PATH").unwrap_or_default() + ":/usr/sbin:/usr/bin:/sbin:/bin";
    let mut command = Command::new(program);
    command.env_clear().env("PATH", path).env("HOME", "/run/lab/home").env("LANG", "C.UTF-8");
    command
}

/// Labs take turns because all namespaces share one neighbour table. A large table has room for a
/// few labs at once.
fn wait_for_turn(alone: bool) -> Vec<File> {
    let room = fs::read_to_string("/proc/sys/net/ipv4/neigh/default/gc_thresh2");
    let is_large = room.is_ok_and(|room| room.trim().parse().is_ok_and(|room: u32| room >= 32_768));
    let open = |slot: String| {
        let path = format!("/tmp/netcheck-lab.{slot}.lock");
        // Reading is enough for a lock, and works when another user made the file.
        let file = File::open(&path).or_else(|_| File::create(&path));
        file.unwrap_or_else(|error| panic!("cannot open {path}: {error}"))
    };
    let slots = 0..if is_large { 4 } else { 1 };
    // The next lab in line holds this lock, so that one that needs every slot is not
    // overtaken for ever.
    let queue = open("queue".into());
    queue.lock().expect("/tmp supports locks");
    let slots = || slots.clone().map(|slot| open(slot.to_string()));
    if alone {
        return slots().inspect(|slot| slot.lock().expect("/tmp supports locks")).collect();
    }
    loop {
        if let Some(turn) = slots().find(|slot| slot.try_lock().is_ok()) {
            return vec![turn];
        }
        thread::sleep(std::time::Duration::from_millis(20));
    }
}
