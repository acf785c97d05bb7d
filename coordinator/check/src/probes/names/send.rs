//! Asks the nodes how they resolve their own and each other's names, without loading a name server.

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use netcheck_core::model::statistics::commonest;
use netcheck_core::model::{Host, HostId, Lookup, NameLookup};
use netcheck_proto::calls::{DIGESTS, Resolve};
use netcheck_proto::hostlist;
use netcheck_proto::limits::LOOKUPS_PER_CALL;

use crate::session::{Session, millis};

const WHAT: &str = "the name lookups";
/// The most follow-up lookups that differences between hosts files may cause.
const FOLLOW_UPS: usize = 1024;
/// The most names whose /etc/hosts entries each node hashes.
const DIGESTED: usize = 1024;

/// Each asking host, with the hosts and names that it is to look up.
type Questions = Vec<(HostId, Vec<(HostId, String)>)>;

pub async fn run(session: &mut Session<'_>) {
    let (record, wait) =
        (&session.record, session.job.reply_timeout().min(session.agents.time_left() / 2));
    let present: Vec<HostId> =
        record.agents().map(|(host, _)| host).filter(|host| record.is_present(*host)).collect();
    let dial = |host: HostId| {
        Some((host, record.hosts[host].dial.clone()))
            .filter(|(_, name)| name.parse::<IpAddr>().is_err())
    };
    let controllers: Vec<HostId> =
        record.hosts.keys().filter(|host| record.hosts[*host].slurmctld_ports.is_some()).collect();
    // Each node looks up the controllers, itself and one peer, which tests its resolver.
    // Digests compare the rest of /etc/hosts.
    let question = |(place, host): (usize, &HostId)| {
        let peer = Some(present[(place + 1) % present.len()]).filter(|peer| peer != host);
        let own = own_name(&record.hosts[*host]).map(|name| (*host, name));
        let controllers = controllers.iter().filter(|it| *it != host).filter_map(|it| dial(*it));
        let mut names: Vec<_> =
            own.into_iter().chain(peer.and_then(dial)).chain(controllers).collect();
        // Launchers also hand the peers a node's own name, and its name in Slurm.
        for (of, name) in peer
            .into_iter()
            .chain([*host])
            .flat_map(|of| other_names(&record.hosts[of]).map(move |name| (of, name.to_owned())))
        {
            if !names.contains(&(of, name.clone())) {
                names.push((of, name));
            }
        }
        (*host, names)
    };
    let mut questions: Questions = present.iter().enumerate().map(question).collect();
    let stride = present.len().div_ceil(LOOKUPS_PER_CALL).max(1);
    let asking =
        controllers.iter().filter(|host| record.is_present(**host) && !record.hosts[**host].in_job);
    let of_controllers: Questions = asking
        .map(|host| {
            (*host, present.iter().step_by(stride).filter_map(|node| dial(*node)).collect())
        })
        .collect();
    // The work is nodes times names, so the largest jobs compare fewer.
    let names: Vec<_> = present
        .iter()
        .filter_map(|host| dial(*host))
        .take(DIGESTED.min(DIGESTED * DIGESTED / present.len().max(1)))
        .collect();
    let digest_of = hostlist::fold(names.iter().map(|(_, name)| name));
    questions.extend(of_controllers);
    let mut digests = ask(session, &questions, &digest_of, wait).await;
    digests.retain(|(host, _)| session.record.hosts[*host].in_job);
    let follow_ups = differences(&digests, &names, &digest_of);
    let wait = wait.min(session.agents.time_left() / 2);
    ask(session, &follow_ups, "", wait).await;
}

/// The name that programs on the host give their peers.
/// If Slurm's node name is only a label, the dialled name is used.
fn own_name(host: &Host) -> Option<String> {
    let name = host.hostname.as_ref().unwrap_or(&host.name);
    let is_real =
        host.agent.as_ref()?.greeting.hostname.split('.').next() == name.split('.').next();
    Some(if is_real { name } else { &host.dial })
        .filter(|name| name.parse::<IpAddr>().is_err())
        .cloned()
}

fn other_names(host: &Host) -> impl Iterator<Item = &str> {
    let own = host.agent.as_ref().map(|it| it.greeting.hostname.as_str());
    own.into_iter()
        .chain(host.slurmd_port.map(|_| host.slurm_name()))
        .filter(|name| *name != host.dial && name.parse::<IpAddr>().is_err())
}

/// Records the lookups, and returns each host's digests.
async fn ask(
    session: &mut Session<'_>,
    questions: &Questions,
    digest_of: &str,
    wait: Duration,
) -> Vec<(HostId, Vec<u32>)> {
    let call = |about: &[(HostId, String)]| Resolve {
        names: about.iter().map(|(_, name)| name.clone()).collect(),
        digest_of: digest_of.into(),
        wait_ms: millis(wait),
    };
    let calls: Vec<_> = questions.iter().map(|(host, about)| (*host, call(about))).collect();
    let mut digests = Vec::new();
    for answer in session.ask(WHAT, &calls, wait).await {
        for ((of, name), found) in questions[answer.place].1.iter().zip(answer.reply.addresses) {
            // A wait that the deadline cut short proves nothing.
            let timed_out = found.is_none();
            let host = &session.record.hosts[*of];
            let is_usual = if *of == answer.host {
                own_name(host).as_ref() == Some(name)
            } else {
                *name == host.dial
            };
            if let Some(addresses) =
                found.as_ref().filter(|_| other_names(host).any(|it| it == name))
            {
                let addresses = addresses.iter().copied().take(32).collect();
                session.record.name_lookups.push(NameLookup {
                    by: answer.host,
                    of: *of,
                    name: name.clone(),
                    addresses,
                });
            }
            if is_usual && (!timed_out || wait >= Duration::from_secs(1)) {
                let addresses = found.into_iter().flatten().take(32).collect();
                session.record.lookups.push(Lookup {
                    by: answer.host,
                    of: *of,
                    addresses,
                    timed_out,
                });
            }
        }
        digests.push((answer.host, answer.reply.digests));
    }
    digests
}

/// Follow-up lookups: the names on which a host's file differs from most, for that host and for a
/// few of the majority.
fn differences(
    digests: &[(HostId, Vec<u32>)],
    names: &[(HostId, String)],
    digest_of: &str,
) -> Questions {
    let listed = hostlist::expand(digest_of).unwrap_or_default();
    let mut wanted = BTreeSet::new();
    for bucket in 0..DIGESTS.min(listed.len()) {
        let Some((usual, _)) = commonest(digests.iter().map(|(_, all)| all.get(bucket))) else {
            continue;
        };
        let (same, odd): (Vec<_>, Vec<_>) =
            digests.iter().partition(|(_, all)| all.get(bucket) == usual);
        let asked = odd.iter().take(DIGESTS).chain(same.iter().take(odd.len().min(1) * 3));
        for name in listed.iter().skip(bucket).step_by(DIGESTS).filter(|_| !odd.is_empty()) {
            let Some(subject) = names.iter().find(|(_, known)| known == name) else { continue };
            wanted.extend(
                asked
                    .clone()
                    .filter(|(host, _)| *host != subject.0)
                    .map(|(host, _)| (*host, subject)),
            );
        }
        if wanted.len() >= FOLLOW_UPS {
            break;
        }
    }
    let wanted: Vec<_> = wanted.into_iter().collect();
    let by_host = wanted.chunk_by(|a, b| a.0 == b.0);
    by_host
        .map(|own| {
            (
                own[0].0,
                own.iter().take(LOOKUPS_PER_CALL).map(|(_, subject)| (*subject).clone()).collect(),
            )
        })
        .collect()
}
