//! The machine's real sshd, with keys, accounts and settings that exist only in the lab.

use super::hosts::in_parallel;
use super::{CTL, Lab, wait_until};

const FOLDER: &str = "/run/lab/ssh";

/// Sets up keys and accounts. Removing an entry of the lab's `/etc` leaves the machine's own file.
const PREPARE: &str = r#"
cd /run/lab/ssh
ssh-keygen -q -t ed25519 -N '' -f host_key
ssh-keygen -q -t ed25519 -N '' -f user_key
echo "* $(cat host_key.pub)" >ssh_known_hosts
mkdir -p -m 755 /run/sshd

# A user namespace has no user but root, so there sshd has nobody else to become.
unprivileged=65534
if grep -q deny /proc/self/setgroups; then unprivileged=0; fi
{
    echo 'root:*:0:0::/run/lab/home:/bin/sh'
    echo "sshd:*:$unprivileged:$unprivileged::/run/sshd:/bin/false"
    grep -v -e ^root: -e ^sshd: /etc/passwd
} >passwd
rm -f /etc/ssh /etc/passwd /etc/shadow
cp passwd /etc/passwd
ln -s /run/lab/ssh /etc/ssh
"#;

const CLIENT: &str = "\
IdentityFile /run/lab/ssh/user_key
KexAlgorithms curve25519-sha256
";

const SERVER: &str = "\
HostKey /run/lab/ssh/host_key
AuthorizedKeysFile /run/lab/ssh/user_key.pub
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PidFile none
Subsystem sftp internal-sftp
";

impl Lab {
    /// Starts sshd on every host, so that plain `ssh HOST` logs in as root from any of them.
    ///
    /// Hosts share the machine's files outside `/run` and `/etc`, `/tmp` included.
    pub fn start_sshd(&self) {
        self.write(&format!("{FOLDER}/ssh_config"), CLIENT);
        self.write(&format!("{FOLDER}/sshd_config"), SERVER);
        self.sh(CTL, PREPARE);
        let preload = self.keep_groups(FOLDER);
        // sshd runs itself again for each login, so it insists on its full path.
        let sshd = self.sh(CTL, "command -v sshd");
        in_parallel(&self.hosts(), |host| {
            let daemon = self.spawn(host, &["env", &preload, sshd.trim(), "-D", "-e"]);
            wait_until(&format!("sshd listens on {host}"), || {
                assert!(daemon.is_running(), "sshd ended on {host}:\n{}", daemon.log());
                daemon.log().contains("Server listening on 0.0.0.0")
            });
        });
    }
}
