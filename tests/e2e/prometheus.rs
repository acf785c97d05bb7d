//! The Prometheus format and the alert rules, held to promtool. `watch.rs` covers `--listen`.

use std::io::Write;
use std::process::{Command, Stdio};

use netcheck_tests::lab::{CTL, IB, Lab};

use crate::saved::{Folder, fixture};

fn promtool(args: &[&str], input: &str) {
    let mut command = Command::new("promtool");
    command.args(args).current_dir(env!("CARGO_MANIFEST_DIR"));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().expect("no promtool; run `tests/install-packages.sh test`");
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "promtool {args:?}: {said}\n{input}");
}

pub fn valid(metrics: &str) -> &str {
    assert!(metrics.contains("netcheck_verdict"), "{metrics}");
    promtool(&["check", "metrics"], metrics);
    metrics
}

pub fn series<'a>(metrics: &'a str, name: &str) -> Vec<&'a str> {
    metrics.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)).collect()
}

#[test]
fn the_file_names_the_node_at_fault_and_does_not_grow_with_pairs() {
    let lab = Lab::builder().racks(1, 8).start();
    let file = "/run/lab/textfile/netcheck.prom";
    lab.write(file, "");
    let metrics = |nodes: &str, status| {
        let run = lab.netcheck().nodes(nodes).args(&["--format", "prometheus", "-o", file]).run();
        assert_eq!(run.exits(status).stdout, "");
        lab.read(file)
    };
    let inode = || lab.sh(CTL, &format!("stat -c %i {file}"));
    let (old, four) = (inode(), metrics("r1n[1-4]", 0));
    assert_ne!(inode(), old, "the file was written in place");
    assert_eq!(
        lab.sh(CTL, "cd /run/lab/textfile; stat -c '%a %n' $(ls -A)"),
        "644 netcheck.prom\n"
    );

    lab.unplug("r1n2", IB);
    let eight = metrics("r1n[1-8]", 2);
    assert!(valid(&eight).lines().count() < 2 * valid(&four).lines().count(), "{four}{eight}");
    assert!(eight.lines().all(|line| line.matches("r1n").count() <= 1), "{eight}");
    assert_eq!(
        series(&eight, "netcheck_node_finding"),
        [r#"netcheck_node_finding{node="r1n2",kind="unreachable",network="198.19.0.0/16"} 2"#]
    );
    let mut drained = series(&eight, "netcheck_node_drain");
    drained.retain(|line| line.ends_with(" 1"));
    assert_eq!(drained, [r#"netcheck_node_drain{node="r1n2"} 1"#]);
}

#[test]
fn hostile_names_stay_inside_their_labels() {
    let folder = Folder::new("labels");
    let hostile = r#"x\"} 1\nforged{a=\"\\\u001b[2Jé"#;
    folder.write("a.json", fixture().replace("leaf2", hostile).replace("r1n2", hostile));
    let metrics = folder.run("report a.json --format prometheus", 2);
    assert!(valid(&metrics).lines().all(|line| line.starts_with(['#', 'n'])), "{metrics}");
    assert!(!metrics.contains('\x1b'), "{metrics}");
    for name in ["netcheck_node_finding", "netcheck_switch_finding"] {
        assert!(series(&metrics, name).iter().any(|line| line.contains(r#"x\"} 1"#)), "{metrics}");
    }
}

#[test]
fn the_alert_rules_fire_and_use_metrics_that_exist() {
    promtool(&["check", "rules", "../packaging/netcheck.rules.yml"], "");
    promtool(&["test", "rules", "fixtures/alerts.yml"], "");
    let folder = Folder::new("rules");
    folder.write("a.json", fixture());
    let metrics = folder.run("report a.json --format prometheus", 2);
    let dashboard: serde_json::Value =
        serde_json::from_str(include_str!("../../packaging/netcheck.grafana.json")).unwrap();
    let rules = format!("{} {dashboard}", include_str!("../../packaging/netcheck.rules.yml"));
    let words = rules.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
    // Only a watch knows of flapping.
    for name in words.filter(|word| word.starts_with("netcheck_") && !word.ends_with("_flapping")) {
        assert!(!series(&metrics, name).is_empty(), "no {name} in\n{metrics}");
    }
}
