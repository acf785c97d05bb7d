//! The standing mesh. One check's run stays open, and its agents follow a few paths, also during later checks.

mod pairs;
mod plan;

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use futures_util::stream::FuturesUnordered;
use futures_util::{FutureExt, StreamExt};
use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, Record, pair_key};
use netcheck_proto::calls::{EndRun, Follow, MeshPath, PathChange};
pub use pairs::Cut;
use pairs::Pairs;
use tokio::time::{Instant, timeout};

use crate::fleet::{CallError, Link};
use crate::session::{Agents, Neighbours, Session, millis};

/// A quiet agent answers this often, with nothing.
const HOLD: Duration = Duration::from_secs(100);
/// Agents do not probe in step, so the others' reports of one change come within this time.
const GATHERING: Duration = Duration::from_millis(300);
/// Its agents' view of their hosts, and the ids of their RDMA batches, are good for this long.
const LIFE: Duration = Duration::from_secs(3600);
/// Clear of the ids of a check's own batches.
const FIRST_ID: u32 = 3 << 30;

/// Who was asked when, and the answer.
type Reply = (HostId, Instant, Result<Vec<PathChange>, CallError>);

pub struct Mesh {
    agents: Agents,
    token: u64,
    neighbours: Neighbours,
    /// Each host's name, and its agent's instance.
    members: Vec<(String, Option<u64>)>,
    planned: Instant,
    paths: BTreeMap<HostId, Vec<plan::Path>>,
    pairs: Pairs,
    calls: FuturesUnordered<LocalBoxFuture<'static, Reply>>,
    calls_made: BTreeMap<HostId, u32>,
}

impl Mesh {
    /// Takes over the agents of a finished check.
    pub(crate) fn after(session: Session) -> (Record, Self) {
        let token = session.begin.token;
        let (record, agents, neighbours) = session.finish();
        let members = record
            .hosts
            .iter()
            .map(|it| (it.name.clone(), it.agent.as_ref().map(|agent| agent.greeting.instance)))
            .collect();
        let (paths, pairs, calls, calls_made) = Default::default();
        (
            record,
            Self {
                agents,
                token,
                neighbours,
                members,
                planned: Instant::now(),
                paths,
                pairs,
                calls,
                calls_made,
            },
        )
    }

    /// Returns the mesh that stands from now on. The old one stays if it would do the same, as a
    /// new one is blind to a cut that has just begun.
    pub async fn succeed(mut self, old: Option<Self>, record: &Record) -> Self {
        self.paths = plan::paths(&Evidence::new(record), &self.neighbours);
        for (host, own) in &self.paths {
            own.iter()
                .for_each(|it| self.pairs.add(it.plane(), pair_key(*host, it.peer), it.works));
        }
        if let Some(mut old) = old.filter(|old| old.is_as_good_as(&self)) {
            self.close().await;
            old.pairs.settle();
            return old;
        }
        self.agents.links.keys().for_each(|host| self.call(host));
        self
    }

    fn is_as_good_as(&self, new: &Self) -> bool {
        fn targets(mesh: &Mesh) -> impl Iterator<Item = &netcheck_proto::calls::Batch> {
            mesh.paths.values().flatten().filter_map(|it| match &it.probe {
                MeshPath::Udp(batch) => Some(batch),
                MeshPath::Rdma(_) => None,
            })
        }
        self.planned.elapsed() < LIFE
            && self.members == new.members
            && self.pairs.agree_with(&new.pairs)
            && targets(self).eq(targets(new))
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
        let paths = self.paths.get(&host).into_iter().flatten().zip(0..).map(path).collect();
        let call = Follow { token: self.token, paths, hold_ms: millis(HOLD) };
        self.calls
            .push(async move { (host, Instant::now(), link.call(&call).await) }.boxed_local());
    }

    /// Waits for a pair to change, and says when it did. It may be cancelled at any time.
    pub async fn change(&mut self) -> Instant {
        while let Some((host, asked, reply)) = self.calls.next().await {
            let Ok(changes) = reply else {
                self.pairs.stopped.insert(host);
                continue;
            };
            self.pairs.last_heard.insert(host, Instant::now());
            let mut news = None;
            for change in changes {
                let Some(path) =
                    self.paths.get_mut(&host).and_then(|own| own.get_mut(usize::from(change.path)))
                else {
                    continue;
                };
                path.works = change.works;
                let at =
                    (asked + Duration::from_millis(change.after_ms.into())).min(Instant::now());
                if self.pairs.report(path.plane(), pair_key(host, path.peer), change.works, at) {
                    news = news.or(Some(at));
                }
            }
            self.call(host);
            if let Some(at) = news {
                return at;
            }
        }
        std::future::pending().await
    }

    /// Takes the other agents' reports of a change, and returns the cuts that stand then.
    pub async fn gather(&mut self, record: &Record) -> Vec<Cut> {
        let _ = timeout(GATHERING, async {
            loop {
                self.change().await;
            }
        })
        .await;
        self.pairs.cuts(&Evidence::new(record))
    }

    /// When a change that was reported for `at` took effect. The report may be a late one of a cut,
    /// which comes only as that cut ends.
    pub fn date(&self, at: Instant) -> Instant {
        self.pairs.first_recovery(at).unwrap_or(at)
    }

    pub fn is_mended(&self, cut: &Cut) -> bool {
        self.pairs.is_mended(cut)
    }

    /// Ends the runs of a mesh that is not needed, as the connections stay.
    pub async fn close(mut self) {
        self.agents.end =
            Instant::now() + GATHERING.max(Duration::from_micros(200) * self.members.len() as u32);
        let closings: Vec<_> = self.agents.links.keys().map(|host| (host, EndRun)).collect();
        self.agents.tell(&closings).await;
    }
}
