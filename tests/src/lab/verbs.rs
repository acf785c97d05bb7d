//! InfiniBand ports on a made-up sysfs, and a stand-in libibverbs that carries their traffic.

use super::{AgentOptions, CTL, Lab};

const FOLDER: &str = "/run/lab/verbs";

impl Lab {
    /// Like [`Lab::with_made_up_hardware`], with the stand-in library.
    pub fn with_made_up_verbs(self) -> Self {
        self.write(&format!("{FOLDER}/verbs.c"), include_str!("verbs.c"));
        self.sh(
            CTL,
            &format!("cd {FOLDER}; cc -Wall -Werror -shared -fPIC -o libibverbs.so.1 verbs.c"),
        );
        self.issue_identities();
        for node in self.nodes() {
            let sysfs = self.sysfs(node);
            let options =
                AgentOptions::default().config(&format!("[agent]\nsysfs = '{sysfs}'")).wrapper(&[
                    "env",
                    &format!("LD_LIBRARY_PATH={FOLDER}"),
                    &format!("VERBS_SYSFS={sysfs}/class/infiniband"),
                ]);
            self.start_agents(&[node], &options);
        }
        self
    }

    /// An active port in `fabric`, whose subnet manager has the LID `manager`.
    pub fn set_infiniband(
        &self,
        node: &str,
        device: &str,
        fabric: &str,
        lid: usize,
        manager: usize,
    ) {
        self.set_adapter(
            node,
            device,
            &[
                ("fabric", fabric),
                ("ports/1/lid", &format!("{lid:#x}")),
                ("ports/1/sm_lid", &format!("{manager:#x}")),
            ],
        );
    }

    pub fn set_port_file(&self, node: &str, device: &str, file: &str, text: &str) {
        self.write_sysfs(node, &format!("class/infiniband/{device}/{file}"), text);
    }
}
