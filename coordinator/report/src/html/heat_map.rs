//! Who reaches whom, and how quickly: a square for each network, in rack order.

use std::collections::{BTreeMap, HashMap, HashSet};

use maud::{Markup, html};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::statistics::quantile;
use netcheck_core::model::{HostId, Layout, Record, Severity};
use netcheck_core::words::duration;

use crate::{Finding, Report};

/// Rows of one square, and cells of all together. Past either, a row is a leaf, or several.
const ROWS: usize = 128;
const CELLS: usize = 50_000;
/// Past this many rows, only the first of each leaf and the culprits are labelled.
const LABELS: usize = 36;
const FULL_WIDTH_ROWS: f64 = 12.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Shade {
    Delay(usize),
    Lossy,
    Cut,
}

const SHADES: [(Shade, &str); 6] = [
    (Shade::Delay(0), "d0"),
    (Shade::Delay(1), "d1"),
    (Shade::Delay(2), "d2"),
    (Shade::Delay(3), "d3"),
    (Shade::Lossy, "lossy"),
    (Shade::Cut, "cut"),
];

struct Row {
    label: String,
    hosts: Vec<HostId>,
    starts_leaf: bool,
}

#[derive(Clone, Copy)]
struct Cell {
    /// The shade of most of the cell's pairs.
    shade: Shade,
    /// A few of its pairs are cut or lossy, which the shade does not show.
    hides_fault: bool,
}

type Cells = BTreeMap<(usize, usize), Cell>;

pub fn section(report: &Report, evidence: &Evidence) -> Markup {
    let most = ROWS.min((CELLS / evidence.fabrics.len()).isqrt());
    let rows = rows(report, most);
    let is_grouped = rows.len() < report.nodes_total;
    html! {
        h2 { "From each row to each column" }
        p.faint {
            @if is_grouped {
                "Each row is a group of nodes, and each cell shows what most of its probed pairs \
                 do. "
            }
            "Names in bold have a finding on that network."
        }
        div.side-by-side {
            @for fabric in &evidence.fabrics {
                @let culprits = culprits(report, fabric);
                @let steps = steps_us(fabric);
                @let [a, b, c] = steps.map(|step| duration(step.into()));
                div {
                    figure {
                        figcaption { (fabric.label) }
                        (square(
                            fabric,
                            &rows,
                            &cells(report, fabric, &rows, &culprits, steps),
                            &culprits
                        ))
                    }
                    (legend(
                        &[
                            (Shade::Delay(0), &format!("under {a}")),
                            (Shade::Delay(1), &format!("under {b}")),
                            (Shade::Delay(2), &format!("under {c}")),
                            (Shade::Delay(3), "slower"),
                            (Shade::Lossy, "loses packets"),
                            (Shade::Cut, "unreachable")
                        ],
                        is_grouped
                    ))
                }
            }
        }
    }
}

/// The round trips at which the shade changes.
/// They span each network's own range, so that a healthy one shows its leaves.
fn steps_us(fabric: &Fabric) -> [u32; 3] {
    let mut rtts: Vec<u32> = fabric.pairs.values().filter_map(|pair| pair.rtt_us).collect();
    let [low, high] =
        [0.02, 0.98].map(|share| f64::from(quantile(&mut rtts, share).unwrap_or(0).max(1)));
    [1, 2, 3].map(|step| {
        ((low * (high / low).max(2.0).powf(f64::from(step) / 4.0)).round() as u32)
            .max((low as u32).saturating_add(step))
    })
}

pub fn legend(meanings: &[(Shade, &str)], is_grouped: bool) -> Markup {
    let key = |shade, hides_fault| {
        html! {
            svg viewBox="0 0 1 1" { (paths(&[((0, 0), Cell { shade, hides_fault })].into())) }
        }
    };
    html! {
        div.legend {
            @for (shade, meaning) in meanings { span { (key(*shade, false)) (meaning) } }
            @if is_grouped { span { (key(Shade::Delay(0), true)) "a few pairs fail" } }
            span { svg viewBox="0 0 1 1" { rect.unprobed width="1" height="1" {} } "not probed" }
        }
    }
}

/// A square of any figure. Where a row is several nodes, a cell shows the worst of its pairs.
pub fn of_pairs(
    report: &Report,
    fabric: &Fabric,
    shades: Vec<((HostId, HostId), Shade)>,
) -> Markup {
    let rows = rows(report, ROWS);
    let (row_of, mut cells) = (places(&rows), Cells::new());
    for ((from, to), shade) in shades {
        if let (Some(row), Some(column)) = (row_of.get(&from), row_of.get(&to)) {
            let cell = cells.entry((*row, *column)).or_insert(Cell { shade, hides_fault: false });
            cell.shade = cell.shade.max(shade);
        }
    }
    square(fabric, &rows, &cells, &culprits(report, fabric))
}

/// The row of each host.
fn places(rows: &[Row]) -> HashMap<HostId, usize> {
    rows.iter()
        .zip(0..)
        .flat_map(|(row, place)| row.hosts.iter().map(move |host| (*host, place)))
        .collect()
}

/// The faults of one network. A dead host counts on every network, and a wrong clock on none.
pub fn faults_on<'a>(report: &'a Report, fabric: &Fabric) -> Vec<&'a Finding> {
    let is_here = |cause: &Cause| {
        cause.nets.contains(&fabric.net) || cause.claims.iter().any(|(net, _)| *net == fabric.net)
    };
    report
        .findings
        .iter()
        .filter(|it| it.severity > Severity::Info && it.cause.as_deref().is_some_and(is_here))
        .collect()
}

fn culprits(report: &Report, fabric: &Fabric) -> HashSet<HostId> {
    let named: HashSet<&String> =
        faults_on(report, fabric).into_iter().flat_map(|finding| &finding.nodes).collect();
    report.record.nodes().filter(|(_, host)| named.contains(&host.name)).map(|(id, _)| id).collect()
}

fn rows(report: &Report, most: usize) -> Vec<Row> {
    let record: &Record = &report.record;
    let layout = Layout::of(record, None);
    let leaves = layout.by_leaf(record.nodes().map(|(host, _)| host));
    let row = |label: &str, hosts: Vec<HostId>, starts_leaf| Row {
        label: label.into(),
        hosts,
        starts_leaf,
    };
    if report.nodes_total <= most {
        return leaves
            .iter()
            .flat_map(|leaf| {
                leaf.iter().map(|host| row(record.name(*host), vec![*host], *host == leaf[0]))
            })
            .collect();
    }
    if let [all] = &leaves[..] {
        return all
            .chunks(all.len().div_ceil(most.min(LABELS)))
            .map(|hosts| row(&format!("{}…", record.name(hosts[0])), hosts.to_vec(), false))
            .collect();
    }
    let name =
        |host: HostId| layout.leaf(host).map_or("no switch", |leaf| &layout.switches[leaf].name);
    let groups = leaves.chunks(leaves.len().div_ceil(most));
    groups
        .map(|group| {
            row(
                &format!("{}{}", name(group[0][0]), if group.len() > 1 { "…" } else { "" }),
                group.concat(),
                false,
            )
        })
        .collect()
}

/// Each probed cell, by row and column.
fn cells(
    report: &Report,
    fabric: &Fabric,
    rows: &[Row],
    culprits: &HashSet<HostId>,
    steps_us: [u32; 3],
) -> Cells {
    let row_of = places(rows);
    let on_it = report.unreachable_pairs.iter().filter(|pair| pair.network == fabric.network.id);
    let cut: HashSet<(&str, &str)> =
        on_it.map(|pair| (pair.from.as_str(), pair.to.as_str())).collect();
    let mut cells = BTreeMap::<_, (Vec<Shade>, bool)>::new();
    for (&(a, b), pair) in &fabric.pairs {
        let shows = |symptom| fabric.shows(symptom, (a, b), pair);
        // Only some suspect pairs get a deep test; for the rest, the first look is all there is.
        let loses = shows(Symptom::Loss).unwrap_or(pair.stray_losses > 0 && pair.deep.is_none())
            || [Symptom::DeadFlows, Symptom::Oversize].map(shows).contains(&Some(true));
        let delay = pair.rtt_us.map(|rtt| {
            if loses {
                Shade::Lossy
            } else {
                Shade::Delay(steps_us.partition_point(|limit| *limit <= rtt))
            }
        });
        for (from, to) in [(a, b), (b, a)] {
            let shade = if cut.contains(&(fabric.record.name(from), fabric.record.name(to))) {
                Some(Shade::Cut)
            } else {
                delay
            };
            if let (Some(row), Some(column), Some(shade)) =
                (row_of.get(&from), row_of.get(&to), shade)
            {
                let (shades, has_fault) = cells.entry((*row, *column)).or_default();
                shades.push(shade);
                // Among thousands of pairs, some lose a packet by chance.
                *has_fault |= shade == Shade::Cut
                    || shade == Shade::Lossy && (culprits.contains(&a) || culprits.contains(&b));
            }
        }
    }
    cells
        .into_iter()
        .filter_map(|(place, (mut shades, has_fault))| {
            let shade = quantile(&mut shades, 0.5)?;
            Some((place, Cell { shade, hides_fault: has_fault && shade < Shade::Lossy }))
        })
        .collect()
}

fn square(fabric: &Fabric, rows: &[Row], cells: &Cells, culprits: &HashSet<HostId>) -> Markup {
    let size = rows.len() as f64;
    // A few nodes get a small square, not huge cells.
    let full_size = size.max(FULL_WIDTH_ROWS);
    let font = full_size / 36.0;
    let is_culprit = |place: usize| rows[place].hosts.iter().any(|host| culprits.contains(host));
    let has_room = |row: &Row, place: usize| {
        rows.len() <= LABELS
            || row.starts_leaf
            || !rows[0].starts_leaf && place.is_multiple_of(rows.len().div_ceil(LABELS))
    };
    let mut labelled: Vec<usize> = Vec::new();
    let candidates = (0..rows.len())
        .filter(|place| is_culprit(*place))
        .chain((0..rows.len()).filter(|place| has_room(&rows[*place], *place)));
    for place in candidates {
        if labelled.iter().all(|other| other.abs_diff(place) as f64 >= font) {
            labelled.push(place);
        }
    }
    let label = |place: &usize| rows[*place].label.chars().take(24).collect::<String>();
    let margin = font
        * (1.0
            + 0.7
                * labelled.iter().map(|place| label(place).chars().count()).max().unwrap_or(0)
                    as f64);
    let borders = rows
        .iter()
        .zip(0..)
        .skip(1)
        .filter(|(row, _)| row.starts_leaf)
        .map(|(_, at)| format!("M0 {at}h{size}M{at} 0v{size}"));
    html! {
        svg role="img" aria-label={ "Heat map of " (fabric.label) }
            viewBox=(format!(
                "{0:.2} {0:.2} {1:.2} {2:.2}",
                -margin, full_size + margin + font, size + margin + font
            ))
            font-size=(format!("{font:.3}"))
        {
            rect.unprobed width=(size) height=(size) {}
            (paths(cells))
            path.rule d=(borders.collect::<String>()) {}
            @for place in &labelled {
                @let (across, along, is_culprit) = (
                    format!("{:.2}", font / 2.0),
                    format!("{:.2}", *place as f64 + 0.5 + font / 3.0),
                    is_culprit(*place)
                );
                text.culprit[is_culprit] x={ "-" (across) } y=(along) text-anchor="end" {
                    (label(place))
                }
                text.culprit[is_culprit] x=(across) y=(along) transform="rotate(-90)" {
                    (label(place))
                }
            }
        }
    }
}

/// One path for each shade, with neighbours in a row joined, and a slash, a cross or a
/// dot on the bad cells.
fn paths(cells: &Cells) -> Markup {
    let having = |wanted: Shade| {
        cells.iter().filter(move |(_, cell)| cell.shade == wanted).map(|(place, _)| *place)
    };
    let area = |shade| {
        let cells: Vec<_> = having(shade).collect();
        cells
            .chunk_by(|a, b| (a.0, a.1 + 1) == *b)
            .map(|run| format!("M{} {}h{2}v1h-{2}z", run[0].1, run[0].0, run.len()))
            .collect::<String>()
    };
    let slashes = having(Shade::Lossy).map(|(row, column)| format!("M{column} {}l1-1", row + 1));
    let crosses = having(Shade::Cut).map(|(row, column)| format!("M{column} {row}l1 1m0-1l-1 1"));
    let hiding = cells.iter().filter(|(_, cell)| cell.hides_fault);
    let dots = hiding.map(|((row, column), _)| format!("M{column}.5 {row}.5h0"));
    html! {
        @for (shade, class) in SHADES { path class=(class) d=(area(shade)) {} }
        path.few d=(dots.collect::<String>()) {}
        path.mark d=(slashes.chain(crosses).collect::<String>()) {}
    }
}
