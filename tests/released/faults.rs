//! Faults that every version must name and drain alike.

use netcheck_tests::lab::{ETH, IB, Lab, Report, finding};

pub const CULPRIT: &str = "r2n2";

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    UnpluggedPort,
    DeadNode,
    LossyPort,
    MtuBlackHole,
    Firewall,
}

impl Fault {
    pub const ALL: [Self; 5] =
        [Self::UnpluggedPort, Self::DeadNode, Self::LossyPort, Self::MtuBlackHole, Self::Firewall];

    pub fn inject(self, lab: &Lab) {
        println!("injecting {self:?}");
        match self {
            Self::UnpluggedPort => lab.unplug(CULPRIT, IB),
            Self::DeadNode => [ETH, IB].into_iter().for_each(|net| lab.unplug(CULPRIT, net)),
            Self::LossyPort => lab.lossy_port(CULPRIT, IB, 10),
            Self::MtuBlackHole => lab.port_mtu(CULPRIT, IB, 2044),
            Self::Firewall => lab.firewall(
                CULPRIT,
                &["ct state established accept", "tcp dport 7818 accept", "meta l4proto tcp drop"],
            ),
        }
    }

    #[track_caller]
    pub fn assert_found_in(self, report: &Report) {
        let expected = match self {
            Self::UnpluggedPort => finding("unreachable").on(IB),
            Self::DeadNode => finding("node-down"),
            Self::LossyPort => finding("loss").on(IB),
            Self::MtuBlackHole => finding("mtu").on(IB),
            Self::Firewall => finding("tcp-blocked"),
        };
        report.verdict("fail").findings(&[expected.nodes(&[CULPRIT])]).drain(&[CULPRIT]);
    }
}
