//! Sets up reliable connections between the ends of rails.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv6Addr;
use std::time::Duration;

use netcheck_core::model::{HostId, NetId, Rail, RailEnd, RdmaAddress};
use netcheck_proto::calls::{ConnectLinks, LinkTarget, MakeLinks, RdmaPeer};
use netcheck_proto::limits::RDMA_LINKS;

use super::rails::gid_of;
use crate::session::{Need, Session};

/// A card's firmware makes queue pairs one at a time.
const SETTING_UP: Duration = Duration::from_millis(500);

/// The address of `end`, as `own` must send to it.
pub fn peer(end: &RailEnd, own: &RailEnd) -> RdmaPeer {
    let (gid, lid) = match end.address {
        RdmaAddress::Roce { gid, .. } => (gid, 0),
        RdmaAddress::Iwarp { address } => (gid_of(address), 0),
        RdmaAddress::Infiniband { lid, .. } => (
            end.gid.filter(|_| end.needs_grh || own.needs_grh).unwrap_or(Ipv6Addr::UNSPECIFIED),
            lid,
        ),
    };
    RdmaPeer { gid, lid, queue_pair: end.queue_pair }
}

/// Connects each path. Gives the link's number at the first host, if both ends connected.
pub async fn connect(
    session: &mut Session<'_>,
    doing: &str,
    paths: &[(NetId, HostId, HostId)],
) -> Vec<Option<u8>> {
    session.open_paths(&paths.iter().map(|hop| (*hop, Need::Must)).collect::<Vec<_>>()).await;
    let mut wanted = BTreeMap::<HostId, Vec<u8>>::new();
    let mut sides = |(net, from, to): &(NetId, HostId, HostId)| {
        let rail = session.record.rail(*net).filter(|_| session.is_open((*net, *from, *to)))?;
        let ends = [rail.end(*from)?, rail.end(*to)?];
        let has_room =
            ends.iter().all(|end| wanted.get(&end.host).is_none_or(|own| own.len() < RDMA_LINKS));
        has_room.then(|| {
            [ends, [ends[1], ends[0]]].map(|[end, other]| {
                let own = wanted.entry(end.host).or_default();
                own.push(end.place);
                ((end.host, (own.len() - 1) as u8), peer(end, other), end.mtu)
            })
        })
    };
    let links: Vec<_> = paths.iter().map(&mut sides).collect();
    let calls: Vec<_> = wanted.into_iter().map(|(host, ends)| (host, MakeLinks(ends))).collect();
    let made: HashMap<_, _> = session
        .ask(doing, &calls, SETTING_UP)
        .await
        .into_iter()
        .map(|it| (it.host, it.reply))
        .collect();
    let scratch = |(host, link): (HostId, u8)| *made.get(&host)?.get(usize::from(link))?;

    // On iWARP only the writer dials, and the other end accepts whoever names its link.
    let (mut targets, mut connected) = (BTreeMap::<HostId, Vec<LinkTarget>>::new(), HashMap::new());
    for ((net, ..), [a, b]) in
        paths.iter().zip(&links).filter_map(|(path, it)| Some((path, (*it)?)))
    {
        let is_iwarp = session.record.rail(*net).is_some_and(Rail::is_iwarp);
        if is_iwarp {
            connected.insert(b.0, true);
        }
        for (((host, link), _, own_mtu), (far, peer, mtu)) in
            [(a, b), (b, a)].into_iter().take(if is_iwarp { 1 } else { 2 })
        {
            let target = scratch(far).map(|scratch| LinkTarget {
                link,
                gid: peer.gid,
                lid: peer.lid,
                scratch,
                mtu: mtu.min(own_mtu),
                dial: is_iwarp.then_some(peer.queue_pair as u16),
            });
            targets.entry(host).or_default().extend(target);
        }
    }
    let calls: Vec<_> =
        targets.into_iter().map(|(host, targets)| (host, ConnectLinks(targets))).collect();
    for answer in session.ask(doing, &calls, SETTING_UP).await {
        connected.extend(
            calls[answer.place].1.0.iter().map(|it| (answer.host, it.link)).zip(answer.reply),
        );
    }
    let whole = links.into_iter().map(|link| {
        link.filter(|sides| sides.iter().all(|side| connected.get(&side.0) == Some(&true)))
    });
    whole.map(|link| link.map(|[((_, own), ..), _]| own)).collect()
}
