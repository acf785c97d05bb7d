//! Dry runs and bad input. None of these sends a packet, so they need no lab.

use std::io::ErrorKind;
use std::net::UdpSocket;
use std::path::PathBuf;
use std::process::{self, Command, Output};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::{env, fs};

use netcheck_tests::lab::netcheck_bin;
use serde_json::{Value, json};

#[test]
fn a_dry_run_keeps_the_order_and_drops_repeats() {
    let plan = Desk::new().plan("--nodes n3,r[1-2]u[09-10]-ib,n[1-3] -w n1,z");
    assert_eq!(
        plan["nodes"],
        json!(["n3", "r1u09-ib", "r1u10-ib", "r2u09-ib", "r2u10-ib", "n1", "n2", "z"])
    );
}

#[test]
fn a_dry_run_leaves_out_excluded_nodes() {
    let plan = Desk::new().plan("--nodes n[1-5],n2 --exclude n[2-3] -x n5,stranger");
    assert_eq!(plan["nodes"], json!(["n1", "n4"]));
    assert_eq!(plan["addresses"], json!({"n1": "n1", "n4": "n4"}));
}

#[test]
fn a_dry_run_needs_no_identity_and_dials_nothing() {
    let plan = Desk::new().plan("--nodes 127.0.0.1 --pki absent");
    assert_eq!(plan["schema"], 1);
    assert_eq!(plan["nodes"], json!(["127.0.0.1"]));
    assert_eq!(plan["addresses"], json!({"127.0.0.1": "127.0.0.1"}));
}

#[test]
fn a_dry_run_in_text_folds_the_nodes() {
    let text = Desk::new().succeeds("--dry-run --nodes n1,n2,n3,n5");
    assert!(text.contains("4 nodes") && text.contains("n[1-3,5]"), "{text}");
}

#[test]
fn the_deadline_comes_from_the_flag_then_the_config_then_the_size() {
    let desk = Desk::new();
    desk.write("slow.toml", "deadline = '20s'");
    for (args, milliseconds) in [
        ("-w n[1-999]", 10_000),
        ("-w n[1-2000]", 20_000),
        ("-w n1 --config slow.toml", 20_000),
        ("-w n1 --config slow.toml --deadline 1.5", 1500),
    ] {
        assert_eq!(desk.plan(args)["deadline_ms"], milliseconds, "{args}");
    }
}

#[test]
fn a_malformed_or_absurd_hostlist_is_refused() {
    let desk = Desk::new();
    for (hostlist, cause, fix) in [
        ("n[1-", "not closed", "as in n[1-4]"),
        ("n1]", "no '['", "as in n[1-4]"),
        ("n[1[2]]", "nests brackets", "one after another"),
        ("n[a-c]", "not a number", "only digits"),
        ("n[5-2]", "backwards", "write 2-5"),
        ("n[1-99999999999999999999]", "too large", "19 digits"),
        ("n[1-99999]x[1-99999]", "more than 262144 hosts", "narrow"),
    ] {
        desk.refuses(&format!("--dry-run -w {hostlist}"), &["--nodes", hostlist, cause, fix]);
        desk.refuses(&format!("--dry-run -w n1 -x {hostlist}"), &["--exclude", cause, fix]);
    }
    desk.refuses(&format!("--dry-run -w {}", "n".repeat(256)), &["255 bytes", "commas"]);
}

#[test]
fn an_empty_node_list_is_refused() {
    let desk = Desk::new();
    desk.refuses("--dry-run", &["no nodes", "--nodes"]);
    desk.refuses("--dry-run -w n1 -x n[1-2]", &["--exclude", "no nodes"]);
}

#[test]
fn a_usage_error_exits_3_and_not_as_a_failed_check() {
    let desk = Desk::new();
    desk.refuses("--dry-run --nodse n1", &["--nodse", "--nodes"]);
    desk.refuses("--dry-run -w n1 --format xml", &["xml", "json"]);
    desk.refuses("--dry-run -w n1 --deadline 0", &["--deadline", "above zero"]);
    desk.succeeds("--help");
}

#[test]
fn an_unknown_config_key_is_named_with_the_known_ones() {
    let desk = Desk::new();
    desk.write("typo.toml", "[agent]\nprobe_prot = 1\n");
    for command in ["--dry-run -w n1", "agent --pki absent"] {
        let words = ["typo.toml", "line 2", "probe_prot", "probe_port"];
        desk.refuses(&format!("{command} --config typo.toml"), &words);
    }
}

#[test]
fn a_named_file_must_exist() {
    let desk = Desk::new();
    desk.refuses("--dry-run -w n1 --config absent.toml", &["cannot read", "absent.toml"]);
    desk.refuses("--dry-run -w n1 --topology ib0=absent.conf", &["cannot read", "absent.conf"]);
}

#[test]
fn a_missing_identity_says_how_to_make_one() {
    let desk = Desk::new();
    for command in ["-w 127.0.0.1", "agent"] {
        let words = ["absent/cert.pem", "missing", "netcheck pki init"];
        desk.refuses(&format!("{command} --pki absent"), &words);
    }
}

#[test]
fn an_expired_identity_says_how_to_renew_it() {
    let desk = Desk::new();
    for args in ["pki init --dir pki --days 1", "pki issue --dir pki --nodes n1 --days 1"] {
        let output = desk.run(&["faketime", "-f", "-3d"], args);
        assert!(output.status.success(), "{output:?}");
    }
    desk.refuses("-w 127.0.0.1 --pki pki/operator", &["expired", "pki issue --operator"]);
    desk.refuses("agent --pki pki/nodes/n1", &["expired", "pki issue --renew --nodes n1"]);
}

#[test]
fn an_agent_refuses_an_operators_identity() {
    let desk = Desk::new();
    desk.succeeds("pki init --dir pki");
    desk.refuses("agent --pki pki/operator", &["operator's identity", "netcheck pki issue"]);
}

#[test]
fn a_port_in_use_is_named_with_its_config_key() {
    let desk = Desk::new();
    desk.succeeds("pki init --dir pki");
    desk.succeeds("pki issue --dir pki --nodes n1");
    let cause = format!("UDP port {} is in use", desk.socket.local_addr().unwrap().port());
    desk.refuses("agent --pki pki/nodes/n1", &[&cause, "control_port"]);
}

/// A scratch folder to run in, whose config puts the control port on a socket that the test holds.
struct Desk {
    folder: PathBuf,
    socket: UdpSocket,
}

impl Desk {
    fn new() -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        let folder = env::temp_dir().join(format!("netcheck-cli-{}-{number}", process::id()));
        fs::create_dir(&folder).unwrap();
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        socket.set_nonblocking(true).unwrap();
        let port = socket.local_addr().unwrap().port();
        let desk = Self { folder, socket };
        desk.write("netcheck.toml", &format!("[agent]\ncontrol_port = {port}\n"));
        desk
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.join(name), text).unwrap();
    }

    #[track_caller]
    fn plan(&self, args: &str) -> Value {
        serde_json::from_str(&self.succeeds(&format!("--dry-run --format json {args}"))).unwrap()
    }

    /// Returns the standard output.
    #[track_caller]
    fn succeeds(&self, args: &str) -> String {
        let output = self.run(&[], args);
        assert_eq!(output.status.code(), Some(0), "{args}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// It exits 3 with no report, and its complaint holds all of `words`.
    #[track_caller]
    fn refuses(&self, args: &str, words: &[&str]) {
        let output = self.run(&[], args);
        assert_eq!(output.status.code(), Some(3), "{args}: {output:?}");
        assert!(output.stdout.is_empty(), "{args}: {output:?}");
        let complaint = String::from_utf8_lossy(&output.stderr);
        for word in words {
            assert!(complaint.contains(word), "{args}: no {word:?} in {complaint}");
        }
    }

    /// Splits `args` at spaces. The time limit only turns an agent that starts into a failure.
    #[track_caller]
    fn run(&self, wrapper: &[&str], args: &str) -> Output {
        let output = Command::new("timeout")
            .arg("30")
            .args(wrapper)
            .arg(netcheck_bin())
            .args(args.split(' '))
            .current_dir(&self.folder)
            .env_clear()
            .envs(env::var_os("PATH").map(|path| ("PATH", path)))
            .env("NETCHECK_CONFIG", "netcheck.toml")
            .output()
            .unwrap();
        let received = self.socket.recv(&mut [0]).map_err(|error| error.kind());
        assert_eq!(received, Err(ErrorKind::WouldBlock), "{args}: it sent a packet");
        output
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.folder);
    }
}
