//! The authority's folder: making, renewing and denying identities. See docs/identities.md.

mod authority;
pub mod rotation;
mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashSet};
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use authority::{Authority, Credential};
use netcheck_proto::identity::{CERT_FILE, Denied, Holder, KEY_FILE, Pem, Role, parse_serial};
use store::{Store, Trust};

/// The name in the operator's certificate, unless another is given.
const OPERATOR: &str = "operator";

/// The names that got a new certificate, and those that already had one.
#[derive(Debug, Default)]
pub struct Outcome {
    pub issued: Vec<String>,
    pub kept: Vec<String>,
}

/// Whose certificates to deny.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// Every certificate issued so far for this node or shared image.
    Node(&'a str),
    /// Every operator certificate issued so far.
    Operator,
    /// One certificate, from any authority.
    Serial(&'a str),
}

/// Makes an authority, and an operator identity that is valid for `lifetime`.
pub fn init(dir: &Path, lifetime: Duration) -> Result<()> {
    authority::check_lifetime(lifetime)?;
    Store::create(dir, &Authority::generate()?)?;
    issue(dir, Role::Operator, &[], lifetime).map(drop)
}

/// Makes an identity for each name that has none. The operator needs no name.
pub fn issue(dir: &Path, role: Role, names: &[String], lifetime: Duration) -> Result<Outcome> {
    write_identities(dir, role, names, lifetime, Existing::Keep)
}

/// Makes an identity for each name, with a new key and serial in place of any it has.
pub fn renew(dir: &Path, role: Role, names: &[String], lifetime: Duration) -> Result<Outcome> {
    write_identities(dir, role, names, lifetime, Existing::Replace)
}

/// Renews every identity that is not denied. A denied one must be renewed by name.
pub fn renew_all(dir: &Path, lifetime: Duration) -> Result<Outcome> {
    authority::check_lifetime(lifetime)?;
    let store = Store::open(dir)?;
    let (authority, trust) = (store.authority()?, store.trust()?);
    let mut outcome = Outcome::default();
    for held in store.identities()? {
        if held.is_denied {
            outcome.kept.push(held.name);
            continue;
        }
        let (holder, credential) = authority.sign(held.role, &held.name, lifetime)?;
        store.record(&holder)?;
        write_identity(&held.folder, &credential, &trust)?;
        outcome.issued.push(held.name);
    }
    Ok(outcome)
}

/// An operator's identity and one for all agents, from an authority whose key is dropped at once.
pub fn throwaway() -> Result<(Pem, Pem)> {
    // These identities end with their processes, so the expiry need only outlast any wrong clock.
    const LIFETIME: Duration = Duration::from_hours(3650 * 24);
    let root = Authority::generate()?;
    let authority = Authority::parse(&root)?;
    let sign = |role, name| -> Result<Pem> {
        let (_, Credential { certificate, key }) = authority.sign(role, name, LIFETIME)?;
        Ok(Pem { certificate, key, authorities: root.certificate.clone() })
    };
    Ok((sign(Role::Operator, OPERATOR)?, sign(Role::SharedNode, "launched")?))
}

/// Denies the target in every identity folder, and returns its serials.
pub fn deny(dir: &Path, target: Target<'_>) -> Result<Vec<String>> {
    let store = Store::open(dir)?;
    let (serials, note) = match target {
        Target::Node(name) => {
            check_name(name)?;
            (serials_of(&store, Role::Node, name)?, name)
        }
        Target::Operator => (serials_of(&store, Role::Operator, OPERATOR)?, OPERATOR),
        Target::Serial(text) => {
            let serial = parse_serial(text).with_context(|| {
                format!("{text:?} is not a serial; give hexadecimal digits, with or without colons")
            })?;
            (BTreeSet::from([serial]), "by serial")
        }
    };

    let denied = Denied::read(&store.denied_path())?;
    let new = serials.iter().filter(|serial| !denied.contains(serial));
    store.add_denied(new.map(|serial| format!("{serial} # {note}")))?;
    store.spread_trust()?;
    Ok(serials.into_iter().collect())
}

#[derive(Clone, Copy, PartialEq)]
enum Existing {
    Keep,
    Replace,
}

fn write_identities(
    dir: &Path,
    role: Role,
    names: &[String],
    lifetime: Duration,
    existing: Existing,
) -> Result<Outcome> {
    authority::check_lifetime(lifetime)?;
    let names = match (role, names) {
        (Role::Operator, []) => &[OPERATOR.to_owned()],
        (Role::Operator, [_, _, ..]) => bail!("there is one operator folder; give one name"),
        (_, []) => bail!("the node list is empty; name at least one node"),
        _ => names,
    };
    names.iter().try_for_each(|name| check_name(name))?;

    let store = Store::open(dir)?;
    let authority = store.authority()?;
    let trust = store.trust()?;
    let mut outcome = Outcome::default();
    let mut seen = HashSet::new();
    for name in names.iter().filter(|name| seen.insert(*name)) {
        let folder = store.folder(role, name);
        if existing == Existing::Keep && folder.join(CERT_FILE).exists() {
            let held = Holder::read(&folder.join(CERT_FILE))?.role;
            ensure!(
                held == role,
                "{} holds a {} identity; choose another name, or replace it with --renew",
                folder.display(),
                held.unit()
            );
            trust.copy_to(&folder)?;
            outcome.kept.push(name.clone());
        } else {
            let (holder, credential) = authority.sign(role, name, lifetime)?;
            store.record(&holder)?;
            write_identity(&folder, &credential, &trust)?;
            outcome.issued.push(name.clone());
        }
    }
    Ok(outcome)
}

fn write_identity(folder: &Path, credential: &Credential, trust: &Trust) -> Result<()> {
    store::create_folder(folder)?;
    trust.copy_to(folder)?;
    store::write(&folder.join(KEY_FILE), credential.key.as_bytes(), store::PRIVATE)?;
    // Written last, so that a half-made folder is not taken for an identity.
    store::write(&folder.join(CERT_FILE), credential.certificate.as_bytes(), store::PUBLIC)
}

/// Renewal leaves the old certificate valid, so a denial must cover the earlier ones too.
fn serials_of(store: &Store, role: Role, name: &str) -> Result<BTreeSet<String>> {
    let mut serials = store.recorded(role, name)?;
    let certificate = store.folder(role, name).join(CERT_FILE);
    serials.extend(Holder::read(&certificate).map(|holder| holder.serial));
    ensure!(
        !serials.is_empty(),
        "no certificate is on record for {name}, nor at {}; check the name, or use --serial",
        certificate.display()
    );
    Ok(serials)
}

/// Names become folders, so they must not lead anywhere else.
fn check_name(name: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.');
    ensure!(
        (1..=255).contains(&name.len())
            && !name.starts_with(['.', '-'])
            && name.chars().all(allowed),
        "{name:?} is not safe as a folder name; use up to 255 letters, digits, '-', '_' and '.', \
         not starting with '.' or '-'"
    );
    Ok(())
}
