//! Retests a lossy port between two readings of its counters, to tell a bad cable from a full one.

use std::time::Duration;

use netcheck_core::attribution::{loses_at_rest, was_at_rest};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::causes::{Diagnosis, Rule};
use netcheck_core::infer::part::Part;
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{HostId, NetId, PortLoad, Purpose, Severity};
use netcheck_proto::calls::ReadCounters;

use crate::probes::probe::Probe;
use crate::session::order::{Order, close_look};
use crate::session::{Session, Step};

const DOING: &str = "the reading of port counters";
/// Long enough for traffic that comes in bursts to show.
const WINDOW: Duration = Duration::from_millis(250);
const DEEP_TESTS: usize = 4;
/// How often one port is tried, and the most ports that are tried at once.
const TRIES: usize = 2;
const PORTS: usize = 16;

pub struct PortLoads;

impl Probe for PortLoads {
    fn rules(&self) -> &'static [Rule] {
        &[]
    }

    fn recheck(&self, known: &Diagnosis, _: &[&Cause]) -> Option<Step> {
        let record = known.evidence.record;
        let (mut ports, mut orders) = (Vec::new(), Vec::new());
        for fabric in &known.evidence.fabrics {
            for (cause, blame) in
                known.causes.blames(fabric.net, &[Symptom::Loss, Symptom::Oversize])
            {
                let Part::Port(host) = blame.part else { continue };
                let tries =
                    record.port_loads.iter().filter(|it| (it.net, it.host) == (fabric.net, host));
                let is_settled =
                    if blame.symptom == Symptom::Loss { loses_at_rest } else { was_at_rest };
                let is_due = cause.severity == Severity::Fail && record.is_present(host) && !record.hosts[host].borrowed
                    && tries.count() < TRIES && !is_settled(fabric, host)
                    // Another network's probes on the same cable would count as foreign traffic.
                    && ports.len() < PORTS && ports.iter().all(|(_, (other, _))| *other != host);
                let Some((agent, interface)) = record.hosts[host]
                    .agent
                    .as_ref()
                    .zip(fabric.interface(host))
                    .filter(|_| is_due)
                else {
                    continue;
                };
                let indexes = agent.physical_ports(interface).iter().map(|it| it.index).collect();
                ports.push((fabric.net, (host, ReadCounters(indexes))));
                let pairs = blame
                    .pairs
                    .iter()
                    .filter(|(a, b)| record.is_present(*a) && record.is_present(*b));
                orders.extend(
                    pairs
                        .cycle()
                        .take(DEEP_TESTS)
                        .map(|(a, b)| close_look(fabric, *a, *b, Purpose::Deep)),
                );
            }
        }
        let (nets, calls): (Vec<_>, Vec<_>) = ports.into_iter().unzip();
        (!calls.is_empty()).then(|| {
            Step::new(
                "seeing whether the lossy ports are busy",
                async move |session: &mut Session<'_>| {
                    measure(session, &nets, &calls, orders).await
                },
            )
            .needing(WINDOW)
        })
    }
}

async fn measure(
    session: &mut Session<'_>,
    nets: &[NetId],
    calls: &[(HostId, ReadCounters)],
    orders: Vec<Order>,
) {
    let from_ms = session.agents.stamp();
    let before = session.ask(DOING, calls, Duration::ZERO).await;
    session.send(orders).await;
    tokio::time::sleep_until(session.agents.moment(from_ms) + WINDOW).await;
    let after = session.ask(DOING, calls, Duration::ZERO).await;
    let until_ms = session.agents.stamp();
    for first in before {
        let Some(last) = after.iter().find(|it| it.place == first.place) else { continue };
        let rises = last
            .reply
            .bytes
            .iter()
            .zip(first.reply.bytes)
            .map(|(last, first)| last.saturating_sub(first));
        session.record.port_loads.push(PortLoad {
            net: nets[first.place],
            host: first.host,
            from_ms,
            until_ms,
            bytes: rises.max().unwrap_or(0),
            errors: last.reply.errors.saturating_sub(first.reply.errors),
        });
    }
}
