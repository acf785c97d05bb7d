//! Runs the real ansible-playbook over the real ssh.

use serde_json::Value;

use super::{CTL, Lab, Outcome, TOPOLOGY, netcheck_bin};

pub const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The control host's netcheck.
pub const BINARY: &str = "/run/lab/netcheck";

/// A lab whose controller is the control host, with the inventory that netcheck writes.
pub fn site(racks: usize, size: usize) -> Lab {
    let lab = Lab::builder().racks(racks, size).without_agents().start();
    lab.run(CTL, &["cp", &netcheck_bin(), BINARY]).exits(0);
    lab.start_sshd();
    lab.make_installable();
    lab.sh(
        CTL,
        &format!("{BINARY} topology --topology {TOPOLOGY} --inventory >/run/lab/racks.json"),
    );
    lab.write("/run/lab/more.ini", "");
    lab
}

pub fn play(lab: &Lab, variables: &Value, arguments: &[&str]) -> Outcome {
    let config = format!("ANSIBLE_CONFIG={REPOSITORY}/ansible/ansible.cfg");
    let playbook = format!("{REPOSITORY}/ansible/netcheck.yml");
    let (command, variables) = (format!("netcheck_command={BINARY}"), variables.to_string());
    let mut argv = vec!["env", &config, "TMPDIR=/dev/shm", "PYTHONDONTWRITEBYTECODE=1"];
    argv.extend(["ANSIBLE_REMOTE_TMP=/dev/shm/ansible", "ANSIBLE_SSH_TRANSFER_METHOD=piped"]);
    argv.extend(["ansible-playbook", &playbook, "-i", "/run/lab/racks.json"]);
    // Logins are root's already, and the machine need not have sudo.
    argv.extend(["-i", "/run/lab/more.ini", "-e", "ansible_become_exe=/no/sudo"]);
    argv.extend(["-e", "ansible_python_interpreter=/usr/bin/python3"]);
    argv.extend(["-e", &command, "-e", &variables]);
    argv.extend(arguments);
    lab.run_within(400, CTL, &argv)
}
