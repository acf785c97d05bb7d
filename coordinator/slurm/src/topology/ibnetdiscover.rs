//! The output of `ibnetdiscover`. Descriptions in it come from the fabric's hosts, and are untrusted.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use netcheck_core::model::{FabricCable, FabricMap, FabricSwitch};

use super::Switch;

/// A subnet has fewer unicast LIDs than this.
const MOST_NODES: usize = 1 << 16;
const MOST_PORTS: usize = 255;

pub fn is_its_output(text: &str) -> bool {
    text.split(['\n', '\r']).take(400).any(|line| {
        let line = line.trim().to_ascii_lowercase();
        ["switchguid=", "caguid=", "vendid="].iter().any(|key| line.starts_with(key))
    })
}

pub fn parse(text: &str) -> Result<FabricMap> {
    let (mut map, mut switch) = (FabricMap::default(), None);
    for (line, number) in text.lines().flat_map(|line| line.split('\r')).zip(1..) {
        read_line(line.trim(), &mut switch, &mut map).with_context(|| format!("line {number}"))?;
    }
    ensure!(!map.switches.is_empty(), "this output of ibnetdiscover has no switch");
    Ok(map)
}

/// `switch` is the one whose ports are being listed.
fn read_line(line: &str, switch: &mut Option<u64>, map: &mut FabricMap) -> Result<()> {
    let (fields, comment) = line.split_once('#').unwrap_or((line, ""));
    let description =
        comment.split_once('"').and_then(|(_, rest)| rest.rsplit_once('"')).map_or("", |it| it.0);
    let description: String =
        description.chars().filter(|c| c.is_ascii_graphic() || *c == ' ').take(64).collect();
    let node = || {
        between(fields, '"', '"')
            .and_then(|it| it.split_once('-'))
            .and_then(|(kind, guid)| Some((kind, hexadecimal(guid)?)))
            .context("no node such as \"S-0002c90300001234\" is named here")
    };
    let word = fields.split_whitespace().next().unwrap_or_default().to_ascii_lowercase();
    match (word.as_str(), *switch) {
        ("switch", _) => {
            let (_, guid) = node()?;
            map.switches
                .entry(guid)
                .or_insert(FabricSwitch { name: name(&description, guid), ..Default::default() });
            *switch = Some(guid);
        }
        ("ca" | "rt", _) => *switch = None,
        (_, Some(own)) if word.starts_with('[') => {
            let port = between(fields, '[', ']')
                .and_then(|it| it.parse().ok())
                .context("the port has no number")?;
            let (kind, guid) = node()?;
            if kind.eq_ignore_ascii_case("S") {
                let neighbours = &mut map.switches.entry(own).or_default().neighbours;
                if !neighbours.contains(&guid) {
                    neighbours.push(guid);
                }
                ensure!(neighbours.len() <= MOST_PORTS, "a switch has over {MOST_PORTS} ports");
            } else {
                let guid = between(fields, '(', ')')
                    .and_then(hexadecimal)
                    .context("the adapter's port has no GUID")?;
                map.cables.insert(guid, FabricCable { switch: own, port, description });
            }
        }
        _ => {}
    }
    ensure!(
        map.switches.len() + map.cables.len() <= MOST_NODES,
        "the fabric has over {MOST_NODES} switches and ports"
    );
    Ok(())
}

fn between(text: &str, open: char, close: char) -> Option<&str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// A managed switch calls itself "MF0;NAME:MODEL/UNIT". In a director switch each unit is a switch.
fn name(description: &str, guid: u64) -> String {
    let managed = description.split_once(';').and_then(|(_, rest)| rest.split_once(':'));
    match managed.map(|(name, model)| (name, model.split('/').collect::<Vec<_>>())) {
        Some((name, parts)) if parts.len() > 2 => format!("{name}-{}", parts[1]),
        Some((name, _)) => name.into(),
        None if description.trim().is_empty() => format!("{guid:x}"),
        None => description.trim().replace(' ', "-"),
    }
}

/// The fabric in topology.conf's terms, with nodes named as their adapters describe them. A node
/// with several rails stands under the leaf of its first.
pub fn switches(map: &FabricMap) -> Vec<Switch> {
    let (names, levels) = (map.names(), map.levels());
    let mut cables: Vec<_> =
        map.cables.values().filter(|it| levels.get(&it.switch) == Some(&0)).collect();
    cables.sort_by_key(|it| &it.description);
    let (mut nodes, mut seen) =
        (BTreeMap::<u64, Vec<String>>::new(), std::collections::HashSet::new());
    for cable in cables {
        if let Some(node) = cable
            .description
            .split([' ', '.'])
            .next()
            .filter(|node| !node.is_empty() && seen.insert(*node))
        {
            nodes.entry(cable.switch).or_default().push(node.into());
        }
    }
    let switch = |(guid, level): (&u64, &u32)| {
        let below =
            map.neighbours(*guid).filter(|it| levels.get(it).is_some_and(|other| other < level));
        Some(Switch {
            name: names.get(guid)?.clone(),
            nodes: nodes.remove(guid).unwrap_or_default(),
            children: below.filter_map(|it| names.get(&it).cloned()).collect(),
        })
    };
    levels.iter().filter_map(switch).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const SWEEP: &str = "vendid=0x2c9\nSwitch\t40 \"S-00a1\"\t\t# \"MF0;leaf1:MQM8700/U1\" base \
                         port 0 lid 3 lmc 0\n[7]\t\"H-00b0\"[1](b1) \t\t# \"n1 mlx5_0\" lid 9 \
                         4xHDR\n[40]\t\"S-00a2\"[2]\t\t# \"Quantum Mellanox\" lid 2 \
                         4xHDR\n\nSwitch\t40 \"S-00a2\"\t\t# \"Quantum Mellanox\" base port 0 lid \
                         2 lmc 0\n[2]\t\"S-00a1\"[40]\t\t# \"MF0;leaf1:MQM8700/U1\" lid 3 \
                         4xHDR\n\nCa\t1 \"H-00b0\"\t\t# \"n1 mlx5_0\"\n[1](b1) \
                         \t\"S-00a1\"[7]\t\t# lid 9 lmc 0 \"MF0;leaf1:MQM8700/U1\" lid 3 4xHDR\n";

    #[test]
    fn a_sweep_gives_ports_names_and_levels_however_it_was_saved() {
        let map = parse(SWEEP).unwrap();
        assert_eq!((map.cables[&0xb1].switch, map.cables[&0xb1].port), (0xa1, 7));
        assert_eq!(map.names().into_values().collect::<Vec<_>>(), ["leaf1", "Quantum-Mellanox"]);
        assert_eq!(map.levels(), [(0xa1, 0), (0xa2, 1)].into());
        assert_eq!(parse(&SWEEP.replace('\n', " \r\n\r\n").replace('\t', "  ")).unwrap(), map);
    }

    #[test]
    fn damage_is_refused_by_its_line_or_read_and_never_panics() {
        assert!(
            format!("{:#}", parse(&SWEEP.replace("(b1) \t\t", "")).unwrap_err())
                .starts_with("line 3")
        );
        let mut random = fastrand::Rng::with_seed(25);
        for _ in 0..2000 {
            let mut text = SWEEP.to_owned();
            for _ in 0..3 {
                text.remove(random.usize(..text.len()));
            }
            if let Ok(map) = parse(&text) {
                assert!(switches(&map).len() <= map.switches.len());
            }
        }
    }

    #[test]
    fn a_port_that_a_later_sweep_lacks_keeps_its_place_until_that_is_taken() {
        let mut map = parse(SWEEP).unwrap();
        map.update(
            parse(&SWEEP.replace("[7]\t\"H-00b0\"[1](b1)", "[8]\t\"H-00c0\"[1](c1)")).unwrap(),
        );
        assert!(map.cables.keys().eq(&[0xb1, 0xc1]));
        map.update(parse(&SWEEP.replace("(b1)", "(d1)")).unwrap());
        assert!(map.cables.keys().eq(&[0xc1, 0xd1]));
    }
}
