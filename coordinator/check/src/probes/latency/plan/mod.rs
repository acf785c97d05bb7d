//! Decides which batches to send: few for healthy pairs, many for suspects.

mod confirm;
mod host_delay;
mod loss_rate;
mod path_mtu;
mod reach;
mod round;
pub mod sweep;

pub use round::{rechecks, retests};
