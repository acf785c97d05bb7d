//! What an agent leaves for its successor. It lies under /run, as the kernel's counters and
//! interface indexes end with a boot too.

use std::collections::HashMap;
use std::net::IpAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::agent::Agent;
use crate::host::port_events::{DAY, Saved};

#[derive(Serialize, Deserialize)]
struct Memory {
    saved: SystemTime,
    counters: Vec<Saved>,
    burst_holds: HashMap<u32, Vec<IpAddr>>,
}

pub fn file(agent: &str) -> PathBuf {
    let folder = std::env::var_os("RUNTIME_DIRECTORY").unwrap_or("/run/netcheck-agent".into());
    PathBuf::from(folder).join(format!("{}.json", agent.replace('/', "_")))
}

impl Agent {
    pub fn recall(&self) {
        let bytes = self.memory.as_ref().and_then(|file| std::fs::read(file).ok());
        let Some(memory) = bytes.and_then(|it| serde_json::from_slice::<Memory>(&it).ok()) else {
            return;
        };
        self.port_events
            .restore(memory.counters, memory.saved.elapsed().unwrap_or_default().min(DAY));
        memory
            .burst_holds
            .into_iter()
            .for_each(|(interface, shut)| self.switch_ports.hold(interface, Some(shut)));
    }

    /// Called on each change, so that a crash loses nothing.
    pub fn remember(&self) {
        let Some(file) = &self.memory else { return };
        let memory = Memory {
            saved: SystemTime::now(),
            counters: self.port_events.save(),
            burst_holds: self.switch_ports.holds(),
        };
        let write = || {
            let part = file.with_extension("part");
            file.parent().map_or(Ok(()), |it| {
                std::fs::DirBuilder::new().recursive(true).mode(0o700).create(it)
            })?;
            std::fs::write(&part, serde_json::to_vec(&memory)?)?;
            std::fs::rename(part, file)
        };
        if let Err(error) = write() {
            tracing::debug!(
                "cannot write {}, so a restart forgets link drops: {error}",
                file.display()
            );
        }
    }
}
