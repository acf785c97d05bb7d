//! The JSON report: the conclusions, indented, and then the raw measurements on one line.

use std::io::{self, Write};

use netcheck_core::model::Record;
use serde::Serialize;

use super::Report;

#[derive(Serialize)]
struct Conclusions<'a> {
    #[serde(flatten)]
    report: &'a Report,
    netcheck_version: &'static str,
    measurements_version: u32,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    let mut text = Vec::new();
    write(report, &mut text).map_err(serde_json::Error::io)?;
    String::from_utf8(text).map_err(serde::ser::Error::custom)
}

/// The measurements can be hundreds of megabytes, so they are written as they are made.
pub fn write(report: &Report, mut out: impl Write) -> io::Result<()> {
    let conclusions = Conclusions {
        report,
        netcheck_version: env!("CARGO_PKG_VERSION"),
        measurements_version: Record::VERSION,
    };
    let text = serde_json::to_vec_pretty(&conclusions)?;
    out.write_all(&text[..text.len() - "\n}".len()])?;
    out.write_all(b",\n  \"measurements\": ")?;
    serde_json::to_writer(&mut out, &report.record)?;
    out.write_all(b"\n}\n")?;
    out.flush()
}
