//! The host's hardware, from sysfs. A read can block on a card's firmware for a minute, so all
//! reads are made on another thread, with a timeout.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use netcheck_proto::calls::{PortTables, Refusal};
use netcheck_proto::inventory::{Adapter, RdmaPort};
use tokio::sync::Semaphore;

use super::{adapter, rdma, read_value};

/// Well within the second after which a coordinator may give up on an agent.
const WAIT: Duration = Duration::from_millis(700);
/// A read that hangs keeps its thread, so reads are limited to leave threads for the resolver.
static READERS: Semaphore = Semaphore::const_new(2);

#[derive(Default)]
pub struct Hardware {
    pub product: Option<String>,
    /// By the name of the interface.
    pub cards: HashMap<String, Card>,
    pub rdma_ports: (Vec<RdmaPort>, u32),
}

pub struct Card {
    pub adapter: Adapter,
    pub is_usb: bool,
    pub speed_mbit: Option<u32>,
}

/// `None` if sysfs does not answer within `WAIT`.
pub async fn read(sysfs: PathBuf, interfaces: Vec<String>) -> Option<Hardware> {
    in_time(move || Hardware {
        product: read_value(sysfs.join("class/dmi/id/product_name")),
        cards: interfaces
            .into_iter()
            .map(|name| (name.clone(), card(&sysfs.join("class/net").join(name))))
            .collect(),
        rdma_ports: rdma::ports(&sysfs),
    })
    .await
}

pub async fn rdma_tables(sysfs: PathBuf, ports: Vec<RdmaPort>) -> Result<Vec<PortTables>, Refusal> {
    let read = move || {
        ports
            .iter()
            .filter(|port| port.is_active())
            .map(|port| rdma::tables(&sysfs, port))
            .collect()
    };
    in_time(read).await.ok_or_else(|| Refusal::Failed("sysfs did not answer in time".into()))
}

pub async fn rdma_counters(sysfs: PathBuf, ports: Vec<RdmaPort>) -> Result<[u64; 3], Refusal> {
    in_time(move || rdma::counters(&sysfs, &ports))
        .await
        .ok_or_else(|| Refusal::Failed("sysfs did not answer in time".into()))
}

/// Reads files on another thread; `None` if that takes too long.
pub async fn in_time<T: Send + 'static>(read: impl FnOnce() -> T + Send + 'static) -> Option<T> {
    let reading = async {
        let turn = READERS.acquire().await.ok()?;
        let work = move || {
            let _turn = turn;
            read()
        };
        tokio::task::spawn_blocking(work).await.ok()
    };
    tokio::time::timeout(WAIT, reading).await.ok()?
}

fn card(interface: &Path) -> Card {
    let (adapter, is_usb) = adapter::read(&interface.join("device"));
    Card { adapter, is_usb, speed_mbit: read_value(interface.join("speed")) }
}
