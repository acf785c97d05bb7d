//! Peers that break netcheck's rules, for hosts of the lab. Every mode ends by itself.

mod agent;
mod flood;
mod lies;

use std::env;
use std::error::Error;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Duration;

use netcheck_proto::calls::{Begin, Call, Follow};
use netcheck_proto::identity::{AGENT_NAME, Identity};
use netcheck_proto::{CONTROL_PORT, transport};
use quinn::{Connection, Endpoint};

const USAGE: &str = "usage: lab-rogue agent IDENTITY PORT VICE [SCRIPT] | ask IDENTITY ADDRESS \
                     NODES REQUEST | hold IDENTITY ADDRESS NODES RUNS | begin-twice IDENTITY \
                     ADDRESS | follow-late IDENTITY ADDRESS | flood ADDRESS";
const LIFETIME: Duration = Duration::from_secs(60);
const OPERATOR: &str = "/run/lab/pki/operator";

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    if !Path::new("/run/lab/topology.conf").exists() {
        return Err("lab-rogue runs only inside the lab".into());
    }
    let args: Vec<String> = env::args().skip(1).collect();
    let args: Vec<&str> = args.iter().map(String::as_str).collect();
    let control = |address: &str| address.parse().map(|ip| SocketAddr::new(ip, CONTROL_PORT));
    let work = async {
        match args[..] {
            ["agent", identity, port, vice, ref script @ ..] => {
                agent::serve(identity, port.parse()?, vice, script.first().copied()).await
            }
            ["ask", identity, address, nodes, request] => {
                ask(identity, control(address)?, nodes, request).await
            }
            ["hold", identity, address, nodes, runs] => {
                hold(identity, control(address)?, nodes, runs.parse()?).await
            }
            ["begin-twice", identity, address] => begin_twice(identity, control(address)?).await,
            ["follow-late", identity, address] => follow_late(identity, control(address)?).await,
            ["flood", address] => flood::run(control(address)?).await,
            _ => Err(USAGE.into()),
        }
    };
    tokio::time::timeout(LIFETIME, work).await?
}

/// Begins a run of `nodes`, makes one request and prints the reply. Both are JSON lists of bytes.
async fn ask(identity: &str, agent: SocketAddr, nodes: &str, request: &str) -> Result<()> {
    let connection = client(identity)?.connect(agent, AGENT_NAME)?.await?;
    let mut reply = begin(&connection, nodes).await?;
    if Begin::decode_reply(&reply)?.is_ok() {
        reply = exchange(&connection, &serde_json::from_str::<Vec<u8>>(request)?).await?;
    }
    println!("{reply:?}");
    Ok(())
}

/// Keeps some runs open and idle, until the agent closes them.
async fn hold(identity: &str, agent: SocketAddr, nodes: &str, runs: usize) -> Result<()> {
    let (client, mut connections) = (client(identity)?, Vec::new());
    for _ in 0..runs {
        let connection = client.connect(agent, AGENT_NAME)?.await?;
        Begin::decode_reply(&begin(&connection, nodes).await?)??;
        connections.push(connection);
    }
    println!("ready");
    for connection in connections {
        println!("{}", connection.closed().await);
    }
    Ok(())
}

/// Begins one run twice on a connection, and prints the listener's port from each reply.
async fn begin_twice(identity: &str, agent: SocketAddr) -> Result<()> {
    let connection = client(identity)?.connect(agent, AGENT_NAME)?.await?;
    let call = Begin { token: 1, nodes: String::new(), listen_ports: None, known_digest: None }
        .encode()?;
    for _ in 0..2 {
        let begun = Begin::decode_reply(&exchange(&connection, &call).await?)??;
        println!("{}", begun.listener_port.ok_or("the run has no listener")?);
    }
    Ok(())
}

/// Hands a run to the mesh and begins the next, but has the first call arrive last, as after a
/// lost packet. It fails if either is refused.
async fn follow_late(identity: &str, agent: SocketAddr) -> Result<()> {
    let connection = client(identity)?.connect(agent, AGENT_NAME)?.await?;
    let first = Begin { token: 1, nodes: String::new(), listen_ports: None, known_digest: None };
    Begin::decode_reply(&exchange(&connection, &first.encode()?).await?)??;

    let (mut send, mut receive) = connection.open_bi().await?;
    let late = async {
        tokio::time::sleep(Duration::from_millis(300)).await;
        let call = Follow { token: first.token, paths: Vec::new(), hold_ms: 0 };
        transport::write_frame(&mut send, &call.encode()?).await?;
        Result::Ok(transport::read_frame(&mut receive).await?)
    };
    let (followed, begun) = tokio::try_join!(late, begin(&connection, ""))?;
    Follow::decode_reply(&followed)??;
    Begin::decode_reply(&begun)??;
    Ok(())
}

fn client(identity: &str) -> Result<Endpoint> {
    let mut endpoint = transport::endpoint(0, None)?;
    let config = transport::client_config(&Identity::load(Path::new(identity))?, 1)?;
    endpoint.set_default_client_config(config);
    Ok(endpoint)
}

async fn begin(connection: &Connection, nodes: &str) -> Result<Vec<u8>> {
    let call = Begin {
        token: fastrand::u64(..),
        nodes: nodes.into(),
        listen_ports: None,
        known_digest: None,
    };
    exchange(connection, &call.encode()?).await
}

async fn exchange(connection: &Connection, request: &[u8]) -> Result<Vec<u8>> {
    let (mut send, mut receive) = connection.open_bi().await?;
    transport::write_frame(&mut send, request).await?;
    Ok(transport::read_frame(&mut receive).await?)
}
