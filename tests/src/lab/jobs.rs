//! Two real jobs, which judge a cluster without sharing netcheck's assumptions.

use super::{CTL, Lab};

const MPI: &str = "/run/lab/exchange";
/// The ranks share a few cores and one /dev/shm.
const SETTINGS: &str = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_mpi_yield_when_idle=1 \
                        PMIX_MCA_gds=hash OMPI_ALLOW_RUN_AS_ROOT=1 \
                        OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1";

impl Lab {
    /// Gives every node Docker's bridge, with the same address.
    pub fn install_docker(&self) {
        let script = "ip link add docker0 up type bridge; ip address add 172.17.0.1/16 dev docker0
    ip link add inner up master docker0 type veth peer outer; ip link set outer up";
        self.nodes().into_iter().for_each(|node| drop(self.sh(node, script)));
    }

    /// Whether an Open MPI job on all nodes ends well in time, under the lab's Slurm. `exports` is shell text.
    pub fn runs_mpi(&self, seconds: u32, exports: &str) -> bool {
        self.write(&format!("{MPI}.c"), include_str!("exchange.c"));
        self.sh(CTL, &format!("test -e {MPI} || mpicc -o {MPI} {MPI}.c"));
        let job = format!(
            "{exports}env {SETTINGS} timeout -k 1 {seconds} salloc -N{} mpirun --bind-to none \
             {MPI} >{MPI}.log 2>&1; scancel -u root",
            self.nodes().len()
        );
        self.run(CTL, &["sh", "-c", &job]);
        self.read(&format!("{MPI}.log")).contains("all ranks agree")
    }

    /// Whether a job that chooses its ports and addresses as torchrun does ends well.
    pub fn runs_rendezvous(&self) -> bool {
        let (nodes, program) = (self.nodes(), super::built("lab-rendezvous"));
        let count = nodes.len().to_string();
        let ranks: Vec<_> = nodes
            .iter()
            .map(|node| self.spawn(node, &["timeout", "6", &program, nodes[0], &count]))
            .collect();
        ranks.iter().for_each(|rank| rank.wait());
        ranks.iter().all(|rank| rank.log().contains("all ranks agree"))
    }
}
