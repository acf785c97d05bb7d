//! Changing the authority in place. Either step may be run again, also after it was cut short.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use netcheck_proto::hostlist::fold;
use netcheck_proto::identity::CERT_FILE;
use x509_parser::pem::parse_x509_pem;

use super::authority::Authority;
use super::store::{self, Store};

/// What a step of a change of authority found.
pub struct Progress {
    /// False if the step had been done before.
    pub is_new: bool,
    /// Where the old authority is kept.
    pub retired: PathBuf,
}

/// Makes a new authority, which joins every bundle and signs from now on.
pub fn start(dir: &Path) -> Result<Progress> {
    let store = Store::open(dir)?;
    // Fail first if the bundle is damaged.
    store.trust()?;
    let is_new = store.rotation()?.is_none();
    if is_new {
        let (new, bridge) = store.authority()?.successor()?;
        let old = store.settled_authority()?;
        store.retire(&label(&old.certificate)?, &old)?;
        store.begin_rotation(&old.certificate, &new, &bridge)?;
    }
    let rotation = store.rotation()?.context("the new authority has vanished")?;
    store.set_bundle(&rebundle(&store.bundle()?, None, &rotation.incoming.certificate))?;
    store.spread_trust()?;
    Ok(Progress { is_new, retired: store.retired(&label(&rotation.outgoing)?) })
}

/// Takes the old authority out of every bundle. `None` if no change is under way.
pub fn finish(dir: &Path) -> Result<Option<PathBuf>> {
    let store = Store::open(dir)?;
    let Some(store::Rotation { outgoing, incoming, .. }) = store.rotation()? else {
        return Ok(None);
    };
    Authority::parse(&incoming).context("the new authority is damaged")?;
    let (old, _) = names(&outgoing)?;
    let mut behind = Vec::new();
    for held in store.identities()?.into_iter().filter(|held| !held.is_denied) {
        if names(&store::read(&held.folder.join(CERT_FILE))?)?.1 == old {
            behind.push(held.name);
        }
    }
    ensure!(
        behind.is_empty(),
        "the old authority still vouches for {}; run `netcheck pki issue --dir {} --renew` and \
         copy the folders out, or remove the folders of nodes that are gone",
        fold(&behind),
        dir.display()
    );
    store.set_bundle(&rebundle(&store.bundle()?, Some(&outgoing), &incoming.certificate))?;
    store.spread_trust()?;
    store.end_rotation(&incoming)?;
    Ok(Some(store.retired(&label(&outgoing)?)))
}

/// The bundle without `leaving` and with `joining`. A site's other authorities stay.
fn rebundle(bundle: &str, leaving: Option<&str>, joining: &str) -> String {
    let der = |text: &str| parse_x509_pem(text.as_bytes()).ok().map(|(_, pem)| pem.contents);
    let gone: Vec<_> = leaving.into_iter().chain([joining]).filter_map(der).collect();
    let blocks = bundle.split_inclusive("-----END CERTIFICATE-----").map(str::trim);
    let kept = blocks.filter(|block| der(block).is_some_and(|der| !gone.contains(&der)));
    kept.chain([joining.trim()]).flat_map(|block| [block, "\n"]).collect()
}

/// The subject and the issuer of the first certificate.
fn names(certificate: &str) -> Result<(String, String)> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes())?;
    let parsed = pem.parse_x509()?;
    Ok((parsed.subject().to_string(), parsed.issuer().to_string()))
}

/// A folder name for an authority: its serial.
fn label(certificate: &str) -> Result<String> {
    let (_, pem) = parse_x509_pem(certificate.as_bytes())?;
    Ok(format!("{:x}", pem.parse_x509()?.serial))
}
