//! The JSON report: the conclusions, indented, and then the raw measurements on one line.

use serde::Serialize;
use serde_json::value::RawValue;

use super::Report;

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(flatten)]
    report: &'a Report,
    netcheck_version: &'static str,
    measurements: Box<RawValue>,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    let measurements = serde_json::value::to_raw_value(&report.record)?;
    Ok(serde_json::to_string_pretty(&Whole {
        report,
        netcheck_version: env!("CARGO_PKG_VERSION"),
        measurements,
    })? + "\n")
}
