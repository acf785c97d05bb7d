//! `netcheck watch`, while faults come and go.

use std::collections::HashSet;
use std::thread::sleep;
use std::time::Duration;

use netcheck_tests::lab::{
    AgentOptions, BROADCASTS, CTL, ETH, IB, Lab, Network, Process, netcheck_bin, wait_until,
};
use serde_json::{Value, json};

use crate::prometheus::{series, valid};

const HISTORY: &str = "/run/lab/history";
/// QUIC packets with a long header, which only a new connection sends.
const HANDSHAKES: &str = "udp dport 7817 @th,64,1 1";
const ARP_PROBES_ON_IB: &str = "arp daddr ip 198.19.0.0/16";

fn argv(lab: &Lab, args: &str) -> Vec<String> {
    let mut argv = lab.netcheck().args(&["--history", HISTORY]).argv();
    argv.insert(1, "watch".into());
    argv.extend(args.split_whitespace().map(String::from));
    argv
}

/// Starts a watch, and waits for its first check.
fn watch<'a>(lab: &'a Lab, args: &str) -> Process<'a> {
    let watch = lab.spawn(CTL, &argv(lab, args).iter().map(String::as_str).collect::<Vec<_>>());
    until(&watch, "the first check has passed", || watch.log().contains("pass"));
    watch
}

/// Shows what the watch has printed if the wait fails.
#[track_caller]
fn until(watch: &Process, what: &str, ready: impl FnMut() -> bool) {
    struct Witness<'a>(&'a Process<'a>);
    impl Drop for Witness<'_> {
        fn drop(&mut self) {
            if std::thread::panicking() {
                eprintln!("{}", self.0.log());
            }
        }
    }
    let _witness = Witness(watch);
    wait_until(what, ready);
}

fn events(watch: &Process) -> Vec<Value> {
    let log = watch.log();
    let whole = log.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).expect(line)).collect()
}

fn events_of(watch: &Process, node: &str) -> Vec<Value> {
    events(watch).into_iter().filter(|event| event["finding"]["nodes"] == json!([node])).collect()
}

fn has_cleared(watch: &Process, node: &str, times: u64) -> bool {
    let last = events_of(watch, node).pop();
    last.is_some_and(|last| last["event"] == "cleared" && last["times"].as_u64() >= Some(times))
}

fn interrupt(watch: &Process) -> String {
    watch.signal("INT");
    watch.wait();
    println!("{}", watch.log());
    watch.log()
}

#[test]
fn a_finding_appears_and_clears_and_is_kept_and_summed_up() {
    let lab = Lab::builder().racks(2, 2).start();
    let (text, json) = (watch(&lab, ""), watch(&lab, "--format json --interval 500ms"));
    // A link that drops just after its own burst is taken to have been shut for it.
    std::thread::sleep(std::time::Duration::from_millis(2500));
    lab.unplug("r2n1", IB);
    let failed = || events_of(&json, "r2n1").into_iter().find(|it| it["finding"]["drain"] == true);
    until(&json, "it has appeared", || failed().is_some());
    until(&text, "it has appeared", || text.log().contains("(fail)"));
    lab.replug("r2n1", IB);
    until(&json, "it has cleared", || has_cleared(&json, "r2n1", 1));
    until(&text, "it has cleared", || {
        text.log().lines().any(|line| line.contains("cleared") && line.contains("r2n1"))
    });

    let log = interrupt(&text);
    let (lines, sum) = log.split_once("\n\n").expect(&log);
    assert!(lines.lines().all(|line| line.starts_with("20")) && !log.contains('\x1b'), "{log}");
    assert!(lines.contains("appeared") && lines.contains("[unreachable]"), "{log}");
    assert!(sum.contains("FAIL") && sum.contains("all clear") && sum.contains("r2n1"), "{log}");

    interrupt(&json);
    let sum = events(&json).pop().unwrap();
    assert_eq!((&sum["event"], &sum["verdict"]), (&json!("summary"), &json!("fail")));
    assert_eq!(events_of(&json, "r2n1")[0]["event"], "appeared");
    let kept = failed().unwrap();
    let again = lab.run(CTL, &[&netcheck_bin(), "report", kept["report"].as_str().unwrap()]);
    assert!(again.exits(2).stdout.contains("r2n1"), "{again}");
}

/// One node loses its carrier and another falls into a black hole, twice, for two seconds.
fn drops_show_as_flapping(net: Network) {
    let lab = Lab::builder().racks(2, 3).start();
    let watch = watch(&lab, "--format json --listen 127.0.0.1:9817");
    let nodes = ["r1n2", "r2n3"];
    for times in 1..=2 {
        lab.unplug(nodes[0], net);
        lab.black_hole(nodes[1], net);
        sleep(Duration::from_secs(2));
        lab.replug(nodes[0], net);
        lab.stop_dropping();
        until(&watch, "both have come and gone", || {
            nodes.iter().all(|node| has_cleared(&watch, node, times))
        });
    }
    let metrics = get(&lab, "/metrics");
    interrupt(&watch);
    let flapping = series(valid(&metrics), "netcheck_node_flapping");
    assert_eq!(flapping.len(), 2, "{flapping:?}");
    for node in nodes {
        let event = events_of(&watch, node).into_iter().find(|it| it["event"] == "flapping");
        assert_eq!(event.expect(node)["finding"]["network"], net.subnet);
        assert!(flapping.iter().any(|line| line.contains(node)), "{flapping:?}");
    }
}

#[test]
fn two_second_drops_show_as_flapping() {
    drops_show_as_flapping(IB);
}

#[test]
fn two_second_drops_on_the_network_of_the_names_show_as_flapping() {
    drops_show_as_flapping(ETH);
}

/// The whole reply, less its head if that says 200.
fn get(lab: &Lab, path: &str) -> String {
    let script = format!(
        "exec 3<>/dev/tcp/127.0.0.1/9817; printf 'GET {path} HTTP/1.1\\r\\nHost: ctl\\r\\n\\r\\n' \
         >&3; cat <&3"
    );
    let reply = lab.run(CTL, &["bash", "-ec", &script]).exits(0).stdout.clone();
    match reply.split_once("\r\n\r\n") {
        Some((head, body)) if head.starts_with("HTTP/1.1 200") => body.into(),
        _ => reply,
    }
}

#[test]
fn a_quiet_watch_costs_little_and_rides_out_an_agent_restart() {
    let lab = Lab::builder().racks(1, 3).start();
    let (handshakes, broadcasts) = (lab.count(HANDSHAKES), lab.count(BROADCASTS));
    let watch = watch(&lab, "--format json --interval 100ms --deadline 3s --listen 127.0.0.1:9817");
    let first = (handshakes.frames(), broadcasts.frames());
    assert!(first.0 > 0 && first.1 > 0, "{first:?}");
    let mut starts = HashSet::new();
    until(&watch, "more checks have run", || {
        starts.insert(series(&get(&lab, "/metrics"), "netcheck_check_timestamp_seconds").concat());
        starts.len() > 2
    });
    assert_eq!((handshakes.frames(), broadcasts.frames()), first);
    assert_eq!(lab.sh(CTL, &format!("ls {HISTORY}/*.json")).lines().count(), 1, "{}", watch.log());
    assert_eq!(series(valid(&get(&lab, "/metrics")), "netcheck_verdict"), ["netcheck_verdict 0"]);
    assert!(get(&lab, "/").starts_with("HTTP/1.1 404"));
    let second = argv(&lab, "--listen 127.0.0.1:9817").join(" ");
    lab.run(CTL, &["sh", "-c", &second]).exits(3).complains("cannot listen on 127.0.0.1:9817");

    lab.agent("r1n2").kill();
    until(&watch, "the agent is missed", || !events_of(&watch, "r1n2").is_empty());
    lab.restart_agent("r1n2", &AgentOptions::default());
    until(&watch, "the agent is back", || has_cleared(&watch, "r1n2", 1));
    interrupt(&watch);
    let kinds = events(&watch).into_iter().map(|event| event["finding"]["kind"].clone());
    assert!(kinds.into_iter().all(|kind| kind.is_null() || kind == "agent-down"));
}

#[test]
fn a_watch_suits_a_pipe_and_a_terminal_and_broadcasts_when_asked() {
    let lab = Lab::builder().racks(1, 2).start();
    let command = |args: &str| argv(&lab, &format!("--interval 100ms {args}")).join(" ");
    let piped = lab.sh(CTL, &format!("{} | head -n 1", command("")));
    assert!(piped.contains("Both nodes reach each other"), "{piped}");

    let screen = lab.run(CTL, &["script", "-qec", &command("--count 2"), "/dev/null"]);
    let frames: Vec<_> = screen.exits(0).stdout.split("\x1b[H\x1b[J").skip(1).collect();
    assert_eq!(frames.len(), 2, "{screen}");
    for words in ["check 2 since", "Both nodes", "No fault was seen in 2 checks"] {
        assert!(frames[1].contains(words), "{screen}");
    }

    let sent = |args: &str| {
        let counter = lab.count(&format!("{BROADCASTS} {ARP_PROBES_ON_IB}"));
        lab.sh(CTL, &command(args));
        counter.frames()
    };
    let (once, twice) = (sent("--count 2"), sent("--count 2 --probes latency,arp-burst"));
    assert!(once > 0 && 2 * twice > 3 * once, "{once} unasked, {twice} asked");
}

fn netcheck(lab: &Lab, args: &str) -> String {
    lab.sh(CTL, &format!("{} {args}", netcheck_bin()))
}

fn wait_for_checks(lab: &Lab, watch: &Process, count: usize) {
    let mut starts = HashSet::new();
    until(watch, "more checks have run", || {
        starts.insert(series(&get(lab, "/metrics"), "netcheck_check_timestamp_seconds").concat());
        starts.len() > count
    });
}

#[test]
fn a_watch_follows_slurm_and_silences_and_takes_restarts_and_sighup_quietly() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.install_netcheck();
    let slurm = lab.start_slurm("");
    slurm.take_out("r2n3", "DOWN", "not delivered yet");
    let args = format!(
        "watch --all --format json --interval 300ms --history {HISTORY} --listen 127.0.0.1:9817"
    );
    let watch = lab.spawn(
        CTL,
        &[netcheck_bin().as_str()].into_iter().chain(args.split(' ')).collect::<Vec<_>>(),
    );
    until(&watch, "the first check has passed", || watch.log().contains("All 5 nodes"));

    lab.restart_agent("r1n2", &AgentOptions::default());
    slurm.take_out("r1n1", "DOWN", "maintenance");
    [ETH, IB].into_iter().for_each(|net| lab.unplug("r1n1", net));
    slurm.ask("scontrol update NodeName=r2n3 State=RESUME");
    until(&watch, "the nodes are those in service", || {
        let checked = series(&get(&lab, "/metrics"), "netcheck_node_checked").concat();
        checked.contains("r2n3") && !checked.contains("r1n1")
    });
    lab.configure("ignore_interfaces = ['eth0']");
    watch.signal("HUP");
    until(&watch, "the config is read again", || !get(&lab, "/metrics").contains(ETH.subnet));
    wait_for_checks(&lab, &watch, 2);
    assert_eq!(events(&watch).len(), 1, "{}", watch.log());

    lab.unplug("r2n1", IB);
    until(&watch, "it has appeared", || !events_of(&watch, "r2n1").is_empty());
    assert!(
        netcheck(&lab, "silence add --switch leaf2 --for 1h --reason swap").contains("r2n[1-3]")
    );
    until(&watch, "it is silenced", || has_cleared(&watch, "r2n1", 1));
    assert_eq!(netcheck(&lab, "silence lift 1"), "Nothing is silenced.\n");
    until(&watch, "it is back", || !has_cleared(&watch, "r2n1", 1));
    interrupt(&watch);
}

#[test]
fn history_counts_one_outage_once_and_a_flapping_link_each_time() {
    let lab = Lab::builder().racks(2, 3).start();
    lab.unplug("r2n1", IB);
    let watch = lab.spawn(
        CTL,
        &argv(&lab, "--format json --interval 300ms")
            .iter()
            .map(String::as_str)
            .collect::<Vec<_>>(),
    );
    until(&watch, "the outage has appeared", || !events_of(&watch, "r2n1").is_empty());
    for times in 1..=2 {
        lab.unplug("r1n2", IB);
        until(&watch, "the drop is seen", || {
            events_of(&watch, "r1n2").last().is_some_and(|it| it["times"] == times)
        });
        lab.replug("r1n2", IB);
        until(&watch, "it is over", || has_cleared(&watch, "r1n2", times));
    }
    interrupt(&watch);
    let history: Value = serde_json::from_str(&netcheck(
        &lab,
        &format!("history --history {HISTORY} --format json"),
    ))
    .unwrap();
    assert_eq!(
        history["recurring"].as_array().unwrap().iter().map(|it| &it["node"]).collect::<Vec<_>>(),
        ["r1n2"]
    );
}
