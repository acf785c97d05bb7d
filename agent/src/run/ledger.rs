//! The record of a run's probes and their echoes. It reads no clock and no socket.

use std::collections::HashMap;
use std::time::Duration;

use netcheck_proto::calls::{Delay, Echoes, Halt};

use crate::packet::Header;

#[derive(Default)]
pub struct Ledger {
    batches: HashMap<u32, Record>,
    probes: usize,
}

#[derive(Default)]
struct Record {
    probes: Vec<(u64, Option<Echo>)>,
    answered: usize,
    /// The longest time from a send to its echo's arrival, dwell included.
    slowest_us: u32,
    halt: Option<Halt>,
    resolved: bool,
    arrived_on: u32,
    crowded: bool,
}

#[derive(Clone, Copy)]
struct Echo {
    rtt_us: u32,
    dwell_us: u32,
    pickup_us: u32,
}

impl Ledger {
    /// The probes on record, sent or yet to be.
    pub fn probes(&self) -> usize {
        self.probes
    }

    pub fn open(&mut self, id: u32, count: u16, halt: Option<Halt>) {
        // An empty batch still costs a record.
        let known = self.batches.get(&id).map_or(0, |it| it.probes.capacity().max(4));
        self.probes = (self.probes + usize::from(count.max(4))).saturating_sub(known);
        self.batches.insert(
            id,
            Record { probes: Vec::with_capacity(count.into()), halt, ..Default::default() },
        );
    }

    pub fn sent(&mut self, id: u32, at_ns: u64, resolved: bool) {
        if let Some(record) = self.batches.get_mut(&id) {
            record.probes.push((at_ns, None));
            record.resolved |= resolved;
        }
    }

    pub fn halt(&mut self, id: u32, why: Halt) {
        if let Some(record) = self.batches.get_mut(&id) {
            record.halt = Some(why);
        }
    }

    /// Records an echo that the kernel received at `received_ns` and the agent read at `read_ns`.
    pub fn echoed(&mut self, echo: &Header, received_ns: u64, read_ns: u64) {
        let Some(record) = self.batches.get_mut(&echo.id) else { return };
        let Some((sent_ns, slot @ None)) = record.probes.get_mut(usize::from(echo.number)) else {
            return;
        };
        let between = |early: u64, late: u64| {
            (late.saturating_sub(early) / 1000).try_into().unwrap_or(u32::MAX)
        };
        let whole_us: u32 = between(*sent_ns, received_ns);
        let dwell_us = echo.dwell_us.min(whole_us);
        *slot = Some(Echo {
            rtt_us: whole_us - dwell_us,
            dwell_us,
            pickup_us: between(received_ns, read_ns),
        });
        record.answered += 1;
        record.slowest_us = record.slowest_us.max(whole_us);
        record.resolved = true;
        record.arrived_on = echo.arrived_on;
        record.crowded |= echo.crowded;
    }

    pub fn is_halted(&self, id: u32) -> bool {
        self.batches.get(&id).is_none_or(|record| record.halt.is_some())
    }

    pub fn is_answered(&self, id: u32, number: u16) -> bool {
        let probe = self.batches.get(&id).and_then(|record| record.probes.get(usize::from(number)));
        probe.is_some_and(|(_, echo)| echo.is_some())
    }

    /// `None` if no echo is missing; otherwise the slowest echo so far, if there has been one.
    pub fn outstanding(&self, id: u32) -> Option<Option<Duration>> {
        let record =
            self.batches.get(&id).filter(|record| record.answered < record.probes.len())?;
        Some((record.answered > 0).then(|| Duration::from_micros(record.slowest_us.into())))
    }

    pub fn echoes(&self, id: u32) -> Option<Echoes> {
        let record = self.batches.get(&id)?;
        let delay = |part: fn(Echo) -> u32| {
            let mut all: Vec<u32> =
                record.probes.iter().filter_map(|(_, echo)| echo.map(part)).collect();
            all.sort_unstable();
            all.last().map_or(Delay::default(), |max| Delay {
                median_us: all[(all.len() - 1) / 2],
                max_us: *max,
            })
        };
        Some(Echoes {
            id,
            rtt_us: record.probes.iter().map(|(_, echo)| echo.map(|echo| echo.rtt_us)).collect(),
            halt: record.halt,
            resolved: record.resolved,
            dwell: delay(|echo| echo.dwell_us),
            pickup: delay(|echo| echo.pickup_us),
            arrived_on: record.arrived_on,
            crowded: record.crowded,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::packet::Kind;

    fn with_two_sent() -> Ledger {
        let mut ledger = Ledger::default();
        ledger.open(1, 2, None);
        ledger.sent(1, 1_000_000, true);
        ledger.sent(1, 2_000_000, true);
        ledger
    }

    #[test]
    fn time_in_either_host_is_not_part_of_the_round_trip() {
        let mut ledger = with_two_sent();
        let echo = Header { dwell_us: 97_000, ..Header::new(Kind::Echo, 0, 1, 0) };
        ledger.echoed(&echo, 98_300_000, 148_300_000);
        let echoes = ledger.echoes(1).unwrap();
        assert_eq!(echoes.rtt_us, [Some(300), None]);
        assert_eq!((echoes.dwell.max_us, echoes.pickup.max_us), (97_000, 50_000));
    }

    #[test]
    fn repeated_and_invented_echoes_do_not_hide_a_loss() {
        let mut ledger = with_two_sent();
        for (id, number) in [(1, 0), (1, 0), (1, 2), (9, 1)] {
            ledger.echoed(&Header::new(Kind::Echo, 0, id, number), 3_000_000, 3_000_000);
        }
        assert_eq!(ledger.outstanding(1), Some(Some(Duration::from_millis(2))));
        ledger.echoed(&Header::new(Kind::Echo, 0, 1, 1), 3_000_000, 3_000_000);
        assert_eq!(ledger.outstanding(1), None);
    }
}
