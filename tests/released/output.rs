//! The JSON keys, metrics and exit statuses that programs read.

use std::collections::BTreeSet;

use netcheck_tests::lab::{AgentOptions, Lab, PKI, TOPOLOGY};
use serde_json::{Deserializer, Value};

use crate::faults::Fault;
use crate::{NODES, current, released, released_agent, released_file, released_lab};

/// Runs a command with both versions. The current one must exit alike, and print every key.
#[track_caller]
pub fn assert_keeps_keys(lab: &Lab, command: &str) {
    assert_keeps(lab, &format!("{command} --format json"), |text| {
        let mut keys = BTreeSet::new();
        for value in Deserializer::from_str(text).into_iter() {
            collect_keys(&value.expect(text), "", &mut keys);
        }
        keys
    });
}

/// The same for each metric's name with the names of its labels.
#[track_caller]
pub fn assert_keeps_metrics(lab: &Lab, command: &str) {
    assert_keeps(lab, &format!("{command} --format prometheus"), |text| {
        let mut names = BTreeSet::new();
        for line in text.lines().filter(|line| !line.starts_with('#')) {
            let (name, rest) = line.split_once(['{', ' ']).expect(line);
            let labels = rest.split(',').filter_map(|pair| pair.split_once('='));
            names.extend(labels.map(|(label, _)| format!("{name}{{{label}}}")));
            names.insert(name.to_owned());
        }
        names
    });
}

#[track_caller]
fn assert_keeps(lab: &Lab, command: &str, names: impl Fn(&str) -> BTreeSet<String>) {
    // Each version needs agents of its own.
    let is_live = command.contains("--pki");
    let use_agents = |options: &AgentOptions| {
        lab.hosts()
            .into_iter()
            .filter(|_| is_live)
            .for_each(|host| lab.restart_agent(host, options))
    };
    use_agents(&released_agent());
    let before = released(lab, command);
    use_agents(&AgentOptions::default());
    // Only a launch with peers to ask for has broadcasts to rehearse.
    lab.flush_neighbours();

    let after = current(lab, command);
    let promised = names(&before.stdout);
    assert!(!promised.is_empty(), "the release printed nothing\n{before}");
    after.exits(before.status.expect("the release exits"));
    let printed = names(&after.stdout);
    let gone: Vec<_> = promised.difference(&printed).collect();
    assert!(gone.is_empty(), "`{command}` no longer prints {gone:#?}");
}

/// An object's keys depend on its `kind` or `event`, so that is part of their paths.
fn collect_keys(value: &Value, path: &str, keys: &mut BTreeSet<String>) {
    match value {
        Value::Array(items) => items.iter().for_each(|item| collect_keys(item, path, keys)),
        Value::Object(object) => {
            let sort = value["kind"].as_str().or(value["event"].as_str());
            let sort = sort.map_or(String::new(), |sort| format!("[{sort}]"));
            for (key, inner) in object {
                let path = format!("{path}{sort}.{key}");
                // Measurements leave out what is zero, so they are compared only in saved reports.
                if key != "measurements" {
                    collect_keys(inner, &path, keys);
                }
                keys.insert(path);
            }
        }
        _ => {}
    }
}

#[test]
fn live_commands_print_every_released_key_and_metric() {
    let lab = released_lab();
    Fault::UnpluggedPort.inject(&lab);
    let cluster = format!("--nodes {NODES} --pki {PKI}/operator");
    let check = format!("{cluster} --topology {TOPOLOGY}");
    assert_keeps_metrics(&lab, &check);
    for command in [
        check.clone(),
        format!("{check} --probes all --dry-run"),
        format!("watch {check} --count 1 --history /run/lab/history"),
        format!("status {cluster}"),
        format!("topology --nodes {NODES} --topology {TOPOLOGY}"),
        format!("controller --sdiag {}", released_file("fuzz/seeds/sdiag")),
    ] {
        assert_keeps_keys(&lab, &command);
    }
}
