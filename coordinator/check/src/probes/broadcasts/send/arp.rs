//! Sends single ARP requests, and their retests.

use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::model::thresholds::CONTROL_PROBES;
use netcheck_core::model::{ArpRequest, Burst, Purpose, Record};
use netcheck_proto::arp::ArpCost;
use netcheck_proto::calls::{ArpBurst, Asking};
use netcheck_proto::inventory::Mac;
use tokio::time::{Instant, sleep, sleep_until};

use crate::probes::broadcasts::requests::{answers_promptly, can_ask};
use crate::session::order::Order;
use crate::session::{BUDGET_RETRY, Hop, Need, Session, Step, millis};

const WHAT: &str = "the ARP requests";
/// A switch that answers ARP for its hosts is slow, so a retest waits longer still.
const WAIT: Duration = Duration::from_millis(450);
const RETEST_WAIT: Duration = Duration::from_secs(1);
/// How long after a lost request a retest tries to get room in the ARP budget.
const BUDGET_WAIT: Duration = Duration::from_secs(3);

pub fn retest(hops: Vec<Hop>) -> Option<Step> {
    hops.first()?;
    let work = async move |session: &mut Session<'_>| {
        let control = |&(net, from, to): &Hop| Order {
            net,
            from,
            to,
            purpose: Purpose::Control,
            count: CONTROL_PROBES,
            first_flow: 0,
            size: 0,
            gap_ms: 0,
            wait: WAIT,
        };
        let controls: Vec<Order> = hops.iter().map(control).collect();
        let (by_kernel, by_arp): (Vec<Hop>, _) =
            hops.into_iter().partition(|(net, ..)| session.record.networks[*net].is_ipv6());
        session.reopen_paths(&by_kernel).await;
        repeat(session, by_arp).await;
        session.send(controls).await;
    };
    Some(Step::new("asking for addresses again", work).needing(RETEST_WAIT))
}

/// Sends retests. Those of lost requests, unlike those of late ones, wait for room in the budget.
async fn repeat(session: &mut Session<'_>, hops: Vec<Hop>) {
    let last_chance = session.agents.end - 2 * RETEST_WAIT;
    let missed = session.record.arp_requests.iter().filter(|it| !it.answered);
    let after = |at_ms: Option<u32>, wait| {
        (session.agents.moment(at_ms.unwrap_or(0)) + wait).min(last_chance)
    };
    let until = after(missed.clone().map(|it| it.at_ms).max(), BUDGET_WAIT);
    // Like a kernel, an asker lets a second pass, in which a limit on its broadcasts refills.
    let again = missed.filter(|it| hops.contains(&(it.net, it.from, it.to)));
    if let Some(at_ms) = again.map(|it| it.at_ms).max() {
        sleep_until(after(Some(at_ms), RETEST_WAIT)).await;
    }
    let hops = possible(&session.record, hops);
    let is_prompt = answers_promptly(&session.record);
    let was_lost = hops.iter().any(|(net, ..)| is_prompt[*net]);
    while request(session, &hops, true).await == 0 && was_lost {
        if Instant::now() + BUDGET_RETRY >= until {
            return session.record.left_undone(
                "An ARP request was lost, and the ARP budget had no room to repeat it.".into(),
            );
        }
        sleep(BUDGET_RETRY).await;
    }
}

pub async fn first(session: &mut Session<'_>, hops: Vec<Hop>) {
    let hops = possible(&session.record, hops);
    if request(session, &hops, false).await < hops.len() {
        session.record.note(
            "Other checks had used up the ARP budget, so some addresses were not tested for \
             duplicates."
                .into(),
        );
    }
}

fn possible(record: &Record, mut hops: Vec<Hop>) -> Vec<Hop> {
    hops.retain(|(net, from, to)| {
        record.is_present(*from)
            && record.is_present(*to)
            && !record.shut_ports.iter().any(|it| [(*net, *from), (*net, *to)].contains(it))
            && can_ask(record, *net, *from)
    });
    hops
}

/// Records the requests that the budget had room for, and returns their number.
async fn request(session: &mut Session<'_>, hops: &[Hop], is_repeated: bool) -> usize {
    let at_ms = session.agents.stamp();
    let whole = if is_repeated { RETEST_WAIT } else { WAIT };
    let wait = whole.min(session.agents.time_left() / 2);
    let mut replies = ask(session, hops, Asking::Broadcast, wait).await;
    let made = replies.len();
    if is_repeated && wait < whole {
        let is_prompt = answers_promptly(&session.record);
        replies.retain(|((net, ..), macs)| !macs.is_empty() || is_prompt[*net]);
    }
    let mut disputed = Vec::new();
    for ((net, from, to), macs) in replies {
        session.record.arp_requests.push(ArpRequest {
            net,
            from,
            to,
            answered: !macs.is_empty(),
            is_repeated,
            by_kernel: false,
            at_ms,
        });
        // A single answer from another MAC is proxy ARP by a cloud or a router.
        if macs.len() > 1 {
            let own = session.record.networks[net].end(to).map(|end| &end.mac);
            let strangers = macs
                .iter()
                .filter(|mac| Some(*mac) != own)
                .take(16)
                .map(|mac| (to, mac.clone()))
                .collect();
            session.record.bursts.push(Burst {
                net,
                from,
                arp: true,
                targets: vec![to],
                strangers,
                ..Default::default()
            });
            disputed.push((net, to, from));
        }
    }
    restore_entries(session, &disputed).await;
    made
}

/// A stranger's reply may have replaced an entry, so the real owner of the address restores it.
pub async fn restore_entries(session: &mut Session<'_>, from_owners: &[Hop]) {
    let is_able = |(net, from, _): &&Hop| can_ask(&session.record, *net, *from);
    let hops: Vec<Hop> = from_owners.iter().filter(is_able).copied().collect();
    ask(session, &hops, Asking::Unicast, Duration::ZERO).await;
}

/// The MACs that answered each request which the budget had room for.
async fn ask(
    session: &mut Session<'_>,
    hops: &[Hop],
    how: Asking,
    wait: Duration,
) -> Vec<(Hop, Vec<Mac>)> {
    let hops = session
        .book(hops.iter().map(|hop| (*hop, ArpCost::Frames(1), Need::Should)).collect())
        .await;
    let call = |hop @ (net, from, to): Hop| {
        let network = &session.record.networks[net];
        let (source, target) = (network.end(from)?.source(), network.end(to)?);
        let IpAddr::V4(address) = target.address.addr() else { return None };
        Some((
            hop,
            (
                from,
                ArpBurst {
                    source,
                    targets: vec![(address, target.mac.clone())],
                    how,
                    wait_ms: millis(wait),
                    extra_ms: 0,
                },
            ),
        ))
    };
    let (hops, calls): (Vec<Hop>, Vec<_>) = hops.into_iter().filter_map(call).unzip();
    let answers = session.ask(WHAT, &calls, wait).await;
    answers
        .into_iter()
        .filter_map(|mut it| Some((hops[it.place], it.reply.answers.pop()?.broadcast)))
        .collect()
}
