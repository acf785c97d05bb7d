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
    for page in fs::read_dir(&pages)? {
        let path = page?.path();
        fs::write(&path, with_sections(&fs::read_to_string(&path)?))?;
    }
    fs::create_dir_all(share.join("man/man5"))?;
    fs::write(share.join("man/man5/netcheck.toml.5"), config_page())?;

    for (shell, path) in COMPLETIONS {
        let mut script = Vec::new();
        clap_complete::generate(shell, &mut definition(), "netcheck", &mut script);
        let path = share.join(path);
        fs::create_dir_all(path.parent().unwrap_or(&share))?;
        fs::write(&path, with_names(shell, String::from_utf8(script)?))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// The help's closing text comes as one section, with its own headings inside.
fn with_sections(page: &str) -> String {
    let page = page
        .replace(".SH EXTRA\nExamples:\n", ".SH EXAMPLES\n.nf\n")
        .replace("\nFiles:\n", "\n.SH FILES\n.nf\n");
    page + ".SH SEE ALSO\n.fi\nnetcheck(1), netcheck.toml(5)\n"
}

/// The sample config says all there is to say of each key.
fn config_page() -> String {
    let sample = include_str!("../../../coordinator/netcheck.toml").lines();
    let body: String = sample
        .map(|line| format!("\\&{}\n.br\n", line.replace('\\', "\\e").replace('-', "\\-")))
        .collect();
    format!(
        ".TH netcheck.toml 5\n.SH NAME\nnetcheck.toml \\- the config of netcheck\n.SH \
         DESCRIPTION\n.nh\n.ad l\n{body}.SH FILES\n/etc/netcheck/netcheck.toml\n.SH SEE \
         ALSO\nnetcheck(1)\n"
    )
}

/// Has a completion script offer the site's nodes and partitions.
fn with_names(shell: Shell, script: String) -> String {
    let offer = |names| format!("{{compadd -- $(netcheck complete {names} 2>/dev/null)}}");
    match shell {
        Shell::Bash => script + include_str!("names.bash"),
        Shell::Zsh => script
            .replace(":HOSTLIST:_default", &format!(":HOSTLIST:{}", offer("nodes")))
            .replace(":NAMES:_default", &format!(":NAMES:{}", offer("partitions"))),
        _ => script + include_str!("names.fish"),
    }
}
