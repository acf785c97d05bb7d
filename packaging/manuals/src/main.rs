//! Writes man pages and shell completions, made from the command line's own definition.

use std::path::PathBuf;
use std::{env, fs};

use anyhow::{Context, Result};
use clap_complete::Shell;
use netcheck_coordinator::commands::definition;

const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions/netcheck"),
    (Shell::Fish, "fish/vendor_completions.d/netcheck.fish"),
    (Shell::Zsh, "zsh/site-functions/_netcheck"),
];

fn main() -> Result<()> {
    let share = env::args_os().nth(1).context("usage: netcheck-manuals SHARE_FOLDER")?;
    let share = PathBuf::from(share);

    let pages = share.join("man/man1");
    fs::create_dir_all(&pages)?;
    clap_mangen::generate_to(definition(), &pages).context("cannot write the man pages")?;

    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut definition(), "netcheck", &mut script);
        let path = share.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&share))?;
        fs::write(&path, script).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}
