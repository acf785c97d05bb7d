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

/// The kernel accepts connections for a stopped process, and slurmd logs any question as an
/// error, so its state is read from /proc.
pub fn is_slurmd_stopped() -> bool {
    static FOUND: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let Ok(mut found) = FOUND.lock() else { return false };
    if found.is_empty() || !found.iter().all(|process| state_of_slurmd(process).is_some()) {
        // A container's host also shows the slurmd of other nodes, which have other networks.
        let network =
            |process: &Path| std::fs::metadata(process.join("net/dev")).map(|it| it.ino()).ok();
        let (own, processes) = (
            network("/proc/self".as_ref()),
            std::fs::read_dir("/proc").into_iter().flatten().flatten(),
        );
        *found = processes
            .map(|it| it.path())
            .filter(|it| state_of_slurmd(it).is_some() && network(it) == own)
            .collect();
    }
    found.iter().any(|process| matches!(state_of_slurmd(process), Some('T' | 't')))
}

/// `None` for any other process.
fn state_of_slurmd(process: &Path) -> Option<char> {
    std::fs::read_to_string(process.join("stat")).ok()?.split_once(" (slurmd) ")?.1.chars().next()
}

/// `None` where the agent may not ask.
pub async fn munged(wait: Duration) -> Option<DaemonState> {
    let ask = async {
        let mut stream = UnixStream::connect(MUNGE_SOCKET).await?;
        stream.write_all(&MUNGE_REQUEST).await?;
        tokio::io::copy(&mut stream.take(4096), &mut tokio::io::sink()).await
    };
    match tokio::time::timeout(wait, ask).await {
        Ok(Ok(_)) => Some(DaemonState::Answers),
        Ok(Err(error)) => matches!(error.raw_os_error(), Some(libc::ENOENT | libc::ECONNREFUSED))
            .then_some(DaemonState::Dead),
        Err(_) => Some(DaemonState::Frozen),
    }
}
