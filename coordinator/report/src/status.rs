//! The state of a rollout: which agents answer, their versions, and when identities expire.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use netcheck_core::model::{Agent, Contact, Host, Kind, Record, Severity};
use netcheck_core::words;
use netcheck_core::words::agree;
use netcheck_proto::identity::Holder;
use serde_json::json;

use super::Review;
use crate::Finding;

const NOTICE: Duration = Duration::from_hours(30 * 24);

fn date(time: SystemTime) -> String {
    words::time(time)[..10].into()
}

/// Warnings for identities that expire within 30 days: the agents' and the coordinator's.
pub fn expiries(record: &Record, leader: &Holder, now: SystemTime) -> Vec<Finding> {
    let warning = |summary: String, advice: &str| {
        Finding::new(Kind::AgentDown, Severity::Warn, summary, advice)
    };
    let soon: Vec<_> =
        record.agents().filter(|(_, agent)| agent.identity_expires < now + NOTICE).collect();
    let agents = soon.iter().map(|(_, agent)| agent.identity_expires).min().map(|first| {
        let nodes: Vec<String> = soon.iter().map(|(host, _)| record.name(*host).into()).collect();
        let summary = format!(
            "The {} of {} {} {}",
            agree(nodes.len(), "identity", "identities"),
            words::nodes(&nodes),
            agree(nodes.len(), "expires on", "expire from"),
            date(first)
        );
        Finding {
            nodes,
            ..warning(
                summary,
                "Renew with `netcheck pki issue --renew` and copy the folders out; agents need no \
                 restart",
            )
        }
    });
    let own = (leader.expires < now + NOTICE).then(|| {
        warning(
            format!(
                "The identity of {}, which runs this, expires on {}",
                leader.name,
                date(leader.expires)
            ),
            "Renew it with `netcheck pki issue --renew`",
        )
    });
    agents.into_iter().chain(own).collect()
}

fn agent_of<'a>(record: &'a Record, host: &'a Host) -> Result<&'a Agent, String> {
    let keeper =
        if let Contact::SameHost(keeper) = host.contact { &record.hosts[keeper] } else { host };
    Err(match (&host.contact, &keeper.agent) {
        (Contact::Refused(why) | Contact::Lost(why) | Contact::NotLaunched(why), _) => why.clone(),
        (Contact::OtherVersion { agent, coordinator }, _) => {
            format!("the version there is {agent}, and here {coordinator}")
        }
        (Contact::Busy, _) => "busy".into(),
        (_, Some(agent)) => return Ok(agent),
        _ if host.address().is_none() => "the name does not resolve".into(),
        _ => "no answer".into(),
    })
}

/// A warning for each reason that agents did not answer.
pub(super) fn absences(record: &Record) -> Vec<Finding> {
    let mut absent = BTreeMap::<_, Vec<String>>::new();
    for (_, host) in record.nodes() {
        if let Err(why) = agent_of(record, host) {
            absent
                .entry((why, matches!(host.contact, Contact::OtherVersion { .. })))
                .or_default()
                .push(host.name.clone());
        }
    }
    let absence = |((why, is_other_version), nodes): ((String, bool), Vec<String>)| {
        let advice = match is_other_version {
            true => "Install the same version on the nodes and on this host",
            false => {
                "See `systemctl status netcheck-agent` there; a check of these nodes tells a dead \
                 host from a stopped agent"
            }
        };
        let summary = format!(
            "No word from the {} on {}: {why}",
            agree(nodes.len(), "agent", "agents"),
            words::nodes(&nodes)
        );
        Finding { nodes, ..Finding::new(Kind::AgentDown, Severity::Warn, summary, advice) }
    };
    absent.into_iter().map(absence).collect()
}

pub fn review(record: &Record, leader: &Holder, now: SystemTime) -> Review {
    let (mut alike, mut listed) = (BTreeMap::<_, Vec<&String>>::new(), Vec::new());
    for (_, host) in record.nodes() {
        match agent_of(record, host) {
            Ok(Agent { greeting, identity_expires, .. }) => {
                alike
                    .entry((&greeting.version, date(*identity_expires), greeting.raw_sockets))
                    .or_default()
                    .push(&host.name);
                listed.push(json!({
                    "node": host.name,
                    "version": greeting.version,
                    "expires": date(*identity_expires),
                    "raw_sockets": greeting.raw_sockets,
                }));
            }
            Err(why) => listed.push(json!({"node": host.name, "error": why})),
        }
    }
    let findings = absences(record).into_iter().chain(expiries(record, leader, now)).collect();
    let mut review = Review::new(
        findings,
        format!(
            "The {} on {} answered",
            agree(listed.len(), "agent", "agents"),
            words::count(listed.len(), "node")
        ),
    );
    review.body.push(format!("{:<10}{:<12}{:<13}NODES", "VERSION", "EXPIRES", "CAP_NET_RAW"));
    review.body.extend(alike.into_iter().map(|((version, expires, raw), nodes)| {
        format!(
            "{version:<9} {expires:<12}{:<13}{}",
            if raw { "yes" } else { "no" },
            words::nodes(nodes)
        )
    }));
    review.body.push(format!(
        "{:<10}{:<25}here, as {}",
        env!("CARGO_PKG_VERSION"),
        date(leader.expires),
        leader.name
    ));
    review.details = json!({
        "agents": listed,
        "identity": {"name": leader.name, "expires": date(leader.expires)},
    });
    review.notes.clone_from(&record.notes);
    review
}

/// Adds the expiry warnings to a check's notes.
pub fn note_expiries(record: &mut Record, leader: &Holder) {
    for expiry in expiries(record, leader, record.started) {
        record.note(format!("{}. {}.", expiry.summary, expiry.advice));
    }
}
