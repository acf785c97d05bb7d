//! Whether this host's slurmd is stopped, and whether its munged answers.
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use netcheck_proto::calls::DaemonState;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

const MUNGE_SOCKET: &str = "/run/munge/munge.socket.2";
/// munge's magic number, protocol 4, "encode" and no retry; then 20 bytes that ask for an empty
/// credential with the default cipher, MAC and compression, which anyone may decode.
const MUNGE_REQUEST: [u8; 31] = [
    0, 0x60, 0x6d, 0x4b, 4, 2, 0, 0, 0, 0, 20, 1, 1, 1, 0, 0, 0, 0, 0, 255, 255, 255, 255, 255,
    255, 255, 255, 0, 0, 0, 0,
];

/// What /proc says of the daemons.
#[derive(Clone, Copy, Default)]
pub struct Processes {
    /// The kernel accepts connections for a stopped process, and slurmd logs any question as an error.
    pub is_slurmd_stopped: bool,
    /// slurmd is in sight, and munged is not.
    pub lacks_munged: bool,
}

pub fn processes() -> Processes {
    static FOUND: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let Ok(mut found) = FOUND.lock() else { return Processes::default() };
    if found.is_empty() || !found.iter().all(|process| state_of(process, "slurmd").is_some()) {
        // A container's host also shows the slurmd of other nodes, which have other networks.
        let network =
            |process: &Path| std::fs::metadata(process.join("net/dev")).map(|it| it.ino()).ok();
        let own = network("/proc/self".as_ref());
        *found = named("slurmd").filter(|it| network(it) == own).collect();
    }
    Processes {
        is_slurmd_stopped: found.iter().any(|it| matches!(state_of(it, "slurmd"), Some('T' | 't'))),
        lacks_munged: !found.is_empty()
            && !Path::new(MUNGE_SOCKET).exists()
            && named("munged").next().is_none(),
    }
}

fn named(program: &str) -> impl Iterator<Item = PathBuf> {
    let all = std::fs::read_dir("/proc").into_iter().flatten().flatten().map(|it| it.path());
    all.filter(move |it| state_of(it, program).is_some_and(|state| state != 'Z'))
}

/// `None` for a process of any other program.
fn state_of(process: &Path, program: &str) -> Option<char> {
    let stat = std::fs::read_to_string(process.join("stat")).ok()?;
    stat.split_once(&format!(" ({program}) "))?.1.chars().next()
}

/// `None` where the agent may not ask.
pub async fn munged(processes: Processes, wait: Duration) -> Option<DaemonState> {
    let ask = async {
        let mut stream = UnixStream::connect(MUNGE_SOCKET).await?;
        stream.write_all(&MUNGE_REQUEST).await?;
        tokio::io::copy(&mut stream.take(4096), &mut tokio::io::sink()).await
    };
    match tokio::time::timeout(wait, ask).await {
        Ok(Ok(_)) => Some(DaemonState::Answers),
        Ok(Err(error)) => match error.raw_os_error()? {
            libc::ENOENT if !processes.lacks_munged => Some(DaemonState::Absent),
            libc::ENOENT | libc::ECONNREFUSED => Some(DaemonState::Dead),
            _ => None,
        },
        Err(_) => Some(DaemonState::Frozen),
    }
}
