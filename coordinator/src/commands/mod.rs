//! The command line: one module for each command.

mod agent;
mod check;
mod controller;
mod dry_run;
mod health;
mod history;
mod inventory;
mod job_options;
mod output;
mod pki;
mod prolog;
mod report;
mod resume;
mod selection;
mod status;
mod topology;
mod watch;
mod witnesses;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::config::Config;
use crate::model::Verdict;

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
    Watch(Box<watch::Args>),
    Report(report::Args),
    Diff(report::DiffArgs),
    History(history::Args),
    #[command(visible_alias = "epilog")]
    Prolog(prolog::Args),
    Health(health::Args),
    Resume(resume::Args),
    Topology(topology::Args),
    Controller(controller::Args),
    Inventory(inventory::Args),
    Status(status::Args),
    Agent(agent::Args),
    Pki(pki::Args),
}

/// The whole command line, from which man pages and completions are made.
pub fn definition() -> clap::Command {
    Cli::command()
}

pub fn main() -> ExitCode {
    let cli = match parse() {
        Ok(cli) => cli,
        // A slip in the prolog's wrapper must not fail every job.
        Err(error) if error.use_stderr() && is_run_as_prolog() => {
            prolog::log(
                &format!(
                    "not checked, so the job runs: {}",
                    error.to_string().lines().next().unwrap_or_default()
                ),
                true,
            );
            return ExitCode::SUCCESS;
        }
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() { Verdict::Incomplete.exit_status() } else { 0 }.into();
        }
    };
    let status = run(cli).unwrap_or_else(|error| {
        output::complain(&format!("{error:#}"));
        Verdict::Incomplete.exit_status()
    });
    status.into()
}

fn parse() -> Result<Cli, clap::Error> {
    let cli = Cli::try_parse()?;
    if cli.command.is_some() && cli.check != check::Args::default() {
        return Err(Cli::command()
            .error(ErrorKind::ArgumentConflict, "a command's options go after its name"));
    }
    Ok(cli)
}

fn is_run_as_prolog() -> bool {
    let lenient = Cli::command().ignore_errors(true).try_get_matches();
    lenient.is_ok_and(|matches| matches.subcommand_name() == Some("prolog"))
        || std::env::var_os("SLURM_SCRIPT_CONTEXT").is_some()
            && std::env::args_os().any(|argument| argument == "prolog" || argument == "epilog")
}

/// Returns the exit status.
fn run(cli: Cli) -> Result<u8> {
    let config = || Config::load(cli.config.as_deref());
    let verdict = match cli.command {
        None => check::run(&cli.check, &config()?)?,
        Some(Command::Prolog(args)) => return prolog::run(args, cli.config),
        Some(Command::Health(args)) => {
            health::run(&args, config());
            Verdict::Pass
        }
        Some(Command::Watch(args)) => watch::run(&args, &config()?)?,
        Some(Command::Report(args)) => report::run(&args)?,
        Some(Command::Diff(args)) => report::diff(&args)?,
        Some(Command::History(args)) => history::run(&args, &config()?).map(|()| Verdict::Pass)?,
        Some(Command::Resume(args)) => resume::run(&args, &config()?)?,
        Some(Command::Topology(args)) => topology::run(&args, &config()?)?,
        Some(Command::Controller(args)) => controller::run(&args, &config()?)?,
        Some(Command::Inventory(args)) => inventory::run(args, &config()?)?,
        Some(Command::Status(args)) => status::run(args, &config()?)?,
        Some(Command::Agent(args)) => agent::run(args, config()?).map(|()| Verdict::Pass)?,
        Some(Command::Pki(args)) => pki::run(args).map(|()| Verdict::Pass)?,
    };
    Ok(verdict.exit_status())
}
