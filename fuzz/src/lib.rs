//! What several fuzz targets share.

use std::path::{Path, PathBuf};

use netcheck_report::Review;
use netcheck_slurm::conf::Conf;
use netcheck_slurm::controller::tuning::Parameters;
use netcheck_slurm::topology::placement::Placement;
use netcheck_slurm::topology::{Topology, racks, review, tree};

/// Hands `bytes` to `read` as a file, alone in its folder.
///
/// Slashes are replaced, so that an `Include` cannot name a file outside that folder.
pub fn as_file<T>(name: &str, bytes: &[u8], read: impl FnOnce(&Path) -> T) -> T {
    let folder: PathBuf = std::env::temp_dir().join(format!("netcheck-{}", std::process::id()));
    let path = folder.join(name);
    let confined: Vec<u8> = bytes.iter().map(|&it| if it == b'/' { b'_' } else { it }).collect();
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(&path, confined).unwrap();
    let result = read(&path);
    std::fs::remove_dir_all(folder).unwrap();
    result
}

/// Does what `netcheck topology` does with a file, for a job on every other node.
pub fn review_topology(name: &str, bytes: &[u8]) {
    let Ok(topology) = as_file(name, bytes, Topology::read) else { return };
    let (spans, conf) = (topology.spans(), Conf::default());
    let _ = racks::racks(&spans, &conf);
    let mut findings = review::findings(&topology, &spans, &conf);
    let nodes = topology.switches.iter().flat_map(|switch| &switch.nodes).step_by(2).take(64);
    let job = nodes.cloned().chain(["stray".into()]).collect();
    let placement = Placement::new(&spans, job, Some(1));
    findings.extend(placement.findings(&spans, &Parameters::parse("")));
    let mut review = Review::new(findings, placement.sentence());
    review.body = tree::draw(&topology, &spans, &placement.leaves, 40);
    review.body.extend(tree::draw(&topology, &spans, &[], usize::MAX));
    show(&review);
}

pub fn show(review: &Review) {
    review.text(Some(40));
    review.json();
}
