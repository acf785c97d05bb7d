//! One ssh or srun process, and the exchange with the nodes behind it.

use std::collections::{HashMap, HashSet};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::guest::{HEARTBEAT, Orders, TAG};

/// The placeholder for the node's name in a failure reason.
pub const SOME_NODE: &str = "NODE";
const LINE_BYTES: u64 = 400;
/// The most lines of the launcher's own output that are kept to explain failures.
const REMARKS: usize = 4096;

/// For each node, its agent's control port, or why there is no agent.
pub type Outcomes = HashMap<String, Result<u16, String>>;

/// What every node is sent.
pub struct Kit {
    /// Where this binary is, which on a shared file system is where the nodes have it too.
    pub path: PathBuf,
    pub binary: Vec<u8>,
    pub orders: Orders,
}

pub struct Session {
    child: Child,
    /// Is sent whether any node lacks the binary. Dropping it closes the nodes' standard input.
    writer: Option<Sender<bool>>,
    /// What the launcher itself has said.
    pub remarks: Vec<String>,
}

/// The bootstrap script as one line.
pub fn script() -> String {
    let lines = include_str!("bootstrap.sh").lines().map(str::trim);
    lines.filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join(" ")
}

impl Session {
    /// Runs a command that runs [`script`] on `nodes`, and waits until each has an
    /// agent or has failed.
    pub fn start(
        mut command: Command,
        nodes: &[&str],
        kit: &Arc<Kit>,
        until: Instant,
    ) -> Result<(Self, Outcomes)> {
        let (output, input) = io::pipe()?;
        command.stdin(Stdio::piped()).stdout(input.try_clone()?).stderr(input);
        let mut child = command
            .spawn()
            .with_context(|| format!("cannot run {}", command.get_program().display()))?;
        // The command holds the pipe open, which would hide the end of the output.
        drop(command);
        let (stdin, kit) = (child.stdin.take().context("the launcher has no input")?, kit.clone());
        let ((writer, needs), (reader, lines)) = (mpsc::channel(), mpsc::sync_channel(64));
        let thread = || std::thread::Builder::new().stack_size(128 << 10);
        thread().spawn(move || feed(stdin, &kit, &needs))?;
        thread().spawn(move || listen(output, &reader))?;
        let mut session = Self { child, writer: Some(writer), remarks: Vec::new() };
        let outcomes = session.follow(&lines, nodes, until);
        Ok((session, outcomes))
    }

    fn follow(&mut self, lines: &Receiver<String>, nodes: &[&str], until: Instant) -> Outcomes {
        let known: HashSet<&str> = nodes.iter().copied().collect();
        let (mut heard, mut needs_binary, mut is_fed) = (HashSet::new(), false, false);
        let (mut ports, mut tasks, mut last_words) =
            (HashMap::new(), HashMap::new(), HashMap::new());
        let (mut given_up, mut timed_out) = (HashMap::new(), false);
        while ports.len() + given_up.len() < nodes.len() {
            let line = match lines.recv_timeout(until.saturating_duration_since(Instant::now())) {
                Ok(line) if Instant::now() < until => line,
                ended => {
                    timed_out = ended != Err(RecvTimeoutError::Disconnected);
                    break;
                }
            };
            // srun puts the task's number before each line.
            let labelled = line
                .split_once(": ")
                .and_then(|(task, text)| Some((task.trim().parse::<u32>().ok()?, text)));
            let (task, text) =
                labelled.map_or((None, line.as_str()), |(task, text)| (Some(task), text));
            let tagged = text.split_once(TAG).and_then(|(_, rest)| rest.trim().split_once(' '));
            let tagged = tagged.and_then(|(node, word)| {
                Some((if let [only] = nodes { *only } else { *known.get(node)? }, word))
            });
            match (tagged, task.and_then(|task| tasks.get(&task))) {
                (Some((node, word)), _) => {
                    heard.insert(node);
                    tasks.extend(task.map(|task| (task, node)));
                    given_up
                        .extend(word.strip_prefix("failed: ").map(|why| (node, why.to_owned())));
                    needs_binary |= word == "binary";
                    ports.extend(word.parse::<u16>().ok().map(|port| (node, port)));
                }
                (None, Some(node)) => drop(last_words.insert(*node, text.to_owned())),
                (None, None) if self.remarks.len() < REMARKS => self.remarks.push(text.into()),
                (None, None) => {}
            }
            // All nodes of a session read the same bytes, so the binary waits until all have said
            // whether they need it.
            if heard.len() == nodes.len() && !std::mem::replace(&mut is_fed, true) {
                let _ = self.writer.as_ref().map(|writer| writer.send(needs_binary));
            }
            let has_failed = |node: &&str| {
                given_up.contains_key(node)
                    || last_words.contains_key(node)
                        && self
                            .remarks
                            .iter()
                            .any(|remark| remark.contains(&format!(" {node}: task ")))
            };
            if line.contains(": task ")
                && nodes.iter().all(|node| ports.contains_key(node) || has_failed(node))
            {
                break;
            }
        }
        if timed_out && ports.is_empty() {
            // Left alone, a queued job or a slow login would still start agents.
            self.hang_up();
            self.reap(Instant::now());
        }
        let outcome = |node: &&str| {
            ports.get(node).copied().ok_or_else(|| {
                given_up
                    .get(node)
                    .or(last_words.get(node))
                    .cloned()
                    .unwrap_or_else(|| self.reason(node, timed_out))
            })
        };
        nodes.iter().map(|node| (node.to_string(), outcome(node))).collect()
    }

    /// The launcher's last message about a node, or else its last of all.
    /// The name is left out, so that equal failures read the same.
    fn reason(&self, node: &str, timed_out: bool) -> String {
        let names_it = |remark: &&String| remark.split([' ', ':', '@']).any(|word| word == node);
        let said = self
            .remarks
            .iter()
            .filter(|remark| remark.starts_with("srun:"))
            .find(names_it)
            .or(self.remarks.last());
        let anonymous = |said: &String| {
            said.split_inclusive([' ', ':', '@'])
                .map(|word| {
                    if word.trim_end_matches([' ', ':', '@']) == node {
                        word.replacen(node, SOME_NODE, 1)
                    } else {
                        word.into()
                    }
                })
                .collect::<String>()
        };
        match (said.map(anonymous), timed_out) {
            (Some(said), false) => said.trim_end_matches('.').into(),
            (Some(said), true) => format!("no agent came up in time, after {said:?}"),
            (None, true) => "no agent came up in time".into(),
            (None, false) => "the launcher ended without a word".into(),
        }
    }

    pub fn hang_up(&mut self) {
        self.writer = None;
    }

    /// Waits for the launcher to end, and terminates it at `until`.
    pub fn reap(&mut self, until: Instant) {
        while Instant::now() < until && matches!(self.child.try_wait(), Ok(None)) {
            std::thread::sleep(Duration::from_millis(2));
        }
        if let Ok(None) = self.child.try_wait() {
            // SIGTERM, so that srun can still cancel its job.
            let _ = kill_process(Pid::from_child(&self.child), Signal::TERM);
        }
    }
}

fn feed(mut stdin: ChildStdin, kit: &Kit, needs: &Receiver<bool>) -> io::Result<()> {
    let path =
        kit.path.as_os_str().as_bytes().split(|byte| *byte == b'\n').next().unwrap_or_default();
    stdin.write_all(
        &[path, concat!("\nnetcheck ", env!("CARGO_PKG_VERSION"), "\n").as_bytes()].concat(),
    )?;
    let binary = if needs.recv().map_err(io::Error::other)? { &kit.binary[..] } else { &[] };
    writeln!(stdin, "{}", binary.len())?;
    stdin.write_all(binary)?;
    stdin.write_all(format!("{}\n", serde_json::to_string(&kit.orders)?).as_bytes())?;
    while needs.recv_timeout(HEARTBEAT) == Err(RecvTimeoutError::Timeout) {
        stdin.write_all(b"\n")?;
    }
    Ok(())
}

/// Goes on reading when nobody listens any more, so that the launcher never blocks.
fn listen(output: impl Read, lines: &SyncSender<String>) {
    let (mut output, mut line) = (BufReader::new(output), Vec::new());
    while let Ok(1..) = output.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line) {
        let text = String::from_utf8_lossy(&line).trim().to_owned();
        if !text.is_empty() {
            let _ = lines.send(text);
        }
        line.clear();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_script_survives_single_quotes_in_any_login_shell() {
        assert!(!super::script().contains(['\'', '!', '\n', '#']));
    }
}
