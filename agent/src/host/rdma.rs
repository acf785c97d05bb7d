//! RDMA ports, from sysfs as the kernel's ABI document sysfs-class-infiniband lays it out.

use std::path::{Path, PathBuf};

use netcheck_proto::calls::PortTables;
use netcheck_proto::inventory::{Adapter, LinkLayer, RdmaPort, RdmaTransport};

use super::{adapter, read_value};

/// Counters that rise only when the link itself is bad. Discards also rise under congestion.
const ERROR_COUNTERS: [&str; 6] = [
    "symbol_error",
    "link_error_recovery",
    "link_downed",
    "port_rcv_errors",
    "local_link_integrity_errors",
    "excessive_buffer_overrun_errors",
];
/// Words in the names of the `hw_counters` that tell of lost or throttled traffic.
const HW_COUNTERS: [&str; 7] = ["retr", "timeout", "seq", "pause", "ecn", "cnp", "drop"];
/// On mlx5 each partition key is a firmware command. The subnet manager fills the slots in order,
/// so the search stops after `PARTITION_GAP` empty ones.
const PARTITION_SLOTS: usize = 128;
const PARTITION_GAP: usize = 3;
/// An NVLink bridge has this many ports, in subnets so small that no LID is higher.
const BRIDGE_PORTS: u16 = 4;
const PORTS: usize = 64;
/// The search of a GID table stops after this many empty slots in a row. The kernel fills the first
/// free slot, so only removed addresses leave gaps, of two slots each.
const GID_GAP: usize = 16;

/// The ports, those of physical functions first, and how many devices were left unread.
pub fn ports(sysfs: &Path) -> (Vec<RdmaPort>, u32) {
    let mut devices = entries(&sysfs.join("class/infiniband"));
    devices.sort_by_cached_key(|(_, dir)| is_virtual(dir));
    let unread = devices.split_off(devices.len().min(PORTS)).len() as u32;
    let ports = devices.iter().flat_map(|(device, dir)| {
        entries(&dir.join("ports"))
            .into_iter()
            .filter_map(move |(number, _)| port(device, dir, number.parse().ok()?))
    });
    let mut ports: Vec<RdmaPort> = ports.take(PORTS).collect();
    mark_bridge(sysfs, &mut ports);
    // The kernel logs an error for each reading of a bridge's counters.
    for port in ports.iter_mut().filter(|it| !it.may_end_in_chassis) {
        read_counters(&folder(sysfs, port), port);
    }
    ports.extend(
        entries(&sysfs.join("class/cxi"))
            .iter()
            .take(PORTS - ports.len())
            .map(|(device, dir)| slingshot(device, dir)),
    );
    (ports, unread)
}

fn folder(sysfs: &Path, port: &RdmaPort) -> PathBuf {
    sysfs.join("class/infiniband").join(&port.device).join(format!("ports/{}", port.port))
}

fn is_virtual(device_dir: &Path) -> bool {
    device_dir.join("device/physfn").symlink_metadata().is_ok()
}

/// The subnet manager of a host's own NVSwitch runs on one of the ports that lead to it.
fn mark_bridge(sysfs: &Path, ports: &mut [RdmaPort]) {
    let active = ports.iter_mut().filter(|it| it.is_active() && it.may_be_infiniband());
    let low = active.filter_map(|port| {
        let dir = folder(sysfs, port);
        let lid = hexadecimal(dir.join("lid")).filter(|lid| (1..=BRIDGE_PORTS).contains(lid))?;
        Some((port, lid, hexadecimal(dir.join("sm_lid"))?))
    });
    let low: Vec<_> = low.collect();
    let is_bridge =
        low.len() >= BRIDGE_PORTS.into() && low.iter().any(|(_, lid, manager)| lid == manager);
    low.into_iter().for_each(|(port, ..)| port.may_end_in_chassis = is_bridge);
}

fn read_counters(dir: &Path, port: &mut RdmaPort) {
    let counter =
        |name: &&str| Some((name.to_string(), read_value(dir.join("counters").join(name))?));
    port.errors = ERROR_COUNTERS.iter().filter_map(counter).collect();
    if port.is_active() && !port.may_be_infiniband() {
        let wanted = entries(&dir.join("hw_counters"))
            .into_iter()
            .filter(|(name, _)| HW_COUNTERS.iter().any(|word| name.contains(word)));
        port.hw_counters = wanted
            .filter_map(|(name, path)| Some((name, read_value(path).filter(|count| *count > 0)?)))
            .take(16)
            .collect();
    }
}

/// Slingshot has no verbs. Its state and its counters are those of its Ethernet interface.
fn slingshot(device: &str, dir: &Path) -> RdmaPort {
    let interfaces = entries(&dir.join("device/net"));
    let is_up = interfaces.iter().any(|(_, path)| read_value(path.join("carrier")) == Some(1u8));
    RdmaPort {
        device: device.into(),
        port: 1,
        state: if is_up { "ACTIVE" } else { "DOWN" }.into(),
        physical_state: if is_up { "LinkUp" } else { "no carrier" }.into(),
        interfaces: interfaces.into_iter().map(|(name, _)| name).collect(),
        adapter: card(dir),
        transport: RdmaTransport::Slingshot,
        is_virtual: is_virtual(dir),
        ..Default::default()
    }
}

fn port(device: &str, device_dir: &Path, number: u32) -> Option<RdmaPort> {
    let dir = device_dir.join("ports").join(number.to_string());
    // "4: ACTIVE"
    let label =
        |file| Some(read_value::<String>(dir.join(file))?.split_once(':')?.1.trim().to_owned());
    // "100 Gb/sec (4X EDR)"
    let gigabits = read_value::<String>(dir.join("rate"))
        .and_then(|rate| rate.split(' ').next()?.parse::<f64>().ok());
    let on_this_port =
        |path: &Path| read_value(path.join("dev_port")).unwrap_or(0) == number.saturating_sub(1);
    let interfaces =
        entries(&device_dir.join("device/net")).into_iter().filter(|(_, path)| on_this_port(path));
    let layer = read_value::<String>(dir.join("link_layer"));
    let transport =
        match (read_value::<String>(device_dir.join("node_type")).as_deref(), layer.as_deref()) {
            (Some("4: RNIC"), _) => RdmaTransport::Iwarp,
            (_, Some("Unknown")) => RdmaTransport::Efa,
            _ => RdmaTransport::Verbs,
        };
    let mut port = RdmaPort {
        device: device.to_owned(),
        port: number,
        state: label("state")?,
        physical_state: label("phys_state").unwrap_or_default(),
        rate_mbit: (gigabits.unwrap_or(0.0) * 1000.0) as u32,

        interfaces: interfaces.map(|(name, _)| name).collect(),
        link_layer: match layer.as_deref() {
            Some("InfiniBand") => Some(LinkLayer::Infiniband),
            Some("Ethernet") => Some(LinkLayer::Ethernet),
            _ => None,
        },
        // The first GID is the subnet's prefix and then the port's GUID.
        guid: read_value::<String>(dir.join("gids/0"))
            .and_then(|gid| Some(gid.get(20..)?.into()))
            .unwrap_or_default(),
        adapter: card(device_dir),
        transport,
        is_virtual: is_virtual(device_dir),
        ..Default::default()
    };
    if port.is_active() && port.may_be_infiniband() {
        port.partitions = partitions(&dir).into_iter().filter(|key| key & 0x7fff != 0).collect();
    }
    Some(port)
}

/// The bytes that these ports have received and sent, and their damaged packets.
pub fn counters(sysfs: &Path, ports: &[RdmaPort]) -> [u64; 3] {
    // The data counters count words of four bytes.
    [("port_rcv_data", 4), ("port_xmit_data", 4), ("port_rcv_errors", 1)].map(|(name, unit)| {
        let read =
            |it: &RdmaPort| {
                read_value::<u64>(sysfs.join(format!(
                    "class/infiniband/{}/ports/{}/counters/{name}",
                    it.device, it.port
                )))
            };
        ports.iter().filter_map(read).fold(0u64, |sum, it| sum.wrapping_add(it.wrapping_mul(unit)))
    })
}

fn hexadecimal(path: PathBuf) -> Option<u16> {
    u16::from_str_radix(read_value::<String>(path)?.trim_start_matches("0x"), 16).ok()
}

fn partitions(port_dir: &Path) -> Vec<u16> {
    let (mut keys, mut gap) = (Vec::new(), 0);
    while gap < PARTITION_GAP
        && keys.len() < PARTITION_SLOTS
        && let Some(key) = hexadecimal(port_dir.join(format!("pkeys/{}", keys.len())))
    {
        gap = if key & 0x7fff == 0 { gap + 1 } else { 0 };
        keys.push(key);
    }
    keys
}

pub fn tables(sysfs: &Path, port: &RdmaPort) -> PortTables {
    let dir = folder(sysfs, port);
    let text = |file: String| read_value::<String>(dir.join(file));
    let is_roce =
        port.link_layer == Some(LinkLayer::Ethernet) && port.transport == RdmaTransport::Verbs;
    let (mut usable, mut gap) = (Vec::new(), 0);
    for index in 0..=if is_roce { u8::MAX } else { 0 } {
        // An empty slot has no type.
        let kind = text(format!("gid_attrs/types/{index}"));
        gap = if kind.is_some() { 0 } else { gap + 1 };
        usable.extend((!is_roce || kind.as_deref() == Some("RoCE v2")).then_some(index));
        if gap == GID_GAP {
            break;
        }
    }
    PortTables {
        device: port.device.clone(),
        port: port.port as u8,
        lid: hexadecimal(dir.join("lid")).unwrap_or(0),
        manager_lid: hexadecimal(dir.join("sm_lid")).unwrap_or(0),
        gids: usable
            .into_iter()
            .filter_map(|index| Some((index, read_value(dir.join(format!("gids/{index}")))?)))
            .collect(),
        partitions: if port.may_be_infiniband() { partitions(&dir) } else { Vec::new() },
    }
}

fn card(device_dir: &Path) -> Adapter {
    let text = |file: &str| read_value::<String>(device_dir.join(file));
    let (card, _) = adapter::read(&device_dir.join("device"));
    Adapter {
        model: text("board_id").unwrap_or(card.model),
        firmware: text("fw_ver").unwrap_or_default(),
        ..card
    }
}

/// A folder's entries by name, in order; none if it is absent.
fn entries(dir: &Path) -> Vec<(String, PathBuf)> {
    let entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    let mut entries: Vec<_> =
        entries.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).collect();
    entries.sort();
    entries
}

#[cfg(test)]
mod tests {
    use netcheck_proto::inventory::Pcie;

    use super::*;

    #[test]
    fn a_port_is_read_as_the_kernel_writes_it() {
        let sysfs = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("ports/1/state", "4: ACTIVE\n"),
            ("ports/1/phys_state", "5: LinkUp\n"),
            ("ports/1/rate", "2.5 Gb/sec (1X SDR)\n"),
            ("ports/1/pkeys/0", "0xffff\n"),
            ("ports/1/pkeys/1", "0x0000\n"),
            ("ports/1/pkeys/2", "0x8002\n"),
            ("ports/1/counters/symbol_error", "7\n"),
            ("ports/1/counters/link_downed", "N/A (no PMA)\n"),
            ("ports/1/link_layer", "InfiniBand\n"),
            ("ports/1/gids/0", "fe80:0000:0000:0000:0002:c903:0001:0a2b\n"),
            ("fw_ver", "2.42.5000\n"),
            ("board_id", "MT_1090120019\n"),
            ("device/uevent", "DRIVER=mlx4_core\nPCI_ID=15B3:1003\nPCI_SLOT_NAME=0000:41:00.0\n"),
            ("device/current_link_width", "8\n"),
            ("device/current_link_speed", "8.0 GT/s PCIe\n"),
            ("device/net/ib0/dev_port", "0\n"),
            ("device/net/ib1/dev_port", "1\n"),
        ] {
            let path = sysfs.path().join("class/infiniband/mlx4_0").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let expected = RdmaPort {
            device: "mlx4_0".into(),
            port: 1,
            state: "ACTIVE".into(),
            physical_state: "LinkUp".into(),
            rate_mbit: 2500,
            partitions: vec![0xffff, 0x8002],
            interfaces: vec!["ib0".into()],
            errors: vec![("symbol_error".into(), 7)],
            link_layer: Some(LinkLayer::Infiniband),
            guid: "0002:c903:0001:0a2b".into(),
            adapter: Adapter {
                slot: "0000:41:00.0".into(),
                model: "MT_1090120019".into(),
                firmware: "2.42.5000".into(),
                pcie: Some(Pcie { lanes: 8, megatransfers: 8000 }),
            },
            ..Default::default()
        };
        assert_eq!(ports(sysfs.path()), (vec![expected], 0));
    }

    #[test]
    fn only_gids_of_roce_v2_are_listed_and_gaps_are_passed_over() {
        let sysfs = tempfile::tempdir().unwrap();
        let dir = sysfs.path().join("class/infiniband/mlx5_0/ports/1");
        ["gids", "gid_attrs/types"]
            .iter()
            .for_each(|it| std::fs::create_dir_all(dir.join(it)).unwrap());

        for (index, kind) in ["IB/RoCE v1", "", "RoCE v2"].iter().enumerate() {
            std::fs::write(
                dir.join(format!("gids/{index}")),
                "0000:0000:0000:0000:0000:ffff:0a00:0001\n",
            )
            .unwrap();
            std::fs::write(dir.join(format!("gid_attrs/types/{index}")), kind).unwrap();
        }
        let port = RdmaPort {
            device: "mlx5_0".into(),
            port: 1,
            link_layer: Some(LinkLayer::Ethernet),
            ..Default::default()
        };
        assert_eq!(tables(sysfs.path(), &port).gids, [(2, "::ffff:10.0.0.1".parse().unwrap())]);
    }

    #[test]
    fn of_a_roce_ports_hw_counters_those_of_lost_or_throttled_traffic_are_read() {
        let sysfs = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("state", "4: ACTIVE"),
            ("link_layer", "Ethernet"),
            ("hw_counters/local_ack_timeout_err", "3"),
            ("hw_counters/out_of_sequence", "0"),
            ("hw_counters/rx_write_requests", "9"),
        ] {
            let path = sysfs.path().join("class/infiniband/mlx5_0/ports/1").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        assert_eq!(ports(sysfs.path()).0[0].hw_counters, [("local_ack_timeout_err".into(), 3)]);
    }
}
