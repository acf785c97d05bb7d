//! The version of the JSON that every command writes.

/// Raised only for a change that old readers would misread; new keys need none.
pub const SCHEMA: u32 = 1;
