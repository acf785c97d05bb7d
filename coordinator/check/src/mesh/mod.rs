//! The standing mesh. A check's run stays open, and its agents follow a few paths until the next.

mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, SystemTime};

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use netcheck_core::infer::blame::{Blame, Observation, Span};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::infer::localise::localise;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, NetId, Record, pair_key};
use netcheck_proto::calls::{EndRun, Follow, MeshPath, PathChange};
use tokio::time::{Instant, timeout_at};

use crate::fleet::{CallError, Link};
use crate::session::{Agents, Neighbours, Session, millis};

/// A quiet agent answers this often, with nothing.
const HOLD: Duration = Duration::from_secs(100);
/// Agents do not probe in step, so the others' reports of one change come within this time.
const GATHERING: Duration = Duration::from_millis(300);
/// Clear of the ids of a check's own batches.
const FIRST_ID: u32 = 3 << 30;

type Reply = (HostId, Result<Vec<PathChange>, CallError>);

pub struct Mesh<'a> {
    agents: Agents<'a>,
    neighbours: Neighbours,
    paths: BTreeMap<HostId, Vec<plan::Path>>,
    /// The paths that worked in the check and have failed since, by host and index.
    cut: BTreeSet<(HostId, usize)>,
    calls: FuturesUnordered<LocalBoxFuture<'a, Reply>>,
    calls_made: BTreeMap<HostId, u32>,
}

impl<'a> Mesh<'a> {
    /// Takes over the agents of a finished check.
    pub(crate) fn after(session: Session<'a>) -> (Record, Self) {
        let (record, agents, neighbours) = session.finish();
        (
            record,
            Self {
                agents,
                neighbours,
                paths: BTreeMap::new(),
                cut: BTreeSet::new(),
                calls: FuturesUnordered::new(),
                calls_made: BTreeMap::new(),
            },
        )
    }

    pub fn start(&mut self, record: &Record) {
        self.paths = plan::paths(&Evidence::new(record), &self.neighbours);
        self.paths.keys().copied().collect::<Vec<_>>().into_iter().for_each(|host| self.call(host));
    }

    fn call(&mut self, host: HostId) {
        let Some(link) = self.agents.links[host].clone() else { return };
        let made = self.calls_made.entry(host).or_default();
        *made += 1;
        let path = |(path, place): (&plan::Path, u32)| {
            let mut probe = path.probe.clone();
            match &mut probe {
                MeshPath::Udp(it) => it.id = FIRST_ID + place,
                // An RDMA batch's counts are never reset, and both its ends know it by its id alone.
                MeshPath::Rdma(it) => {
                    it.id =
                        FIRST_ID + ((*made % 64) << 24) + ((host.0 as u32 % (1 << 17)) << 7) + place
                }
            }
            (probe, path.works)
        };
        let call = Follow {
            paths: self.paths[&host].iter().zip(0..).map(path).collect(),
            hold_ms: millis(HOLD),
        };
        self.calls.push(async move { (host, link.call(&call).await) }.boxed_local());
    }

    /// Waits for paths to change, and says when they did. `None` if all stayed as they were.
    pub async fn change(&mut self, mut until: Instant) -> Option<SystemTime> {
        let mut began: Option<SystemTime> = None;
        while let Ok(reply) = timeout_at(until, self.calls.next()).await {
            let Some((host, reply)) = reply else {
                tokio::time::sleep_until(until).await;
                break;
            };
            // An agent that has stopped answers no probe, and that is no cut.
            let Ok(changes) = reply else {
                self.paths.remove(&host);
                continue;
            };
            for change in changes {
                let place = usize::from(change.path);
                let Some(path) = self.paths.get_mut(&host).and_then(|own| own.get_mut(place))
                else {
                    continue;
                };
                path.works = change.works;
                if change.works {
                    self.cut.remove(&(host, place));
                } else {
                    self.cut.insert((host, place));
                }
                if began.is_none() {
                    until = Instant::now() + GATHERING;
                    began = Some(
                        SystemTime::now() - Duration::from_millis(change.ago_ms.min(5000).into()),
                    );
                }
            }
            self.call(host);
        }
        began
    }

    /// The parts that explain the paths that are cut now.
    pub fn cuts(&self, evidence: &Evidence) -> Vec<Blame> {
        let mut pairs = BTreeMap::<(bool, NetId), BTreeMap<(HostId, HostId), bool>>::new();
        for (host, own) in self.paths.iter().filter(|_| !self.cut.is_empty()) {
            for (place, path) in
                own.iter().enumerate().filter(|(_, it)| self.paths.contains_key(&it.peer))
            {
                let is_cut = self.cut.contains(&(*host, place));
                if is_cut || path.works {
                    *pairs
                        .entry((matches!(path.probe, MeshPath::Rdma(_)), path.net))
                        .or_default()
                        .entry(pair_key(*host, path.peer))
                        .or_default() |= is_cut;
                }
            }
        }
        let mut blames = Vec::<Blame>::new();
        for ((is_rdma, net), pairs) in pairs {
            let fabric = evidence.fabric(net);
            let observations: Vec<_> = pairs
                .into_iter()
                .map(|(ends, is_cut)| Observation::of(ends, is_cut, Span::default()))
                .collect();
            let symptom = if is_rdma { Symptom::RdmaSilence } else { Symptom::NoEcho };
            for blame in localise(fabric, Symptom::NoEcho, &observations) {
                if !blames
                    .iter()
                    .any(|it| it.part == blame.part && fabric.on_same_cables.contains(&it.net))
                {
                    blames.push(Blame { symptom, ..blame });
                }
            }
        }
        blames
    }

    /// Ends the agents' runs, as the connections stay.
    pub async fn close(mut self) {
        self.calls.clear();
        self.agents.end = Instant::now() + GATHERING;
        let closings: Vec<_> = self.agents.links.keys().map(|host| (host, EndRun)).collect();
        self.agents.tell(&closings).await;
    }
}
