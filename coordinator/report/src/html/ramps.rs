//! The storm's ramps: broadcasts delivered against broadcasts sent.

use maud::{Markup, html};
use netcheck_check::probes::broadcasts::read::limit_of;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::model::{Ramp, RampStep};
use netcheck_core::words::thousands;

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 160.0;
const PLOTS: usize = 32;

pub fn section(evidence: &Evidence) -> Markup {
    let ramps = &evidence.record.ramps;
    html! {
        @if !ramps.is_empty() {
            h2 { "Broadcast storm" }
            p.faint { "Frames a second. With no limit, the line follows the dashes." }
            div.side-by-side {
                @for ramp in ramps.iter().take(PLOTS) {
                    (plot(&evidence.fabrics[ramp.net], ramp))
                }
            }
        }
    }
}

fn plot(fabric: &Fabric, ramp: &Ramp) -> Markup {
    let top = ramp.steps.iter().map(RampStep::rate).max().unwrap_or(0).max(1);
    let scale = |rate: f64, length: f64| (rate / f64::from(top) * length).round();
    let delivered = |step: &RampStep| {
        f64::from(step.rate()) * f64::from(step.received.min(step.sent))
            / f64::from(step.sent.max(1))
    };
    let points: Vec<_> = ramp
        .steps
        .iter()
        .map(|step| (scale(step.rate().into(), WIDTH), HEIGHT - scale(delivered(step), HEIGHT)))
        .collect();
    let limit = limit_of(ramp).map(|limit| limit.per_second);
    let outcome = limit.map_or(format!("no limit up to {}", thousands(top as usize)), |limit| {
        format!("limited to about {}", thousands(limit as usize))
    });
    html! {
        figure {
            figcaption {
                "From " (fabric.record.name(ramp.from)) " on " (fabric.label) ": " (outcome)
            }
            svg role="img" aria-label=(outcome)
                viewBox={ "-60 -10 " (WIDTH + 80.0) " " (HEIGHT + 34.0) } font-size="11"
            {
                path.rule d={ "M0 0V" (HEIGHT) "H" (WIDTH) } {}
                path.rule.ideal d={ "M0 " (HEIGHT) "L" (WIDTH) " 0" } {}
                @if let Some(limit) = limit {
                    @let y = HEIGHT - scale(limit.into(), HEIGHT);
                    path.rule d={ "M0 " (y) "H" (WIDTH) } {}
                    text.culprit x="4" y=(y - 4.0) { "limit " (thousands(limit as usize)) }
                }
                polyline.ramp
                    points=(points.iter().map(|(x, y)| format!("{x},{y} ")).collect::<String>()) {}
                @for (x, y) in &points { circle.dot cx=(x) cy=(y) r="3" {} }
                text x="-6" y="4" text-anchor="end" { (thousands(top as usize)) }
                text x="-6" y=(HEIGHT / 2.0) text-anchor="end" { "delivered" }
                text x="-6" y=(HEIGHT + 14.0) text-anchor="end" { "0" }
                text x=(WIDTH / 2.0) y=(HEIGHT + 16.0) text-anchor="middle" { "sent" }
                text x=(WIDTH) y=(HEIGHT + 16.0) text-anchor="middle" { (thousands(top as usize)) }
            }
        }
    }
}
