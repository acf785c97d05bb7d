//! The examples in `--help` and the man pages, and the names that completion offers.

use anyhow::Result;
use netcheck_slurm::Site;

use super::output;
use crate::config::Config;

const STATUS: &str = "Exit status: 0 pass, 1 warn, 2 fail, 3 incomplete or bad input.";
const FILES: &str = "Files:
  /etc/netcheck/netcheck.toml    The config; see netcheck.toml(5)
  /etc/netcheck/silences.toml    What `netcheck silence` keeps
  /etc/netcheck/node             This node's identity
  /etc/netcheck/pki              The authority, and the operator's identity
  /etc/netcheck/disabled         While it exists, no hook checks anything
  /var/lib/netcheck/history      Runs, incidents and reports";
const CHECKS: [&str; 5] = [
    "--nodes 'r1u[03-09]n[1-2]'",
    "--job 1234 -o ticket.html",
    "--partition gpu --launch ssh",
    "--nodes 'g[01-16]' --probes bandwidth",
    "--print usable",
];
const EXAMPLES: [(&str, &[&str]); 15] = [
    ("watch", &["--all", "--all --interval 30s --listen 127.0.0.1:9817"]),
    ("report", &["saved.json -o ticket.html", "saved.json --explain r1u04n2"]),
    ("diff", &["before.json after.json"]),
    ("history", &["--since 7d", "--job 1234"]),
    ("prolog", &["--set-up", "--self-test"]),
    ("health", &["--enforce"]),
    ("resume", &["--check-only", "--nodes r1u04n2 --soak 5m"]),
    ("silence", &["add --switch r2l1 --for 4h --reason 'switch swap'", "list", "lift 3"]),
    ("topology", &["--job 1234", "--inventory"]),
    ("cabling", &["--all", "--all --emit eth0"]),
    ("controller", &["--interval 30s", "--sdiag saved.txt --slurm-version 24.11"]),
    ("inventory", &["--all", "--nodes g01 --emit gpu"]),
    ("status", &["--all"]),
    ("agent", &["--pki /etc/netcheck/node"]),
    ("pki", &["init", "issue --all", "deny --node r1u04n2"]),
];

pub fn add_to(command: clap::Command) -> clap::Command {
    let examples = |prefix: &str, lines: &[&str]| {
        lines.iter().fold(String::from("Examples:"), |all, line| {
            format!("{all}\n  netcheck {prefix}{line}")
        })
    };
    // The manual page has the long form.
    let help = clap::Arg::new("help")
        .short('h')
        .long("help")
        .action(clap::ArgAction::HelpShort)
        .help("Print help; `man netcheck` has more")
        .help_heading(None)
        .global(true);
    let top = command
        .disable_help_flag(true)
        .arg(help)
        .after_help(format!("{}\n\n{STATUS}", examples("", &CHECKS)))
        .after_long_help(format!("{}\n\n{FILES}\n\n{STATUS}", examples("", &CHECKS)));
    EXAMPLES.into_iter().fold(top, |top, (name, lines)| {
        top.mut_subcommand(name, |it| it.after_help(examples(&format!("{name} "), lines)))
    })
}

/// Print the names that completion offers, from slurm.conf
#[derive(Debug, clap::Args)]
pub struct Names {
    #[arg(value_parser = ["nodes", "partitions"])]
    of: String,
}

pub fn complete(args: &Names, config: &Config) -> Result<()> {
    let conf = Site::load(None, &config.slurm)?.conf;
    let names: Vec<&String> = if args.of == "nodes" {
        conf.nodes.iter().map(|node| &node.host.name).collect()
    } else {
        conf.partition_names().collect()
    };
    // Offer only plain names, because a shell expands what it is offered.
    let plain = names
        .into_iter()
        .filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c)));
    output::print(&plain.map(|name| format!("{name}\n")).collect::<String>())
}
