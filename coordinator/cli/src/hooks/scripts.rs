//! Finds the script in slurm.conf that runs netcheck.

use std::path::{Path, PathBuf};

use netcheck_core::model::matches_any;
use netcheck_slurm::Site;
use netcheck_slurm::text_file::read_text;

/// The first script under `key` that names netcheck outside a comment.
pub fn running_netcheck(site: &Site, key: &str) -> Option<PathBuf> {
    let is_call = |line: &str| line.split('#').next().is_some_and(|it| it.contains("netcheck"));
    let patterns = site.conf.settings(&key.to_lowercase());
    let mut scripts = patterns.iter().flat_map(|pattern| matching(pattern));
    scripts.find(|path| read_text(path, 1 << 20).is_ok_and(|text| text.lines().any(is_call)))
}

/// The files that a hook's setting names, which may be a pattern in one folder.
fn matching(pattern: &str) -> Vec<PathBuf> {
    let folder = std::fs::read_dir(Path::new(pattern).parent().unwrap_or("/".as_ref()));
    let paths = folder.into_iter().flatten().flatten().map(|entry| entry.path());
    paths.filter(|path| matches_any(&[pattern], &path.to_string_lossy())).collect()
}
