//! Answers peers: only for runs that a coordinator announced, and never with more
//! than was received.

pub mod tcp;
pub mod udp;

use std::io;
use std::rc::Rc;

use crate::error::StartError;
use crate::run::Runs;

/// Listens on `port`, for UDP and TCP alike, until the process ends. Port 0 picks a free one.
pub fn start(
    port: u16,
    control_port: u16,
    name: &str,
    runs: &Rc<Runs>,
    frames: Option<&Rc<crate::net::frames::Sender>>,
) -> Result<Rc<udp::Responder>, StartError> {
    let mut attempts = if port == 0 { 16 } else { 1 };
    loop {
        let listener =
            tcp::listen(None, port).map_err(StartError::listening("TCP", port, "probe_port"))?;
        let chosen = listener.local_addr()?.port();
        attempts -= 1;
        match udp::Responder::start(chosen, control_port, name, runs, frames.cloned()) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse && attempts > 0 => {}
            started => {
                tokio::task::spawn_local(tcp::serve(
                    listener,
                    runs.clone(),
                    tcp::PROBE_PORT_CLIENTS,
                ));
                return started.map_err(StartError::listening("UDP", chosen, "probe_port"));
            }
        }
    }
}
