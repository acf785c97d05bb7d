//! Parses LLDP frames (IEEE 802.1AB), and lldpd's output. Both are untrusted input.

use netcheck_proto::inventory::Mac;
use serde_json::Value;

/// Longer names are cut.
const CHARACTERS: usize = 63;
const CHASSIS: u8 = 1;
const PORT: u8 = 2;
const TIME_TO_LIVE: u8 = 3;
const PORT_DESCRIPTION: u8 = 4;
const NAME: u8 = 5;
const CAPABILITIES: u8 = 7;
/// The subtypes of an id that are a MAC, and a network address.
const CHASSIS_ADDRESSES: [u8; 2] = [4, 5];
const PORT_ADDRESSES: [u8; 2] = [3, 4];
const INTERFACE_NAME: u8 = 5;
const BRIDGE_OR_ROUTER: u8 = 0x14;

#[derive(Clone, Debug, PartialEq)]
pub struct Neighbour {
    pub chassis: String,
    pub name: String,
    pub port: String,
    pub seconds_to_live: u16,
    /// The sender says that it neither switches nor routes, as would another host behind an
    /// unmanaged switch.
    pub is_station: bool,
}

fn text(bytes: &[u8]) -> String {
    let is_plain = |c: &char| {
        !c.is_control() && !matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    String::from_utf8_lossy(bytes).trim().chars().filter(is_plain).take(CHARACTERS).collect()
}

/// Parses what follows the Ethernet header. `None` for a malformed frame, and for a switch's
/// shutdown frame, which names nothing.
pub fn parse(mut frame: &[u8]) -> Option<Neighbour> {
    let mut fields = [None; 8];
    while let [first @ 2..=255, second, rest @ ..] = frame {
        let (value, rest) =
            rest.split_at_checked(usize::from(first & 1) << 8 | usize::from(*second))?;
        if let Some(field) = fields.get_mut(usize::from(first >> 1)) {
            field.get_or_insert(value);
        }
        frame = rest;
    }
    let field = |kind: u8| fields[usize::from(kind)];
    let id = |kind, addresses: [u8; 2]| {
        let (subtype, id) = field(kind)?.split_first()?;
        let is_address = addresses.contains(subtype);
        Some((
            if is_address {
                Mac(id.iter().take(17).copied().collect()).to_string()
            } else {
                text(id)
            },
            is_address,
        ))
    };
    let ((chassis, _), (port, is_address)) =
        (id(CHASSIS, CHASSIS_ADDRESSES)?, id(PORT, PORT_ADDRESSES)?);
    let is_name = field(PORT)?.first() == Some(&INTERFACE_NAME);
    let neighbour = Neighbour {
        chassis,
        name: field(NAME).map(text).unwrap_or_default(),
        port: port_name(port, is_name, is_address, field(PORT_DESCRIPTION).map(text)),
        seconds_to_live: u16::from_be_bytes(*field(TIME_TO_LIVE)?.first_chunk()?),
        is_station: field(CAPABILITIES)
            .and_then(|bits| bits.get(3))
            .is_some_and(|enabled| enabled & BRIDGE_OR_ROUTER == 0),
    };
    Some(neighbour).filter(|it| it.seconds_to_live > 0 && !it.chassis.is_empty())
}

/// The output of `lldpcli -f json0 show neighbors`, by interface.
pub fn parse_lldpd(json: &[u8]) -> Vec<(String, Neighbour)> {
    let all: Value = serde_json::from_slice(json).unwrap_or_default();
    let neighbour = |entry: &Value| {
        let at = |path: &str| entry.pointer(path)?.as_str().map(|it| text(it.as_bytes()));
        let kind = at("/port/0/id/0/type").unwrap_or_default();
        let capabilities = entry.pointer("/chassis/0/capability").and_then(Value::as_array);
        let forwards = |it: &Value| {
            it["enabled"] == true && (it["type"] == "Bridge" || it["type"] == "Router")
        };
        let neighbour = Neighbour {
            chassis: at("/chassis/0/id/0/value")?,
            name: at("/chassis/0/name/0/value").unwrap_or_default(),
            port: port_name(
                at("/port/0/id/0/value")?,
                kind == "ifname",
                kind == "mac" || kind == "ip",
                at("/port/0/descr/0/value"),
            ),
            seconds_to_live: at("/port/0/ttl/0/value")
                .and_then(|it| it.parse().ok())
                .unwrap_or(120),
            is_station: capabilities.is_some_and(|all| !all.iter().any(forwards)),
        };
        Some((at("/name")?, neighbour))
    };
    all["lldp"][0]["interface"].as_array().into_iter().flatten().filter_map(neighbour).collect()
}

/// What an admin would type at the switch. Some switches send an address or an SNMP index as the
/// id, and the name as the description; on others the description is free text.
fn port_name(id: String, is_name: bool, is_address: bool, description: Option<String>) -> String {
    let is_index = !is_name && id.bytes().all(|it| it.is_ascii_digit());
    let looks_like_a_name =
        |it: &str| it.ends_with(|c: char| c.is_ascii_digit()) && !it.contains(' ');
    description
        .filter(|it| is_address && !it.is_empty() || is_index && looks_like_a_name(it))
        .unwrap_or(id)
}
#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_preferred_to_an_index_and_an_index_to_free_text() {
        let name = |id: &str, is_name, description: &str| {
            super::port_name(id.into(), is_name, false, Some(description.into()))
        };
        assert_eq!(
            [
                name("531", false, "xe-0/0/12"),
                name("531", false, "to node 7"),
                name("13", true, "gpu7")
            ],
            ["xe-0/0/12", "531", "13"]
        );
    }

    use super::*;

    fn frame(fields: &[(u8, &[u8])]) -> Vec<u8> {
        fields
            .iter()
            .flat_map(|(kind, value)| {
                [&(u16::from(*kind) << 9 | value.len() as u16).to_be_bytes(), *value].concat()
            })
            .collect()
    }

    #[test]
    fn a_port_goes_by_its_name_or_else_its_description_and_text_stays_plain() {
        let heard = |port: &[u8], life: &[u8]| {
            parse(&frame(&[
                (1, b"\x04\x02\0\0\0\0\x01"),
                (2, port),
                (3, life),
                (4, b"swp3"),
                (5, b"leaf\x1b[2J\n1"),
                (0, b""),
                (5, b"late"),
            ]))
        };
        let named = heard(b"\x05Eth1/3", &[0, 120]).unwrap();
        assert_eq!(
            [named.chassis, named.name, named.port],
            ["02:00:00:00:00:01", "leaf[2J1", "Eth1/3"]
        );
        assert_eq!(heard(b"\x03\x02\0\0\0\0\x09", &[0, 120]).unwrap().port, "swp3");
        assert_eq!(heard(b"\x05Eth1/3", &[0, 0]), None);
    }

    #[test]
    fn no_damage_to_a_frame_makes_its_text_long_or_unprintable() {
        let (whole, mut rng) = (
            frame(&[(1, &[7; 300]), (2, &[b'p'; 300]), (3, &[1, 1]), (5, &[0xc3; 400])]),
            fastrand::Rng::with_seed(1),
        );
        let damaged = (0..5000).filter_map(|_| {
            let mut frame =
                whole[..whole.len() - rng.usize(..2) * rng.usize(..whole.len())].to_vec();
            let place = rng.usize(..frame.len());
            frame[place] = rng.u8(..);
            parse(&[&[2, 2, 7, b'c'], &frame[..]].concat())
        });
        let texts: Vec<String> = damaged.flat_map(|it| [it.chassis, it.name, it.port]).collect();
        assert!(
            texts.len() > 1000
                && texts.iter().all(|it| it.len() <= 255 && !it.contains(char::is_control))
        );
    }
}
