//! Standard output and standard error.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use netcheck_core::model::Verdict;
use netcheck_core::words::printable;
use netcheck_report::{Report, Review, html, json, prometheus, text};
use netcheck_store::files;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
    /// One page that stands alone, for a ticket
    Html,
    /// For node_exporter's textfile collector; see --output
    Prometheus,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Options {
    /// [default: text, or what the ending of --output says: .html, .json, .prom]
    #[arg(long, value_enum)]
    format: Option<Format>,
    /// Leave nothing out of the text report to make it fit a screen
    #[arg(long, short)]
    pub verbose: bool,
    /// Write the report to this file, in one step, instead of to standard output
    #[arg(long, short, value_name = "FILE")]
    pub output: Option<PathBuf>,
    /// Write the JSON report to this file as well, for `netcheck report` and `netcheck diff`
    #[arg(long, value_name = "FILE")]
    pub save: Option<PathBuf>,
}

impl Options {
    pub fn format(&self) -> Format {
        let ending = self
            .output
            .as_ref()
            .and_then(|path| path.extension())
            .unwrap_or_default()
            .to_ascii_lowercase();
        self.format.unwrap_or(match ending.to_str() {
            Some("html" | "htm") => Format::Html,
            Some("json") => Format::Json,
            Some("prom") => Format::Prometheus,
            _ => Format::Text,
        })
    }

    /// Prints one answer and nothing else. Why it is so goes to standard error.
    pub fn answer(&self, answer: Answer, report: &Report) -> Result<Verdict> {
        let line = |names: String| if names.is_empty() { names } else { names + "\n" };
        // Before 23.11, Slurm rejects text after a bracket.
        let list = |names: Vec<&String>| {
            let folded = netcheck_proto::hostlist::fold(&names);
            let is_plain = folded.split(']').skip(1).all(|rest| {
                rest.is_empty()
                    || rest.starts_with(',')
                    || rest.split(',').next().is_some_and(|it| it.contains('['))
            });
            line(if is_plain {
                folded
            } else {
                names.iter().map(|it| it.as_str()).collect::<Vec<_>>().join(",")
            })
        };
        let export = |(name, value): (&String, &String)| {
            format!("export {name}='{}'\n", printable(value).replace('\'', "'\\''"))
        };
        print(&match answer {
            Answer::Avoid => list(report.avoid.iter().collect()),
            Answer::Usable => list(report.usable()),
            Answer::Environment => report.environment.iter().map(export).collect(),
        })?;
        if report.verdict != Verdict::Pass {
            complain(&format!("{}: {}", report.verdict, report.summary));
        }
        if let Some(path) = &self.save {
            files::replace_by(path, 0o644, |file| json::write(report, file))?;
        }
        Ok(report.verdict)
    }

    /// Writes the report. If that fails, a failing verdict still sets the exit status.
    pub fn show(&self, report: &Report) -> Result<Verdict> {
        match self.write(report) {
            Err(error) if report.verdict == Verdict::Fail => complain(&format!("{error:#}")),
            written => written?,
        }
        Ok(report.verdict)
    }

    fn write(&self, report: &Report) -> Result<()> {
        // Write both outputs even if one fails: an unwritable file, or a closed pipe.
        let saved = self
            .save
            .as_ref()
            .map(|path| files::replace_by(path, 0o644, |file| json::write(report, file)));
        let width = width().filter(|_| self.output.is_none());
        let text = match self.format() {
            Format::Text => text::render(report, text::Options { width, verbose: self.verbose }),
            Format::Json if self.output.is_none() => {
                printed(json::write(
                    report,
                    BufWriter::with_capacity(1 << 16, io::stdout().lock()),
                ))?;
                return saved.unwrap_or(Ok(()));
            }
            Format::Json => json::render(report)?,
            Format::Html => html::render(report),
            Format::Prometheus => prometheus::metrics(report).render(),
        };
        match (&self.output, self.format()) {
            (None, Format::Text) => print_styled(&text)?,
            (None, _) => print(&text)?,
            (Some(path), format) => {
                let text = if format == Format::Text {
                    anstream::adapter::strip_str(&text).to_string()
                } else {
                    text
                };
                if let Err(error) = files::replace(path, 0o644, text.as_bytes()) {
                    print_styled(&text::render(
                        report,
                        text::Options { width: None, verbose: self.verbose },
                    ))?;
                    return Err(error);
                }
            }
        }
        saved.unwrap_or(Ok(()))
    }
}

/// For commands that have no measurements to draw or export.
#[derive(Debug, clap::Args)]
pub struct PlainOptions {
    #[arg(long, value_enum, default_value_t)]
    pub format: PlainFormat,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum PlainFormat {
    #[default]
    Text,
    Json,
}

impl PlainOptions {
    pub fn show(&self, review: &Review) -> Result<Verdict> {
        match self.format {
            PlainFormat::Text => print_styled(&review.text(width()))?,
            PlainFormat::Json => print(&format!("{:#}\n", review.json()))?,
        }
        Ok(review.verdict())
    }
}

pub fn width() -> Option<usize> {
    rustix::termios::tcgetwinsize(io::stdout())
        .ok()
        .map(|size| size.ws_col.into())
        .filter(|columns| *columns > 0)
}

pub fn height() -> usize {
    let rows = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| size.ws_row);
    if rows == 0 { 24 } else { rows.into() }
}

/// Standard output is a pipe whose reader, such as `head`, has left.
pub fn has_no_reader() -> bool {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdout = io::stdout();
    let mut watched = [PollFd::new(&stdout, PollFlags::empty())];
    poll(&mut watched, Some(&Timespec::default())).is_ok() && !watched[0].revents().is_empty()
}

pub fn print(text: &str) -> Result<()> {
    write(io::stdout().lock(), text)
}

/// Colours survive only on a terminal that wants them.
pub fn print_styled(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text)
}

fn write(mut out: impl Write, text: &str) -> Result<()> {
    printed(out.write_all(text.as_bytes()).and_then(|()| out.flush()))
}

fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        // The reader, such as `head`, has all that it wants.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

pub fn complain(message: &str) {
    let lines: Vec<String> = message.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "netcheck: {}", lines.join("\n"));
}

/// Shows what is going on, on a terminal only. An empty `step` clears the line.
pub fn progress(step: &str) {
    if io::stderr().is_terminal() {
        let _ = write!(io::stderr(), "\r\x1b[K{step}{}", if step.is_empty() { "" } else { "..." });
    }
}

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Answer {
    /// The fewest nodes to leave out, as a hostlist
    Avoid,
    /// The other nodes
    Usable,
    /// The `export` lines that jobs on these nodes need
    Environment,
}
