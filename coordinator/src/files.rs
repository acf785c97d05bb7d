//! Reading files within a limit, and replacing them in one step.

use std::fs::{File, Permissions};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result, ensure};

/// How the name of a file ends while it is being written.
pub const UNFINISHED: &str = ".netcheck.part";

pub fn read_text(path: &Path, max_bytes: u64) -> Result<String> {
    let mut text = String::new();
    let read = File::open(path).and_then(|file| file.take(max_bytes + 1).read_to_string(&mut text));
    let length = read.with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        length as u64 <= max_bytes,
        "{} is over the limit of {} MiB",
        path.display(),
        max_bytes >> 20
    );
    Ok(text)
}

/// A reader sees the old file or the new one, never a part.
pub fn replace(path: &Path, mode: u32, contents: &[u8]) -> Result<()> {
    let write = || {
        // Renaming over /dev/stdout or /dev/null would replace the device, and over a link the link.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return std::fs::write(path, contents);
        }
        let dir = path.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref());
        let mut file = tempfile::Builder::new()
            .suffix(UNFINISHED)
            .permissions(Permissions::from_mode(mode))
            .tempfile_in(dir)?;
        file.write_all(contents)?;
        file.persist(path).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// An error names the line and quotes only its start, as a line can be a megabyte long.
pub fn from_toml<T: serde::de::DeserializeOwned>(text: &str) -> Result<T> {
    toml::from_str(text).map_err(|error| {
        let at = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        let (number, line) = (
            text[..at].split('\n').count(),
            text[text[..at].rfind('\n').map_or(0, |end| end + 1)..]
                .lines()
                .next()
                .unwrap_or_default(),
        );
        let cut = |text: &str, most| text.chars().take(most).collect::<String>();
        anyhow::anyhow!("line {number}, `{}`: {}", cut(line, 80), cut(error.message(), 600))
    })
}
