//! The command line: one module for each command.

mod agent;
mod check;
mod dry_run;
mod job_options;
mod output;
mod pki;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use clap::Parser;

use crate::config::Config;
use crate::diagnose::Verdict;

/// A network preflight for Slurm clusters: can these nodes talk to each other on every network
/// they have, and if not, what is to blame?
#[derive(Debug, Parser)]
#[command(name = "netcheck", version, max_term_width = 100)]
#[command(after_help = "Exit status: 0 pass, 1 warn, 2 fail, 3 incomplete or bad input.")]
struct Cli {
    #[command(flatten)]
    check: check::Args,
    #[command(subcommand)]
    command: Option<Command>,
    /// The config file [default: /etc/netcheck/netcheck.toml, if it exists]
    #[arg(
        long,
        global = true,
        value_name = "FILE",
        env = "NETCHECK_CONFIG",
        help_heading = "Options"
    )]
    config: Option<PathBuf>,
}

#[derive(Debug, clap::Subcommand)]
enum Command {
    Agent(agent::Args),
    Pki(pki::Args),
}

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { Verdict::Incomplete.exit_status() } else { 0 }.into();
        }
    };
    let verdict = run(cli).unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        Verdict::Incomplete
    });
    verdict.exit_status().into()
}

fn run(cli: Cli) -> Result<Verdict> {
    ensure!(
        cli.command.is_none() || cli.check == check::Args::default(),
        "a command's options go after its name"
    );
    let config = || Config::load(cli.config.as_deref());
    match cli.command {
        None => check::run(&cli.check, &config()?),
        Some(Command::Agent(args)) => agent::run(args, config()?).map(|()| Verdict::Pass),
        Some(Command::Pki(args)) => pki::run(args).map(|()| Verdict::Pass),
    }
}

/// Runs `work` on this thread, and does not wait for a resolver or a child that still hangs afterwards.
fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .thread_stack_size(512 << 10)
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
