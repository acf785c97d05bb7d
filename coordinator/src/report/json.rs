//! The JSON report: the conclusions, indented, and then the raw measurements on one line.

use serde::Serialize;

use super::Report;

#[derive(Serialize)]
struct Conclusions<'a> {
    #[serde(flatten)]
    report: &'a Report,
    netcheck_version: &'static str,
}

pub fn render(report: &Report) -> serde_json::Result<String> {
    let conclusions = Conclusions { report, netcheck_version: env!("CARGO_PKG_VERSION") };
    let mut text = serde_json::to_vec_pretty(&conclusions)?;
    // The measurements can be hundreds of megabytes, so they are written in their place and never copied.
    text.truncate(text.len() - "\n}".len());
    text.extend(b",\n  \"measurements\": ");
    serde_json::to_writer(&mut text, &report.record)?;
    text.extend(b"\n}\n");
    String::from_utf8(text).map_err(serde::ser::Error::custom)
}
