//! Sends numbered broadcasts, each beside a unicast control, and has one peer count both.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::time::Duration;

use netcheck_core::model::{Burst, HostId, NetId, RampStep};
use netcheck_proto::calls::{Broadcast, CountArrivals};
use netcheck_proto::limits::RAMP_STEP;

use super::Broadcaster;
use crate::session::Need;

/// The numbered frames and controls that one host counted.
pub(super) struct Counted {
    pub sent: u16,
    elapsed_us: u32,
    frames: HashSet<u16>,
    pub controls: HashSet<u16>,
}

impl Broadcaster<'_, '_> {
    pub(super) async fn numbered(
        &mut self,
        what: &str,
        path: (NetId, HostId, HostId),
        count: u16,
        rate: Option<u32>,
        wait: Duration,
    ) -> Option<Counted> {
        if self.session.neighbours.direct(&self.session.record, path).is_none() {
            self.session.book_paths(&[(path, Need::Must)]).await;
        }
        let sent = self.send(what, path, count, rate).await?;
        self.count(what, path.2, sent, wait).await
    }

    /// Returns the id that the frames are counted under, how many were sent, and in what time.
    pub(super) async fn send(
        &mut self,
        what: &str,
        (net, from, to): (NetId, HostId, HostId),
        count: u16,
        per_second: Option<u32>,
    ) -> Option<(u32, u16, u32)> {
        let (network, id) = (&self.session.record.networks[net], self.session.batches.ids(2));
        let control = SocketAddr::new(
            network.end(to)?.address.addr(),
            self.session.record.hosts[to].agent.as_ref()?.greeting.probe_port,
        );
        let call = Broadcast {
            id,
            source: network.end(from)?.source(),
            control,
            control_mac: self.session.neighbours.direct(&self.session.record, (net, from, to)),
            count,
            per_second,
        };
        let done = self.session.ask_one(what, from, call, RAMP_STEP).await?;
        Some((id, done.sent.min(count), done.elapsed_us))
    }

    pub(super) async fn count(
        &mut self,
        what: &str,
        counter: HostId,
        (id, sent, elapsed_us): (u32, u16, u32),
        wait: Duration,
    ) -> Option<Counted> {
        let mut counted = None;
        for pause in [Duration::ZERO, wait] {
            if !pause.is_zero() {
                tokio::time::sleep(pause.min(self.session.agents.time_left())).await;
            }
            let tally = self
                .session
                .ask_one(what, counter, CountArrivals { ids: vec![id, id + 1] }, Duration::ZERO)
                .await?;
            let numbers = |id| {
                tally
                    .batches
                    .iter()
                    .filter(|batch| batch.id == id)
                    .flat_map(|batch| &batch.numbers)
                    .copied()
                    .filter(|number| *number < sent)
                    .collect()
            };
            let now = counted.insert(Counted {
                sent,
                elapsed_us,
                frames: numbers(id),
                controls: numbers(id + 1),
            });
            if now.frames.len() == usize::from(sent) {
                break;
            }
        }
        counted
    }
}

impl Counted {
    pub(super) fn burst(&self, net: NetId, from: HostId, to: HostId) -> Burst {
        let lost: Vec<_> = (0..self.sent).filter(|frame| !self.frames.contains(frame)).collect();
        let missed: Vec<_> = lost
            .iter()
            .filter(|frame| self.controls.contains(frame))
            .map(|frame| usize::from(*frame))
            .collect();
        Burst {
            net,
            from,
            targets: vec![to; self.sent.into()],
            // A limit may also hold up the ARP request that the controls wait for. Such a burst did not pass.
            void: missed.is_empty() && !lost.is_empty(),
            missed,
            controls_missed: self.frames.difference(&self.controls).count(),
            none_arrived: self.frames.is_empty(),
            ..Default::default()
        }
    }

    pub(super) fn step(&self, per_second: u32) -> RampStep {
        RampStep {
            per_second,
            sent: self.sent.into(),
            elapsed_us: self.elapsed_us,
            received: self.frames.len() as u32,
            controls_received: self.controls.len() as u32,
            first_lost: (0..self.sent)
                .find(|frame| !self.frames.contains(frame) && self.controls.contains(frame))
                .map(u32::from),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_burst_that_lost_its_controls_too_is_neither_cut_nor_whole() {
        let read = |frames, controls| {
            let (frames, controls) = ((0..frames).collect(), (0..controls).collect());
            let burst = Counted { sent: 11, elapsed_us: 0, frames, controls }.burst(
                NetId(0),
                HostId(0),
                HostId(1),
            );
            (burst.missed.len(), burst.void)
        };
        assert_eq!([read(11, 11), read(11, 0), read(4, 11)], [(0, false), (0, false), (7, false)]);
        assert_eq!([read(4, 0), read(0, 0)], [(0, true); 2]);
    }
}
