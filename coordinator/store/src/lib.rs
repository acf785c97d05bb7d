//! What netcheck keeps on disk: reports of every release, the hooks' records,
//! silences and identities.

pub mod files;
pub mod history;
mod migrate;
pub mod pki;
pub mod saved;
pub mod silences;
#[cfg(test)]
mod tests;
