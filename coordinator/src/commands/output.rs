//! Standard output and standard error.

use std::io::{self, IsTerminal, Write};

use anyhow::{Context, Result};

use crate::diagnose::Verdict;
use crate::report::{Report, json, text};
use crate::review::Review;
use crate::words::printable;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    Json,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Options {
    #[arg(long, value_enum, default_value_t)]
    pub format: Format,
    /// Leave nothing out of the text report to make it fit a screen
    #[arg(long, short)]
    pub verbose: bool,
}

impl Options {
    pub fn show(&self, report: &Report) -> Result<()> {
        match self.format {
            Format::Text => print_styled(&text::render(
                report,
                text::Options { width: width(), verbose: self.verbose },
            )),
            Format::Json => print(&json::render(report)?),
        }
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

pub fn print(text: &str) -> Result<()> {
    write(io::stdout().lock(), text)
}

/// Colours survive only on a terminal that wants them.
pub fn print_styled(text: &str) -> Result<()> {
    write(anstream::stdout().lock(), text)
}

fn write(mut out: impl Write, text: &str) -> Result<()> {
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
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
