//! What the datagrams and writes showed about each pair of a rail.

use std::collections::BTreeMap;

use netcheck_core::infer::blame::{Observation, Span};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::Count;
use netcheck_core::model::thresholds::{BACKGROUND_LOSS, HEAVIEST_PAIR};
use netcheck_core::model::{HostId, NetId, RdmaBatch, RdmaPurpose, RdmaWrite, Record, pair_key};
use netcheck_proto::calls::Written;

#[derive(Default)]
pub struct Pair<'a> {
    /// In order, including batches that were never sent.
    pub batches: Vec<&'a RdmaBatch>,
    pub writes: Vec<&'a RdmaWrite>,
}

/// By lower and higher host.
pub type Pairs<'a> = BTreeMap<(HostId, HostId), Pair<'a>>;

pub fn pairs(record: &Record, net: NetId) -> Pairs<'_> {
    let mut pairs = Pairs::new();
    for batch in record.rdma.batches.iter().filter(|it| it.net == net) {
        pairs.entry(pair_key(batch.from, batch.to)).or_default().batches.push(batch);
    }
    for write in record.rdma.writes.iter().filter(|it| it.net == net) {
        pairs.entry(pair_key(write.from, write.to)).or_default().writes.push(write);
    }
    pairs
}

impl Pair<'_> {
    pub fn has_echo(&self) -> bool {
        self.batches.iter().any(|batch| batch.echoed > 0)
    }

    /// Whether a failed write says something new: the pair has an echo, or was sent no datagram.
    pub fn may_write(&self) -> bool {
        self.has_echo() || self.batches.is_empty()
    }

    pub fn rtt_us(&self) -> Option<u32> {
        self.batches.iter().filter_map(|batch| batch.rtt_us).min()
    }

    pub fn tests(&self, purpose: RdmaPurpose) -> impl Iterator<Item = &RdmaBatch> + Clone {
        self.batches.iter().copied().filter(move |batch| batch.purpose == purpose)
    }

    /// Some datagram of `from` reached the other end.
    pub fn arrives_from(&self, from: HostId) -> bool {
        self.batches.iter().any(|batch| batch.from == from && batch.arrived > 0)
    }

    /// What the deep tests lost of the datagrams and echoes that `from` sent.
    pub fn loss_from(&self, from: HostId) -> Count {
        let count = |it: &RdmaBatch| match it.from == from {
            true => Count::new(it.sent.into(), it.sent.saturating_sub(it.arrived).into()),
            false => Count::new(it.arrived.into(), it.arrived.saturating_sub(it.echoed).into()),
        };
        self.tests(RdmaPurpose::Deep).map(count).sum()
    }

    pub fn failed_writes(&self) -> impl Iterator<Item = &RdmaWrite> + Clone {
        self.writes
            .iter()
            .copied()
            .filter(|it| matches!(it.outcome, Written::Lost | Written::Corrupt))
    }

    /// The pair has a round trip, or was silent again in a retest.
    fn is_reach_decided(&self) -> bool {
        self.has_echo() || self.tests(RdmaPurpose::Reach).any(|it| it.sent > 0)
    }

    pub fn is_decided(&self) -> bool {
        self.is_reach_decided()
            || self.batches.is_empty() && self.writes.iter().any(|it| it.outcome != Written::Void)
    }

    /// The pair's observation of a symptom; `None` where the evidence does not decide.
    pub fn observe(&self, ends: (HostId, HostId), symptom: Symptom) -> Option<Observation> {
        let sent = |purpose| self.tests(purpose).filter(|it| it.sent > 0);
        match symptom {
            Symptom::RdmaSilence => self.is_reach_decided().then(|| {
                Observation::of(
                    ends,
                    !self.has_echo(),
                    Span::of(sent(RdmaPurpose::Reach).map(|it| it.at_ms)),
                )
            }),
            _ if !self.may_write() => None,
            // Only deep tests count: the first look chose the suspects, so it is
            // biased against them.
            Symptom::RdmaLoss => {
                let count: Count = sent(RdmaPurpose::Deep)
                    .map(|it| Count::new(it.sent.into(), it.sent.saturating_sub(it.echoed).into()))
                    .sum();
                let seen = Span::of(
                    sent(RdmaPurpose::Deep).filter(|it| it.echoed < it.sent).map(|it| it.at_ms),
                );
                let count = count.in_bursts_of((count.lost / HEAVIEST_PAIR.1).max(1.0));
                (count.sent > 0.0).then_some(Observation {
                    from: ends.0,
                    to: ends.1,
                    count,
                    chance: BACKGROUND_LOSS,
                    seen,
                })
            }
            _ => {
                let seen = Span::of(self.failed_writes().map(|it| it.at_ms));
                let has_passed = self.writes.iter().any(|it| it.outcome == Written::Intact);
                (has_passed || seen.length_ms() > 0)
                    .then(|| Observation::of(ends, !has_passed, seen))
            }
        }
    }
}
