//! Measures the diagnosis on simulated clusters. See `docs/figures.md`.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;
use std::thread;

use clap::Parser;
use netcheck_tests::sim::{Figures, Sizes, Trial};

/// Check seeded, simulated clusters and compare each report with the truth
///
/// Exits 1 if a target is missed.
#[derive(Parser)]
struct Options {
    /// How many clusters to check
    #[arg(long, default_value_t = 2000)]
    count: u64,
    /// The seed of the first; the others follow it
    #[arg(long, default_value_t = 10_000_000, value_name = "SEED")]
    first: u64,
    /// Draw at most 16 hosts and 3 networks, with more faults
    #[arg(long)]
    small: bool,
    /// Show one cluster, its faults and its report
    #[arg(long, value_name = "SEED", conflicts_with_all = ["count", "first"])]
    show: Option<u64>,
    /// Describe each cluster whose report is wrong, or leaves out a drain that is due
    #[arg(long)]
    misses: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let sizes = if options.small { Sizes::Small } else { Sizes::All };
    if let Some(seed) = options.show {
        let trial = Trial::run(seed, sizes);
        let _ = writeln!(
            std::io::stdout(),
            "{:#}\n{:?}\n{trial}",
            serde_json::json!(trial.report),
            trial.world.cluster
        );
        return ExitCode::from(u8::from(trial.judgement.is_failure()));
    }
    let mut figures = Figures::default();
    let run = |number| Trial::run(options.first.wrapping_add(number), sizes);
    run_on_all_cores(options.count, run, |trial| {
        figures.add(&trial);
        if options.misses && trial.judgement.is_flawed() {
            let _ = writeln!(std::io::stdout(), "{trial}");
        }
    });
    let _ = writeln!(std::io::stdout(), "{figures}");
    ExitCode::from(u8::from(!figures.meet_targets()))
}

/// Hands the trials to `take` in order, so that the output does not depend on the threads.
fn run_on_all_cores(count: u64, run: impl Fn(u64) -> Trial + Sync, mut take: impl FnMut(Trial)) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let (sender, finished) = mpsc::sync_channel(64 * cores);
    let (started, run) = (&AtomicU64::new(0), &run);
    thread::scope(|scope| {
        for sender in vec![sender; cores] {
            scope.spawn(move || {
                let numbers = std::iter::repeat_with(|| started.fetch_add(1, Ordering::Relaxed));
                let mut numbers = numbers.take_while(|number| *number < count);
                numbers.try_for_each(|number| sender.send((number, run(number))).ok());
            });
        }
        let (mut waiting, mut next) = (BTreeMap::new(), 0);
        for (number, trial) in finished {
            waiting.insert(number, trial);
            while let Some(trial) = waiting.remove(&next) {
                take(trial);
                next += 1;
            }
        }
    });
}
