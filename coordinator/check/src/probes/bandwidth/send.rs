//! Runs the rounds, one network after another, and records what each transfer carried.

use std::collections::HashMap;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, Load, Transfer, Transport};
use netcheck_core::words::names;
use netcheck_proto::calls::{FillLink, FillTcp, Throughput};

use super::plan::{self, FILL, Round, Segment};
use crate::job::Pairs;
use crate::probes::rdma::links;
use crate::session::{Need, Session, millis};

const DOING: &str = "the bandwidth probe";
/// Enough streams to make up for one slow flow, and to use several of a card's queues.
const STREAMS: u8 = 4;
const BAR_WIDTH: usize = 20;

pub async fn measure(session: &mut Session<'_>, segments: Vec<Segment>) {
    let loads = [Load::Nodes, Load::Uplinks]
        .into_iter()
        .chain((session.job.pairs == Pairs::All).then_some(Load::Matrix));
    let (mut done, mut total) = (0, plan::rounds(session.job) * segments.len());
    for segment in &segments {
        let label = Evidence::new(&session.record).fabric(segment.net).label.clone();
        if !segment.unfit.is_empty() {
            let nodes = names(&session.record, &segment.unfit);
            session.record.left_undone(format!(
                "Bandwidth was not measured on {label} for {nodes}, because of a fault there or \
                 RDMA that went unchecked."
            ));
        }
        for (load, retest) in loads.clone().flat_map(|load| [(load, false), (load, true)]) {
            let rounds = (if retest { plan::retests } else { plan::first })(
                &Evidence::new(&session.record),
                segment,
                load,
            );
            total += if retest { rounds.len() } else { 0 };
            for round in rounds {
                if session.agents.time_left() < 2 * FILL {
                    return session.record.left_undone(format!(
                        "The deadline came while bandwidth was measured on {label}; raise \
                         `--deadline`."
                    ));
                }
                (done, total) = (done + 1, total.max(done + 1));
                let bar = "#".repeat(BAR_WIDTH * done / total);
                (session.progress)(&format!(
                    "[{bar:BAR_WIDTH$}] round {done} of {total}: filling {label}"
                ));
                run(session, segment, &round, (load, retest)).await;
            }
        }
    }
    if session.record.transfers.is_empty() {
        session.record.left_undone(
            "Bandwidth was not measured: it takes two free nodes on one network.".into(),
        );
    }
}

async fn run(
    session: &mut Session<'_>,
    segment: &Segment,
    round: &Round,
    (load, retest): (Load, bool),
) {
    let carried = match segment.over {
        Transport::Tcp => over_tcp(session, segment, round).await,
        Transport::Rdma => over_rdma(session, segment, round).await,
    };
    let (at_ms, mut broken) = (session.agents.stamp(), Vec::new());
    for &(from, to) in round {
        let Some(Throughput { kilobits_per_second, sender_idle_percent, receiver_full_percent }) =
            carried.get(&from).copied().flatten()
        else {
            broken.push(from);
            continue;
        };
        let mbit = kilobits_per_second as f64 / 1000.0;
        session.record.transfers.push(Transfer {
            net: segment.net,
            from,
            to,
            over: segment.over,
            load,
            retest,
            mbit,
            sender_idle_percent,
            receiver_full_percent,
            at_ms,
        });
    }
    if !broken.is_empty() {
        let note = format!(
            "A transfer from {} broke off, so that bandwidth is unknown.",
            names(&session.record, &broken)
        );
        session.record.left_undone(note);
    }
}

/// Each sender's throughput.
type Carried = HashMap<HostId, Option<Throughput>>;

async fn over_tcp(session: &mut Session<'_>, segment: &Segment, round: &Round) -> Carried {
    session
        .open_paths(
            &round
                .iter()
                .map(|(from, to)| ((segment.net, *from, *to), Need::Must))
                .collect::<Vec<_>>(),
        )
        .await;
    let (record, network) = (&session.record, session.record.network(segment.net));
    let call = |&(from, to): &(HostId, HostId)| {
        let target =
            (network.end(to)?.address.addr(), record.hosts[to].agent.as_ref()?.greeting.probe_port)
                .into();
        Some((
            from,
            FillTcp {
                source: network.end(from)?.source(),
                target,
                streams: STREAMS,
                millis: millis(FILL),
            },
        ))
    };
    let calls: Vec<_> = round.iter().filter_map(call).collect();
    session.ask(DOING, &calls, FILL).await.into_iter().map(|it| (it.host, it.reply)).collect()
}

async fn over_rdma(session: &mut Session<'_>, segment: &Segment, round: &Round) -> Carried {
    let paths: Vec<_> = round.iter().map(|(from, to)| (segment.net, *from, *to)).collect();
    let links = links::connect(session, DOING, &paths).await;
    let calls: Vec<_> = round
        .iter()
        .zip(links)
        .filter_map(|((from, _), link)| {
            Some((*from, FillLink { link: link?, millis: millis(FILL) }))
        })
        .collect();
    session.ask(DOING, &calls, FILL).await.into_iter().map(|it| (it.host, it.reply)).collect()
}
