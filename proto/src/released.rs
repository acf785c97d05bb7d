//! Names that earlier releases made public. They stay for the code that was written against them.

pub mod calls {
    use crate::calls::{EndRun, Ping, PingResult, PingTarget};

    #[deprecated = "now `Ping`"]
    pub type Knock = Ping;
    #[deprecated = "now `PingTarget`"]
    pub type Door = PingTarget;
    #[deprecated = "now `PingResult`"]
    pub type Knocked = PingResult;
    #[deprecated = "now `EndRun`"]
    pub type End = EndRun;
    #[deprecated = "now `EndRun`"]
    #[allow(non_upper_case_globals)]
    pub const End: EndRun = EndRun;
}

pub mod limits {
    #[deprecated = "now `PINGS_PER_CALL`"]
    pub const KNOCKS_PER_CALL: usize = crate::limits::PINGS_PER_CALL;
}
