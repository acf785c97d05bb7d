//! slurm.conf, and the nodes of a partition in it.

#![no_main]

use netcheck_slurm::conf::Conf;
use netcheck_slurm::controller::tuning::Parameters;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(conf) = netcheck_fuzz::as_file("slurm.conf", bytes, Conf::read) else { return };
    assert!(conf.nodes.iter().all(|node| conf.node(&node.host.name).is_some()));
    let _ = conf.partition("batch");
    Parameters::parse(&conf.scheduler_parameters).line_with(&[]);
});
