//! The real ansible-playbook, over the real ssh. systemctl, firewall-cmd and ufw are stand-ins.

use netcheck_tests::lab::playbook::{BINARY, REPOSITORY, play, site};
use netcheck_tests::lab::{CTL, IB, Lab, Outcome};
use serde_json::json;

const LINK: &str = "/etc/prolog.d/50-netcheck";

/// Keeps each scope's ports in a file.
const FIREWALLD: &str = r#"#!/bin/sh
file=/etc/ports
for word; do case $word in
    --get-default-zone) echo public ;;
    --permanent) file=/etc/ports.permanent ;;
    --list-ports) grep -sv ^rule $file | xargs ;;
    --list-rich-rules) grep -s ^rule $file | sed -E 's/=([^ ]+)/="\1"/g' ;;
    --query-rich-rule=*) grep -sqxF "${word#*=}" $file || exit 1 ;;
    --add-rich-rule=*) echo "${word#*=}" >>$file ;;
    --remove-*) sed -i "\|^${word#*=}$|d" $file ;;
esac; done
"#;

const UFW: &str = r#"#!/bin/sh
case $1 in
    status) echo 'Status: active'; cat /etc/ports 2>/dev/null || true ;;
    allow) echo "$7/$9 ALLOW $3" >>/etc/ports ;;
    delete) sed -i "\|^$8/${10} ALLOW $4$|d" /etc/ports ;;
esac
"#;

#[track_caller]
fn says(outcome: &Outcome, text: &str) {
    assert!(outcome.stdout.contains(text), "expected {text:?}\n{outcome}");
}

/// The hosts for which the recap counts a change.
#[track_caller]
fn changed(outcome: &Outcome) -> Vec<&str> {
    let recap = outcome.exits(0).stdout.lines().filter(|line| line.contains(" changed="));
    recap
        .filter(|line| !line.contains(" changed=0 "))
        .filter_map(|line| line.split(' ').next())
        .collect()
}

/// The process id of the agent, or nothing.
fn agent(lab: &Lab, host: &str) -> String {
    lab.sh(host, "cat /run/host/netcheck-agent.service.pid 2>/dev/null || true")
}

fn states(lab: &Lab, hosts: &[&str]) -> Vec<String> {
    hosts.iter().map(|host| lab.changes(host) + &agent(lab, host)).collect()
}

#[test]
#[ignore = "needs root"]
fn named_sources_replace_those_that_the_firewall_was_opened_to() {
    let lab = site(1, 2);
    lab.write("/run/lab/firewall-cmd", FIREWALLD);
    lab.write("/run/lab/ufw", UFW);
    lab.sh("r1n1", "install /run/lab/firewall-cmd /usr/bin");
    lab.sh("r1n2", "install /run/lab/ufw /usr/sbin");
    lab.write(
        "/run/lab/firewall.sh",
        include_str!("../../ansible/roles/netcheck/files/firewall.sh"),
    );
    for host in ["r1n1", "r1n2"] {
        let set = |state: &str, sources: &str| {
            lab.sh(host, &format!("sh /run/lab/firewall.sh {state} apply 7817/udp '' '{sources}'"));
            lab.sh(host, "grep -oE '[0-9.]+/(8|16)' /etc/ports | sort | xargs").trim().to_owned()
        };
        assert_eq!(set("present", "10.0.0.0/8 10.1.0.0/16"), "10.0.0.0/8 10.1.0.0/16");
        assert_eq!(set("present", "10.1.0.0/16 10.2.0.0/16"), "10.1.0.0/16 10.2.0.0/16");
        // A network that has no route just now keeps its rule.
        assert!(set("present", "").starts_with("10.1.0.0/16 10.2.0.0/16 198."));
        assert_eq!(set("absent", ""), "");
    }
}

#[test]
#[ignore = "needs root"]
fn a_site_is_rolled_out_rack_by_rack_and_uninstalled() {
    let lab = site(2, 2);
    let (hosts, second) = (lab.hosts(), lab.rack("leaf2"));
    lab.write("/run/lab/more.ini", "[netcheck_controllers]\nctl\n");
    lab.write("/run/lab/firewall-cmd", FIREWALLD);
    lab.write("/run/lab/ufw", UFW);
    lab.sh("r1n1", "install /run/lab/firewall-cmd /usr/bin; echo 7818/tcp >/etc/ports");
    lab.sh("r1n2", "install /run/lab/ufw /usr/sbin");
    lab.firewall("r2n1", &["tcp dport 23 drop"]);
    for host in &hosts {
        lab.sh(host, "mkdir /etc/prolog.d; echo site >/etc/prolog.d/10-site");
    }
    let mut variables = json!({
        "netcheck_source": BINARY,
        "netcheck_config": "[agent]\ncontrol_port = 7900\n",
        "netcheck_slurm_user": "daemon",
        "netcheck_prolog_link": LINK,
    });

    let bare = states(&lab, &hosts);
    let rehearsal = play(&lab, &variables, &["--check", "--diff", "--limit", "ctl,r1n1"]);
    assert_eq!(changed(&rehearsal), ["ctl", "r1n1"]);
    assert_eq!(states(&lab, &hosts), bare);

    let untouched = states(&lab, &second);
    lab.unplug("r1n2", IB);
    let stopped = play(&lab, &variables, &[]);
    says(stopped.exits(2), "Stopped at rack leaf1: fail.");
    says(&stopped, "ib0 has no carrier");
    assert_eq!(states(&lab, &second), untouched);

    lab.replug("r1n2", IB);
    lab.write("/run/lab/closed.ini", "r1n2 ansible_port=1\n");
    let cut = play(&lab, &variables, &["-i", "/run/lab/closed.ini", "--limit", "!ctl"]);
    says(&cut, "a host of the previous rack was unreachable");
    assert_eq!(states(&lab, &second), untouched);

    let finished = play(&lab, &variables, &[]);
    assert_eq!(changed(&finished), second);
    says(&finished, "udp dport { 7900, 7818 } accept");
    let rules =
        lab.sh("r1n1", "cat /etc/ports /etc/ports.permanent") + &lab.sh("r1n2", "cat /etc/ports");
    let count = |word: &str| rules.lines().filter(|rule| rule.contains(word)).count();
    assert_eq!([count(""), count(IB.subnet), count("7900")], [18, 9, 6], "{rules}");
    assert_eq!(lab.sh("r2n2", &format!("cat /etc/prolog.d/10-site; test -x {LINK}")), "site\n");
    let key = "grep -rlF \"$(sed -n 3p /etc/netcheck/pki/authority-key.pem)\" \
               /run/lab/hosts/*/changes/etc";
    assert_eq!(lab.sh(CTL, key), "/run/lab/hosts/ctl/changes/etc/netcheck/pki/authority-key.pem\n");
    // SlurmUser can check the whole cluster, and keep a report.
    let check = "netcheck --nodes 'r[1-2]n[1-2]' >/var/lib/netcheck/history/report || test $? = 1";
    lab.run(CTL, &["setpriv", "--reuid=daemon", "sh", "-c", check]).exits(0);

    let done = states(&lab, &hosts);
    assert_eq!(changed(&play(&lab, &variables, &[])), [""; 0]);
    assert_eq!(states(&lab, &hosts), done);

    variables["netcheck_state"] = "absent".into();
    lab.write("/run/lab/slurm/slurm.conf", &format!("Prolog={LINK}\n"));
    says(play(&lab, &variables, &[]).exits(2), "slurm.conf still needs the prolog wrapper");
    assert_eq!(states(&lab, &hosts), done);

    lab.write("/run/lab/slurm/slurm.conf", "Prolog=/etc/prolog.d/*\n");
    assert_eq!(changed(&play(&lab, &variables, &["--limit", "ctl,r1n*"])), hosts[..3]);
    for host in &hosts[..3] {
        let left = lab.changes(host) + &lab.sh(host, "ss -Hlnu; cat /etc/ports* || true");
        // The last is the lab's own mark, by which it hides that folder if the machine has one.
        let kept = |line: &&str| {
            ["netcheck/pki/", "/history/", "var/lib/netcheck "].iter().any(|it| line.contains(it))
        };

        let ours = |line: &&str| {
            ["netcheck", "7900/", "=7900", ":7900"].iter().any(|word| line.contains(word))
        };
        assert_eq!(left.lines().filter(ours).find(|line| !kept(line)), None, "on {host}");
    }
    lab.sh(CTL, "test -e /etc/netcheck/pki/authority-key.pem -a -e /etc/prolog.d/10-site");
}

/// The package from `make dist`, under another version. The binary ends in it, to tell them apart.
fn package(lab: &Lab, version: u32) -> String {
    let script = format!(
        "cd /run/lab; dpkg-deb --raw-extract '{REPOSITORY}'/dist/netcheck_*.deb {version}
         cd {version}; printf {version} >>usr/bin/netcheck
         sed -i 's/^Version:.*/Version: {version}/; /^Depends:/d' DEBIAN/control
         dpkg-deb -Znone --build . ../{version}.deb"
    );
    lab.sh(CTL, &script);
    format!("/run/lab/{version}.deb")
}

#[test]
#[ignore = "needs root"]
fn a_package_is_upgraded_and_rolled_back_and_identities_follow() {
    let lab = site(1, 1);
    let [old, new] = [1, 2].map(|version| json!({"netcheck_source": package(&lab, version)}));
    let running = || lab.sh("r1n1", &format!("tail -c 1 /proc/{}/exe", agent(&lab, "r1n1").trim()));
    for (variables, version) in [(&old, "1"), (&new, "2"), (&old, "1")] {
        play(&lab, variables, &[]).exits(0);
        assert_eq!(running(), version);
    }

    let before = agent(&lab, "r1n1");
    lab.sh(
        CTL,
        &format!(
            "{BINARY} pki deny --node r1n1; {BINARY} pki issue --nodes r1n1 --renew
             {BINARY} pki init --dir /run/lab/next
             cat /run/lab/next/authority.pem >>/etc/netcheck/pki/authorities.pem"
        ),
    );
    let renewed = play(&lab, &old, &["--diff"]);
    assert!(!renewed.exits(0).stdout.contains("PRIVATE KEY"), "{renewed}");
    let issued = "/run/lab/hosts/ctl/changes/etc/netcheck/pki/nodes/r1n1";
    lab.sh("r1n1", &format!("diff -r {issued} /etc/netcheck/node"));
    assert_eq!(lab.sh("r1n1", "grep -c BEGIN /etc/netcheck/node/authorities.pem"), "2\n");
    assert_eq!(agent(&lab, "r1n1"), before, "identities need no restart");

    play(&lab, &json!({"netcheck_state": "absent"}), &[]).exits(0);
    lab.sh("r1n1", "test ! -e /usr/bin/netcheck -a ! -e /etc/netcheck/node");
    assert_eq!(agent(&lab, "r1n1"), "");
}

#[test]
#[ignore = "needs root"]
fn nodes_that_boot_an_image_share_an_identity() {
    let lab = site(1, 2);
    lab.write("/run/lab/racks.json", "{}");
    let image = "compute ansible_host=ctl netcheck_image=/run/lab/image";
    lab.write("/run/lab/more.ini", &format!("[netcheck_images]\n{image}\n"));
    // The image is a node's root folder, so that what goes into it can then be run.
    lab.sh(
        CTL,
        "cd /run/lab; mkdir -p image/dev
         for folder in usr etc var; do
             mkdir -p image/$folder upper/$folder work/$folder
             mount -t overlay -o lowerdir=/$folder,upperdir=upper/$folder,workdir=work/$folder lab \
         image/$folder
         done
         for folder in /bin /sbin /lib /lib64; do ln -s usr$folder image; done
         mknod -m 666 image/dev/null c 1 3",
    );

    let mut variables = json!({"netcheck_source": BINARY, "netcheck_prolog_link": "/etc/passwd"});
    says(play(&lab, &variables, &[]).exits(2), "/etc/passwd is the site's own");
    variables["netcheck_prolog_link"] = "".into();
    assert_eq!(changed(&play(&lab, &variables, &[])), ["compute"]);
    assert_eq!(changed(&play(&lab, &variables, &[])), [""; 0]);
    lab.sh(CTL, "test ! -e /usr/bin/netcheck -a ! -e /etc/netcheck/node");
    assert_eq!(agent(&lab, CTL), "");

    for node in lab.nodes() {
        let boot = "cp -a /run/lab/upper/* /; systemctl is-enabled netcheck-agent; systemctl \
                    start netcheck-agent";
        lab.sh(node, boot);
    }
    lab.run(CTL, &[BINARY, "--nodes", "r1n[1-2]"]).exits(0);
}
