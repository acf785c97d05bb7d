//! Measures netcheck on the lab. See `docs/figures.md`.

mod bandwidth;
mod footprint;
mod page;
mod recorder;
mod scale;
mod soak;
mod speed;

use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};

/// Measure netcheck against its targets; run it on an otherwise idle machine
#[derive(Parser)]
struct Options {
    /// The parts to run [default: all]
    parts: Vec<Part>,
    /// The cluster sizes to compare at
    #[arg(long, value_delimiter = ',', default_value = "16,64,128")]
    sizes: Vec<usize>,
    /// Be the stand-in agents of this many nodes
    #[arg(long, hide = true)]
    stand_in: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    /// A healthy check, against fping through clush and bare
    Compare,
    /// A dead node, an unplugged one, a starved one and one without an agent
    Faults,
    /// The bandwidth probe, against iperf3
    Bandwidth,
    /// The prolog
    Prolog,
    /// The agent's memory and wake-ups
    Agent,
    /// 248 real agents
    AllPairs,
    /// 1,000 and 10,000 stand-in agents
    Scale,
    /// The HTML page of 1,000 and 10,000 simulated nodes
    Page,
    /// An agent in the mesh, and a query on a million runs
    Recorder,
    /// Half an hour of `watch`
    Watch,
}

fn main() {
    let options = Options::parse();
    if let Some(nodes) = options.stand_in {
        return scale::stand_in(nodes);
    }
    for part in if options.parts.is_empty() { Part::value_variants() } else { &options.parts } {
        match part {
            Part::Compare => options.sizes.iter().for_each(|nodes| speed::compare(*nodes)),
            Part::Faults => speed::faults(),
            Part::Bandwidth => bandwidth::compare(),
            Part::Prolog => speed::prolog(),
            Part::Agent => footprint::agent(),
            Part::AllPairs => scale::all_pairs(),
            Part::Page => page::growth(),
            Part::Recorder => {
                recorder::mesh();
                recorder::query();
            }
            Part::Watch => soak::watch(),
            Part::Scale => scale::stand_ins(),
        }
    }
}

/// One line of results. A miss is reported, and does not stop the rest.
fn row(what: &str, measured: &str, target: &str, is_met: bool) {
    println!("{:<6} {what}: {measured} (target: {target})", if is_met { "met" } else { "MISSED" });
}

fn timed<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let started = Instant::now();
    let result = work();
    (started.elapsed(), result)
}

fn median_seconds(mut times: Vec<Duration>) -> f64 {
    times.sort_unstable();
    times[times.len() / 2].as_secs_f64()
}
