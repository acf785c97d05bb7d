//! Slurm hostlists such as `r1u[03-09]n[1-2]`: expanding them and folding names back.

mod expand;
mod fold;
mod order;
#[cfg(test)]
mod tests;

pub use expand::{HostlistError, expand};
pub use fold::fold;
pub use order::natural_order;

/// The most names one hostlist may stand for: four times Slurm's limit for one range.
pub const MAX_HOSTS: usize = 262_144;

/// The longest name, in bytes (RFC 1035, section 2.3.4).
pub const MAX_NAME_BYTES: usize = 255;

/// Consecutive numbers, zero-padded to `width`.
#[derive(Clone, Copy)]
struct Range {
    low: u64,
    high: u64,
    width: usize,
}

impl Range {
    /// How many digits `value` is written with in this range.
    fn digits(&self, value: u64) -> usize {
        self.width.max(value.checked_ilog10().map_or(1, |log| log as usize + 1))
    }
}
