//! `netcheck agent`: the daemon.

use std::path::PathBuf;

use anyhow::Result;

use crate::config::Config;

/// Run the agent in the foreground
#[derive(Debug, clap::Args)]
pub struct Args {
    /// The node's identity folder [default: /etc/netcheck/node]
    #[arg(long, value_name = "DIR")]
    pki: Option<PathBuf>,
    /// Take a throwaway identity from standard input, as `--launch` has it
    #[arg(long, hide = true, conflicts_with = "pki")]
    launched: bool,
}

pub fn run(args: Args, config: Config) -> Result<()> {
    if args.launched {
        return crate::launch::guest::serve(&config.agent);
    }
    // The journal adds its own time.
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false).without_time().init();
    let identity = args.pki.unwrap_or(config.node_identity);
    Ok(netcheck_agent::serve(
        &identity,
        netcheck_agent::Settings { services: config.services, ..config.agent },
        |_| std::future::pending(),
    )?)
}
