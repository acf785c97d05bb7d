//! Reads a text file within a limit.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// The limit for a pipe or a device.
/// It is lower than a file's, as the size is not known in advance.
const STREAM_BYTES: u64 = 128 << 20;

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let unreadable = || format!("cannot read {}", path.display());
    let file = File::open(path).with_context(unreadable)?;
    let metadata = file.metadata().with_context(unreadable)?;
    let most = if metadata.is_file() { max_bytes } else { max_bytes.min(STREAM_BYTES) };
    let too_long = || format!("{} is over the limit of {} MiB", path.display(), most >> 20);
    ensure!(metadata.len() <= most, too_long());
    let mut text = String::with_capacity(metadata.len() as usize);
    let length = file.take(most + 1).read_to_string(&mut text).with_context(unreadable)?;
    ensure!(length as u64 <= most, too_long());
    Ok(text)
}
