//! The one localiser: the cheapest set of faulty parts that makes the observations likely.
//!
//! `parts` lists what could be at fault, `score` weighs a set of them, and `search` finds the best
//! set and, for each of its parts, the best sets without it. `cables` does so for all networks.

mod cables;
mod index;
mod parts;
mod score;
mod search;
#[cfg(test)]
mod tests;

pub use cables::localise_all;
pub use search::localise;
