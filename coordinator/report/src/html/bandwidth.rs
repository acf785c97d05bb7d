//! What each node and uplink carried, and a map of the pairs that were measured.

use std::collections::BTreeMap;

use maud::{Markup, html};
use netcheck_check::probes::bandwidth::read;
use netcheck_core::faults::Rate;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::thresholds::BANDWIDTH_SHARES;
use netcheck_core::model::{HostId, Load};
use netcheck_core::words::{rate, transport};

use super::heat_map::{self, Shade};
use crate::Report;

/// The most rows in a table. The slowest come first, and the JSON report has all.
const ROWS: usize = 128;

pub fn section(report: &Report, evidence: &Evidence) -> Markup {
    let measured = evidence.all_fabrics().filter_map(|fabric| {
        Some((fabric, evidence.record.transfers.iter().find(|it| it.net == fabric.net)?.over))
    });
    html! {
        @for (fabric, over) in measured {
            @let nodes = read::nodes(evidence, fabric);
            @let usual = read::median_mbit(&nodes).unwrap_or(0.0);
            h2 { "Bandwidth on " (fabric.label) ", over " (transport(over)) }
            p.faint {
                "The median node carries " (rate(usual))
                ". The map shows each pair's best, from row to column, as a share of that."
            }
            (heat_map::legend(
                &[
                    (Shade::Delay(1), "85% or more"),
                    (Shade::Lossy, "under 85%"),
                    (Shade::Cut, "under half")
                ],
                false
            ))
            div.side-by-side {
                figure { (heat_map::of_pairs(report, fabric, shades(fabric, usual))) }
                div {
                    (table("Node", &nodes, |host| evidence.record.name(host)))
                    (table(
                        "Uplink",
                        &read::uplinks(evidence, fabric),
                        |leaf| &fabric.layout.switches[leaf].name
                    ))
                }
            }
        }
    }
}

/// Each pair's shade. The uplink rounds are left out, as their pairs share a link on purpose.
fn shades(fabric: &Fabric, usual: f64) -> Vec<((HostId, HostId), Shade)> {
    let mut best = BTreeMap::<_, f64>::new();
    for it in
        fabric.record.transfers.iter().filter(|it| it.net == fabric.net && it.load != Load::Uplinks)
    {
        let known = best.entry((it.from, it.to)).or_default();
        *known = known.max(it.mbit);
    }
    let shade = |mbit: f64| match BANDWIDTH_SHARES.map(|share| mbit < share * usual) {
        [_, true] => Shade::Cut,
        [true, _] => Shade::Lossy,
        _ => Shade::Delay(1),
    };
    best.into_iter().map(|(ends, mbit)| (ends, shade(mbit))).collect()
}

fn table<'a, U: Copy + Eq>(
    heading: &str,
    rates: &[Rate<U>],
    name: impl Fn(U) -> &'a str,
) -> Markup {
    let mut units: Vec<&[Rate<U>]> = rates.chunk_by(|a, b| a.unit == b.unit).collect();
    units.sort_by_key(|own| !own.iter().any(Rate::is_slow));
    html! {
        @if !units.is_empty() {
            table {
                tr { th { (heading) } th { "Sends" } th { "Receives" } th { "Its class" } }
                @for own in units.iter().take(ROWS) {
                    tr {
                        td { (name(own[0].unit)) }
                        @for side in [false, true]
                            .map(|is_inbound| own.iter().find(|it| it.is_inbound == is_inbound))
                        {
                            td.fail[side.is_some_and(Rate::is_slow)] {
                                (side.map_or("-".into(), |it| rate(it.mbit)))
                            }
                        }
                        td { (own[0].expected.map_or("-".into(), rate)) }
                    }
                }
            }
            @if units.len() > ROWS { p.faint { "And " (units.len() - ROWS) " more." } }
        }
    }
}
