//! What a probe can see between two hosts.

/// What can be wrong between two hosts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Symptom {
    /// No round trip in either direction, in the latest retest.
    NoEcho,
    /// Probes get no echo, although the host answers other traffic.
    Filtered,
    Loss,
    DeadFlows,
    Slow,
    /// Small packets pass and full-size ones do not.
    Oversize,
    /// No TCP connection to a port that srun or a job could have.
    SrunPort,
    /// No TCP connection to netcheck's own port.
    ProbePort,
    /// A Slurm-like exchange comes near its timeout.
    Overdue,
    /// Traffic was lost for a moment, and passed again.
    Dropout,
    /// No TCP connection to slurmd's port.
    SlurmdPort,
    /// No RDMA datagram gets an echo.
    RdmaSilence,
    RdmaLoss,
    /// RDMA datagrams pass, and a full-size write does not.
    RdmaWrite,
    /// An ARP request gets no reply, although frames to the MAC pass.
    NoArp,
    /// A connection is made, and a long stream does not arrive whole and in time.
    Stream,
    /// No connection to a server that has no agent.
    Service,
}

impl Symptom {
    pub fn is_over_rdma(self) -> bool {
        matches!(self, Self::RdmaSilence | Self::RdmaLoss | Self::RdmaWrite)
    }

    pub fn is_over_tcp(self) -> bool {
        matches!(
            self,
            Self::SrunPort
                | Self::SlurmdPort
                | Self::ProbePort
                | Self::Overdue
                | Self::Stream
                | Self::Service
        )
    }

    pub fn is_directed(self) -> bool {
        matches!(
            self,
            Self::Stream
                | Self::NoArp
                | Self::Filtered
                | Self::SrunPort
                | Self::SlurmdPort
                | Self::ProbePort
        )
    }
}
