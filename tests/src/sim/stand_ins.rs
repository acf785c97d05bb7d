//! Thousands of agents behind one real QUIC port, each answering from the simulated network.

use std::error::Error;
use std::path::Path;
use std::sync::Arc;

use netcheck_proto::identity::Identity;
use netcheck_proto::{CONTROL_PORT, transport};
use quinn::{Incoming, RecvStream, SendStream};

use super::faults::{Place, What};
use super::{Agents, Cluster, Fault, World};

type Failure = Box<dyn Error + Send + Sync>;

impl World {
    /// Two networks. On the second, one node loses packets and one leaf is cut off.
    pub fn with_bad_node_and_leaf(hosts: usize) -> Self {
        let cluster = Cluster::plain(hosts, 2);
        let loss = What::Loss { percent: 10, inbound: false, outbound: true };
        let faults = [
            (loss, Place::Host(hosts / 3)),
            (What::BlackHole, Place::Uplink(cluster.leaves() - 2)),
        ];
        Self {
            cluster,
            faults: faults.map(|(what, place)| Fault { what, place, net: Some(1) }).into(),
        }
    }

    /// The slurm.conf that gives each node's address, and the topology.conf.
    pub fn slurm_files(&self) -> [String; 2] {
        let cluster = &self.cluster;
        let nodes = (0..cluster.hosts).map(|host| {
            format!("NodeName={} NodeAddr={}\n", cluster.name(host), cluster.address(host, 0))
        });
        let switches = cluster.topology().switches.into_iter().map(|switch| {
            match switch.children.is_empty() {
                true => format!("SwitchName={} Nodes={}\n", switch.name, switch.nodes.join(",")),
                false => {
                    format!("SwitchName={} Switches={}\n", switch.name, switch.children.join(","))
                }
            }
        });
        [nodes.collect(), switches.collect()]
    }
}

/// Serves for ever. All of the world's addresses must be local, and `identity` a shared one.
pub async fn serve(world: World, identity: &Path, ready: impl FnOnce()) -> Result<(), Failure> {
    let endpoint = transport::endpoint(
        CONTROL_PORT,
        Some(transport::server_config(&Identity::load(identity)?)?),
    )?;
    let agents = Arc::new(Agents::new(Arc::new(world), 0));
    ready();
    while let Some(incoming) = endpoint.accept().await {
        tokio::spawn(converse(agents.clone(), incoming));
    }
    Ok(())
}

/// The address that was dialled says which agent is meant.
async fn converse(agents: Arc<Agents>, incoming: Incoming) -> Result<(), Failure> {
    let dialled =
        incoming.local_ip().and_then(|address| agents.world.cluster.owner(address.to_canonical()));
    let (host, _) = dialled.ok_or("no host has that address")?;
    let connection = incoming.await?;
    loop {
        let (send, receive) = connection.accept_bi().await?;
        tokio::spawn(answer(agents.clone(), host, send, receive));
    }
}

async fn answer(
    agents: Arc<Agents>,
    host: usize,
    mut send: SendStream,
    mut receive: RecvStream,
) -> std::io::Result<()> {
    let request = transport::read_frame(&mut receive).await?;
    let (reply, ready) = agents.answer(host, &request, agents.now());
    agents.sleep_until(ready).await;
    transport::write_frame(&mut send, &reply).await
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::Trial;

    #[test]
    fn the_benchmarks_faults_are_found() {
        let trial = Trial::of(World::with_bad_node_and_leaf(300), 0);
        assert!(trial.judgement.is_exact() && trial.report.drain == ["n00100"], "{trial}");
    }
}
