//! The netcheck daemon: it describes its host, answers its peers' probes, and probes on command.
//!
//! It runs on one thread, except for verbs and bandwidth streams. `control` takes calls, `run`
//! holds what a check has sent and received, `probes` send, `responder` answers, and `caps`
//! limits them all.

mod agent;
mod caps;
mod control;
mod error;
mod host;
pub mod lldp;
mod memory;
mod net;
pub mod packet;
mod probes;
mod responder;
mod run;
mod settings;
mod switch_ports;
mod task;

use std::path::{Path, PathBuf};
use std::rc::Rc;

use agent::Agent;
pub use agent::Ports;
pub use error::StartError;
pub use host::names::{digest_hosts, hostname};
pub use host::rdma::ports as rdma_ports;
use netcheck_proto::identity::Identity;
pub use settings::Settings;
use tokio::signal::unix::{SignalKind, signal};

/// Serves until SIGTERM or SIGINT, or until the future that `ready` returns ends.
///
/// Call it before any thread is started: it drops every capability but CAP_NET_RAW.
pub fn serve<F: Future<Output = ()>>(
    identity: &Path,
    settings: Settings,
    ready: impl FnOnce(Ports) -> F,
) -> Result<(), StartError> {
    let neighbours = host::cables::ask_lldpd();
    host::privileges::confine()?;
    serve_trusting(control::Trust::load(identity)?, settings, neighbours, true, ready)
}

/// Like [`serve`], with an identity that is in no folder. It leaves no file behind.
pub fn serve_with<F: Future<Output = ()>>(
    identity: Identity,
    settings: Settings,
    ready: impl FnOnce(Ports) -> F,
) -> Result<(), StartError> {
    let neighbours = host::cables::ask_lldpd();
    host::privileges::confine()?;
    serve_trusting(control::Trust::new(identity)?, settings, neighbours, false, ready)
}

fn serve_trusting<F: Future<Output = ()>>(
    trust: control::Trust,
    settings: Settings,
    neighbours: Vec<(String, lldp::Neighbour)>,
    has_memory: bool,
    ready: impl FnOnce(Ports) -> F,
) -> Result<(), StartError> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(8)
        .build()?;
    let served = tokio::task::LocalSet::new().block_on(&runtime, async {
        let listener = control::Listener::bind(settings.control_port, trust)?;
        let name = settings.name.clone().unwrap_or_else(|| listener.name());
        let runs = Rc::new(run::Runs::default());
        let control = listener.port()?;
        let frames = net::frames::Sender::open().ok().map(Rc::new);
        let responder =
            responder::start(settings.probe_port, control, &name, &runs, frames.as_ref())?;
        let ports = Ports { control, probe: responder.port };

        tracing::info!(
            "{name} is listening on UDP {control} and on UDP and TCP {}{}",
            ports.probe,
            if frames.is_some() { "" } else { "; without CAP_NET_RAW its probes are paced by ARP" }
        );
        let caps = caps::Caps::new(&settings);
        let agent = Rc::new(Agent {
            memory: has_memory.then(|| memory::file(&name)),
            name,
            instance: fastrand::u64(..),
            started: std::time::Instant::now(),
            ports,
            switch_ports: switch_ports::SwitchPorts::new(settings.arp_per_second).into(),
            settings,
            caps,
            runs,
            responder,
            frames,
            port_events: Default::default(),
            cables: host::cables::Cables::new(neighbours),
        });

        agent.recall();
        let (mut terminate, mut interrupt) =
            (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
        sd_notify::notify(&[sd_notify::NotifyState::Ready])?;
        let on_link_change = |interface: &netcheck_proto::inventory::Interface| {
            agent.cables.listen_on(interface);
            agent.switch_ports.on_link_change(interface);
            if !interface.carrier && interface.carrier_changes > 0 {
                agent.remember();
            }
        };
        tokio::select! {
            () = listener.accept(agent.clone()) => {}
            () = agent.port_events.follow_links(on_link_change) => {}
            () = agent.cables.follow() => {}
            () = ready(ports) => {}
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        agent.remember();
        listener.close().await;
        Ok(())
    });
    // A resolver that hangs must not keep the process alive.
    runtime.shutdown_background();
    served
}
