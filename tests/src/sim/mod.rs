//! A seeded, simulated network for the real planner and diagnosis to run against.
//!
//! ```text
//! seed -> cluster + faults -> world -> agents -> fleet -> check -> report -> judge -> figures
//! ```

mod agent;
mod cluster;
mod decidable;
mod faults;
mod figures;
mod fleet;
mod inventory;
mod judge;
mod probes;
pub mod stand_ins;
mod world;

use std::sync::Arc;

pub use agent::Agents;
pub use cluster::Cluster;
pub use faults::{Fault, Place, What};
pub use figures::Figures;
pub use fleet::SimFleet;
pub use judge::Judgement;
use netcheck_coordinator::measure::{self, Attendance};
use netcheck_coordinator::report::Report;
pub use world::World;

/// One check of one simulated cluster.
pub struct Trial {
    pub seed: u64,
    pub world: Arc<World>,
    pub report: Report,
    pub judgement: Judgement,
}

impl Trial {
    /// Draws a cluster and its faults from `seed`, checks it on a clock that jumps, and judges the report.
    pub fn run(seed: u64) -> Self {
        Self::of(World::draw(seed), seed)
    }

    /// The same for a given cluster and faults.
    pub fn of(world: World, seed: u64) -> Self {
        let world = Arc::new(world);
        let fleet = SimFleet::new(Agents::new(world.clone(), seed));
        let job = world.cluster.job();
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .start_paused(true)
            .build()
            .expect("a runtime without IO needs nothing from the system");
        let record = runtime.block_on(async {
            measure::check(&fleet, &job, tokio::time::Instant::now(), &Attendance::default()).await
        });
        let report = Report::new(record);
        let judgement = Judgement::new(&world, &report);
        Self { seed, world, report, judgement }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_the_simulation_meets_the_targets() {
        let mut figures = Figures::default();
        (0..150).for_each(|seed| figures.add(&Trial::run(seed)));
        assert!(figures.meet_targets(), "{figures}");
    }
}
