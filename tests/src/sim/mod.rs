//! A seeded, simulated network for the real planner and diagnosis to run against.
//!
//! ```text
//! seed -> cluster + faults -> world -> traffic -> agents -> fleet
//!      -> check -> report -> judge -> figures
//! ```

mod addresses;
mod agent;
mod batches;
mod cluster;
mod decidable;
mod draw;
mod faults;
mod figures;
mod fleet;
mod hardware;
mod inventory;
mod job;
mod judge;
mod probes;
#[cfg(test)]
mod properties;
mod rdma;
#[cfg(test)]
mod scenarios;
mod search;
mod site;
pub mod stand_ins;
mod timing;
mod traffic;
mod trial;
mod truth;
mod visibility;
mod world;

pub use agent::Agents;
pub use cluster::Cluster;
pub use draw::Sizes;
pub use faults::{Fault, Harm, Place, What};
pub use figures::Figures;
pub use fleet::SimFleet;
pub use judge::Judgement;
pub use timing::Timing;
pub use trial::Trial;
pub use world::World;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_slice_of_the_simulation_fits_the_targets() {
        let mut figures = Figures::default();
        (0..150).for_each(|seed| figures.add(&Trial::run(seed, Sizes::All)));
        assert!(figures.fit_targets(), "{figures}");
    }
}
