//! Faults of Slurm's ports.

use crate::model::TcpPath;

/// All are ways to slurmd, or to one slurmctld, or to srun.
#[derive(Clone, Debug)]
pub struct SlurmPortBlocked {
    pub paths: Vec<TcpPath>,
    /// No node that was tried got through.
    pub is_total: bool,
}
