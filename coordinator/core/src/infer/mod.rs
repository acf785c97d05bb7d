//! From symptoms to causes. Nothing here does IO.
//!
//! `pair` and `evidence` arrange a record by network, `localise` finds the parts that explain a
//! symptom, `causes` has the one order in which causes explain each other, and `merge` joins the
//! causes that are the same fault.

pub mod blame;
pub mod cause;
pub mod causes;
pub mod evidence;
pub mod localise;
pub mod merge;
pub mod observed;
mod overflow;
pub mod pair;
pub mod part;
pub mod symptom;
pub mod witnesses;
