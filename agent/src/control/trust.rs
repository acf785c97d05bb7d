//! The agent's identity, read again whenever its files change, so that renewal needs no restart.

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use netcheck_proto::identity::{Identity, Role, Stamp};
use netcheck_proto::transport;

use crate::StartError;

#[derive(Clone)]
pub struct Trust {
    pub identity: Rc<Identity>,
    pub server: Arc<quinn::ServerConfig>,
    dir: Rc<Path>,
    stamp: Rc<Stamp>,
}

impl Trust {
    pub fn load(dir: &Path) -> Result<Self, StartError> {
        let stamp = Stamp::of(dir).into();
        let identity = Identity::load(dir)?;
        if identity.holder.role == Role::Operator {
            return Err(StartError::NotANode(dir.into()));
        }
        let server = transport::server_config(&identity)?.into();
        Ok(Self { identity: identity.into(), server, dir: dir.into(), stamp })
    }

    pub fn refresh(&mut self) {
        let stamp = Stamp::of(&self.dir);
        if stamp == *self.stamp {
            return;
        }
        self.stamp = stamp.into();
        match Self::load(&self.dir) {
            Ok(fresh) => *self = fresh,
            Err(error) => tracing::warn!("keeping the identity in use: {error}"),
        }
    }
}
