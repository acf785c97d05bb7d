//! `loss`: packets go missing at random on a node or an uplink.

use crate::diagnose::locate::{Blame, Culprit, Side};
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::words::{percent, thousands};

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let blames = causes.follow(case, Symptom::Loss).into_iter();
    blames.filter_map(|(view, blame)| cause(view, causes, blame)).collect()
}

fn cause(view: &View, causes: &Causes, blame: Blame) -> Option<Cause> {
    let (sent, [outbound, inbound]) = tally(view, &blame);
    let limits = &view.record.policy.thresholds;
    let share = outbound.max(inbound) / sent;
    if 100.0 * (outbound + inbound) / sent < limits.loss_warn_percent {
        return None;
    }
    // Two standard errors, so that a loss right at the limit does not come out on either side by turns.
    let at_most = share + 2.0 * (share * (1.0 - share) / sent).sqrt();
    let severity =
        if 100.0 * at_most >= limits.loss_fail_percent { Severity::Fail } else { Severity::Warn };
    let has_a_side = matches!(
        blame.culprit,
        Culprit::Node { .. } | Culprit::Uplink { or: None, .. } | Culprit::Group(_)
    );
    let side = match has_a_side {
        true if outbound > 5.0 * inbound => Side::Outbound,
        true if inbound > 5.0 * outbound => Side::Inbound,
        _ => Side::Both,
    };
    let summary = format!(
        "{} of packets {} are lost on {} ({} probes)",
        percent(share),
        Blame { side, ..blame.clone() }.traffic(view),
        view.label,
        thousands(sent as usize)
    );
    let advice = format!(
        "Check {}: error counters will point to the cable or optic to clean or replace",
        blame.suspect(view)
    );
    let finding = Finding::new(Kind::Loss, severity, summary, advice)
        .with("loss_percent", (share * 1000.0).round() / 10.0)
        .with("probes", sent as usize);
    // A full queue drops packets on a sound cable.
    let is_congested = |(a, b): &(usize, usize)| {
        causes.on_path(view, *a, *b).any(|cause| cause.finding.kind == Kind::Latency)
    };
    let may_be_congestion = blame.pairs.iter().all(is_congested);
    let mut cause = Cause::of_blame(finding, view, Symptom::Loss, blame);
    cause.finding.drain &= !may_be_congestion;
    Some(cause)
}

/// The probes of the deep tests, and how many were lost leaving and entering the culprit.
fn tally(view: &View, blame: &Blame) -> (f64, [f64; 2]) {
    let (mut sent, mut lost) = (0.0, [0.0; 2]);
    for &(a, b) in &blame.pairs {
        let Some(deep) = view.pair(a, b).and_then(|pair| pair.deep) else { continue };
        // The counts by direction include dead flows, which are another rule's.
        let at_random =
            deep.lost as f64 / deep.lost_by_direction.iter().sum::<usize>().max(1) as f64;
        let outbound = usize::from(!blame.culprit.holds(view, a));
        sent += deep.sent as f64;
        lost[0] += deep.lost_by_direction[outbound] as f64 * at_random;
        lost[1] += deep.lost_by_direction[1 - outbound] as f64 * at_random;
    }
    (sent.max(1.0), lost)
}
