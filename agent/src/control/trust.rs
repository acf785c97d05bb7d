//! The agent's identity, read again whenever its files change, so that renewal needs no restart.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use netcheck_proto::identity::{Identity, Role, Stamp};
use netcheck_proto::transport;

use crate::error::StartError;

#[derive(Clone)]
pub struct Trust {
    pub identity: Rc<Identity>,
    pub server: Arc<quinn::ServerConfig>,
    /// The folder that the identity came from, if any, and the state of its files at the time.
    source: Option<(Rc<Path>, Rc<Stamp>)>,
}

impl Trust {
    pub fn new(identity: Identity) -> Result<Self, StartError> {
        let server = transport::server_config(&identity)?.into();
        Ok(Self { identity: identity.into(), server, source: None })
    }

    pub fn load(dir: &Path) -> Result<Self, StartError> {
        let source = Some((dir.into(), Stamp::of(dir).into()));
        let identity = Identity::load(dir)?;
        if identity.holder.role == Role::Operator {
            return Err(StartError::NotANode(dir.into()));
        }
        Ok(Self { source, ..Self::new(identity)? })
    }

    pub fn refresh(&mut self) {
        let Some((dir, known)) = &mut self.source else { return };
        let stamp = Stamp::of(dir);
        if stamp == **known {
            return;
        }
        *known = stamp.into();
        match Self::load(dir) {
            Ok(fresh) => *self = fresh,
            Err(error) => tracing::warn!("keeping the identity in use: {error}"),
        }
    }
}
