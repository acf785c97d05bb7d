//! Clusters in the middle of an upgrade.

use netcheck_tests::lab::playbook::{BINARY, play, site};
use netcheck_tests::lab::{AgentOptions, CTL, ETH, IB, finding, netcheck_bin};
use serde_json::json;

use crate::{released_bin, released_lab, upgrade};

#[test]
fn racks_that_are_not_upgraded_yet_are_named_with_both_versions_and_never_drained() {
    let lab = released_lab();
    let old = ["r3n1", "r3n2", "r3n3"];
    for host in lab.hosts().into_iter().filter(|host| !old.contains(host)) {
        lab.restart_agent(host, &AgentOptions::default());
    }
    let report = lab.check();
    report.verdict("warn").findings(&[finding("agent-down").nodes(&old)]).drain(&[]);
    report.says("0.1.0").says(env!("CARGO_PKG_VERSION"));
    // The coordinator and the prologs of a host that is upgraded last must do no harm either.
    lab.netcheck().binary(&released_bin()).report().drain(&[]);
    upgrade(&lab);
    lab.check().passes().covers(&[ETH, IB], 9);
}

#[test]
#[ignore = "needs root"]
fn the_playbook_upgrades_rack_by_rack_from_a_control_host_that_still_has_the_release() {
    let lab = site(2, 2);
    lab.run(CTL, &["cp", &released_bin(), BINARY]).exits(0);
    for source in [released_bin(), netcheck_bin()] {
        let played = play(&lab, &json!({"netcheck_source": source}), &[]);
        assert_eq!(played.exits(0).stdout.matches(": pass.").count(), 2, "{played}");
    }
    assert!(lab.sh("r2n2", "/usr/bin/netcheck --version").contains(env!("CARGO_PKG_VERSION")));
}
