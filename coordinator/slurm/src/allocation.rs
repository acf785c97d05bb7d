//! Job ids and node lists, as Slurm writes them.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use netcheck_proto::hostlist;

/// "123", an array task "123_4", or part of a heterogeneous job "123+1".
pub fn job_id(text: &str) -> Result<String> {
    let is_number = |part: &str| part.parse::<u32>().is_ok() && !part.starts_with('+');
    ensure!(text.splitn(2, ['_', '+']).all(is_number), "a job's id is a number");
    Ok(text.into())
}

/// The names in some hostlists, in order, without repeats.
pub fn names(flag: &str, hostlists: &[String]) -> Result<Vec<String>> {
    let mut names = hostlist::expand(&hostlists.join(",")).with_context(|| format!("in {flag}"))?;
    let mut seen = HashSet::new();
    names.retain(|name| seen.insert(name.clone()));
    Ok(names)
}

/// The nodes of the allocation that this process runs in, if any.
pub fn allocation() -> Result<Vec<String>> {
    let listed = ["SLURM_JOB_NODELIST", "SLURM_NODELIST"]
        .into_iter()
        .find_map(|key| Some((key, std::env::var(key).ok()?)));
    listed.map_or(Ok(Vec::new()), |(key, list)| names(key, &[list]))
}
