//! sdiag's text, and its review as a saved sample and as a live one.

#![no_main]

use netcheck_slurm::conf::Conf;
use netcheck_slurm::controller::review::review;
use netcheck_slurm::controller::sdiag::Statistics;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(statistics) = Statistics::parse(text) else { return };
    // The first line, which sdiag fills with stars, stands for SchedulerParameters.
    let mut conf = Conf::default();
    conf.scheduler_parameters = text.lines().next().unwrap_or_default().into();
    netcheck_fuzz::show(&review(&statistics, &conf, false));
    netcheck_fuzz::show(&review(&statistics.clone().since(&statistics, 1), &conf, true));
});
