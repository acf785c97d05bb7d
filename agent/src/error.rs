//! Why an agent cannot start.

use std::io;

use netcheck_proto::identity::IdentityError;
use netcheck_proto::transport::TlsError;

use crate::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error("{0} is an operator's identity; an agent needs a node's, made by `netcheck pki issue`")]
    NotANode(PathBuf),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(
        "{protocol} port {port} is in use: stop the agent that holds it, or set another `{key}` \
         in the config"
    )]
    PortInUse { protocol: &'static str, port: u16, key: &'static str },
    #[error("cannot listen on {protocol} port {port}")]
    Listen { protocol: &'static str, port: u16, source: io::Error },
    #[error("cannot start the agent")]
    System(#[from] io::Error),
}

impl StartError {
    pub(crate) fn listening(
        protocol: &'static str,
        port: u16,
        key: &'static str,
    ) -> impl FnOnce(io::Error) -> Self {
        move |source| match source.kind() {
            io::ErrorKind::AddrInUse => Self::PortInUse { protocol, port, key },
            _ => Self::Listen { protocol, port, source },
        }
    }
}
