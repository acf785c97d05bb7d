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

use rustls::RootCertStore;
use rustls::crypto::ring::sign::any_supported_type;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

pub use denied::{Denied, parse_serial};
pub use error::IdentityError;
pub use holder::{Holder, Role};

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

impl Identity {
    /// Reads a folder, refusing an identity that has expired or does not hang together.
    pub fn load(dir: &Path) -> Result<Self, IdentityError> {
        let (cert_path, key_path) = (dir.join(CERT_FILE), dir.join(KEY_FILE));
        let holder = Holder::read(&cert_path)?;
        if holder.expires <= SystemTime::now() {
            return Err(IdentityError::Expired { path: cert_path, holder });
        }
        let chain = read_certificates(&cert_path)?;

        let key = PrivateKeyDer::from_pem_slice(&read(&key_path)?)
            .map_err(|_| IdentityError::malformed(&key_path, "it holds no PEM private key"))?;
        let signer =
            any_supported_type(&key).map_err(|error| IdentityError::malformed(&key_path, error))?;
        if CertifiedKey::new(chain.clone(), signer).keys_match().is_err() {
            return Err(IdentityError::KeyMismatch { path: key_path });
        }

        let authorities = Arc::new(read_authorities(&dir.join(AUTHORITIES_FILE))?);
        let denied = Denied::read(&dir.join(DENIED_FILE))?;
        Ok(Self { holder, chain, key, authorities, denied })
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
    let mut authorities = RootCertStore::empty();
    for certificate in read_certificates(path)? {
        authorities.add(certificate).map_err(|error| IdentityError::malformed(path, error))?;
    }
    Ok(authorities)
}

/// Reads at least one certificate.
fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>, IdentityError> {
    match CertificateDer::pem_slice_iter(&read(path)?).collect::<Result<Vec<_>, _>>() {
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
