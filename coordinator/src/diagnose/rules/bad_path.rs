//! `bad-path`: some flows always fail while others pass, as with a dead ECMP or LAG member.

use netcheck_proto::limits::FLOWS;

use crate::diagnose::locate::Blame;
use crate::diagnose::view::{Symptom, View};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::words::percent;

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    causes
        .follow(case, Symptom::DeadFlows)
        .into_iter()
        .map(|(view, blame)| cause(view, blame))
        .collect()
}

fn cause(view: &View, blame: Blame) -> Cause {
    let tests = blame.pairs.iter().filter_map(|(a, b)| view.pair(*a, *b)?.deep);
    let dead: usize = tests.map(|deep| deep.dead_flows).sum();
    let flows = blame.pairs.len() * usize::from(FLOWS);
    let share = dead as f64 / flows as f64;
    let summary = format!(
        "{} of connections {} always fail on {} while the others \
         pass: one of several parallel links is dead",
        percent(share),
        blame.traffic(view),
        view.label
    );
    let advice = format!(
        "Find the LAG or ECMP member that is up but passes nothing at {}, and shut it",
        blame.suspect(view)
    );
    let finding = Finding::new(Kind::BadPath, Severity::Fail, summary, advice)
        .with("dead_flows", dead)
        .with("flows", flows);
    Cause::of_blame(finding, view, Symptom::DeadFlows, blame)
}
