//! Rewrites the measurements of earlier releases in today's form.

use std::collections::BTreeMap;

use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Result, Value, json};

/// Tables stay as text unless they change: the samples alone can be hundreds of megabytes.
type Tables = BTreeMap<String, Box<RawValue>>;

/// Version 1 is that of release 0.1.0. Its earliest reports have no times, and lack some tables.
pub fn from_version_1(measurements: &str, summary: Option<&str>) -> Result<String> {
    let mut tables: Tables = serde_json::from_str(measurements)?;
    if !tables.contains_key("timed") {
        // The earliest reports kept the reason only at the end of their headline.
        let why = summary.and_then(|it| it.strip_suffix(')')?.rsplit_once(" (not confirmed: "));
        tables.insert("unconfirmed".into(), to_raw_value(&why.map(|(_, why)| why))?);
    }
    tables.insert("predates_port_loads".into(), to_raw_value(&!tables.contains_key("port_loads"))?);
    if let Some(pings) = tables.remove("knocks") {
        tables.insert("pings".into(), pings);
    }
    if let Some(samples) = tables.get_mut("samples") {
        *samples = RawValue::from_string(
            samples.get().replace("\"host-glance\"", "\"host-timing-brief\""),
        )?;
    }
    edit(&mut tables, "rdma", |rdma| rename(rdma, "trains", "batches"))?;
    edit(&mut tables, "tries", |tries| items(tries).for_each(|it| rename(it, "way", "path")))?;
    edit(&mut tables, "hosts", |hosts| items(hosts).for_each(host))?;
    serde_json::to_string(&tables)
}

fn host(host: &mut Value) {
    rename(host, "testimony", "peer_pings");
    rename(host, "hailed", "queries");
    // That release searched for every silent host, and took it that broadcasts work.
    merge(host, json!({"was_sought": true}));
    let Some(agent) = host.get_mut("agent") else { return };
    agent.get_mut("greeting").and_then(|greeting| take(greeting, "calls"));
    let description = take(agent, "description").unwrap_or(json!({}));
    for pointer in ["/inventory", "/later/inventory"] {
        if let Some(inventory) = agent.pointer_mut(pointer) {
            describe(inventory, description.clone());
        }
    }
}

/// Moves hardware and interface roles into the inventory. Version 1 lists them beside it.
fn describe(inventory: &mut Value, mut description: Value) {
    let [mut links, mut ports] =
        ["links", "rdma_ports"].map(|key| take(&mut description, key).unwrap_or_default());
    for interface in inventory.get_mut("interfaces").into_iter().flat_map(items) {
        // Nothing ever read this.
        take(interface, "answers_any_arp");
        let link = items(&mut links).find(|it| it["index"] == interface["index"]);
        let unlisted =
            if interface["kind"] == "other" { json!({"role": "tunnel"}) } else { json!({}) };
        merge(interface, link.map_or(unlisted, Value::take));
    }
    for port in inventory.get_mut("rdma_ports").into_iter().flat_map(items) {
        let detail = items(&mut ports)
            .find(|it| it["device"] == port["device"] && it["port"] == port["port"]);
        merge(port, detail.map(Value::take).unwrap_or_default());
    }
    merge(inventory, description);
}

fn edit(tables: &mut Tables, name: &str, change: impl FnOnce(&mut Value)) -> Result<()> {
    if let Some(table) = tables.get_mut(name) {
        let mut value = serde_json::from_str(table.get())?;
        change(&mut value);
        *table = to_raw_value(&value)?;
    }
    Ok(())
}

fn items(list: &mut Value) -> impl Iterator<Item = &mut Value> {
    list.as_array_mut().into_iter().flatten()
}

fn take(object: &mut Value, key: &str) -> Option<Value> {
    object.as_object_mut()?.remove(key)
}

fn rename(object: &mut Value, old: &str, new: &str) {
    if let Some(value) = take(object, old) {
        object[new] = value;
    }
}

fn merge(object: &mut Value, more: Value) {
    if let (Some(object), Value::Object(more)) = (object.as_object_mut(), more) {
        object.extend(more);
    }
}
