//! `latency`: delay in the network, blamed on the node or switch that it follows.

use super::loss::Loss;
use crate::infer::blame::{Blame, Explanation, Rival};
use crate::infer::cause::{Cause, Fault};
use crate::infer::causes::Causes;
use crate::infer::evidence::{Evidence, Fabric};
use crate::infer::part::Part;
use crate::infer::symptom::Symptom;
use crate::model::statistics::quantile;
use crate::model::{Kind, Severity};
use crate::probes::latency::read::follow;
use crate::words::{Wording, duration};

#[derive(Debug)]
struct Delay {
    rtt_us: u32,
}

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Cause> {
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let mut rtts: Vec<u32> =
            blame.pairs.iter().filter_map(|(a, b)| fabric.pair(*a, *b)?.rtt_us).collect();
        let fault = Delay { rtt_us: quantile(&mut rtts, 0.5).unwrap_or(0) };
        // A node's own job can fill its port.
        Cause::of_blame(fault, Kind::Latency, Severity::Warn, fabric, blame)
            .against([Rival::open(Explanation::Congestion)])
    };
    follow(evidence, causes, Symptom::Slow).into_iter().map(cause).collect()
}

impl Fault for Delay {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame, rtt_us) = (cause.fabric(evidence), &cause.blames[0], self.rtt_us);
        let quickest = evidence
            .fabrics
            .iter()
            .filter(|other| other.net != fabric.net && !other.pairs.is_empty())
            .min_by_key(|other| other.usual_rtt_us);
        let comparison = match quickest {
            _ if fabric.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} elsewhere", duration(fabric.usual_rtt_us.into()))
            }
            Some(other) if other.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} on another network", duration(other.usual_rtt_us.into()))
            }
            _ => String::new(),
        };
        let mut summary = format!(
            "Round trips {} take {} on {}{comparison}",
            blame.traffic(fabric),
            duration(rtt_us.into()),
            fabric.label
        );
        let advice = match blame.part {
            Part::Network => format!(
                "Look for a flood or a loop in the core of {}; if the distance is real, raise \
                 `latency_ceiling`",
                fabric.label
            ),
            _ => format!(
                "A queue is standing: find the bulk traffic that fills {}",
                blame.suspect(fabric)
            ),
        };
        let loss = cause.consequences.iter().find_map(Cause::fault_as::<Loss>);
        summary.extend(loss.map(|loss| format!(", and {}% of packets are lost", loss.percent())));
        let wording = Wording::new(summary, advice)
            .with("rtt_us", rtt_us)
            .with("usual_rtt_us", fabric.usual_rtt_us);
        match loss {
            Some(loss) => wording.with("loss_percent", loss.percent()),
            None => wording,
        }
    }
}
