//! Replaces files in one step, and reads TOML.

use std::fs::{self, File, Permissions};
use std::io;
use std::io::{BufWriter, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

/// The suffix of a file while it is being written.
const UNFINISHED: &str = ".netcheck.part";
/// The most symbolic links to follow, as in Linux.
const LINKS: usize = 40;

/// Makes the folders that are missing, and lets SlurmUser into them whatever root's umask.
pub fn create_public_folder(path: &Path) -> io::Result<()> {
    let is_missing = |it: &&Path| !it.as_os_str().is_empty() && !it.exists();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    fs::create_dir_all(path)?;
    missing.iter().try_for_each(|it| fs::set_permissions(it, Permissions::from_mode(0o755)))
}

/// A reader sees the old file or the new one, never a part. `mode` is for a file that is new.
pub fn replace(path: &Path, mode: u32, contents: &[u8]) -> Result<()> {
    replace_by(path, mode, |file| file.write_all(contents))
}

/// Like [`replace`], with contents that are generated as they are written.
pub fn replace_by(
    path: &Path,
    mode: u32,
    fill: impl FnOnce(&mut BufWriter<&File>) -> io::Result<()>,
) -> Result<()> {
    let fill = |file: &File| {
        let mut out = BufWriter::new(file);
        fill(&mut out)?;
        out.flush()
    };

    let write = || {
        let old = fs::metadata(path).ok();
        let Some(target) = follow(path).filter(|_| old.as_ref().is_none_or(|it| it.is_file()))
        else {
            return fill(&File::create(path)?);
        };
        let dir = target.parent().filter(|dir| !dir.as_os_str().is_empty()).unwrap_or(".".as_ref());
        sweep(dir);
        let permissions = old.as_ref().map_or(Permissions::from_mode(mode), |it| it.permissions());
        let file = tempfile::Builder::new()
            .suffix(UNFINISHED)
            .permissions(permissions.clone())
            .tempfile_in(dir)?;
        // Some network file systems have no locks, and there nothing is swept.
        let _ = file.as_file().try_lock();
        fill(file.as_file())?;
        if let Some(old) = old {
            // Only root can give a file away.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(permissions)?;
            // NFS reports a full disk only on sync.
            file.as_file().sync_data()?;
        }
        file.persist(&target).map(drop).map_err(|error| error.error)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Where a chain of links ends, whether or not a file is there. `None` if it leads through /proc,
/// as /dev/stdout does: that names an open file, which a rename would take from its writer.
fn follow(path: &Path) -> Option<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..LINKS {
        let Ok(next) = path.read_link() else { return Some(path) };
        let dir = path.parent()?;
        if dir.canonicalize().is_ok_and(|dir| dir.starts_with("/proc")) {
            return None;
        }
        path = dir.join(next);
    }
    None
}

/// Removes the temporary files of killed writers.
/// A live writer locks its file just after creating it.
fn sweep(dir: &Path) {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    for entry in
        entries.filter(|it| it.file_name().as_encoded_bytes().ends_with(UNFINISHED.as_bytes()))
    {
        let is_begun = entry.metadata().is_ok_and(|it| {
            let age = it.modified().ok().and_then(|time| time.elapsed().ok());
            it.is_file() && (it.len() > 0 || age > Some(Duration::from_secs(10)))
        });
        if is_begun
            && File::options().write(true).open(entry.path()).is_ok_and(|it| it.try_lock().is_ok())
        {
            let _ = fs::remove_file(entry.path());
        }
    }
}

pub fn is_out_of_room(error: &anyhow::Error) -> bool {
    let kind = error.downcast_ref().map(io::Error::kind);
    matches!(kind, Some(io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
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

#[cfg(test)]
mod tests {
    use netcheck_slurm::text_file::read_text;

    use super::*;

    #[test]
    fn a_link_stays_and_its_file_is_replaced_with_its_mode() {
        let dir = tempfile::tempdir().unwrap();
        let [link, file] = ["latest", "report"].map(|name| dir.path().join(name));
        std::os::unix::fs::symlink("report", &link).unwrap();
        replace(&link, 0o600, b"old").unwrap();
        let mut reader = File::open(&file).unwrap();
        replace(&link, 0o644, b"new").unwrap();
        assert_eq!(io::read_to_string(&mut reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&file).unwrap(), "new");
        assert_eq!(fs::metadata(&file).unwrap().mode() & 0o777, 0o600);
        assert!(link.is_symlink());
    }

    #[test]
    fn an_open_file_is_written_where_it_is() {
        use std::os::fd::AsRawFd;
        let mut file = tempfile::NamedTempFile::new().unwrap();
        replace(format!("/dev/fd/{}", file.as_raw_fd()).as_ref(), 0o644, b"new").unwrap();
        assert_eq!(io::read_to_string(&mut file).unwrap(), "new");
    }

    #[test]
    fn only_a_dead_writers_part_is_swept() {
        let dir = tempfile::tempdir().unwrap();
        let [dead, live, other] =
            ["a.netcheck.part", "b.netcheck.part", "c.part"].map(|name| dir.path().join(name));
        [&dead, &live, &other].iter().for_each(|path| fs::write(path, "{").unwrap());
        let writer = File::open(&live).unwrap();
        writer.lock().unwrap();
        replace(&dir.path().join("report"), 0o644, b"{}").unwrap();
        assert_eq!([dead, live, other].map(|path| path.exists()), [false, true, true]);
    }

    #[test]
    fn an_endless_stream_and_a_huge_file_are_refused_early() {
        let refusal = |path: &Path| read_text(path, 1 << 40).unwrap_err().to_string();
        assert_eq!(refusal("/dev/zero".as_ref()), "/dev/zero is over the limit of 128 MiB");
        let file = tempfile::NamedTempFile::new().unwrap();
        file.as_file().set_len(1 << 41).unwrap();
        assert!(refusal(file.path()).contains("over the limit"));
    }

    #[test]
    fn a_toml_error_quotes_only_the_start_of_its_line() {
        let text = format!("a = 1\nb = {}", "é".repeat(200_000));
        let error = from_toml::<toml::Table>(&text).unwrap_err().to_string();
        assert!(error.starts_with("line 2, `b = é") && error.len() < 2000, "{error}");
    }
}
