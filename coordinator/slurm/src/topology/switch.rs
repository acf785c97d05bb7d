//! A switch as written in a topology file, and with everything below it.

/// One `SwitchName` or `BlockName` line.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Switch {
    pub name: String,
    pub nodes: Vec<String>,
    pub children: Vec<String>,
}

/// A switch and everything below it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Span {
    pub name: String,
    /// 0 for a leaf, otherwise one more than its highest child.
    pub level: u32,
    /// Without repeats.
    pub nodes: Vec<String>,
}
