//! Measures the diagnosis on simulated clusters. See `docs/figures.md`.

use std::process::ExitCode;

use clap::Parser;
use netcheck_tests::sim::{Figures, Trial};

/// Check seeded, simulated clusters and compare each report with the truth
///
/// Exits 1 if a target is missed.
#[derive(Parser)]
struct Options {
    /// How many clusters to check
    #[arg(long, default_value_t = 2000)]
    count: u64,
    /// The seed of the first; the others follow it
    #[arg(long, default_value_t = 2_000_000, value_name = "SEED")]
    first: u64,
    /// Show one cluster, its faults and its report
    #[arg(long, value_name = "SEED", conflicts_with_all = ["count", "first"])]
    show: Option<u64>,
    /// Describe each cluster whose report is wrong
    #[arg(long)]
    misses: bool,
}

fn main() -> ExitCode {
    let options = Options::parse();
    if let Some(seed) = options.show {
        let trial = Trial::run(seed);
        println!("{:#}\n{:?}", serde_json::json!(trial.report), trial.world.cluster);
        describe(&trial);
        return ExitCode::from(u8::from(trial.judgement.is_failure()));
    }
    let mut figures = Figures::default();
    for trial in (0..options.count).map(|number| Trial::run(options.first.wrapping_add(number))) {
        figures.add(&trial);
        if options.misses && trial.judgement.is_failure() {
            describe(&trial);
        }
    }
    println!("{figures}");
    ExitCode::from(u8::from(!figures.meet_targets()))
}

fn describe(Trial { seed, world, report, judgement }: &Trial) {
    println!("seed {seed}: {}; {} ms", world.cluster, report.elapsed_ms);
    for fault in &world.faults {
        let outcome = if judgement.missed.contains(fault) { "missed" } else { "found" };
        println!("  {outcome} {:?} at {:?}, network {:?}", fault.what, fault.place, fault.net);
    }
    judgement.extra.iter().for_each(|finding| println!("  extra {finding}"));
    judgement.undecidable.iter().for_each(|rule| println!("  undecidable: {rule}"));
    if !judgement.wrongly_drained.is_empty() {
        println!("  wrongly drained {}", judgement.wrongly_drained.join(","));
    }
}
