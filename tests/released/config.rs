//! The release's config file.

use std::fs;

use netcheck_coordinator::config::Config;
use netcheck_tests::lab::{AgentOptions, IB, Report};

use crate::faults::{CULPRIT, Fault};
use crate::{current, released_bin, released_file, released_lab, upgrade};

/// The sample, with its defaults and its examples switched on.
fn sample_with_every_key() -> String {
    let sample = fs::read_to_string(released_file("coordinator/netcheck.toml")).unwrap();
    let settings = sample
        .lines()
        .map(|line| line.trim_start_matches(['#', ' ']))
        .filter(|line| line.starts_with('[') || line.split(' ').nth(1) == Some("="));
    settings.flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn the_sample_loads_with_every_key_set() {
    let sample = sample_with_every_key();
    let config = Config::parse(&sample).unwrap();
    assert_eq!((config.network.len(), config.silences().unwrap().len()), (1, 1));

    let lab = released_lab();
    lab.restart_agent(CULPRIT, &AgentOptions::default().config(&sample));
    assert!(lab.agent(CULPRIT).log().contains("r1u03n1"), "the agent took no name from it");
}

#[test]
fn a_silence_has_the_same_effect() {
    let lab = released_lab();
    Fault::MtuBlackHole.inject(&lab);
    lab.configure(&format!(
        "[[silence]]\nkind = 'mtu'\nnodes = '{CULPRIT}'\nnetwork = '{}'\nuntil = 2999-01-31",
        IB.iface
    ));
    let (saved, before) = ("/run/lab/silenced.json", lab.netcheck().binary(&released_bin()));
    let before = before.args(&["--save", saved]).report();
    upgrade(&lab);
    let reports = [before, lab.check()];
    lab.configure("");
    let reopened = Report::new(&current(&lab, &format!("report {saved} --format json")));
    for report in reports.iter().chain([&reopened]) {
        assert_eq!(
            report.verdict("pass").drain(&[]).evidence("mtu")["silenced_until"],
            "2999-01-31"
        );
    }
}
