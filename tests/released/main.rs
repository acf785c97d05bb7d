//! A release's binary beside this tree's. `make released` builds the first, and runs these.

mod command_line;
mod config;
mod faults;
mod identities;
mod lifetime;
mod output;
mod saved;
mod upgrade;

use std::env;

use netcheck_tests::lab::{AgentOptions, Builder, CTL, Lab, Outcome, PKI, netcheck_bin};

const NODES: &str = "r[1-3]n[1-3]";

fn released_bin() -> String {
    env::var("RELEASED_BIN").expect("`make released` sets RELEASED_BIN")
}

/// The path of a file in the release's source.
fn released_file(name: &str) -> String {
    let source = env::var("RELEASED_SOURCE").expect("`make released` sets RELEASED_SOURCE");
    format!("{source}/{name}")
}

fn small_lab() -> Builder {
    Lab::builder().racks(3, 3)
}

/// A cluster that the release set up, and whose agents are the release's.
fn released_lab() -> Lab {
    let lab = lab_with_released_identities();
    lab.start_agents(&lab.hosts(), &released_agent());
    lab
}

fn lab_with_released_identities() -> Lab {
    let lab = small_lab().without_agents().start();
    released(&lab, &format!("pki init --dir {PKI}")).exits(0);
    released(&lab, &format!("pki issue --dir {PKI} --nodes {CTL},{NODES}")).exits(0);
    lab
}

/// Upgrades every agent.
fn upgrade(lab: &Lab) {
    lab.hosts().into_iter().for_each(|host| lab.restart_agent(host, &AgentOptions::default()));
}

fn released_agent() -> AgentOptions {
    AgentOptions::default().binary(&released_bin())
}

/// Runs the release on the controller.
fn released(lab: &Lab, words: &str) -> Outcome {
    run(lab, &released_bin(), words)
}

/// Runs this tree's netcheck on the controller.
fn current(lab: &Lab, words: &str) -> Outcome {
    run(lab, &netcheck_bin(), words)
}

fn run(lab: &Lab, binary: &str, words: &str) -> Outcome {
    lab.run(CTL, &[binary].into_iter().chain(words.split_whitespace()).collect::<Vec<_>>())
}
