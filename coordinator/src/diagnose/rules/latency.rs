//! `latency`: delay in the network, blamed on the node or switch that it follows.

use crate::diagnose::locate::Culprit;
use crate::diagnose::view::Symptom;
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::quantile;
use crate::words::duration;

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let cause = |(view, blame): (&crate::diagnose::view::View, crate::diagnose::locate::Blame)| {
        let mut rtts: Vec<u32> =
            blame.pairs.iter().filter_map(|(a, b)| view.pair(*a, *b)?.rtt_us).collect();
        let rtt_us = quantile(&mut rtts, 0.5).unwrap_or(0);
        let quickest = case
            .views
            .iter()
            .filter(|other| other.net != view.net && !other.pairs.is_empty())
            .min_by_key(|other| other.usual_rtt_us);
        let comparison = match quickest {
            _ if view.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} elsewhere", duration(view.usual_rtt_us.into()))
            }
            Some(other) if other.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} on another network", duration(other.usual_rtt_us.into()))
            }
            _ => String::new(),
        };
        let summary = format!(
            "Round trips {} take {} on {}{comparison}",
            blame.traffic(view),
            duration(rtt_us.into()),
            view.label
        );
        let advice = match blame.culprit {
            Culprit::Network => format!(
                "Look for a flood or a loop in the core of {}; if the \
                 distance is real, raise `latency_ceiling`",
                view.label
            ),
            _ => format!(
                "A queue is standing: find the bulk traffic that fills {}",
                blame.suspect(view)
            ),
        };
        let finding = Finding::new(Kind::Latency, Severity::Warn, summary, advice)
            .with("rtt_us", rtt_us)
            .with("usual_rtt_us", view.usual_rtt_us);
        // A node's own job can fill its port.
        Cause::of_blame(finding, view, Symptom::Slow, blame).draining(false)
    };
    causes.follow(case, Symptom::Slow).into_iter().map(cause).collect()
}
