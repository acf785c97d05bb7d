//! What an agent refuses by itself, when a bare client asks what the coordinator never would.

use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr};

use netcheck_proto::calls::{
    ArpBurst, Asking, Batch, Broadcast, Call, Dial, Exchange, Halt, Hello, HoldBursts, Outcome,
    Ping, PingTarget, PortState, Probe, Refusal, Relay, ServerRole, Source, TryServices,
};
use netcheck_proto::inventory::Mac;
use netcheck_proto::limits::PROLOG_BURST_FRAMES;
use netcheck_proto::{CONTROL_PORT, PROBE_PORT};
use netcheck_tests::lab::{BROADCASTS, ETH, Lab, PKI, PROBES, rogue_bin};

const ASKER: &str = "r1n1";
const AGENT: &str = "r1n2";
const NODE: &str = "nodes/r1n1";
const OPERATOR: &str = "operator";
/// A host of the lab that only a default route leads to.
const OUTSIDER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 9);

#[test]
fn a_node_cannot_aim_an_agent_beyond_the_cluster() {
    let (lab, source) = start();
    let target = IpAddr::V4(OUTSIDER);
    lab.add_bystander("outsider", None, ETH, target);
    lab.sh(AGENT, "ip route replace default dev eth0");
    let packets = lab.count(&format!("ip daddr {OUTSIDER}"));
    let requests = lab.count(&format!("arp daddr ip {OUTSIDER}"));
    let (responder, mac) = ((target, PROBE_PORT).into(), Mac(vec![2, 0, 0, 0, 0, 9]));

    for address in [target, OUTSIDER.to_ipv6_mapped().into(), Ipv4Addr::LOCALHOST.into()] {
        let echoes = ask(&lab, NODE, &probe(source, address)).unwrap();
        assert_eq!(echoes[0].halt, Some(Halt::Forbidden), "{address}");
        forbidden(ask(&lab, NODE, &Relay { control: (address, CONTROL_PORT).into() }));
    }
    let dial = Dial { source, target: responder, bytes: 1, connect_wait_ms: 50, wait_ms: 50 };
    assert_eq!(ask(&lab, NODE, &Exchange { calls: vec![dial] }).unwrap()[0].outcome, Outcome::Void);
    let host =
        PingTarget { source: None, target, probe_port: PROBE_PORT, control_port: CONTROL_PORT };
    assert!(
        !ask(&lab, NODE, &Ping { targets: vec![host], wait_ms: 50, slurmd_port: None }).unwrap()[0]
            .tried
    );

    forbidden(ask(
        &lab,
        NODE,
        &ArpBurst {
            source,
            targets: vec![(OUTSIDER, mac)],
            how: Asking::Burst,
            wait_ms: 50,
            extra_ms: 0,
        },
    ));
    let burst = Broadcast {
        id: 0,
        source,
        control: responder,
        control_mac: None,
        count: 1,
        per_second: None,
    };
    forbidden(ask(&lab, NODE, &burst));
    let server = format!("{OUTSIDER}:389");
    let services = TryServices {
        named: vec![server.clone()],
        slurmctld: Some(server),
        slurmd: None,
        wait_ms: 50,
    };
    let servers = ask(&lab, NODE, &services).unwrap().servers;
    let tried: Vec<_> = servers.iter().map(|(server, state)| (server.role, *state)).collect();
    assert_eq!(tried, [(ServerRole::Slurmctld, PortState::Untried)]);
    assert_eq!((packets.frames(), requests.frames()), (0, 0));

    ask(&lab, OPERATOR, &probe(source, target)).unwrap();
    assert!(packets.frames() > 0 && requests.frames() > 0, "the counters miss an operator's probe");
}

#[test]
fn a_run_that_is_begun_twice_keeps_its_listener() {
    let (lab, source) = start();
    let command = format!("{} begin-twice {PKI}/{OPERATOR} {}", rogue_bin(), source.address);
    let ports = lab.sh(ASKER, &command);
    let (first, second) = ports.trim().split_once('\n').expect(&ports);
    assert_eq!(first, second);
}

#[test]
fn calls_take_effect_in_the_order_in_which_they_were_made() {
    let (lab, source) = start();
    let (identity, agent) = (format!("{PKI}/{OPERATOR}"), source.address.to_string());
    lab.run(ASKER, &[&rogue_bin(), "follow-late", &identity, &agent]).exits(0);
}

#[test]
fn an_agent_holds_each_identity_to_its_grade() {
    let (lab, source) = start();
    let peer = lab.address(ASKER, ETH);
    let control = (peer, PROBE_PORT).into();
    let broadcast = |count, per_second| Broadcast {
        id: 0,
        source,
        control,
        control_mac: None,
        count,
        per_second,
    };
    let sent = lab.count(&format!("{BROADCASTS} {PROBES}"));
    let widest = PROLOG_BURST_FRAMES as u16;

    forbidden(ask(&lab, NODE, &broadcast(5, Some(10))));
    over_cap(ask(&lab, NODE, &broadcast(widest + 1, None)));
    let IpAddr::V4(address) = peer else { unreachable!("the network is IPv4") };
    let targets = vec![(address, Mac(vec![2, 0, 0, 0, 0, 9])); PROLOG_BURST_FRAMES + 1];
    over_cap(ask(
        &lab,
        NODE,
        &ArpBurst { source, targets, how: Asking::Burst, wait_ms: 50, extra_ms: 0 },
    ));
    let targets = vec![(address, Mac(vec![2, 0, 0, 0, 0, 9]))];
    forbidden(ask(
        &lab,
        NODE,
        &ArpBurst { source, targets, how: Asking::Burst, wait_ms: 50, extra_ms: 0 },
    ));
    forbidden(ask(&lab, NODE, &HoldBursts { interface: source.interface, shut: None }));
    forbidden(ask(&lab, NODE, &Relay { control }));
    forbidden(ask(&lab, "nodes/ctl", &Hello));
    let forged = Source { address: peer, ..source };
    forbidden(ask(&lab, NODE, &Broadcast { source: forged, ..broadcast(1, None) }));
    let everyone = ETH.subnet.parse::<ipnet::IpNet>().unwrap().broadcast();
    assert!(ask(&lab, NODE, &probe(source, everyone)).unwrap()[0].halt.is_some());

    let cap = ask(&lab, OPERATOR, &Hello).unwrap().broadcasts_per_second;
    over_cap(ask(&lab, OPERATOR, &broadcast(10, Some(cap + 1))));
    over_cap(ask(&lab, OPERATOR, &broadcast(u16::MAX, Some(cap))));
    assert_eq!(sent.frames(), 0);

    assert_eq!(ask(&lab, NODE, &broadcast(widest, None)).unwrap().sent, widest);
    assert_eq!(sent.frames(), u64::from(widest));

    // As a newer coordinator might ask, and then a broken one.
    assert_eq!(
        exchange(&lab, OPERATOR, &[200, 1, 2, 3]),
        Refusal::Failed("there is no call 200".into()).encode()
    );
    let reply = Probe::decode_reply(&exchange(&lab, OPERATOR, &[Probe::NUMBER as u8, 255]));
    assert!(matches!(reply, Ok(Err(Refusal::Failed(_)))), "{reply:?}");
    lab.check().passes();
}

/// A lab, and where the probes of `AGENT` leave from.
fn start() -> (Lab, Source) {
    let lab = Lab::builder().racks(1, 2).networks(&[ETH]).start();
    let interface = lab.sh(AGENT, "cat /sys/class/net/eth0/ifindex").trim().parse().unwrap();
    let address = lab.address(AGENT, ETH);
    (lab, Source { interface, address, pinned: false })
}

fn probe(source: Source, target: IpAddr) -> Probe {
    let target = (target, PROBE_PORT).into();
    let batch =
        Batch { id: 0, source, target, mac: None, count: 1, first_flow: 0, size: 0, gap_ms: 0 };
    Probe { batches: vec![batch], wait_ms: 50 }
}

fn ask<C: Call>(lab: &Lab, identity: &str, call: &C) -> Result<C::Reply, Refusal> {
    C::decode_reply(&exchange(lab, identity, &call.encode().unwrap())).unwrap()
}

fn exchange(lab: &Lab, identity: &str, request: &[u8]) -> Vec<u8> {
    let (identity, agent) = (format!("{PKI}/{identity}"), lab.address(AGENT, ETH).to_string());
    let (nodes, request) = (lab.nodes().join(","), format!("{request:?}"));
    let outcome = lab.run(ASKER, &[&rogue_bin(), "ask", &identity, &agent, &nodes, &request]);
    serde_json::from_str(&outcome.exits(0).stdout).expect("a list of bytes")
}

#[track_caller]
fn forbidden(reply: Result<impl Debug, Refusal>) {
    assert!(matches!(reply, Err(Refusal::Forbidden(_))), "{reply:?}");
}

#[track_caller]
fn over_cap(reply: Result<impl Debug, Refusal>) {
    assert!(matches!(reply, Err(Refusal::OverCap(_))), "{reply:?}");
}
