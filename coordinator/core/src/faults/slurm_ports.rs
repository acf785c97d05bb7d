//! Faults of Slurm's ports.

use crate::model::TcpPath;

/// Blocked paths to one service: slurmd, one slurmctld, or srun.
#[derive(Clone, Debug)]
pub struct SlurmPortBlocked {
    pub paths: Vec<TcpPath>,
    /// No node that was tried got through.
    pub is_total: bool,
}
