//! The output of `sdiag --json`.

use anyhow::{Context, Result};
use serde_json::Value;

use super::sdiag::{Backfill, Rpcs, Statistics};

/// Later releases wrap some numbers as `{"set": true, "number": N}`.
fn number(value: &Value) -> u64 {
    value.as_u64().or(value["number"].as_u64()).unwrap_or(0)
}

pub fn parse(text: &str) -> Result<Statistics> {
    let all: Value = serde_json::from_str(text).context("the JSON is damaged")?;
    let all = all
        .get("statistics")
        .filter(|it| it.get("server_thread_count").is_some())
        .context("this JSON is not sdiag's: it has no `statistics.server_thread_count`")?;
    // The cap keeps sums of counts from overflowing.
    let count = |key: &str| number(&all[key]).min(1 << 44);
    let rpcs = |table: &str, name: &str| {
        let row = |row: &Value| Rpcs {
            name: row[name].as_str().unwrap_or("unknown").into(),
            count: number(&row["count"]).min(1 << 44),
            total_us: number(&row["total_time"]),
        };
        all[table].as_array().into_iter().flatten().map(row).collect()
    };
    Ok(Statistics {
        window_seconds: count("req_time")
            .checked_sub(count("req_time_start"))
            .filter(|seconds| *seconds > 0),
        server_threads: count("server_thread_count"),
        agent_queue: count("agent_queue_size"),
        dbd_queue: count("dbd_agent_queue_size"),
        jobs_submitted: count("jobs_submitted"),
        jobs_pending: count("jobs_pending"),
        jobs_running: count("jobs_running"),
        backfill: Backfill {
            cycles: count("bf_cycle_counter"),
            last_us: count("bf_cycle_last"),
            mean_us: count("bf_cycle_mean"),
            max_us: count("bf_cycle_max"),
            last_depth: count("bf_last_depth"),
            last_queue: count("bf_queue_len"),
            mean_depth: count("bf_depth_mean"),
            mean_queue: count("bf_queue_len_mean"),
            mean_tried: count("bf_depth_mean_try"),
        },
        rpcs_by_type: rpcs("rpcs_by_message_type", "message_type"),
        rpcs_by_user: rpcs("rpcs_by_user", "user"),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn plain_and_wrapped_numbers_are_read() {
        let text = r#"{"statistics": {"server_thread_count": 9, "req_time": {"number": 70}, "req_time_start": 10,
    "rpcs_by_user": [{"user": "root", "count": 4, "total_time": 8}]}}"#;
        let read = super::Statistics::parse(text).unwrap();
        assert_eq!(
            (read.server_threads, read.window_seconds, read.rpcs_by_user[0].count),
            (9, Some(60), 4)
        );
    }
}
