//! Identity folders: who we are, whom we trust and whom we no longer do.

mod denied;
mod error;
mod holder;
#[cfg(test)]
mod tests;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

pub use denied::{Denied, parse_serial};
pub use error::IdentityError;
pub use holder::{Holder, Role};
use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

/// The DNS name in every node's certificate, so that an agent can be dialled at any address.
pub const AGENT_NAME: &str = "agent.netcheck";

/// The holder's certificate, then any intermediates.
pub const CERT_FILE: &str = "cert.pem";
/// The holder's private key.
pub const KEY_FILE: &str = "key.pem";
/// The authorities whose certificates are accepted.
pub const AUTHORITIES_FILE: &str = "authorities.pem";
/// The serials that are refused nonetheless. Optional.
pub const DENIED_FILE: &str = "denied";

/// The checked contents of an identity folder.
#[derive(Debug)]
pub struct Identity {
    pub holder: Holder,
    pub chain: Vec<CertificateDer<'static>>,
    pub key: PrivateKeyDer<'static>,
    pub authorities: Arc<RootCertStore>,
    denied: Denied,
}

/// The files of an identity that is never stored.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Pem {
    pub certificate: String,
    pub key: String,
    pub authorities: String,
}

impl Identity {
    /// Reads a folder, refusing an identity that has expired or whose files do not match.
    pub fn load(dir: &Path) -> Result<Self, IdentityError> {
        let identity = Self::parse(dir, |name| read(&dir.join(name)))?;
        Ok(Self { denied: Denied::read(&dir.join(DENIED_FILE))?, ..identity })
    }

    pub fn from_pem(pem: &Pem) -> Result<Self, IdentityError> {
        Self::parse(Path::new(""), |name| {
            Ok(match name {
                CERT_FILE => &pem.certificate,
                KEY_FILE => &pem.key,
                _ => &pem.authorities,
            }
            .clone()
            .into_bytes())
        })
    }

    /// `dir` is used only to name files in errors.
    fn parse(
        dir: &Path,
        file: impl Fn(&str) -> Result<Vec<u8>, IdentityError>,
    ) -> Result<Self, IdentityError> {
        let (cert_path, key_path) = (dir.join(CERT_FILE), dir.join(KEY_FILE));
        let chain = certificates(&cert_path, &file(CERT_FILE)?)?;
        let holder = Holder::in_file(&cert_path, &chain[0])?;
        if holder.expires <= SystemTime::now() {
            return Err(IdentityError::Expired { path: cert_path, holder });
        }

        let key = PrivateKeyDer::from_pem_slice(&file(KEY_FILE)?)
            .map_err(|_| IdentityError::malformed(&key_path, "it holds no PEM private key"))?;
        let signer =
            any_supported_type(&key).map_err(|error| IdentityError::malformed(&key_path, error))?;
        if CertifiedKey::new(chain.clone(), signer).keys_match().is_err() {
            return Err(IdentityError::KeyMismatch { path: key_path });
        }

        let authorities =
            Arc::new(authorities(&dir.join(AUTHORITIES_FILE), &file(AUTHORITIES_FILE)?)?);
        Ok(Self { holder, chain, key, authorities, denied: Denied::default() })
    }

    /// Whether a peer's certificate is on this folder's denied list.
    pub fn denies(&self, peer: &Holder) -> bool {
        self.denied.contains(&peer.serial)
    }
}

/// Changes whenever one of a folder's files does, at the cost of four `stat` calls.
///
/// Take it before loading, so that a change made during the load shows next time.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub struct Stamp([Option<FileStamp>; 4]);

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
struct FileStamp {
    inode: u64,
    size: u64,
    /// The change time, which unlike the modification time `cp -p` cannot preserve.
    changed: (i64, i64),
}

impl Stamp {
    /// Stamps the folder as it is now. A missing file is a state like any other.
    pub fn of(dir: &Path) -> Self {
        Self([CERT_FILE, KEY_FILE, AUTHORITIES_FILE, DENIED_FILE].map(|name| {
            let file = fs::metadata(dir.join(name)).ok()?;
            let changed = (file.ctime(), file.ctime_nsec());
            Some(FileStamp { inode: file.ino(), size: file.size(), changed })
        }))
    }
}

/// Reads a bundle of one or more authorities.
pub fn read_authorities(path: &Path) -> Result<RootCertStore, IdentityError> {
    authorities(path, &read(path)?)
}

fn authorities(path: &Path, pem: &[u8]) -> Result<RootCertStore, IdentityError> {
    let mut authorities = RootCertStore::empty();
    for certificate in certificates(path, pem)? {
        authorities.add(certificate).map_err(|error| IdentityError::malformed(path, error))?;
    }
    Ok(authorities)
}

/// The certificates in a PEM file. A file with none is an error.
fn certificates(path: &Path, pem: &[u8]) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    match CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>() {
        Ok(certificates) if !certificates.is_empty() => Ok(certificates),
        Ok(_) => Err(IdentityError::malformed(path, "it holds no PEM certificate")),
        Err(_) => Err(IdentityError::malformed(path, "its PEM text is damaged or cut short")),
    }
}

fn read(path: &Path) -> Result<Vec<u8>, IdentityError> {
    fs::read(path).map_err(|cause| match cause.kind() {
        std::io::ErrorKind::NotFound => IdentityError::Missing { path: path.to_owned() },
        _ => IdentityError::Unreadable { path: path.to_owned(), cause },
    })
}
