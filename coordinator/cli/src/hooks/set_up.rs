//! `netcheck prolog --set-up`: all that the hook needs on this host, short of slurm.conf's own line.

use std::fs;
use std::os::unix::fs::{PermissionsExt, lchown, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use netcheck_proto::identity::{AUTHORITIES_FILE, CERT_FILE, Holder, Role, read_authorities};
use netcheck_slurm::Site;
use netcheck_store::files::create_public_folder;

use super::args::Args;
use super::scripts::running_netcheck;
use crate::commands::output;
use crate::config::Config;

const WRAPPER: &str = "/usr/libexec/netcheck/netcheck-prolog";

pub fn run(args: &Args, config: &Config) -> Result<()> {
    let site = Site::load(args.slurm_conf.as_deref(), &config.slurm)?;
    ensure!(
        site.path.is_some(),
        "no slurm.conf was found, so SlurmUser is unknown: use --slurm-conf"
    );
    let user = site.conf.setting("slurmuser").unwrap_or("root");
    let uid = nix::unistd::User::from_name(user)?
        .with_context(|| format!("this host has no user {user}, which is SlurmUser"))?
        .uid
        .as_raw();
    // Without a trailing slash, which a link cannot have.
    let identity: &PathBuf =
        &args.pki.as_ref().unwrap_or(&config.operator_identity).components().collect();
    let history = config.history.or_in(args.history.as_deref()).dir;
    let is_foreign = |it: fs::DirEntry| it.path().is_dir() && it.file_name() != "lost+found";
    ensure!(
        !fs::read_dir(&history).into_iter().flatten().flatten().any(is_foreign),
        "{} holds other folders, so it is not given to {user}: give the history one of its own",
        history.display()
    );

    let mut said = String::new();

    // A copy of the identity goes stale at the next renewal, so it becomes a link.
    let original = Config::default().operator_identity;
    if args.pki.is_none()
        && original.exists()
        && (!identity.exists() || share_an_authority(identity, &original))
        && identity.canonicalize().ok() != original.canonicalize().ok()
    {
        let aside = identity.with_extension("old");
        if identity.exists() {
            fs::rename(identity, &aside)
                .with_context(|| format!("cannot move {}", identity.display()))?;
        }
        symlink(&original, identity)?;
        said += &format!(
            "{} is now a link to {}; delete the copy in {}.\n",
            identity.display(),
            original.display(),
            aside.display()
        );
    }
    ensure!(
        identity.exists(),
        "there is no identity in {}: run `netcheck pki init` first",
        identity.display()
    );
    ensure!(
        Holder::read(&identity.join(CERT_FILE)).is_ok_and(|it| it.role == Role::Operator),
        "{} is not an operator's identity, such as {}",
        identity.display(),
        original.display()
    );
    make_folder(&history)?;

    for folder in [identity, &history] {
        give(&folder.canonicalize()?, uid).with_context(|| {
            format!("cannot give {} to {user}; run this as root", folder.display())
        })?;
    }
    said += &format!("{} and {} belong to {user}.\n", identity.display(), history.display());

    if ["prologslurmctld", "prolog"].iter().all(|key| running_netcheck(&site, key).is_none()) {
        if !Path::new(WRAPPER).exists() {
            Path::new(WRAPPER).parent().map_or(Ok(()), make_folder)?;
            netcheck_store::files::replace(
                WRAPPER.as_ref(),
                0o755,
                include_bytes!("../../../../packaging/netcheck-prolog"),
            )?;
            fs::set_permissions(WRAPPER, fs::Permissions::from_mode(0o755))?;
        }
        said += &match site.conf.settings("prologslurmctld").first().filter(|it| *it != WRAPPER) {
            Some(own) => format!("Next: add `{WRAPPER} || exit 1` to {own}.\n"),
            None => format!(
                "Next: put `PrologSlurmctld={WRAPPER}` in slurm.conf, and restart slurmctld.\n"
            ),
        };
    }
    output::print(&(said + "Then: netcheck prolog --self-test\n"))
}

fn share_an_authority(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|it| read_authorities(&it.join(AUTHORITIES_FILE)));
    one.ok().zip(other.ok()).is_some_and(|(a, b)| a.roots.iter().any(|it| b.roots.contains(it)))
}

fn make_folder(path: &Path) -> Result<()> {
    create_public_folder(path).with_context(|| format!("cannot create {}", path.display()))
}

/// Changes the owner of a folder and its files, and follows no link in it.
fn give(folder: &Path, uid: u32) -> std::io::Result<()> {
    fs::read_dir(folder)?.try_for_each(|entry| lchown(entry?.path(), Some(uid), None))?;
    lchown(folder, Some(uid), None)
}
