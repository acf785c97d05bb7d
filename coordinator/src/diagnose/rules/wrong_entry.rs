//! `kernel-table`: a neighbour entry that gives a peer the wrong MAC.

use std::collections::{BTreeSet, HashMap};

use super::are_few;
use crate::diagnose::locate::Culprit;
use crate::diagnose::scene::names;
use crate::diagnose::view::{View, key};
use crate::diagnose::{Case, Cause, Causes, Finding, Kind, Severity};
use crate::record::{HostId, WrongEntry};

pub fn find(case: &Case, causes: &Causes) -> Vec<Cause> {
    let of_view =
        |view| [true, false].map(|permanent| cause(view, &entries(view, causes, permanent)));
    case.views.iter().flat_map(of_view).flatten().collect()
}

fn entries<'a>(view: &View<'a>, causes: &Causes, permanent: bool) -> Vec<&'a WrongEntry> {
    let record = view.record;
    let mut entries: Vec<_> = record
        .wrong_entries
        .iter()
        .filter(|entry| entry.net == view.net && entry.permanent == permanent)
        .collect();
    let mut stands_for = HashMap::<_, BTreeSet<HostId>>::new();
    for entry in &entries {
        stands_for.entry(&entry.mac).or_default().insert(entry.peer);
    }
    entries.retain(|entry| {
        let works = view.pair(entry.host, entry.peer).is_none_or(|pair| !pair.is_silent());
        // Clouds and routers answer for many with one MAC, and forward what they get.
        let is_proxy = works && stands_for[&entry.mac].len() > 1;
        let is_flux = !permanent && record.hosts[entry.peer].interface_with(&entry.mac).is_some();
        let is_duplicate = causes
            .on_path(view, entry.host, entry.peer)
            .any(|cause| cause.finding.kind == Kind::DuplicateAddress);
        !is_proxy && !is_flux && !is_duplicate
    });
    entries
}

fn cause(view: &View, entries: &[&WrongEntry]) -> Option<Cause> {
    let (record, first) = (view.record, entries.first()?);
    let peer = view.end(first.peer)?;
    let hosts: BTreeSet<HostId> = entries.iter().map(|entry| entry.host).collect();
    let is_silent =
        |ends: &(HostId, HostId)| view.pair(ends.0, ends.1).is_some_and(|pair| pair.is_silent());
    let silent: BTreeSet<_> =
        entries.iter().map(|entry| key(entry.host, entry.peer)).filter(is_silent).collect();
    let peers: BTreeSet<HostId> = entries.iter().map(|entry| entry.peer).collect();
    let summary = format!(
        "On {}, a {} neighbour entry sends {} traffic for {} to {} instead of {}{}",
        names(record, hosts.iter().copied()),
        if first.permanent { "static" } else { "stale" },
        view.label,
        record.name(first.peer),
        first.mac,
        peer.mac,
        if peers.len() > 1 {
            format!("; in all, entries for {} are wrong", names(record, peers))
        } else {
            String::new()
        }
    );
    let advice = match first.permanent {
        true => format!(
            "Run `ip neigh del {} dev {}`, and correct /etc/ethers or whatever sets it",
            peer.address.addr(),
            view.interface_of(first.host)
        ),
        false => {
            "Unless that adapter was just replaced, look for a second host with its address".into()
        }
    };
    let is_broken = first.permanent && !silent.is_empty();
    let finding = Finding::new(
        Kind::KernelTable,
        if is_broken { Severity::Fail } else { Severity::Warn },
        summary,
        advice,
    )
    .with("mac", &first.mac)
    .with("true_mac", &peer.mac);
    let drain = are_few(hosts.len(), view.network.ends.len());
    let claims =
        (!silent.is_empty()).then_some((view.net, Culprit::Pairs(silent))).into_iter().collect();
    Some(Cause { claims, ..Cause::of_hosts(finding, hosts).on(view.net).draining(drain) })
}
