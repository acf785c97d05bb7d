//! What can be wrong with an identity, and how to put it right.

use std::path::{Path, PathBuf};

use super::{Holder, Role};

/// Why an identity folder or a certificate cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum IdentityError {
    #[error(
        "{path} is missing; point --pki at an identity folder, which `netcheck pki init` and \
         `netcheck pki issue` make"
    )]
    Missing { path: PathBuf },
    #[error("cannot read {path}: {cause}; check the path, and that this user may read it")]
    Unreadable { path: PathBuf, cause: std::io::Error },
    #[error(
        "cannot use {path}: {cause}; copy the identity folder again, or replace it with `netcheck \
         pki issue --renew`"
    )]
    Malformed { path: PathBuf, cause: String },
    #[error(
        "{path} expired at {}; if this host's clock is right, renew it with \
         `netcheck pki issue {}`",
        humantime::format_rfc3339_seconds(holder.expires),
        renewal_options(holder)
    )]
    Expired { path: PathBuf, holder: Holder },
    #[error(
        "{path} does not match the certificate beside it; copy key.pem and cert.pem from the same \
         identity folder"
    )]
    KeyMismatch { path: PathBuf },
    #[error(
        "{path}:{line}: {text:?} is not a serial; write one hexadecimal serial a line, and start \
         comments with '#'"
    )]
    BadDenied { path: PathBuf, line: usize, text: String },
    #[error("not a netcheck certificate: {0}; issue one with `netcheck pki issue`")]
    Foreign(&'static str),
}

impl IdentityError {
    pub(super) fn malformed(path: &Path, cause: impl ToString) -> Self {
        Self::Malformed { path: path.to_owned(), cause: cause.to_string() }
    }
}

fn renewal_options(holder: &Holder) -> String {
    match holder.role {
        Role::Operator => "--operator".to_owned(),
        Role::Node => format!("--renew --nodes {}", holder.name),
        Role::SharedNode => format!("--renew --shared {}", holder.name),
    }
}
