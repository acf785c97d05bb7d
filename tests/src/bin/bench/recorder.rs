//! What the standing mesh costs, and how quickly a year of history answers.

use std::thread::sleep;
use std::time::{Duration, SystemTime};

use netcheck_store::history::History;
use netcheck_tests::lab::{CTL, IB, Lab, Process, netcheck_bin, wait_until};

use crate::{row, timed};

const QUIET: Duration = Duration::from_secs(10);

pub fn mesh() {
    let lab = Lab::builder().racks(4, 4).start();
    let flags = lab.netcheck().argv()[1..].join(" ");
    let watch = lab.spawn(
        CTL,
        &[
            "sh",
            "-c",
            &format!(
                "exec {} watch {flags} --history /run/lab/history --interval 1h",
                netcheck_bin()
            ),
        ],
    );
    wait_until("the first check is done", || watch.log().contains("pass"));
    let nanoseconds = |it: &Process| -> f64 {
        lab.read(&format!("/proc/{}/schedstat", it.pid()))
            .split(' ')
            .next()
            .and_then(|it| it.parse().ok())
            .expect("the kernel counts run time")
    };
    let used = || [&lab.agent("r1n1"), &watch].map(nanoseconds);
    let before = used();
    sleep(QUIET);
    let [agent, coordinator] =
        [0, 1].map(|it| 100.0 * (used()[it] - before[it]) / QUIET.as_nanos() as f64);
    row(
        "An agent in the mesh",
        &format!("{agent:.2}% of a core; the watch of 16, {coordinator:.2}%"),
        "0.5%",
        agent < 0.5,
    );
    lab.cut_uplink("leaf2", IB);
    let (took, ()) =
        timed(|| wait_until("the cut is reported", || watch.log().contains("appeared")));
    row("A cut between checks", &format!("reported in {took:.1?}"), "3 s", took.as_secs() < 3);
}

pub fn query() {
    let lab = Lab::builder().racks(1, 1).without_agents().start();
    // SQLite would resolve the lab's path under /proc, so the database is made outside it.
    let history = History {
        dir: std::env::temp_dir().join(format!("netcheck-bench-{}", std::process::id())),
        ..Default::default()
    };
    history.still_watching(SystemTime::now()).expect("the folder is writable");
    let fill = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 1000000)
    INSERT INTO runs SELECT i, (unixepoch() - 31 * (1000000 - i)) * 1000, i, 0, 100 + i % 50, NULL,
    printf('n[%d-%d]', i % 990, i % 990 + 7), 'All 8 nodes reach each other on eth0 and ib0', \
                NULL, 0 FROM n";
    rusqlite::Connection::open(history.dir.join("history.db"))
        .and_then(|it| it.execute_batch(fill))
        .expect("the runs are entered");
    lab.write("/run/lab/history/history.db", "");
    std::fs::copy(history.dir.join("history.db"), lab.path("/run/lab/history/history.db"))
        .expect("the lab has room");
    std::fs::remove_dir_all(&history.dir).expect("the folder is ours");
    for flags in ["", "--since 1d", "--job 500000", "--nodes n500"] {
        let (took, _) = timed(|| {
            lab.sh(CTL, &format!("{} history --history /run/lab/history {flags}", netcheck_bin()))
        });
        row(
            &format!("`history {flags}` on a million runs"),
            &format!("{took:.2?}"),
            "1 s",
            took.as_secs() < 1,
        );
    }
}
