//! What `make dist` wrote: its contents, and its life on a host with a real systemd.

mod machine;

use std::fs;
use std::path::Path;
use std::process::Command;

use machine::Machine;
use netcheck_tests::lab::{ETH, IB, Lab, PKI, Report, finding, wait_until};

const NODE: &str = "r1n2";
const FILES: [&str; 15] = [
    "/usr/lib/systemd/system/netcheck-watch.service",
    "/usr/libexec/netcheck/netcheck-health",
    "/usr/share/man/man5/netcheck.toml.5.gz",
    "/usr/share/netcheck/netcheck.grafana.json",
    "/etc/netcheck/netcheck.toml",
    "/usr/bin/netcheck",
    "/usr/lib/systemd/system/netcheck-agent.service",
    "/usr/libexec/netcheck/netcheck-prolog",
    "/usr/share/bash-completion/completions/netcheck",
    "/usr/share/doc/netcheck/copyright",
    "/usr/share/fish/vendor_completions.d/netcheck.fish",
    "/usr/share/man/man1/netcheck.1.gz",
    "/usr/share/man/man1/netcheck-pki-issue.1.gz",
    "/usr/share/netcheck/netcheck.rules.yml",
    "/_netcheck",
];

/// The file in dist/ whose name ends so.
fn package(ending: &str) -> String {
    let dist = Path::new(env!("CARGO_MANIFEST_DIR")).join("../dist");
    let files = fs::read_dir(dist).expect("run `make dist`");
    let mut paths = files.map(|file| file.unwrap().path().display().to_string());
    paths.find(|path| path.ends_with(ending)).expect("run `make dist`")
}

/// Runs a script in an empty folder, with a package as `$1`. It must succeed without complaint.
#[track_caller]
fn inspect(ending: &str, script: &str) -> String {
    let script = format!(r#"here=$(mktemp -d); trap 'rm -r "$here"' EXIT; cd "$here"; {script}"#);
    let mut command = Command::new("sh");
    command.args(["-ec", &script, "sh", &package(ending)]).env("LC_ALL", "C.UTF-8");
    let output = command.output().unwrap();
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes).into_owned());
    assert!(output.status.success() && stderr.is_empty(), "{script}\n{stdout}{stderr}");
    stdout
}

#[track_caller]
fn unpacked(script: &str) -> String {
    inspect(".tar.gz", &format!(r#"tar -xf "$1" --strip-components=1; {script}"#))
}

#[test]
fn every_format_holds_the_same_layout() {
    for (ending, list) in [
        (".deb", r#"dpkg-deb --contents "$1""#),
        (".rpm", r#"rpm --dbpath "$PWD" -qlvp "$1""#),
        (".tar.gz", r#"tar -tvf "$1""#),
    ] {
        let listing = inspect(ending, list);
        for file in FILES {
            let line = listing.lines().find(|line| line.ends_with(file));
            let line = line.unwrap_or_else(|| panic!("the {ending} lacks {file}:\n{listing}"));
            let runs = file.starts_with("/usr/bin") || file.starts_with("/usr/libexec");
            assert!(line.starts_with(if runs { "-rwxr-xr-x" } else { "-rw-r--r--" }), "{line}");
            assert_eq!(line.matches("root").count(), 2, "{line}");
        }
    }
}

#[test]
fn the_binary_needs_no_more_than_el8_has() {
    let headers = unpacked("objdump -p usr/bin/netcheck");
    let versions = headers.split_whitespace().filter_map(|word| word.strip_prefix("GLIBC_"));
    let minor = |version: &str| version.split('.').nth(1).unwrap().parse::<u32>().unwrap();
    assert!(versions.map(minor).max().unwrap() <= 28, "{headers}");
    let glibc = ["libc.", "libm.", "libdl.", "libpthread.", "librt.", "libutil.", "ld-", "ld64."];
    for library in headers.lines().filter_map(|line| line.trim().strip_prefix("NEEDED")) {
        assert!(glibc.iter().any(|name| library.trim().starts_with(name)), "{library}");
    }
}

#[test]
fn man_pages_render_and_completions_know_the_commands() {
    let render = "MANWIDTH=100 man --warnings -l";
    unpacked(&format!(r#"for page in usr/share/man/man?/*; do {render} "$page"; done"#));
    let page = unpacked(&format!("{render} usr/share/man/man1/netcheck.1.gz"));
    for words in ["--nodes", "netcheck-prolog(1)", "Exit status", "\nEXAMPLES", "\nFILES"] {
        assert!(page.contains(words), "{page}");
    }
    let offered = unpacked(
        "bash -c '. usr/share/bash-completion/completions/netcheck
            COMP_WORDS=(netcheck topo) COMP_CWORD=1; _netcheck netcheck topo netcheck
            echo $COMPREPLY'",
    );
    assert_eq!(offered, "topology\n");
    let offered = unpacked(
        "echo NodeName=a[1-2],b1 >slurm.conf; SLURM_CONF=slurm.conf bash -c '. \
         usr/share/bash-completion/completions/netcheck; _netcheck_with_names usr/bin/netcheck \
         b1,a --nodes; echo ${COMPREPLY[@]}'",
    );
    assert_eq!(offered, "b1,a1 b1,a2\n");
    unpacked("grep -q topology usr/share/zsh/*/*; grep -q topology usr/share/fish/*/*");
}

#[test]
fn the_units_exposure_is_3_or_less() {
    let unit = "usr/lib/systemd/system/netcheck-agent.service";
    unpacked(&format!("systemd-analyze security --offline=true --threshold=30 ./{unit} 2>&1"));
}

#[test]
#[ignore = "needs root"]
fn the_deb_installs_checks_upgrades_and_leaves() {
    let install = "dpkg --force-depends --install /run/lab/netcheck.deb";
    lives_on_a_host(".deb", install, install, "dpkg --purge netcheck");
}

#[test]
#[ignore = "needs root"]
fn the_rpm_installs_checks_upgrades_and_leaves() {
    // This machine's libc may be no rpm.
    let install = "rpm --nodeps --install /run/lab/netcheck.rpm";
    let upgrade = "rpm --nodeps --reinstall /run/lab/netcheck.rpm";
    lives_on_a_host(".rpm", install, upgrade, "rpm --erase netcheck");
}

#[test]
#[ignore = "needs root"]
fn the_tarball_installs_checks_and_upgrades() {
    let install = "cd /tmp; tar -xf /run/lab/netcheck.tar.gz; netcheck-*/install.sh";
    let remove = "cd /tmp/netcheck-*; . ./hooks.sh; before_removal; rm /usr/bin/netcheck";
    lives_on_a_host(".tar.gz", install, install, remove);
}

fn lives_on_a_host(ending: &str, install: &str, upgrade: &str, remove: &str) {
    let lab = Lab::builder().racks(2, 2).start();
    lab.agent(NODE).kill();
    fs::copy(package(ending), lab.path(&format!("/run/lab/netcheck{ending}"))).unwrap();
    let machine = Machine::boot(&lab, NODE);
    let check = || {
        let argv = lab.netcheck().args(&["--format", "json"]).argv()[1..].join(" ");
        Report::new(&machine.run(&format!("/usr/bin/netcheck {argv}")))
    };

    // The identity comes before the tarball, and after the packages.
    let identity = format!("{PKI}/nodes/{NODE}");
    if ending == ".tar.gz" {
        machine.sh(&format!("mkdir /etc/netcheck; cp -a {identity} /etc/netcheck/node"));
        machine.sh(install);
    } else {
        machine.sh(install);
        machine.sh(&format!("install -g netcheck -m 640 {identity}/* /etc/netcheck/node"));
    }
    assert_eq!(
        [machine.unit("ActiveState"), machine.unit("UnitFileState")],
        ["inactive", "disabled"]
    );

    machine.sh("systemctl enable --now netcheck-agent");
    let first = machine.unit("MainPID");
    assert_eq!(machine.sh(&format!("stat -c %U:%G /proc/{first}")), "netcheck:netcheck");
    let status = machine.sh(&format!("cat /proc/{first}/status"));
    for line in ["CapEff:\t0000000000002000", "CapBnd:\t0000000000002000", "Seccomp:\t2"] {
        assert!(status.contains(line), "{status}");
    }
    let report = check();
    report.passes().covers(&[ETH, IB], 4);
    assert!(!report.notes().iter().any(|note| note.contains("CAP_NET_RAW")), "{report}");
    assert_eq!(machine.unit("MainPID"), first);

    machine
        .sh("echo '# mine' >>/etc/netcheck/netcheck.toml; chown daemon /var/lib/netcheck/history");
    machine.sh(upgrade);
    let second = machine.unit("MainPID");
    assert!(second != first && second != "0", "the upgrade did not restart the agent");
    assert_eq!(machine.sh("tail -n 1 /etc/netcheck/netcheck.toml"), "# mine");
    assert_eq!(machine.sh("stat -c %U /var/lib/netcheck/history"), "daemon");

    // All three hold the same unit, and this part waits for RestartSec.
    if ending == ".deb" {
        machine.sh(&format!("kill -s KILL {second}"));
        wait_until("systemd has restarted the agent", || {
            machine.unit("NRestarts") == "1" && machine.unit("ActiveState") == "active"
        });
        machine.sh(&format!(
            "mkdir /etc/netcheck/pki; cp -a {PKI}/operator /etc/netcheck/pki; echo \
             'NETCHECK_WATCH=--nodes r1n[1-2] --listen 127.0.0.1:9817' >/etc/netcheck/watch.env; \
             systemctl start netcheck-watch"
        ));
        wait_until("the watch has kept a report", || {
            !machine.sh("ls /var/lib/netcheck/history").is_empty()
        });
        machine.sh("systemctl reload netcheck-watch; systemctl is-active netcheck-watch; \
                    systemctl stop netcheck-watch");
        lab.unplug("r2n1", IB);
        check().verdict("fail").findings(&[finding("unreachable").on(IB).nodes(&["r2n1"])]);
    }

    if ending != ".tar.gz" {
        machine.sh("mkdir -p /opt/slurm/etc; echo Prolog=/usr/libexec/netcheck/netcheck-prolog \
                    >/opt/slurm/etc/slurm.conf");
        machine.sh(remove);
        machine.sh("/usr/libexec/netcheck/netcheck-prolog; test ! -e \
                    /usr/libexec/netcheck/netcheck-health");
    } else {
        machine.sh(remove);
    }
    assert_eq!(machine.unit("ActiveState"), "inactive");
    machine.sh("test -s /etc/netcheck/node/key.pem; test ! -e /usr/bin/netcheck");
    machine.sh("test ! -L /etc/systemd/system/multi-user.target.wants/netcheck-agent.service");
}
