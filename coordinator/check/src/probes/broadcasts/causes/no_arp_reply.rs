//! `unreachable`: probes pass, and ARP or neighbour discovery does not, so that a job's packets
//! would never be sent.
use std::collections::BTreeMap;

use netcheck_core::faults::NoArpReply;
use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::causes::Causes;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::observed::Observed;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{ArpRequest, Kind, Severity};

pub fn find(evidence: &Evidence, causes: &Causes) -> Vec<Observed> {
    let record = evidence.record;
    if record.arp_requests.iter().all(|it| it.answered) {
        return Vec::new();
    }
    let observe = |fabric: &Fabric| {
        let mut hops = BTreeMap::<_, (bool, Span)>::new();
        // On IPv6 only the kernel asks, and it overhears nobody.
        let is_reply = |it: &ArpRequest| !it.by_kernel || fabric.network.is_ipv6();
        let telling = record.arp_requests.iter().filter(|it| {
            it.net == fabric.net && if it.answered { is_reply(it) } else { it.is_repeated }
        });
        for it in telling.filter(|it| record.is_present(it.from) && record.is_present(it.to)) {
            let (was_answered, seen) = hops.entry((it.from, it.to)).or_insert((false, Span::NEVER));
            (*was_answered, *seen) =
                (*was_answered || it.answered, seen.join(Span::of([it.at_ms])));
        }
        // The link must have been up just afterwards.
        let was_up = |(from, to), seen: Span| {
            fabric.pair(from, to).is_some_and(|pair| {
                pair.controls().any(|it| it.at_ms > seen.first_ms && it.count.lost == 0.0)
                    && pair.stray_losses == 0
            })
        };
        let decided = hops
            .into_iter()
            .filter(|(ends, (was_answered, seen))| *was_answered || was_up(*ends, *seen));
        decided
            .map(|(ends, (was_answered, seen))| Observation::of(ends, !was_answered, seen))
            .collect()
    };
    let cause = |(fabric, blame): (&Fabric, Blame)| {
        let severity = if blame.pairs.len() > 1 { Severity::Fail } else { Severity::Warn };
        Observed::of_blame(NoArpReply, Kind::Unreachable, severity, fabric, blame)
    };
    causes.follow(evidence, Symptom::NoArp, observe).into_iter().map(cause).collect()
}
