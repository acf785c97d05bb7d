//! Notices a port that its switch has shut for a burst, and stops any more bursts on that network.
use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::infer::evidence::Fabric;
use netcheck_core::infer::witnesses::Suspicion;
use netcheck_core::model::{HostId, NetId};
use netcheck_proto::calls::HoldBursts;

use super::read::hold;
use super::send::Broadcaster;
use crate::job::Probe;
use crate::session::order::Round;

/// A link that is back by then has only dropped for a moment.
const LASTING: Duration = Duration::from_secs(1);
const WITNESSES: usize = 3;

impl Broadcaster<'_, '_> {
    /// Whether bursts may be sent on this network.
    pub fn may_burst(&self, fabric: &Fabric) -> bool {
        let is_shut = |net: &NetId| self.session.record.shut_ports.iter().any(|it| it.0 == *net);
        !fabric.on_same_cables.iter().any(is_shut)
            && (self.is_named()
                || fabric
                    .on_same_cables
                    .iter()
                    .all(|net| hold(self.evidence.fabric(*net)).is_none()))
    }

    fn is_named(&self) -> bool {
        self.session.job.sends_real_arp || self.session.job.runs(Probe::Storm)
    }

    /// Passes each hold on to the agents that lack it, without the ports that work again.
    /// A named burst lifts it.
    pub async fn update_holds(&mut self) {
        for fabric in &self.evidence.fabrics {
            let Some(mut shut) = hold(fabric) else { continue };
            shut.retain(|address| {
                !fabric
                    .network
                    .ends
                    .iter()
                    .any(|end| end.address.addr() == *address && fabric.works(end.host))
            });
            let is_kept = !self.is_named() || !shut.is_empty();
            self.set_hold(fabric, is_kept.then_some(shut)).await;
            if !self.is_named() {
                self.session.record.note(format!(
                    "No burst was sent on {}, where a switch has shut a port for one; `--probes \
                     arp-burst` allows them again.",
                    fabric.label
                ));
            }
        }
    }

    /// Called when a sender's traffic failed just after its broadcasts.
    pub async fn see_if_shut(&mut self, fabric: &Fabric<'_>, sender: HostId) {
        let session = &mut *self.session;
        if session.record.is_present(sender) {
            tokio::time::sleep(LASTING.min(session.agents.time_left() / 2)).await;
        }
        let peers = Suspicion::new(fabric, [])
            .witnesses(sender, |peer| !self.causes.troubles(fabric, peer));
        let (pings, before) = (
            peers.into_iter().take(WITNESSES).map(|peer| (fabric.net, peer, sender)).collect(),
            session.record.pings.len(),
        );
        session.send(Round { orders: Vec::new(), pings }).await;
        if session.record.pings[before..].iter().any(|it| it.answered) {
            return;
        }
        session.record.shut_ports.push((fabric.net, sender));
        let mut shut = hold(fabric).unwrap_or_default();
        shut.extend(fabric.end(sender).map(|end| end.address.addr()));
        self.set_hold(fabric, Some(shut)).await;
    }

    async fn set_hold(&mut self, fabric: &Fabric<'_>, shut: Option<BTreeSet<IpAddr>>) {
        let shut: Option<Vec<IpAddr>> =
            shut.map(|it| it.into_iter().take(netcheck_proto::limits::SHUT_PORTS).collect());
        let lacking = fabric
            .network
            .ends
            .iter()
            .filter(|end| fabric.interface(end.host).is_some_and(|it| it.burst_hold != shut));
        let calls: Vec<_> = lacking
            .map(|end| (end.host, HoldBursts { interface: end.index, shut: shut.clone() }))
            .collect();
        self.session.agents.tell(&calls).await;
    }
}
