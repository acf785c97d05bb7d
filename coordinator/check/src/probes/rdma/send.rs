//! Sends a round of datagrams and writes, and records what became of them.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use netcheck_core::model::{HostId, NetId, RdmaBatch, RdmaPurpose, RdmaWrite, pair_key};
use netcheck_core::words::names;
use netcheck_proto::calls::{
    CountDatagrams, DatagramBatch, DatagramCount, SendDatagrams, WriteLinks, Written,
};

use super::links;
use super::plan::{RdmaPath, Round};
use crate::session::{Need, Session, Step, millis};

const DOING: &str = "the RDMA probe";
/// The datagrams a second that an agent's send window allows when nothing answers.
const SLOWEST_RATE: u32 = 3000;
/// With a dozen peers, batches of this size fit a port's receive queue.
const MOST_DATAGRAMS: u16 = 60;

pub fn step(mut round: Round) -> Option<Step> {
    let (is_empty, needs) = (round.batches.is_empty() && round.writes.is_empty(), round.wait);
    let work = async move |session: &mut Session<'_>| {
        let first = session.record.rdma.batches.len();
        keep_to_the_budget(session, &mut round).await;
        datagrams(session, &round).await;
        // Skip writes to silent peers, which would only time out.
        let batches = session.record.rdma.batches[first..].iter();
        let echoes: HashMap<_, _> =
            batches.map(|it| ((it.net, pair_key(it.from, it.to)), it.echoed)).collect();
        let heard = round
            .writes
            .iter()
            .copied()
            .filter(|(net, a, b)| echoes.get(&(*net, pair_key(*a, *b))) != Some(&0));
        writes(session, &heard.collect::<Vec<_>>()).await;
        if !round.controls.is_empty() {
            session.send(round.controls).await;
        }
    };
    (!is_empty).then(|| Step::new("probing RDMA", work).needing(needs))
}

/// RoCE finds its peer's MAC in the neighbour table, so a first look leaves out the pairs that the
/// ARP budget has no room for, and sends their datagrams on the others.
async fn keep_to_the_budget(session: &mut Session<'_>, round: &mut Round) {
    let need = |purpose| if purpose == RdmaPurpose::Sweep { Need::Should } else { Need::Must };
    let batches = round.batches.iter().map(|(path, purpose, _)| (*path, need(*purpose)));
    session
        .open_paths(
            &round.writes.iter().map(|path| (*path, Need::Must)).chain(batches).collect::<Vec<_>>(),
        )
        .await;
    let count =
        |round: &Round, net| round.batches.iter().filter(|(path, ..)| path.0 == net).count();
    let wanted: HashMap<NetId, usize> =
        session.record.rdma.rails.iter().map(|rail| (rail.net, count(round, rail.net))).collect();
    round.batches.retain(|(path, ..)| session.is_open(*path));
    round.writes.retain(|path| session.is_open(*path));
    for (net, wanted) in wanted {
        let factor = (wanted / count(round, net).max(1)) as u16;
        let first = round
            .batches
            .iter_mut()
            .filter(|(path, purpose, _)| path.0 == net && *purpose == RdmaPurpose::Sweep);
        first.for_each(|(.., count)| {
            *count = count.saturating_mul(factor).min(MOST_DATAGRAMS).max(*count)
        });
    }
}

async fn datagrams(session: &mut Session<'_>, round: &Round) {
    let (first_id, at_ms) =
        (session.batches.ids(round.batches.len() as u32), session.agents.stamp());
    let mut own = BTreeMap::<HostId, Vec<DatagramBatch>>::new();
    for (((net, from, to), _, count), id) in round.batches.iter().zip(first_id..) {
        let ends = session.record.rail(*net).and_then(|rail| rail.end(*from).zip(rail.end(*to)));
        own.entry(*from).or_default().extend(ends.map(|(from, to)| DatagramBatch {
            id,
            end: from.place,
            peer: links::peer(to, from),
            count: *count,
        }));
    }
    let most = own
        .values()
        .map(|batches| batches.iter().map(|it| u64::from(it.count)).sum())
        .max()
        .unwrap_or(0);
    let calls: Vec<_> = own
        .into_iter()
        .map(|(host, batches)| (host, SendDatagrams { batches, wait_ms: millis(round.wait) }))
        .collect();
    let mut counts = HashMap::<(HostId, u32), DatagramCount>::new();
    for answer in
        session.ask(DOING, &calls, round.wait + Duration::from_secs(most) / SLOWEST_RATE).await
    {
        counts.extend(answer.reply.into_iter().map(|count| ((answer.host, count.id), count)));
    }

    // Have the responders and then the senders drain their queues:
    // only what is still missing is lost.
    let batches = || round.batches.iter().zip(first_id..);
    let mut has_sent = BTreeMap::<(HostId, NetId), bool>::new();
    for (((net, from, _), ..), id) in
        batches().filter(|((_, purpose, _), _)| *purpose == RdmaPurpose::Sweep)
    {
        *has_sent.entry((*from, *net)).or_default() |=
            counts.get(&(*from, id)).is_some_and(|it| it.sent > 0);
    }
    let record = &mut session.record;
    let mute: Vec<HostId> = has_sent
        .iter()
        .filter(|((host, _), sent)| !**sent && record.is_present(*host))
        .map(|((host, _), _)| *host)
        .collect();
    if !mute.is_empty() {
        record.left_undone(format!(
            "RDMA unchecked on {}: an adapter would not take the probes; try `ibv_ud_pingpong`.",
            names(record, &mute)
        ));
        record.rdma.unchecked.extend(mute);
        record.rdma.unchecked.sort_unstable();
        record.rdma.unchecked.dedup();
    }
    let open: Vec<_> = batches()
        .filter(|(((_, from, _), ..), id)| {
            counts.get(&(*from, *id)).is_some_and(|it| it.echoed < it.sent)
        })
        .collect();
    let mut counted = Vec::new();
    for end in [|path: RdmaPath| path.2, |path: RdmaPath| path.1] {
        let mut ids = BTreeMap::<HostId, Vec<u32>>::new();
        open.iter().for_each(|((path, ..), id)| ids.entry(end(*path)).or_default().push(*id));
        let calls: Vec<_> =
            ids.into_iter().map(|(host, ids)| (host, CountDatagrams(ids))).collect();
        let answers = session.ask(DOING, &calls, Duration::ZERO).await;
        counted.push(answers.iter().map(|it| it.host).collect::<Vec<_>>());
        counts.extend(
            answers
                .into_iter()
                .flat_map(|it| it.reply.into_iter().map(move |count| ((it.host, count.id), count))),
        );
    }
    for (&((net, from, to), purpose, ordered), id) in batches() {
        let count = counts.get(&(from, id)).copied().unwrap_or_default();
        let sent = count.sent.min(ordered);
        let echoed = count.echoed.min(sent);
        // Without both ends' counts a loss proves nothing.
        let is_counted =
            counted.iter().zip([to, from]).all(|(hosts, host)| hosts.binary_search(&host).is_ok());
        let sent = if is_counted { sent } else { echoed };
        let arrived = counts.get(&(to, id)).map_or(0, |it| it.arrived).clamp(echoed, sent);
        session.record.rdma.batches.push(RdmaBatch {
            net,
            from,
            to,
            purpose,
            sent,
            arrived,
            echoed,
            rtt_us: count.rtt_us,
            at_ms,
        });
    }
}

async fn writes(session: &mut Session<'_>, paths: &[RdmaPath]) {
    if paths.is_empty() {
        return;
    }
    let links = links::connect(session, DOING, paths).await;
    let (wait, at_ms) = (session.job.reply_timeout() / 2, session.agents.stamp());
    let mut own = BTreeMap::<HostId, Vec<u8>>::new();
    paths
        .iter()
        .zip(&links)
        .for_each(|((_, from, _), link)| own.entry(*from).or_default().extend(link));
    let calls: Vec<_> = own
        .into_iter()
        .map(|(host, links)| (host, WriteLinks { links, wait_ms: millis(wait) }))
        .collect();
    let mut outcomes = HashMap::new();
    for answer in session.ask(DOING, &calls, wait).await {
        outcomes.extend(
            calls[answer.place].1.links.iter().map(|link| (answer.host, *link)).zip(answer.reply),
        );
    }
    let (record, mut void) = (&mut session.record, Vec::new());
    for (&(net, from, to), link) in paths.iter().zip(links) {
        let outcome = link
            .and_then(|link| outcomes.get(&(from, link)).copied())
            .filter(|_| record.is_present(to))
            .unwrap_or(Written::Void);
        void.extend((outcome == Written::Void).then_some(from));
        record.rdma.writes.push(RdmaWrite { net, from, to, outcome, at_ms });
    }
    if !void.is_empty() {
        record.note(format!(
            "Some RDMA writes of {} could not be made; a low memlock limit is the usual cause.",
            names(record, &void)
        ));
    }
}
