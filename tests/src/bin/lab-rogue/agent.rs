//! A proxy on the control port, in front of the host's real agent, that tampers with its replies.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex};

use netcheck_proto::calls::Request;
use netcheck_proto::identity::{AGENT_NAME, Identity};
use netcheck_proto::{CONTROL_PORT, transport};
use quinn::crypto::rustls::QuicServerConfig;
use quinn::{Connection, RecvStream, SendStream, rustls};

use crate::{OPERATOR, Result, client, exchange, lies};

struct Rogue {
    vice: String,
    /// A script to run once, after the agents have connected and before the first probe.
    script: Mutex<Option<String>>,
}

/// The real agent listens on `port`.
pub async fn serve(identity: &str, port: u16, vice: &str, script: Option<&str>) -> Result<()> {
    let identity = Identity::load(Path::new(identity))?;
    let config = match vice {
        "older" => speaking(&identity, &["netcheck/1"])?,
        "newer" => speaking(&identity, &["netcheck/3", "netcheck/version"])?,
        _ => transport::server_config(&identity)?,
    };
    let (front, back) = (transport::endpoint(CONTROL_PORT, Some(config))?, client(OPERATOR)?);
    let rogue = Arc::new(Rogue { vice: vice.into(), script: script.map(Into::into).into() });
    println!("ready");
    while let Some(incoming) = front.accept().await {
        let real = back.connect((Ipv4Addr::LOCALHOST, port).into(), AGENT_NAME)?;
        let rogue = rogue.clone();
        tokio::spawn(async move {
            let Ok((coordinator, real)) = tokio::try_join!(incoming.into_future(), real) else {
                return;
            };
            if rogue.vice == "newer" {
                return coordinator.close(transport::OTHER_VERSION, b"7.1.0");
            }
            while let Ok((send, receive)) = coordinator.accept_bi().await {
                tokio::spawn(rogue.clone().answer(real.clone(), send, receive));
            }
        });
    }
    Ok(())
}

impl Rogue {
    async fn answer(
        self: Arc<Self>,
        real: Connection,
        mut send: SendStream,
        mut receive: RecvStream,
    ) -> Result<()> {
        let bytes = transport::read_frame(&mut receive).await?;
        let request = Request::decode(&bytes)?;
        if matches!(request, Request::CheckNeighbours(_))
            && let Some(script) = self.script.lock().unwrap().take()
        {
            println!("script: {}", Command::new("sh").args(["-ec", &script]).status()?);
        }
        if self.vice == "huge" && matches!(request, Request::Probe(_)) {
            send.write_all(&u32::MAX.to_be_bytes()).await?;
            for _ in 0..4096 {
                send.write_all(&[0; 1 << 16]).await?;
            }
            return Ok(());
        }
        let truth = exchange(&real, &bytes).await?;
        let reply = lies::tell(&self.vice, &request, &truth).unwrap_or(truth);
        Ok(transport::write_frame(&mut send, &reply).await?)
    }
}

#[expect(deprecated, reason = "the agent uses the same provider")]
fn speaking(identity: &Identity, protocols: &[&str]) -> Result<quinn::ServerConfig> {
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let mut tls = rustls::ServerConfig::builder_with_provider(provider)
        .with_protocol_versions(&[&rustls::version::TLS13])?
        .with_no_client_auth()
        .with_single_cert(identity.chain.clone(), identity.key.clone_key())?;
    tls.alpn_protocols = protocols.iter().map(|name| name.as_bytes().to_vec()).collect();
    Ok(quinn::ServerConfig::with_crypto(Arc::new(QuicServerConfig::try_from(tls)?)))
}
