//! Reports that the release saved.

use std::collections::BTreeSet;

use netcheck_tests::lab::{CTL, ETH, Lab, PKI, Report, TOPOLOGY};
use serde_json::Value;

use crate::faults::{CULPRIT, Fault};
use crate::output::{assert_keeps_keys, assert_keeps_metrics};
use crate::{NODES, current, released, released_bin, released_lab};

const WELL: &str = "/run/lab/well.json";
const ILL: &str = "/run/lab/ill.json";
const COPY: &str = "/run/lab/copy.json";
const HISTORY: &str = "/run/lab/history";

fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}

/// What a list of findings concludes, apart from its wording and its order.
fn conclusions(findings: &Value) -> BTreeSet<[String; 6]> {
    let keys = ["kind", "severity", "network", "nodes", "switches", "drain"];
    let findings = findings.as_array().expect("findings are a list");
    let raised = findings.iter().filter(|finding| finding["severity"] != "info");
    raised.map(|finding| keys.map(|key| finding[key].to_string())).collect()
}

/// `after` holds all of `before`, and its objects may have more keys.
fn assert_holds(after: &Value, before: &Value, path: &str) {
    match (before, after) {
        (Value::Object(before), Value::Object(after)) => {
            for (key, value) in before {
                let path = format!("{path}.{key}");
                assert_holds(
                    after.get(key).unwrap_or_else(|| panic!("{path} is lost")),
                    value,
                    &path,
                );
            }
        }
        (Value::Array(before), Value::Array(after)) => {
            assert_eq!(after.len(), before.len(), "the length of {path}");
            for (index, (after, before)) in after.iter().zip(before).enumerate() {
                assert_holds(after, before, &format!("{path}[{index}]"));
            }
        }
        _ => assert_eq!(after, before, "{path}"),
    }
}

fn assert_opens_whole(lab: &Lab, file: &str) {
    let (saved, command) = (parse(&lab.read(file)), format!("report {file}"));
    let reopened = current(lab, &format!("{command} --format json --save {COPY}"));
    for report in [Report::new(&reopened).json, parse(&lab.read(COPY))] {
        assert_eq!(conclusions(&report["findings"]), conclusions(&saved["findings"]));
        for key in ["verdict", "drain", "unreachable_pairs", "job", "started"] {
            assert_holds(&report[key], &saved[key], key);
        }
        // The tables that the manual describes. The store's own tests account for the rest.
        for table in ["networks", "switches", "messages", "bursts", "ramps"] {
            assert_holds(&report["measurements"][table], &saved["measurements"][table], table);
        }
        for table in ["hosts", "samples"] {
            let [after, before] =
                [&report, &saved].map(|it| it["measurements"][table].as_array().unwrap().len());
            assert_eq!(after, before, "{table}");
        }
    }
    assert_keeps_keys(lab, &command);
    assert_keeps_metrics(lab, &command);

    let verdict = saved["verdict"].as_str().unwrap();
    let drained = saved["drain"].as_array().unwrap().iter().filter_map(Value::as_str);
    for (format, verdict) in [("text", verdict.to_uppercase()), ("html", format!(">{verdict}<"))] {
        let shown = current(lab, &format!("{command} --format {format}"));
        shown.exits(reopened.status.unwrap());
        for word in drained.clone().chain([verdict.as_str()]) {
            assert!(shown.stdout.contains(word), "no {word:?} in\n{shown}");
        }
    }
}

fn assert_differ_alike(lab: &Lab, before: &str, after: &str) {
    let command = format!("diff {before} {after}");
    assert_keeps_keys(lab, &command);
    let [then, now] = [released, current].map(|run| run(lab, &format!("{command} --format json")));
    for key in ["appeared", "cleared", "unchecked"] {
        let [then, now] = [&then, &now].map(|diff| conclusions(&parse(&diff.stdout)[key]));
        assert_eq!(now, then, "{key} in `{command}`");
    }
    let text = current(lab, &command);
    assert!(text.exits(then.status.unwrap()).stdout.contains(CULPRIT), "{text}");
}

fn save(lab: &Lab, file: &str, args: &[&str]) -> Report {
    lab.netcheck().binary(&released_bin()).args(&["--save", file]).args(args).report()
}

#[test]
fn reports_of_faults_open_whole_and_differ_alike() {
    for fault in Fault::ALL {
        let lab = released_lab();
        save(&lab, WELL, &[]).passes();
        fault.inject(&lab);
        fault.assert_found_in(&save(&lab, ILL, &[]));
        assert_opens_whole(&lab, WELL);
        assert_opens_whole(&lab, ILL);
        assert_differ_alike(&lab, WELL, ILL);
        assert_differ_alike(&lab, ILL, WELL);
    }
}

#[test]
fn a_report_of_a_storm_opens_whole() {
    let lab = released_lab();
    lab.storm_control(&lab.nodes(), ETH, 200, 20);
    let report =
        save(&lab, ILL, &["--probes", "all", "--storm-senders", "r1n1", "--storm-rate", "500"]);
    assert!(report.evidence("storm-control")["limit_pps"].is_number(), "{report}");
    assert_opens_whole(&lab, ILL);
}

/// Without `--enforce`, it only logs and keeps its report.
fn run_released_prolog(lab: &Lab, job: u32) {
    lab.sh(
        CTL,
        &format!(
            "SLURM_SCRIPT_CONTEXT=prolog_slurmctld SLURM_JOB_ID={job} \
             SLURM_JOB_NODELIST='{NODES}' '{}' prolog",
            released_bin()
        ),
    );
}

#[test]
fn the_prologs_history_opens_whole() {
    let lab = released_lab();
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    lab.configure(&format!(
        "operator_identity = '{PKI}/operator'\ntopology = ['{TOPOLOGY}']\nhistory.dir = \
         '{HISTORY}'\nprolog.deadline = '8s'"
    ));
    run_released_prolog(&lab, 1);
    Fault::UnpluggedPort.inject(&lab);
    run_released_prolog(&lab, 2);
    run_released_prolog(&lab, 3);

    let [then, mut now] =
        [released, current].map(|run| parse(&run(&lab, "history --format json").exits(0).stdout));
    // The lab has no accounting to say which jobs an incident met.
    let notes = now["notes"].as_array_mut().unwrap();
    notes.retain(|note| !note.as_str().unwrap().starts_with("Slurm could not say which jobs ran"));

    assert_holds(&now, &then, "history");
    assert_eq!(now["recurring"][0]["node"], CULPRIT, "{now:#}");
    let text = current(&lab, "history");
    assert!(text.exits(0).stdout.contains(CULPRIT), "{text}");

    let runs = now["runs"].as_array().unwrap();
    let files: Vec<_> = runs.iter().filter_map(|run| run["file"].as_str()).collect();
    assert_eq!(files.len(), 3, "{now:#}");
    files.iter().for_each(|file| assert_opens_whole(&lab, file));
    assert_differ_alike(&lab, files[0], files[2]);
}
