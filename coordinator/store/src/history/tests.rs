//! What the history keeps through passes, wrong clocks, damage and other writers.

use std::time::{Duration, SystemTime};

use netcheck_core::model::{Kind, Severity, Verdict};
use netcheck_report::history::{Action, Past, Place, Step, recurring};
use netcheck_report::{Finding, Report};

use super::{Entry, History, Query};

fn failure() -> Report {
    Report::new(
        crate::saved::parse(include_str!("../../../../tests/fixtures/abbc2aa/faults.json"))
            .unwrap(),
    )
}

fn history(max_megabytes: u64) -> (tempfile::TempDir, History) {
    let dir = tempfile::tempdir().unwrap();
    let history = History { dir: dir.path().into(), max_megabytes, ..Default::default() };
    (dir, history)
}

fn keep(
    history: &History,
    job: u64,
    verdict: Verdict,
    action: Option<Action>,
) -> std::path::PathBuf {
    let mut report = Report {
        verdict,
        job: Some(job.to_string()),
        started: SystemTime::UNIX_EPOCH + Duration::from_secs(job),
        ..failure()
    };
    report.findings.retain(|_| verdict != Verdict::Pass);
    let mut entry = Entry::of(&report);
    entry.run.action = action;
    history.keep(&format!("job-{job}"), &report, entry).unwrap()
}

fn all(history: &History) -> Past {
    history.read(&Query::default()).unwrap()
}

#[test]
fn passes_go_first_and_the_evidence_of_a_standing_drain_never() {
    let (_dir, history) = history(1);
    let drained = keep(
        &history,
        1,
        Verdict::Fail,
        Some(Action { step: Step::Drain, nodes: vec!["elsewhere".into()], is_enforced: true }),
    );
    let failed = keep(&history, 2, Verdict::Fail, None);
    let enough = 3 + (2 << 20) / failed.metadata().unwrap().len();
    let passes: Vec<_> = (3..enough).map(|job| keep(&history, job, Verdict::Pass, None)).collect();
    assert!(failed.exists() && !passes[0].exists());
    (enough..2 * enough).for_each(|job| drop(keep(&history, job, Verdict::Fail, None)));
    assert!(drained.exists() && !failed.exists());
    assert_eq!(
        (all(&history).summary.jobs as u64, all(&history).summary.stopped),
        (2 * enough - 1, 1)
    );
}

#[test]
fn neither_a_wrong_clock_nor_a_huge_report_deletes_the_others() {
    let (_dir, history) = history(1);
    let kept = keep(&history, 1, Verdict::Fail, None);
    history
        .prune(&Default::default(), 1 << 30, SystemTime::now() + Duration::from_secs(1 << 30))
        .unwrap();
    assert!(kept.exists());
}

#[test]
fn an_incident_lasts_from_its_first_run_to_the_first_without_it() {
    let (_dir, history) = history(256);
    for (job, verdict) in [(10, Verdict::Fail), (20, Verdict::Fail), (30, Verdict::Pass)] {
        keep(&history, job, verdict, None);
    }
    let at = |seconds| {
        let time = Some(SystemTime::UNIX_EPOCH + Duration::from_secs(seconds));
        history.read(&Query { since: time, until: time, ..Default::default() }).unwrap().incidents
    };
    assert!(at(9).is_empty() && at(31).is_empty());
    assert!(at(25)[0].jobs.iter().eq(["10", "20"]));
}

#[test]
fn a_damaged_database_is_set_aside_and_the_reports_are_still_read() {
    let (_dir, history) = history(256);
    keep(&history, 1, Verdict::Fail, None);
    std::fs::write(history.database(), [7; 8192]).unwrap();
    assert_eq!((all(&history).runs_total, all(&history).notes.len()), (1, 1));
    keep(&history, 2, Verdict::Fail, None);
    assert_eq!((all(&history).runs_total, all(&history).notes.len()), (2, 0));
    assert_eq!(
        history.list("").unwrap().iter().filter(|it| it.name.contains("damaged")).count(),
        1
    );
}

#[test]
fn a_run_that_finds_the_database_locked_is_not_lost() {
    let (_dir, history) = history(256);
    keep(&history, 1, Verdict::Pass, None);
    let other = rusqlite::Connection::open(history.database()).unwrap();
    other.execute_batch("BEGIN EXCLUSIVE").unwrap();
    history
        .enter(&Entry::unchecked("2".into(), "n[1-2]".into(), "no identity".into(), Duration::ZERO))
        .unwrap();
    drop(other);
    assert_eq!(all(&history).summary.unchecked_because["no identity"], 1);
    keep(&history, 3, Verdict::Pass, None);
    assert_eq!((all(&history).summary.jobs, all(&history).summary.unchecked), (3, 1));
}

/// Enters a run of `hostlist` on some day, which passes unless it has a fault.
fn enter(history: &History, day: u64, hostlist: &str, fault: Option<(&str, &[&str])>) {
    let finding = |(nodes, switches): (&str, &[&str])| Finding {
        nodes: netcheck_proto::hostlist::expand(nodes).unwrap(),
        switches: switches.iter().map(|it| it.to_string()).collect(),
        ..Finding::new(Kind::Unreachable, Severity::Fail, "", "")
    };
    let report = Report {
        verdict: if fault.is_some() { Verdict::Fail } else { Verdict::Pass },
        started: SystemTime::UNIX_EPOCH + Duration::from_secs(day * 86_400),
        hostlist: hostlist.into(),
        findings: fault.map(finding).into_iter().collect(),
        ..failure()
    };
    history.enter(&Entry::of(&report)).unwrap();
}

#[test]
fn a_cut_uplink_ends_with_a_pass_that_crosses_it() {
    let (_dir, history) = history(256);
    enter(&history, 1, "a[1-4],b[1-4]", Some(("a[1-4]", &["leaf-a"])));
    enter(&history, 2, "a[1-2]", None);
    enter(&history, 3, "b[1-2]", None);
    assert_eq!(all(&history).incidents[0].end, None);
    enter(&history, 4, "a1,b1", None);
    assert_eq!(all(&history).incidents[0].end, Some(all(&history).runs[3].started));
}

#[test]
fn a_new_node_that_failed_twice_ranks_above_an_old_one_that_failed_thrice() {
    let (_dir, history) = history(256);
    for (day, node) in [(1, "old"), (30, "old"), (60, "old"), (96, "new"), (98, "new")] {
        enter(&history, day, node, Some((node, &[])));
        enter(&history, day + 1, node, None);
    }
    assert!(
        recurring(&all(&history)).iter().map(|it| it.place).eq(["new", "old"].map(Place::Node))
    );
}

#[test]
fn an_uplink_that_keeps_failing_is_ranked_and_its_nodes_are_not() {
    let (_dir, history) = history(256);
    for day in [1, 3] {
        enter(&history, day, "a1,b1", Some(("a1", &["leaf-a"])));
        enter(&history, day + 1, "a1,b1", None);
    }
    let past = all(&history);
    let ranked: Vec<_> = recurring(&past).iter().map(|it| (it.place, it.episodes)).collect();
    assert_eq!(ranked, [(Place::Switch("leaf-a"), 2)]);
}

#[test]
fn a_failure_that_was_dated_in_the_future_does_not_keep_its_incident_open() {
    let (_dir, history) = history(256);
    for day in [1, 100_000] {
        enter(&history, day, "n1", Some(("n1", &[])));
    }
    enter(&history, 2, "n1", None);
    let past = all(&history);
    assert_eq!(past.incidents[0].end, Some(past.runs[1].started));
}
