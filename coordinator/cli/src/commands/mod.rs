//! The command line: one module for each command.

mod agent;
mod cabling;
mod check;
mod controller;
mod dry_run;

mod help;
mod history;
mod inventory;
pub(crate) mod job_options;
pub(crate) mod output;
mod pki;

mod report;

pub(crate) mod selection;
mod silence;
pub(crate) mod status;
mod topology;
mod unresponsive;
mod watch;
pub(crate) mod witnesses;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser};
use netcheck_core::model::Verdict;

use crate::config::Config;
use crate::hooks::{health, prolog, resume};

/// A network preflight for Slurm clusters: can these nodes talk to each other on every network
/// they have, and if not, what is to blame?
#[derive(Debug, Parser)]
#[command(name = "netcheck", version, max_term_width = 100)]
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
        help_heading = None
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
    Silence(silence::Args),
    Topology(topology::Args),
    Cabling(cabling::Args),
    Controller(controller::Args),
    Inventory(inventory::Args),
    Status(status::Args),
    Agent(agent::Args),
    Pki(pki::Args),
    #[command(hide = true)]
    Complete(help::Names),
}

/// The whole command line, from which man pages and completions are made.
pub fn definition() -> clap::Command {
    help::add_to(Cli::command())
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
    let cli = Cli::from_arg_matches(&definition().try_get_matches()?)?;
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
        Some(Command::Watch(args)) => watch::run(&args, cli.config.as_deref())?,
        Some(Command::Report(args)) => report::run(&args)?,
        Some(Command::Diff(args)) => report::diff(&args)?,
        Some(Command::History(args)) => history::run(&args, &config()?).map(|()| Verdict::Pass)?,
        Some(Command::Resume(args)) => resume::run(&args, &config()?)?,
        Some(Command::Topology(args)) => topology::run(&args, &config()?)?,
        Some(Command::Controller(args)) => controller::run(&args, &config()?)?,
        Some(Command::Inventory(args)) => inventory::run(args, &config()?)?,
        Some(Command::Status(args)) => status::run(args, &config()?)?,
        Some(Command::Agent(args)) => agent::run(args, config()?).map(|()| Verdict::Pass)?,
        Some(Command::Pki(args)) => pki::run(args, config).map(|()| Verdict::Pass)?,
        Some(Command::Cabling(args)) => cabling::run(args, &config()?)?,
        Some(Command::Silence(args)) => silence::run(args, &config()?).map(|()| Verdict::Pass)?,
        Some(Command::Complete(args)) => {
            help::complete(&args, &config()?).map(|()| Verdict::Pass)?
        }
    };
    Ok(verdict.exit_status())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_example_parses() {
        let all = definition();
        let helps = all
            .get_subcommands()
            .filter_map(|it| it.get_after_help())
            .chain(all.get_after_long_help())
            .map(|it| it.to_string());
        let text = helps.collect::<Vec<_>>().join("\n").replace("'switch swap'", "swap");
        let examples: Vec<&str> =
            text.lines().filter(|line| line.starts_with("  netcheck ")).collect();
        assert!(examples.len() > 25);
        examples.iter().for_each(|line| {
            drop(definition().try_get_matches_from(line.split_whitespace()).expect(line))
        });
    }
}
