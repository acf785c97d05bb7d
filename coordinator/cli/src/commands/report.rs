//! `netcheck report` and `netcheck diff`: saved runs, diagnosed again with no cluster.

use std::path::PathBuf;

use anyhow::Result;
use netcheck_core::model::Verdict;
use netcheck_report::Report;
use netcheck_report::diff::Diff;
use netcheck_report::explain::Explained;
use netcheck_store::saved;

use super::output::{self, Format, PlainFormat, PlainOptions};

/// Diagnose a saved run again, in any format
#[derive(Debug, clap::Args)]
pub struct Args {
    /// From --save, --format json or the history folder
    #[arg(value_name = "SAVED.json")]
    saved: PathBuf,
    /// Say why this node was or was not blamed, as text or JSON
    #[arg(long, value_name = "NODE", conflicts_with_all = ["output", "save"])]
    explain: Option<String>,
    #[command(flatten)]
    output: output::Options,
}

/// Show the findings that came or went between two saved runs, and the figures that changed
#[derive(Debug, clap::Args)]
pub struct DiffArgs {
    #[arg(value_name = "BEFORE.json")]
    before: PathBuf,
    #[arg(value_name = "AFTER.json")]
    after: PathBuf,
    #[command(flatten)]
    output: PlainOptions,
}

pub fn run(args: &Args) -> Result<Verdict> {
    let report = Report::new(saved::read(&args.saved)?);
    match (&args.explain, args.output.format()) {
        (None, _) => return args.output.show(&report),
        (Some(node), Format::Text) => {
            output::print_styled(&Explained::new(&report, node)?.text(output::width()))?
        }
        (Some(node), Format::Json) => output::print(&format!(
            "{:#}\n",
            serde_json::to_value(Explained::new(&report, node)?)?
        ))?,
        (Some(_), _) => {
            anyhow::bail!("an explanation has nothing to draw or export: use text or json")
        }
    }
    Ok(report.verdict)
}

pub fn diff(args: &DiffArgs) -> Result<Verdict> {
    let (before, after) =
        (Report::new(saved::read(&args.before)?), Report::new(saved::read(&args.after)?));
    let diff = Diff::new(&before, &after);
    match args.output.format {
        PlainFormat::Text => output::print_styled(&diff.text(output::width()))?,
        PlainFormat::Json => output::print(&format!("{:#}\n", diff.json()?))?,
    }
    Ok(after.verdict)
}
