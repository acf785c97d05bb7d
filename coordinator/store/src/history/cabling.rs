//! The last cabling that was seen, so that the port of a dead node or link is still known.

use std::collections::HashMap;

use anyhow::Result;
use netcheck_core::model::{Cabling, FabricMap, Record, SwitchPort};
use rusqlite::{Connection, OptionalExtension};

use super::History;

pub fn note(database: &Connection, record: &Record) -> Result<()> {
    let (cabling, mut insert) = (
        Cabling::of(record),
        database.prepare_cached(
            "INSERT INTO cables VALUES (?1, ?2, ?3, ?4) ON CONFLICT DO UPDATE SET switch = ?3, \
             port = ?4 WHERE switch != ?3 OR port != ?4",
        )?,
    );
    let heard = record
        .agents()
        .flat_map(|(host, agent)| agent.inventory.interfaces.iter().map(move |it| (host, it)))
        .filter_map(|(host, it)| Some((host, cabling.switch_port(host, it)?)));
    for (host, far) in heard.chain(record.rdma.cables.iter().map(|it| (it.host, it.far.clone()))) {
        insert.execute([record.name(host), &far.interface, &far.switch, &far.port])?;
    }
    Ok(())
}

fn fabric(database: &Connection) -> Result<FabricMap> {
    let text: Option<String> =
        database.query_row("SELECT map FROM fabric", [], |row| row.get(0)).optional()?;
    Ok(text.map(|it| serde_json::from_str(&it)).transpose()?.unwrap_or_default())
}

impl History {
    pub fn keep_cabling(&self, record: &Record, swept: Option<&FabricMap>) -> Result<()> {
        self.update(|database| {
            if let Some(swept) = swept {
                let mut map = fabric(database)?;
                map.update(swept.clone());
                database.execute(
                    "INSERT OR REPLACE INTO fabric VALUES (0, ?)",
                    [serde_json::to_string(&map)?],
                )?;
            }
            note(database, record)
        })
    }

    /// The InfiniBand map, and the cables of these nodes.
    pub fn cabling<'a>(
        &self,
        nodes: impl Iterator<Item = &'a String>,
    ) -> Result<(FabricMap, HashMap<String, Vec<SwitchPort>>)> {
        let Some(mut database) = self.reader(false)? else { return Ok(Default::default()) };
        let database = database.transaction()?;
        let mut query =
            database.prepare("SELECT interface, switch, port FROM cables WHERE node = ?")?;
        let mut of = |node: &String| {
            anyhow::Ok((
                node.clone(),
                query
                    .query_map([node], |row| {
                        Ok(SwitchPort {
                            interface: row.get(0)?,
                            switch: row.get(1)?,
                            port: row.get(2)?,
                        })
                    })?
                    .collect::<Result<_, _>>()?,
            ))
        };
        Ok((fabric(&database)?, nodes.map(&mut of).collect::<Result<_>>()?))
    }
}
