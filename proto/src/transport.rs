//! QUIC with mutual TLS, and frames on its streams.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::num::NonZeroU32;
use std::sync::Arc;
use std::time::Duration;

use quinn::crypto::rustls::{QuicClientConfig, QuicServerConfig};
use quinn::{
    Connection, ConnectionError, Endpoint, RecvStream, SendStream, TransportConfig, VarInt,
};
use rustls::CipherSuite;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::CertificateDer;
use socket2::{Domain, Socket, Type};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::identity::{Holder, Identity};
use crate::limits::FRAME_BYTES;

/// The one protocol that this release speaks, by its ALPN name.
pub const PROTOCOL: &[u8] = b"netcheck/2";
/// The ALPN name that two ends with no protocol in common settle on. The agent then closes the
/// connection with [`OTHER_VERSION`], giving its version as the reason. Every later release
/// must do the same.
pub const VERSION_QUERY: &[u8] = b"netcheck/version";
/// Release 0.1.0 has no version query. It is recognised by its choice of this name, and the
/// coordinator then hangs up.
const PROTOCOL_OF_0_1: &[u8] = b"netcheck/1";
/// A run ends when its coordinator has been silent for the idle timeout, which the coordinator
/// chooses within this range.
const IDLE_TIMEOUTS: (Duration, Duration) = (Duration::from_secs(6), Duration::from_secs(40));
/// A coordinator of thousands of agents lengthens the idle timeout, so that it sends no more than
/// this many keep-alives a second.
const KEEP_ALIVES_PER_SECOND: u32 = 500;
/// The code with which either side closes a connection whose certificate it denies.
pub const DENIED: VarInt = VarInt::from_u32(1);
/// The code with which an agent closes a connection that it has no room for.
pub const BUSY: VarInt = VarInt::from_u32(2);
/// The code with which an agent answers a [`VERSION_QUERY`].
pub const OTHER_VERSION: VarInt = VarInt::from_u32(3);
/// Calls in progress on one connection, relays included.
pub const STREAMS: u32 = 48;

#[derive(Debug, thiserror::Error)]
#[error("cannot set up TLS: {0}")]
pub struct TlsError(Box<dyn std::error::Error + Send + Sync>);

fn tls_error(error: impl std::error::Error + Send + Sync + 'static) -> TlsError {
    TlsError(Box::new(error))
}

pub fn server_config(identity: &Identity) -> Result<quinn::ServerConfig, TlsError> {
    let verifier = rustls::server::WebPkiClientVerifier::builder_with_provider(
        identity.authorities.clone(),
        provider(),
    );
    let mut tls = rustls::ServerConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(tls_error)?
        .with_client_cert_verifier(verifier.build().map_err(tls_error)?)
        .with_single_cert(identity.chain.clone(), identity.key.clone_key())
        .map_err(tls_error)?;
    tls.alpn_protocols = [PROTOCOL, VERSION_QUERY].map(Vec::from).into();
    tls.send_tls13_tickets = 0;

    let mut transport = transport();
    transport.max_concurrent_bidi_streams(STREAMS.into());
    let mut config = quinn::ServerConfig::with_crypto(Arc::new(
        QuicServerConfig::try_from(tls).map_err(tls_error)?,
    ));
    config.transport_config(Arc::new(transport)).migration(false);
    config.max_incoming(256).incoming_buffer_size(16 << 10).incoming_buffer_size_total(1 << 20);
    Ok(config)
}

pub fn client_config(identity: &Identity, agents: usize) -> Result<quinn::ClientConfig, TlsError> {
    let mut tls = rustls::ClientConfig::builder_with_provider(provider())
        .with_protocol_versions(&[&rustls::version::TLS13])
        .map_err(tls_error)?
        .with_root_certificates(identity.authorities.clone())
        .with_client_auth_cert(identity.chain.clone(), identity.key.clone_key())
        .map_err(tls_error)?;
    tls.alpn_protocols = [PROTOCOL, VERSION_QUERY, PROTOCOL_OF_0_1].map(Vec::from).into();
    tls.resumption = rustls::client::Resumption::disabled();

    let mut transport = transport();
    let idle = (Duration::from_secs(3 * agents as u64) / KEEP_ALIVES_PER_SECOND)
        .clamp(IDLE_TIMEOUTS.0, IDLE_TIMEOUTS.1);
    transport
        .max_concurrent_bidi_streams(0u32.into())
        .max_idle_timeout(idle.try_into().ok())
        .keep_alive_interval(Some(idle / 3));
    let mut config =
        quinn::ClientConfig::new(Arc::new(QuicClientConfig::try_from(tls).map_err(tls_error)?));
    config.transport_config(Arc::new(transport));
    Ok(config)
}

/// X25519 costs half of what P-384, the provider's first choice, does. SHA-256 has instructions of
/// its own on most processors, and SHA-384 has none.
#[expect(
    deprecated,
    reason = "ring has no post-quantum exchange, but probe results are no long-lived secret"
)]
fn provider() -> Arc<CryptoProvider> {
    let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
    let mut provider = CryptoProvider { kx_groups, ..rustls::crypto::ring::default_provider() };
    provider.cipher_suites.sort_by_key(|it| it.suite() != CipherSuite::TLS13_AES_128_GCM_SHA256);
    Arc::new(provider)
}

/// quinn's defaults suit the internet; these suit a machine room.
fn transport() -> TransportConfig {
    let mut transport = TransportConfig::default();
    transport
        .initial_rtt(Duration::from_millis(25))
        .max_idle_timeout(IDLE_TIMEOUTS.1.try_into().ok())
        .max_concurrent_uni_streams(0u32.into())
        .receive_window(VarInt::from_u32(FRAME_BYTES as u32))
        .datagram_receive_buffer_size(None)
        .mtu_discovery_config(None)
        // Some drivers lose the first segmented send.
        .enable_segmentation_offload(false);
    transport
}

/// A socket on every address: dual-stack, or IPv4 on a host without IPv6.
pub fn bind_everywhere(kind: Type, port: u16) -> io::Result<Socket> {
    bind_in(None, kind, port)
}

/// Like [`bind_everywhere`], but within a VRF, which is given by the index of its device.
pub fn bind_in(vrf: Option<NonZeroU32>, kind: Type, port: u16) -> io::Result<Socket> {
    let (socket, address) = match Socket::new(Domain::IPV6, kind, None) {
        Ok(socket) => {
            socket.set_only_v6(false)?;
            (socket, SocketAddr::from((Ipv6Addr::UNSPECIFIED, port)))
        }
        Err(_) => (
            Socket::new(Domain::IPV4, kind, None)?,
            SocketAddr::from((Ipv4Addr::UNSPECIFIED, port)),
        ),
    };
    if vrf.is_some() {
        socket.bind_device_by_index_v4(vrf)?;
    }
    socket.set_reuse_address(kind == Type::STREAM && port != 0)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    Ok(socket)
}

pub fn endpoint(port: u16, server: Option<quinn::ServerConfig>) -> io::Result<Endpoint> {
    let socket = bind_everywhere(Type::DGRAM, port)?;
    // The kernel silently caps this at rmem_max, so callers also limit their calls in flight.
    socket.set_recv_buffer_size(4 << 20)?;
    Endpoint::new(
        Default::default(),
        server,
        UdpSocket::from(socket),
        Arc::new(quinn::TokioRuntime),
    )
}

/// Who is at the other end of an established connection.
pub fn peer(connection: &Connection) -> Option<Holder> {
    let chain = connection.peer_identity()?.downcast::<Vec<CertificateDer<'static>>>().ok()?;
    Holder::from_der(chain.first()?).ok()
}

fn protocol(connection: &Connection) -> Option<Vec<u8>> {
    connection.handshake_data()?.downcast::<quinn::crypto::rustls::HandshakeData>().ok()?.protocol
}

/// For an agent: if the coordinator speaks another protocol, tells it this agent's version
/// and returns true.
pub fn answer_version_query(connection: &Connection) -> bool {
    let is_query = protocol(connection).as_deref() != Some(PROTOCOL);
    if is_query {
        connection.close(OTHER_VERSION, env!("CARGO_PKG_VERSION").as_bytes());
    }
    is_query
}

/// For a coordinator: the version of an agent that speaks another protocol.
pub async fn other_version(connection: &Connection) -> Result<Option<String>, ConnectionError> {
    match protocol(connection).as_deref() {
        Some(PROTOCOL) => Ok(None),
        Some(PROTOCOL_OF_0_1) => Ok(Some("0.1.0".into())),
        _ => match connection.closed().await {
            ConnectionError::ApplicationClosed(close) if close.error_code == OTHER_VERSION => {
                let version = close.reason.iter().take(32).filter(|byte| byte.is_ascii_graphic());
                Ok(Some(version.map(|byte| char::from(*byte)).collect()))
            }
            error => Err(error),
        },
    }
}

/// Writes `bytes` behind their length.
pub async fn write_frame(stream: &mut SendStream, bytes: &[u8]) -> io::Result<()> {
    stream.write_u32(bytes.len() as u32).await?;
    Ok(stream.write_all(bytes).await?)
}

/// Reads one frame. Memory follows the bytes that arrive, not the length that is claimed.
pub async fn read_frame(stream: &mut RecvStream) -> io::Result<Vec<u8>> {
    let length = stream.read_u32().await? as usize;
    if length > FRAME_BYTES {
        return Err(io::Error::other(crate::codec::CodecError::TooLarge(length)));
    }
    let mut bytes = Vec::new();
    if stream.take(length as u64).read_to_end(&mut bytes).await? < length {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

/// Carries datagrams between a socket and a relay stream, until the stream ends.
///
/// An unconnected socket is connected to whoever sends to it first.
///
/// `pace` is awaited with the length of each datagram before it leaves the socket.
pub async fn pump(
    socket: tokio::net::UdpSocket,
    mut send: SendStream,
    mut receive: RecvStream,
    mut pace: impl AsyncFnMut(usize),
) -> io::Result<()> {
    let inward = async {
        loop {
            let datagram = read_frame(&mut receive).await?;
            pace(datagram.len()).await;
            // A datagram that cannot be sent is lost like any other; QUIC sends it again.
            let _ = socket.send(&datagram).await;
        }
    };
    let outward = async {
        let mut datagram = vec![0; 2048];
        loop {
            if let Ok((length, sender)) = socket.recv_from(&mut datagram).await {
                if socket.peer_addr().is_err() {
                    socket.connect(sender).await?;
                }
                write_frame(&mut send, &datagram[..length]).await?;
            }
        }
    };
    tokio::select! {
        ended = inward => ended,
        ended = outward => ended,
    }
}
