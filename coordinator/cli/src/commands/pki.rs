//! `netcheck pki`: the authority and its identities.

use std::io::{ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use netcheck_proto::hostlist::{expand, fold};
use netcheck_proto::identity::Role;
use netcheck_slurm::Site;
use netcheck_store::pki;
use netcheck_store::pki::Target;

use crate::config::Config;

/// Make, renew and deny identities, and change their authority
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The authority's folder
    #[arg(long, global = true, value_name = "DIR", default_value = "/etc/netcheck/pki")]
    dir: PathBuf,
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Make the authority, and the operator's identity in DIR/operator
    Init(Lifetime),
    /// Make identities in DIR/nodes, or renew the operator's
    #[command(group(
        clap::ArgGroup::new("whom")
            .args(["all", "nodes", "shared", "operator", "renew"])
            .required(true)
            .multiple(true)
    ))]
    Issue {
        #[command(flatten)]
        recipient: Recipient,
        /// Replace identities that already exist; by itself, all that are not denied
        #[arg(long)]
        renew: bool,
        #[command(flatten)]
        lifetime: Lifetime,
    },
    /// Add certificates to the denied list of every identity under DIR
    Deny(Denial),
    /// Change the authority without an outage: start, `issue --renew`, finish
    #[command(subcommand)]
    Rotate(Rotate),
}

#[derive(Debug, clap::Subcommand)]
enum Rotate {
    /// Make a new authority, which is trusted beside the old one and signs from now on
    Start,
    /// Stop trusting the old authority, once every identity has been renewed
    Finish,
}

#[derive(Debug, clap::Args)]
struct Lifetime {
    /// How long new identities are valid
    #[arg(long, default_value_t = 730, value_parser = clap::value_parser!(u64).range(1..=36_500))]
    days: u64,
}

#[derive(Debug, clap::Args)]
#[group(multiple = false)]
struct Recipient {
    /// One identity for each node and each controller of slurm.conf
    #[arg(long)]
    all: bool,
    /// One identity for each of these nodes
    #[arg(long, value_name = "HOSTLIST")]
    nodes: Option<String>,
    /// One identity for all the nodes that boot a diskless image
    #[arg(long, value_name = "NAME")]
    shared: Option<String>,
    /// Renew the operator's identity
    #[arg(long)]
    operator: bool,
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
struct Denial {
    /// Every certificate issued so far for this node or shared image
    #[arg(long, value_name = "NAME")]
    node: Option<String>,
    /// Every operator certificate issued so far
    #[arg(long)]
    operator: bool,
    /// The certificate with this serial
    #[arg(long, value_name = "HEX")]
    serial: Option<String>,
}

/// Runs the subcommand and says what it did.
pub fn run(args: Args, config: impl FnOnce() -> Result<Config>) -> Result<()> {
    let dir = &args.dir;
    let lines = match args.action {
        Action::Init(lifetime) => init(dir, &lifetime)?,
        Action::Issue { mut recipient, renew, lifetime } => {
            if recipient.all {
                recipient.nodes = Some(every_host(&config()?)?);
            }
            issue(dir, recipient, renew, &lifetime)?
        }
        Action::Deny(denial) => deny(dir, &denial)?,
        Action::Rotate(Rotate::Start) => start_rotation(dir)?,
        Action::Rotate(Rotate::Finish) => finish_rotation(dir)?,
    };
    match writeln!(std::io::stdout(), "{}", lines.join("\n")) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => Ok(result?),
    }
}

impl Lifetime {
    fn duration(&self) -> Duration {
        Duration::from_hours(self.days * 24)
    }
}

fn init(dir: &Path, lifetime: &Lifetime) -> Result<Vec<String>> {
    pki::init(dir, lifetime.duration())?;
    let operator = dir.join("operator");
    Ok(vec![
        format!("Made an authority, and the operator's identity in {}.", operator.display()),
        format!("Next: netcheck pki issue --dir {} --all, or --nodes HOSTLIST", dir.display()),
    ])
}

fn every_host(config: &Config) -> Result<String> {
    let conf = Site::load(None, &config.slurm)?.conf;
    let hosts = conf.nodes.iter().map(|node| &node.host).chain(&conf.controllers);
    anyhow::ensure!(
        !conf.nodes.is_empty(),
        "no slurm.conf lists any node{}: use --nodes",
        conf.caveat()
    );
    Ok(fold(hosts.map(|host| &host.name)))
}

fn issue(dir: &Path, to: Recipient, renew: bool, lifetime: &Lifetime) -> Result<Vec<String>> {
    let (role, names, folder) = match (to.nodes, to.shared) {
        (Some(nodes), _) => (Role::Node, expand(&nodes).context("--nodes")?, "nodes"),
        (_, Some(name)) => (Role::SharedNode, vec![name], "nodes"),
        _ if to.operator => (Role::Operator, Vec::new(), "operator"),
        _ => return renew_all(dir, lifetime),
    };
    let write = if renew || to.operator { pki::renew } else { pki::issue };
    let outcome = write(dir, role, &names, lifetime.duration())?;

    let mut lines = Vec::new();
    if !outcome.issued.is_empty() {
        let (names, folder) = (fold(&outcome.issued), dir.join(folder));
        lines.push(format!("Issued {names} in {}, for {} days.", folder.display(), lifetime.days));
    }
    if !outcome.kept.is_empty() {
        lines.push(format!("Kept {}, already issued; --renew replaces.", fold(&outcome.kept)));
    }
    Ok(lines)
}

fn renew_all(dir: &Path, lifetime: &Lifetime) -> Result<Vec<String>> {
    let outcome = pki::renew_all(dir, lifetime.duration())?;
    let mut lines = Vec::new();
    if !outcome.issued.is_empty() {
        let names = fold(&outcome.issued);
        lines.push(format!("Issued {names} in {}, for {} days.", dir.display(), lifetime.days));
    }
    if !outcome.kept.is_empty() {
        lines.push(format!("Left {} denied; to renew one, name it.", fold(&outcome.kept)));
    }
    lines.push("Next: copy the identity folders out; agents need no restart.".into());
    Ok(lines)
}

fn start_rotation(dir: &Path) -> Result<Vec<String>> {
    let step = pki::rotation::start(dir)?;
    let news = if step.is_new {
        "Made a new authority, which signs from now on. Both are trusted."
    } else {
        "A change of authority is already under way."
    };
    Ok(vec![
        news.into(),
        format!("The old one is kept in {}.", step.retired.display()),
        format!("Next: netcheck pki issue --dir {} --renew", dir.display()),
        format!(
            "Then, once every host has its new folder: netcheck pki rotate finish --dir {}",
            dir.display()
        ),
    ])
}

fn finish_rotation(dir: &Path) -> Result<Vec<String>> {
    Ok(match pki::rotation::finish(dir)? {
        Some(retired) => vec![
            format!(
                "Took the old authority out of the bundle. It is kept in {}.",
                retired.display()
            ),
            "Next: copy the identity folders out; a host trusts the old authority until then."
                .into(),
        ],
        None => vec!["No change of authority is under way.".into()],
    })
}

fn deny(dir: &Path, denial: &Denial) -> Result<Vec<String>> {
    let target = match (&denial.node, &denial.serial) {
        (Some(name), _) => Target::Node(name),
        (_, Some(serial)) => Target::Serial(serial),
        _ => Target::Operator,
    };
    let serials = pki::deny(dir, target)?;
    let mut lines: Vec<_> = serials.iter().map(|serial| format!("Denied {serial}.")).collect();
    let list = dir.join("denied");
    lines.push(format!("Next: copy {} into the identity folder on every host.", list.display()));
    Ok(lines)
}

#[cfg(test)]
mod tests {
    use clap::Parser;
    use netcheck_proto::identity::Identity;

    use super::*;

    #[derive(Parser)]
    struct Command {
        #[command(flatten)]
        args: Args,
    }

    fn pki(dir: &Path, words: &str) -> Result<()> {
        let words = words.split(' ').chain(["--dir", dir.to_str().unwrap()]);
        run(Command::try_parse_from(["pki"].into_iter().chain(words))?.args, || {
            Ok(Config::default())
        })
    }

    #[test]
    fn a_denied_operator_is_let_back_in_by_renewal() {
        let dir = tempfile::tempdir().unwrap();
        let load = |folder| Identity::load(&dir.path().join(folder)).unwrap();
        for words in ["init", "issue --nodes n[1-2]", "issue --shared image", "deny --operator"] {
            pki(dir.path(), words).unwrap();
        }
        assert_eq!(load("nodes/image").holder.role, Role::SharedNode);
        assert!(load("nodes/n2").denies(&load("operator").holder));
        pki(dir.path(), "issue --operator --days 1").unwrap();
        assert!(!load("nodes/n2").denies(&load("operator").holder));
    }

    #[test]
    fn unclear_requests_are_usage_errors() {
        let dir = tempfile::tempdir().unwrap();
        for words in ["issue", "issue --nodes a --shared b", "deny", "init --days 0"] {
            assert!(pki(dir.path(), words).unwrap_err().is::<clap::Error>(), "{words}");
        }
    }
}
