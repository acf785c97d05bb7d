//! `rpc-load` and `backfill`: is slurmctld the bottleneck?

use netcheck_core::model::{Kind, Severity};
use netcheck_core::words;
use netcheck_core::words::{duration, percent};
use netcheck_report::{Finding, Review};
use serde_json::json;

use super::tuning::{Change, Parameters};
use crate::conf::Conf;
use crate::controller::sdiag::{Backfill, Rpcs, Statistics};
use crate::version::SERVER_THREADS;

/// Busy threads out of 256, scaled for a smaller pool.
/// In each pair of limits, the first warns and the second fails.
const THREADS: (u64, u64) = (64, 200);
/// Even an idle controller has a few busy threads.
const IDLE_THREADS: u64 = 8;
/// Messages waiting to go out to nodes; a controller that keeps up has next to none.
const AGENT_QUEUE: (u64, u64) = (100, 1000);
/// Polls matter when they take this share of the time, or come at this rate whatever they take.
const POLL_TIME_SHARE: f64 = 0.01;
const POLLS_PER_SECOND: (f64, f64) = (2.0, 10.0);
/// RPCs with a lower count are not judged: a rare one, such as a reconfiguration, may be slow.
const USUAL_RPC: u64 = 10;
/// A shorter queue is worked through soon enough, whatever one cycle does.
const LONG_QUEUE: u64 = 100;

/// `is_live` says that the RPC counts are those of the window alone.
pub fn review(statistics: &Statistics, conf: &Conf, is_live: bool) -> Review {
    review_with(statistics, conf, is_live, SERVER_THREADS)
}

/// Like [`review`], for a slurmctld that serves `pool` RPCs at once.
pub fn review_with(statistics: &Statistics, conf: &Conf, is_live: bool, pool: u64) -> Review {
    let parameters = Parameters::parse(&conf.scheduler_parameters);
    let judged = [
        backlog(statistics, &parameters, pool),
        dbd_backlog(statistics, conf),
        slow_rpcs(statistics, conf),
        polling(statistics, &parameters, is_live, pool),
        long_cycles(&statistics.backfill, &parameters, pool),
        shallow_cycles(&statistics.backfill, &parameters),
    ];
    let (findings, changes): (Vec<Finding>, Vec<Vec<Change>>) =
        judged.into_iter().flatten().unzip();
    let mut seen = std::collections::HashSet::new();
    let changes: Vec<Change> =
        changes.into_iter().flatten().filter(|change| seen.insert(change.set.clone())).collect();
    let line = (!changes.is_empty()).then(|| parameters.line_with(&changes));

    let mut review = Review::new(
        findings,
        "slurmctld is not the bottleneck: it has no backlog, and neither polling nor backfill \
         holds it up"
            .into(),
    );
    review.body = figures(statistics, is_live, pool);
    if let Some(line) = &line {
        review.body.extend([
            String::new(),
            "Proposed for slurm.conf; nothing was changed:".into(),
            format!("  {line}"),
        ]);
        review
            .body
            .extend(changes.iter().map(|change| format!("  - {}: {}.", change.set, change.reason)));
    }
    review.details =
        json!({"statistics": statistics, "scheduler_parameters": line, "changes": changes});
    review
}

type Judged = Option<(Finding, Vec<Change>)>;

fn yield_to_rpcs(parameters: &Parameters, pool: u64) -> Option<Change> {
    // Slurm's advice is 150 of 256, and at least 10.
    let count = (pool.min(SERVER_THREADS) * 150 / SERVER_THREADS).max(10);
    let reason = format!(
        "the schedulers step aside while {count} threads are busy, so that commands are answered"
    );
    parameters
        .set("max_rpc_cnt", 0, count, |own| (1..pool).contains(&own), &reason)
        .filter(|_| count < pool)
}

/// Finds RPCs so slow that their commands are about to time out, whatever the cause.
fn slow_rpcs(statistics: &Statistics, conf: &Conf) -> Judged {
    let usual = statistics.rpcs_by_type.iter().filter(|row| row.count >= USUAL_RPC);
    let (mean_us, slowest) =
        usual.map(|row| (row.total_us / row.count, row)).max_by_key(|(mean_us, _)| *mean_us)?;
    let limit_us = conf.limits.message_timeout.as_micros() as u64;
    let severity = match mean_us {
        _ if mean_us >= limit_us => Severity::Fail,
        _ if mean_us >= limit_us / 2 => Severity::Warn,
        _ => return None,
    };
    let summary = format!(
        "slurmctld takes {} on average over {}, against a MessageTimeout of {}",
        duration(mean_us),
        slowest.name,
        duration(limit_us)
    );
    let advice = "Look for what holds its locks or its disk: StateSaveLocation, a job_submit \
                  plugin, or slow name and user look-ups";
    Some((Finding::new(Kind::RpcLoad, severity, summary, advice), Vec::new()))
}

fn backlog(statistics: &Statistics, parameters: &Parameters, pool: u64) -> Judged {
    let [busy, full] = [THREADS.0, THREADS.1]
        .map(|line| (line.saturating_mul(pool) / SERVER_THREADS).max(IDLE_THREADS.min(pool)));
    let (threads, queue) = (statistics.server_threads, statistics.agent_queue);
    let parts = [
        (threads >= busy).then(|| format!("{threads} of its {pool} threads are busy")),
        (queue >= AGENT_QUEUE.0).then(|| {
            format!("{} wait to go out to nodes", words::count(queue as usize, "message"))
        }),
    ];
    parts.iter().flatten().next()?;
    let severity =
        if threads >= full || queue >= AGENT_QUEUE.1 { Severity::Fail } else { Severity::Warn };
    let summary = format!(
        "slurmctld is overloaded, which times commands out as a bad network would: {}",
        words::list(parts.iter().flatten())
    );
    let advice = match statistics
        .rpcs_by_user
        .iter()
        .max_by_key(|user| user.total_us)
        .filter(|_| threads >= busy)
    {
        Some(user) => format!(
            "Most RPC time goes to {}: slow down what it runs, and tune as proposed",
            user.name
        ),
        None if threads >= busy => "Find who sends so many RPCs, and tune as proposed".into(),
        None => {
            "Look for nodes that do not answer, with `sinfo --dead` and `netcheck --all`".into()
        }
    };
    let finding = Finding::new(Kind::RpcLoad, severity, summary, advice)
        .with("server_threads", threads)
        .with("agent_queue", queue);
    let changes = [
        yield_to_rpcs(parameters, pool),
        parameters.set(
            "sched_min_interval",
            2,
            2_000_000,
            |interval| interval >= 1_000_000,
            "job events start the main scheduler at most every 2 s",
        ),
        parameters.set(
            "batch_sched_delay",
            3,
            20,
            |delay| delay >= 10,
            "a burst of submissions is scheduled together",
        ),
    ];
    Some((finding, changes.into_iter().flatten().collect()))
}

fn dbd_backlog(statistics: &Statistics, conf: &Conf) -> Judged {
    // Slurm's default, at its default MaxJobCount.
    let limit = conf.max_dbd_messages.unwrap_or(20_000 + 4 * conf.nodes.len() as u64);
    let queue = statistics.dbd_queue;
    let summary = format!(
        "{} wait for slurmdbd; at {} slurmctld discards them",
        words::count(queue as usize, "accounting message"),
        words::thousands(limit as usize)
    );
    let finding =
        Finding::new(Kind::RpcLoad, Severity::Warn, summary, "Check slurmdbd and its database")
            .with("dbd_queue", queue);
    (queue > limit / 2).then_some((finding, Vec::new()))
}

/// The subject of a read-only RPC; `None` for any other.
fn polled(rpcs: &Rpcs) -> Option<String> {
    let subject = rpcs.name.strip_prefix("REQUEST_").filter(|name| {
        name.contains("_INFO") && !name.contains("ALLOC") && !name.starts_with("STATS")
    })?;
    let plain = subject.replace("_INFO", "").to_ascii_lowercase();
    Some(
        plain
            .strip_suffix("_single")
            .map_or(plain.replace('_', " "), |one| format!("single-{one}")),
    )
}

fn total(rows: &[Rpcs]) -> f64 {
    rows.iter().map(|row| row.count as f64).sum::<f64>().max(1.0)
}

fn polling(statistics: &Statistics, parameters: &Parameters, is_live: bool, pool: u64) -> Judged {
    let mut polls: Vec<Rpcs> = statistics
        .rpcs_by_type
        .iter()
        .filter_map(|row| Some(Rpcs { name: polled(row)?, ..row.clone() }))
        .collect();
    polls.sort_by_key(|row| std::cmp::Reverse(row.count));
    let (all, count, time_us) = (
        total(&statistics.rpcs_by_type),
        total(&polls),
        polls.iter().map(|row| row.total_us as f64).sum::<f64>(),
    );
    // Old versions give no window; their counters cover a day at most.
    let seconds = statistics.window_seconds.unwrap_or(86_400) as f64;
    let rate = count / seconds;
    let is_costly = time_us / 1e6 / seconds >= POLL_TIME_SHARE && rate >= POLLS_PER_SECOND.0
        || rate >= POLLS_PER_SECOND.1;
    // A saved file's RPC tables outlive the nightly reset of its window, which inflates an
    // idle controller's rate.
    let has_work =
        statistics.jobs_submitted + statistics.jobs_pending + statistics.jobs_running > 0;
    if !is_costly || count < all / 2.0 || !is_live && (!has_work || count < 1000.0) {
        return None;
    }
    polls.truncate(polls.iter().filter(|row| row.count as f64 >= all / 10.0).count().max(1));
    let sender = statistics.rpcs_by_user.iter().max_by_key(|user| user.count);
    let share = |user: &Rpcs| user.count as f64 / total(&statistics.rpcs_by_user);
    let summary = format!(
        "Polling loads slurmctld: {} of its {} are {} polls{}",
        percent(total(&polls) / all),
        if is_live { format!("{:.0} RPCs a second", all / seconds) } else { "RPCs".into() },
        words::list(polls.iter().map(|row| &row.name)),
        sender.map_or(String::new(), |user| format!(
            ", and {} of all come from {}",
            percent(share(user)),
            user.name
        ))
    );
    let advice = match sender {
        Some(user) if !["root", "slurm"].contains(&user.name.as_str()) => format!(
            "Have {} poll less often; since Slurm 23.02, SlurmctldParameters=rl_enable limits \
             each user",
            user.name
        ),
        _ => "Find the health check, prolog or monitor that runs sinfo or scontrol on every node, \
              and run it less often or once centrally; rl_enable does not limit root"
            .into(),
    };
    let finding = Finding::new(Kind::RpcLoad, Severity::Warn, summary, advice)
        .with("poll_percent", (100.0 * total(&polls) / all).round())
        .with("rpcs_per_second", all / seconds)
        .with("top_user", sender.map(|user| &user.name))
        .with("top_user_percent", sender.map(|user| (100.0 * share(user)).round()));
    Some((finding, yield_to_rpcs(parameters, pool).into_iter().collect()))
}

fn go_on(parameters: &Parameters) -> Option<Change> {
    parameters.turn_on(
        "bf_continue",
        "backfill goes on down the queue after letting RPCs in, and does not start again from the \
         top",
    )
}

fn long_cycles(backfill: &Backfill, parameters: &Parameters, pool: u64) -> Judged {
    let interval = parameters.number("bf_interval").unwrap_or(30);
    // Backfill that runs for half of each interval keeps RPCs waiting for the locks.
    if backfill.mean_us / 500_000 < interval.max(2) {
        return None;
    }
    let summary = format!(
        "Backfill cycles are long: {} on average and up to {}, with a bf_interval of {interval} s",
        duration(backfill.mean_us),
        duration(backfill.max_us)
    );
    let advice =
        "Tune as proposed; `netcheck topology` shows islands, whose jobs backfill may try in vain";
    let finding = Finding::new(Kind::Backfill, Severity::Warn, summary, advice)
        .with("mean_cycle_us", backfill.mean_us)
        .with("max_cycle_us", backfill.max_us);
    let changes = [
        parameters.set(
            "bf_resolution",
            60,
            600,
            |seconds| seconds >= 300,
            "coarser time slots make each job quicker to plan",
        ),
        parameters.set(
            "bf_yield_interval",
            2_000_000,
            1_000_000,
            |interval| interval <= 1_000_000,
            "backfill lets RPCs in every second",
        ),
        go_on(parameters),
        yield_to_rpcs(parameters, pool),
    ];
    Some((finding, changes.into_iter().flatten().collect()))
}

fn shallow_cycles(backfill: &Backfill, parameters: &Parameters) -> Judged {
    let is_shallow = |depth: u64, queue: u64| queue >= LONG_QUEUE && 2 * depth < queue;
    let (severity, when, depth, queue) = match backfill {
        Backfill { cycles: 0, .. } => return None,
        _ if is_shallow(backfill.mean_depth, backfill.mean_queue) => {
            (Severity::Warn, "on average", backfill.mean_depth, backfill.mean_queue)
        }
        _ if is_shallow(backfill.last_depth, backfill.last_queue) => {
            (Severity::Info, "in its last cycle", backfill.last_depth, backfill.last_queue)
        }
        _ => return None,
    };
    let summary = format!(
        "Backfill got through only {} of {} {when}",
        words::thousands(depth as usize),
        words::count(queue as usize, "queued job")
    );
    let finding = Finding::new(
        Kind::Backfill,
        severity,
        summary,
        "Jobs further down cannot start early: tune so that a cycle reaches them",
    )
    .with("depth", depth)
    .with("queue", queue);
    let tests = parameters.number("bf_max_job_test").unwrap_or(500);
    let is_at_limit = (tests - tests / 10..=tests).contains(&backfill.mean_tried);
    let time = parameters.number("bf_max_time").or(parameters.number("bf_interval")).unwrap_or(30);
    let is_out_of_time = backfill.mean_us / 500_000 >= time;
    let changes = [
        go_on(parameters),
        parameters.set(
            "bf_max_job_test",
            tests,
            queue.min(tests.saturating_mul(4)).min(1_000_000),
            |_| !is_at_limit,
            "cycles end at this limit, and not at the end of the queue",
        ),
        parameters.set(
            "bf_max_time",
            time,
            time.saturating_mul(4).min(3600),
            |_| !is_out_of_time,
            "cycles run out of time before the end of the queue",
        ),
    ];
    Some((finding, changes.into_iter().flatten().collect()))
}

fn figures(statistics: &Statistics, is_live: bool, pool: u64) -> Vec<String> {
    let mut lines = vec![format!(
        "Threads {} of {pool}, agent queue {}, DBD queue {}.",
        statistics.server_threads, statistics.agent_queue, statistics.dbd_queue
    )];
    let backfill = &statistics.backfill;
    if backfill.cycles > 0 {
        lines.push(format!(
            "Backfill: {} a cycle, {} at most, through {} of {}.",
            duration(backfill.mean_us),
            duration(backfill.max_us),
            words::thousands(backfill.mean_depth.min(backfill.mean_queue) as usize),
            words::count(backfill.mean_queue as usize, "job")
        ));
    }
    let rpcs =
        words::count(statistics.rpcs_by_type.iter().map(|row| row.count as usize).sum(), "RPC");
    lines.push(match statistics.window_seconds {
        Some(seconds) if is_live => format!("{rpcs} in {seconds} s."),
        _ if statistics.rpcs_by_type.is_empty() => {
            "The file has no RPC tables, so polling was not judged.".into()
        }
        _ => format!("{rpcs} since the counters were reset; run this live for true rates."),
    });
    lines
}
