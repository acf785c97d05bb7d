//! What a hook remembers between runs. It must outlast a full or read-only disk, or a node that
//! drained itself could never return, so it is kept apart from the database and falls back on /run.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use netcheck_slurm::text_file::read_text;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{History, file_name, make_folder};

const BYTES: u64 = 16 << 20;
const FALLBACK: &str = "/run/netcheck-history";

impl History {
    /// The usual place, and the fallback.
    fn places(&self, name: &str) -> [PathBuf; 2] {
        let fallback = Path::new(FALLBACK).join(file_name(&self.dir.to_string_lossy()));
        [&self.dir, &fallback].map(|dir| dir.join(format!(".{}.state", file_name(name))))
    }

    /// It starts afresh if the memory is missing or damaged.
    pub fn recall<T: DeserializeOwned + Default>(&self, name: &str) -> T {
        let text = self.places(name).iter().rev().find_map(|path| read_text(path, BYTES).ok());
        text.and_then(|text| serde_json::from_str(&text).ok()).unwrap_or_default()
    }

    pub fn remember(&self, name: &str, state: &impl Serialize) -> Result<()> {
        let ([usual, fallback], text) = (self.places(name), serde_json::to_vec(state)?);
        let write = |path: &Path| {
            path.parent()
                .map_or(Ok(()), make_folder)
                .and_then(|()| crate::files::replace(path, 0o644, &text))
        };
        match write(&usual) {
            Ok(()) => {
                let _ = std::fs::remove_file(fallback);
                Ok(())
            }
            Err(error) => write(&fallback).map_err(|_| error),
        }
    }

    /// Takes the named lock; `None` while another process holds it.
    pub fn lock(&self, name: &str) -> Result<Option<File>> {
        let open = |path: &PathBuf| {
            path.parent().map_or(Ok(()), make_folder)?;
            let path = path.with_extension("lock");
            File::options()
                .create(true)
                .append(true)
                .mode(0o600)
                .open(&path)
                .with_context(|| format!("cannot write {}", path.display()))
        };
        let [usual, fallback] = self.places(name);
        Ok(Some(open(&usual).or_else(|error| open(&fallback).map_err(|_| error))?)
            .filter(|file| file.try_lock().is_ok()))
    }
}
