//! Saved runs: `netcheck report`, `diff` and `history`.

use std::path::PathBuf;
use std::process::{self, Command};
use std::time::Duration;
use std::{env, fs};

use netcheck_tests::lab::{CTL, ETH, IB, Lab, Report, finding, netcheck_bin};
use serde_json::{Value, json};

/// A report that an early netcheck saved. Every later one must open it, so never rewrite it.
pub fn fixture() -> &'static str {
    include_str!("../fixtures/bde142d/congestion.json")
}

/// A scratch folder to run the commands in that need no cluster.
pub struct Folder(PathBuf);

impl Folder {
    pub fn new(name: &str) -> Self {
        let path = env::temp_dir().join(format!("netcheck-{name}-{}", process::id()));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.0.join(name), contents).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.join(name)).unwrap()
    }

    /// What it prints on both streams.
    #[track_caller]
    pub fn run(&self, args: &str, status: i32) -> String {
        let mut command = Command::new(netcheck_bin());
        command.args(args.split(' ')).current_dir(&self.0).env_clear();
        let output = command.env("NETCHECK_CONFIG", "/dev/null").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.code(), Some(status), "{args}\n{said}");
        said
    }

    #[track_caller]
    fn json(&self, args: &str, status: i32) -> Value {
        parse(&self.run(&format!("{args} --format json"), status))
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).expect(text)
}

#[track_caller]
fn says(text: &str, all: &[&str]) {
    all.iter().for_each(|words| assert!(text.contains(words), "no {words:?} in\n{text}"));
}

fn column(rows: &Value, key: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[key].clone()).collect()
}

#[test]
fn saved_runs_say_what_the_live_ones_did_and_how_they_differ() {
    let (lab, folder) = (Lab::builder().racks(3, 2).start(), Folder::new("saved"));
    let save = |name: &str, status| {
        let run = lab.netcheck().args(&["--save", "/run/lab/saved.json"]).run();
        folder.write(name, lab.read("/run/lab/saved.json"));
        run.exits(status).stdout.clone()
    };
    save("well.json", 0);
    save("still.json", 0);
    lab.unplug("r1n2", IB);
    lab.congest("leaf2", ETH, Duration::from_millis(20));
    let live = save("ill.json", 2);
    let unwritable =
        lab.run(CTL, &[&netcheck_bin(), "report", "/run/lab/saved.json", "--save", "/run/no/x"]);
    assert_eq!(unwritable.exits(2).complains("cannot write /run/no/x").stdout, live);
    drop(lab);
    says(&folder.run("report ill.json -o no/such.html", 2), &["r1n2", "cannot write no/such.html"]);
    says(&folder.run("report well.json --save no/such", 3), &["PASS", "cannot write no/such"]);

    assert_eq!(folder.run("report ill.json", 2), live);
    assert_eq!(folder.json("report ill.json", 2), parse(&folder.read("ill.json")));
    for (format, words) in
        [("text", "FAIL"), ("json", "\"schema\""), ("html", "<html"), ("prometheus", "# TYPE")]
    {
        let command = format!("report ill.json --format {format}");
        assert_eq!(folder.run(&format!("{command} --output out --save copy.json"), 2), "");
        assert_eq!(folder.read("out"), folder.run(&command, 2));
        says(&folder.read("out"), &[words, "r1n2", "leaf2"]);
        assert_eq!(folder.read("copy.json"), folder.read("ill.json"));
    }

    says(&folder.run("diff well.json still.json", 0), &["Nothing changed beyond noise"]);
    says(&folder.run("diff well.json ill.json", 2), &["2 findings came", "r1n2", "round trip"]);
    says(&folder.run("diff ill.json well.json", 0), &["2 findings went", "was fail and is pass"]);
    let (worse, better) =
        (folder.json("diff well.json ill.json", 2), folder.json("diff ill.json well.json", 0));
    assert_eq!(column(&worse["appeared"], "kind"), json!(["unreachable", "latency"]));
    assert_eq!((&better["cleared"], &better["appeared"]), (&worse["appeared"], &json!([])));
    let changes = worse["changes"].as_array().unwrap();
    assert!(changes.iter().all(|change| change["network"] == ETH.subnet), "{changes:?}");
    let leaf = changes.iter().find(|it| it["switch"] == "leaf2" && it["figure"] == "rtt_us");
    assert!(leaf.is_some_and(|it| it["after"].as_f64() > it["before"].as_f64()), "{changes:?}");
}

#[test]
fn a_schema_1_report_opens() {
    let folder = Folder::new("schema-1");
    folder.write("a.json", fixture());
    Report { json: folder.json("report a.json", 2) }
        .verdict("fail")
        .findings(&[
            finding("unreachable").on(IB).nodes(&["r1n2"]),
            finding("latency").on(ETH).nodes(&["r2n1", "r2n2"]).switches(&["leaf2"]),
            finding("agent-down").nodes(&["r3n3"]),
        ])
        .drain(&["r1n2"])
        .asymmetry(&["r1n2"], IB, ETH);
}

#[test]
fn a_file_that_cannot_be_read_gets_a_clear_error() {
    let folder = Folder::new("damaged");
    folder.write("good.json", fixture());
    let changed = |pointer: &str, value: Value| {
        let mut report = parse(fixture());
        *report.pointer_mut(pointer).expect(pointer) = value;
        report.to_string().into_bytes()
    };
    let mut cases = vec![
        (vec![], "not a netcheck report"),
        (b"PASS  All 4 nodes".to_vec(), "not a netcheck report"),
        (b"\x1f\x8b\x08\xff".to_vec(), "cannot read"),
        (br#"{"name": "other"}"#.to_vec(), "not a netcheck report"),
        (br#"{"schema": 1}"#.to_vec(), "no `measurements`"),
        (fixture().as_bytes()[..fixture().len() / 2].to_vec(), "cut short"),
        (fixture().replacen(':', ";", 1).into_bytes(), "damaged"),
        (changed("/schema", json!(2)), "upgrade netcheck"),
        (changed("/measurements/hosts", json!("none")), "damaged"),
    ];
    let indices = "controller samples/0/from samples/0/net messages/0/to bursts/0/from \
                   switches/0/members/0 networks/0/ends/0/host";
    for index in indices.split(' ') {
        cases.push((changed(&format!("/measurements/{index}"), json!(99)), "is not there"));
    }
    for (contents, words) in cases {
        folder.write("bad.json", contents);
        says(&folder.run("report bad.json", 3), &["bad.json", words]);
        says(&folder.run("diff good.json bad.json", 3), &["bad.json", words]);
    }
    says(&folder.run("report absent.json", 3), &["cannot read absent.json"]);
}

#[test]
fn history_lists_a_report_of_a_later_release_which_report_refuses_as_newer() {
    let folder = Folder::new("newer");
    let mut report = parse(fixture());
    (report["measurements_version"], report["netcheck_version"]) = (json!(99), json!("9.0.0"));
    (report["findings"][0]["kind"], report["measurements"]) = (json!("gpu-link"), json!({}));
    folder.write("newer.json", report.to_string());
    assert_eq!(column(&folder.json("history --history .", 0)["runs"], "verdict"), json!(["fail"]));
    says(&folder.run("report newer.json", 3), &["a newer netcheck (9.0.0)", "upgrade netcheck"]);
}

#[test]
fn history_lists_runs_by_job_node_and_time() {
    let folder = Folder::new("history");
    says(&folder.run("history --history .", 0), &["0 kept runs"]);
    for (day, job, rack) in [(1, "11", "r1n"), (2, "12", "r1n"), (3, "12", "r1n"), (4, "13", "r9n")]
    {
        let mut report = parse(&fixture().replace("r1n", rack));
        report["measurements"]["slurm_job"] = job.into();
        report["measurements"]["started"] = format!("2020-03-0{day}T03:00:00Z").into();
        folder.write("draft", report.to_string());
        folder.run(&format!("report draft --save {}.json", 9 - day), 2);
    }
    folder.write("torn.json", &fixture()[..100]);
    let history = |args: &str| folder.json(format!("history --history . {args}").trim(), 0);
    for (args, jobs) in [
        ("", json!(["11", "12", "12", "13"])),
        ("--job 12", json!(["12", "12"])),
        ("--nodes r9n[2-5]", json!(["13"])),
        ("--since 2020-03-02 --until 2020-03-03T03:00", json!(["12"])),
        ("--since 2h", json!([])),
    ] {
        assert_eq!(column(&history(args)["runs"], "job"), jobs, "{args}");
    }
    assert_eq!(column(&history("")["recurring"], "episodes"), json!([1, 1]), "one long outage");
    assert!(!folder.run("history --history .", 0).contains("KEEPS COMING UP"));
    let mut mended = parse(&folder.read("8.json"));
    (mended["findings"], mended["started"]) = (json!([]), json!("2020-03-01T12:00:00Z"));
    folder.write("mended.json", mended.to_string());
    // A job counts once, and the nodes under a slow switch do not count.
    let recurring = &history("")["recurring"];
    assert_eq!(column(recurring, "node"), json!(["r3n3", "r1n2"]));
    assert_eq!(column(recurring, "runs"), json!([3, 2]));
    assert_eq!(column(recurring, "episodes"), json!([2, 2]));
    let text = folder.run("history --history .", 0);
    println!("{text}");
    says(&text, &["5 kept runs", "job 13", "KEEPS COMING UP", "torn.json: the file is cut short"]);
    says(&folder.run("history --since soon", 3), &["such as 2h"]);
    says(&folder.run("history --history absent", 3), &["cannot read absent"]);
}
