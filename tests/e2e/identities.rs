//! Identities over time. Hosts hold copies of their folders, as at a site, and no agent restarts.

use netcheck_tests::lab::{
    AgentOptions, CTL, ETH, Lab, Outcome, PKI, Report, finding, netcheck_bin,
};

const NODES: [&str; 4] = ["r1n1", "r1n2", "r2n1", "r2n2"];
/// Each host's own copy.
const HELD: &str = "/etc/netcheck/held";

fn bare_lab() -> Lab {
    Lab::builder().racks(2, 2).networks(&[ETH]).without_agents().start()
}

fn cluster() -> Lab {
    let lab = bare_lab();
    pki(&lab, "init").exits(0);
    pki(&lab, "issue --nodes r[1-2]n[1-2]").exits(0);
    roll_out(&lab, &lab.hosts());
    lab.start_agents(&NODES, &AgentOptions::default().pki(HELD));
    lab
}

fn pki(lab: &Lab, words: &str) -> Outcome {
    netcheck(lab, &format!("pki {words} --dir {PKI}"))
}

fn netcheck(lab: &Lab, words: &str) -> Outcome {
    lab.run(CTL, &[vec![netcheck_bin().as_str()], words.split(' ').collect()].concat())
}

fn copy(lab: &Lab, folder: &str, host: &str) {
    lab.sh(host, &format!("mkdir -p {HELD}; cp {PKI}/{folder}/* {HELD}"));
}

fn roll_out(lab: &Lab, hosts: &[&str]) {
    for &host in hosts {
        copy(lab, &if host == CTL { "operator".into() } else { format!("nodes/{host}") }, host);
    }
}

/// A check that `host` leads with its own copy.
fn check(lab: &Lab, host: &str) -> Report {
    lab.netcheck().on(host).pki(HELD).args(&["--probes", "latency"]).report()
}

fn status(lab: &Lab, format: &str) -> Outcome {
    netcheck(lab, &format!("status --nodes r[1-2]n[1-2] --pki {HELD} --format {format}"))
}

#[test]
fn one_shared_identity_serves_every_node() {
    let lab = bare_lab();
    pki(&lab, "init").exits(0);
    pki(&lab, "issue --shared image").exits(0);
    roll_out(&lab, &[CTL]);
    NODES.iter().for_each(|node| copy(&lab, "nodes/image", node));
    lab.start_agents(&NODES, &AgentOptions::default().pki(HELD));
    check(&lab, CTL).passes().covers(&[ETH], 4);
    check(&lab, "r2n1").passes().covers(&[ETH], 4);

    pki(&lab, "issue --renew").exits(0);
    copy(&lab, "nodes/image", "r1n1");
    check(&lab, "r1n1").passes().covers(&[ETH], 4);
}

#[test]
fn expiry_is_announced_30_days_ahead_and_renewal_needs_no_restart() {
    let lab = cluster();
    pki(&lab, "issue --renew --nodes r1n1 --days 31").exits(0);
    pki(&lab, "issue --renew --nodes r1n2 --days 29").exits(0);
    roll_out(&lab, &NODES);

    let report = Report::new(&status(&lab, "json"));
    report.verdict("warn").findings(&[finding("agent-down").nodes(&["r1n2"])]).drain(&[]);
    let agents = report.json["agents"].as_array().unwrap();
    assert_eq!(agents.iter().map(|agent| &agent["node"]).collect::<Vec<_>>(), NODES);
    let [version, date] = ["version", "expires"].map(|key| agents[1][key].as_str().unwrap());
    assert_eq!(netcheck(&lab, "--version").stdout.trim(), format!("netcheck {version}"));
    let warning = format!("The identity of r1n2 expires on {date}");
    let text = status(&lab, "text");
    assert!(text.exits(1).stdout.contains(&warning), "{text}");
    let is_row = |line: &str| line.split_whitespace().eq([version, date, "yes", "r1n2"]);
    assert!(text.stdout.lines().any(is_row), "{text}");
    let report = check(&lab, CTL);
    assert!(report.passes().notes().iter().any(|note| note.contains(&warning)), "{report}");

    pki(&lab, "issue --operator --days 29").exits(0);
    roll_out(&lab, &[CTL]);
    Report::new(&status(&lab, "json")).says("The identity of operator, which runs this, expires");

    pki(&lab, "issue --renew").exits(0);
    roll_out(&lab, &lab.hosts());
    status(&lab, "text").exits(0);
    let report = check(&lab, CTL);
    assert!(report.passes().notes().iter().all(|note| !note.contains("expire")), "{report}");

    lab.agent("r2n2").kill();
    let report = Report::new(&status(&lab, "json"));
    report.findings(&[finding("agent-down").nodes(&["r2n2"])]);
    assert_eq!(report.json["agents"][3]["error"], "no answer");
}

#[test]
fn the_authority_changes_with_a_passing_check_at_every_step() {
    let lab = cluster();
    lab.sh(CTL, &format!("cp -a {PKI}/operator /run/lab/old"));
    let all_lead = || {
        for host in [CTL, "r1n1", "r2n2"] {
            check(&lab, host).passes().covers(&[ETH], 4);
        }
    };

    pki(&lab, "rotate start").exits(0);
    roll_out(&lab, &["r1n1", "r2n1"]);
    all_lead();
    pki(&lab, "issue --renew --nodes r1n[1-2]").exits(0);
    pki(&lab, "rotate finish").exits(3).complains("operator").complains("r2n[1-2]");

    // Even r2n2, which has not heard of the new authority, works with those that it signed.
    pki(&lab, "issue --renew").exits(0);
    roll_out(&lab, &[CTL, "r1n1"]);
    all_lead();
    roll_out(&lab, &NODES);

    pki(&lab, "rotate finish").exits(0);
    roll_out(&lab, &["r1n1", "r1n2"]);
    all_lead();
    roll_out(&lab, &lab.hosts());
    check(&lab, CTL).passes();
    // The old operator is given the new bundle, so it is the agents that refuse.
    lab.sh(CTL, &format!("cp {PKI}/authorities.pem /run/lab/old"));
    lab.netcheck().pki("/run/lab/old").report().verdict("incomplete").drain(&[]);
}

#[test]
fn a_stolen_identity_is_shut_out_and_its_node_comes_back() {
    let lab = cluster();
    lab.sh(CTL, &format!("cp -a {PKI}/nodes/r1n2 /run/lab/stolen"));
    let with_the_copy = || lab.netcheck().on("r1n2").pki("/run/lab/stolen").report();
    with_the_copy().passes();

    let open = lab.hold_runs("r2n1", 1, "r1n2", "/run/lab/stolen");

    pki(&lab, "deny --node r1n2").exits(0);
    roll_out(&lab, &lab.hosts());
    open.wait();
    assert!(open.log().contains("the certificate is denied"), "{}", open.log());
    check(&lab, CTL).findings(&[finding("agent-down").nodes(&["r1n2"])]).drain(&[]);

    pki(&lab, "issue --renew --nodes r1n2").exits(0);
    roll_out(&lab, &["r1n2"]);
    check(&lab, CTL).passes();
    with_the_copy().verdict("incomplete").drain(&[]);
}

#[test]
fn status_misses_the_controllers_agent_and_says_why_an_expired_one_is_silent() {
    let lab = cluster();
    lab.write("/run/lab/slurm/slurm.conf", &lab.slurm_conf());
    let status = || {
        Report::new(&netcheck(
            &lab,
            &format!("status --nodes r1n[1-2] --pki {PKI}/operator --format json"),
        ))
    };
    status().findings(&[finding("agent-down").nodes(&[CTL])]);

    lab.agent("r1n2").kill();
    lab.sh(CTL, &format!("faketime '3 days ago' {} pki init --dir /run/lab/old; faketime '3 days ago' {0} pki issue --dir /run/lab/old --nodes r1n2 --days 1; cp /run/lab/old/nodes/r1n2/* {PKI}/nodes/r1n2", netcheck_bin()));
    status().says("its identity expired on");
}
