//! Single clusters that show how a check is conducted. Their times are simulated, and so exact.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use netcheck_check::fleet::{CallError, Fleet, Link};
use netcheck_check::{Options, check};
use netcheck_core::model::{HostId, Kind, Resolution};
use netcheck_proto::calls::{Call, CountArrivals, Refusal};
use netcheck_proto::identity::Holder;
use netcheck_report::Report;
use tokio::time::Instant;

use super::fleet::SimLink;
use super::site::Arp;
use super::{Agents, Cluster, Fault, Place, SimFleet, Sizes, Trial, What, World};

fn world(cluster: Cluster, faults: &[(What, usize)]) -> World {
    let fault = |&(what, host): &(What, usize)| Fault { what, place: Place::Host(host), net: None };
    World { cluster, faults: faults.iter().map(fault).collect() }
}

fn checked(cluster: Cluster, faults: &[(What, usize)]) -> Report {
    Trial::of(world(cluster, faults), 0).report
}

fn kinds(report: &Report) -> Vec<Kind> {
    report.findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_dead_host_is_waited_for_little_longer_than_the_second_that_confirms_it() {
    let report = checked(Cluster::plain(64, 2), &[(What::NodeDown, 5)]);
    assert_eq!(report.drain, ["n00005"]);
    assert!(report.record.connected_ms < 1200, "{}", report.record.connected_ms);
}

#[test]
fn an_agent_whose_port_is_closed_is_not_queried() {
    let report = checked(Cluster::plain(64, 2), &[(What::AgentDown, 5)]);
    assert_eq!(kinds(&report), [Kind::AgentDown]);
    assert_eq!(report.record.hosts[HostId(5)].queries, None);
}

#[test]
fn without_a_topology_every_address_is_still_asked_for() {
    let report = checked(Cluster { has_topology: false, ..Cluster::plain(1000, 1) }, &[]);
    let asked: BTreeSet<_> = report.record.arp_requests.iter().map(|it| it.to).collect();
    assert_eq!(asked.len(), 1000);
}

#[test]
fn a_switch_that_answers_arp_late_makes_no_asker_a_suspect() {
    let mut cluster = Cluster::plain(8, 1);
    cluster.site.arp = Arp::Suppressed { delay_ms: 700 };
    let report = checked(cluster, &[]);
    let requests = report.record.arp_requests.iter().filter(|it| !it.by_kernel);
    let (retests, first): (Vec<&_>, Vec<_>) = requests.partition(|it| it.is_repeated);
    assert!(first.iter().all(|it| !it.answered) && !retests.is_empty());
    assert!(
        retests.iter().all(|it| first.iter().all(|own| (own.from, own.to) != (it.from, it.to)))
    );
    assert_eq!(kinds(&report), []);
}

#[test]
fn late_answers_that_the_arp_budget_cannot_retest_leave_nothing_undone() {
    let trial = Trial::run(50_052_696, Sizes::Small);
    let is_late = matches!(trial.world.cluster.site.arp, Arp::Suppressed { .. });
    assert!(is_late && trial.world.faults.is_empty(), "the seed draws another cluster now");
    assert!(!trial.report.record.unfinished, "{:?}", trial.report.record.notes);
}

#[test]
fn every_leafs_burst_is_as_wide_as_a_launch() {
    let report = checked(Cluster::plain(128, 1), &[]);
    let widths: Vec<_> = report.record.bursts.iter().map(|it| it.targets.len()).collect();
    assert_eq!(widths, [16; 4]);
}

/// Agents whose runs are over by the time that they are asked whether they still listen.
#[derive(Clone)]
struct Ended<T>(T);

impl Fleet for Ended<SimFleet> {
    type Link = Ended<SimLink>;

    fn holder(&self) -> &Holder {
        self.0.holder()
    }

    async fn resolve(&self, host: &str) -> Resolution {
        self.0.resolve(host).await
    }

    async fn dial(
        &self,
        to: SocketAddr,
        via: Option<&Self::Link>,
    ) -> Result<Self::Link, CallError> {
        self.0.dial(to, via.map(|link| &link.0)).await.map(Ended)
    }
}

impl Link for Ended<SimLink> {
    fn holder(&self) -> &Holder {
        self.0.holder()
    }

    async fn exchange(&self, request: Vec<u8>) -> Result<Vec<u8>, CallError> {
        if request == (CountArrivals { ids: Vec::new() }).encode().unwrap() {
            return Ok(Refusal::Failed("no run".into()).encode());
        }
        self.0.exchange(request).await
    }
}

#[test]
fn failed_connections_are_a_firewall_only_while_their_listener_is_there() {
    let faults = [(What::Firewall, 5)];
    assert_eq!(kinds(&checked(Cluster::plain(16, 1), &faults)), [Kind::TcpBlocked]);

    let world = Arc::new(world(Cluster::plain(16, 1), &faults));
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let report =
        Report::new(builder.enable_time().start_paused(true).build().unwrap().block_on(async {
            let fleet = Ended(SimFleet::new(Rc::new(Agents::new(world.clone(), 0))));
            check(&fleet, &world.cluster.job(), Instant::now(), &Options::default()).await
        }));
    assert!(!kinds(&report).contains(&Kind::TcpBlocked), "{}", report.summary);
    assert!(report.drain.is_empty() && report.record.unfinished);
}
