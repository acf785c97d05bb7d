//! Asks an InfiniBand fabric about itself through infiniband-diags. All of it only reads, and no hook calls it.

use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use netcheck_core::model::{FabricMap, Record, Severity};
use netcheck_report::Report;
use netcheck_slurm::topology::ibnetdiscover;

const SWEEP: Duration = Duration::from_secs(120);
const QUERY: Duration = Duration::from_millis(500);
/// The most cables whose far end is read for one report.
const SUSPECTS: usize = 4;
const ERRORS: [&str; 7] = [
    "SymbolErrorCounter",
    "LinkErrorRecoveryCounter",
    "LinkDownedCounter",
    "PortRcvErrors",
    "PortXmitDiscards",
    "LocalLinkIntegrityErrors",
    "ExcessiveBufferOverrunErrors",
];
const STATE: [&str; 3] = ["LinkState", "LinkWidthActive", "LinkSpeedActive"];

fn program(name: &str) -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path)
        .filter(|it| it.is_absolute())
        .chain(["/usr/sbin".into()])
        .map(|it| it.join(name))
        .find(|it| it.is_file())
}

async fn run(
    name: &str,
    port: &Option<(String, u32)>,
    arguments: &[&str],
    limit: Duration,
) -> Result<String> {
    let mut command = tokio::process::Command::new(
        program(name).with_context(|| format!("{name} is not installed"))?,
    );
    command.args(
        port.iter().flat_map(|(device, port)| {
            ["-C".into(), device.clone(), "-P".into(), port.to_string()]
        }),
    );
    let output = command.args(arguments).stdin(Stdio::null()).kill_on_drop(true).output();
    let output = tokio::time::timeout(limit, output)
        .await
        .with_context(|| format!("{name} took too long"))??;
    ensure!(
        output.status.success(),
        "{name} failed: {}",
        String::from_utf8_lossy(&output.stderr).lines().last().unwrap_or("it gave no reason")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Sweeps each fabric that this host is on, once, and notes those that it could not.
/// `None` if it swept none, as where ibnetdiscover is not installed.
pub fn sweep(sysfs: &std::path::Path, notes: &mut Vec<String>) -> Option<FabricMap> {
    program("ibnetdiscover")?;
    let sweep_from = |from: Option<(String, u32)>| {
        let mut map = ibnetdiscover::parse(&netcheck_check::runtime::block_on(run(
            "ibnetdiscover",
            &from,
            &[],
            SWEEP,
        ))?)?;
        map.switches.values_mut().for_each(|it| it.seen_from.clone_from(&from));
        anyhow::Ok(map)
    };
    // If the default port fails, it is tried again below, by name.
    let mut all = sweep_from(None).ok();
    for port in netcheck_agent::rdma_ports(sysfs).0.iter().filter(|it| {
        it.is_active() && it.may_be_infiniband() && !it.may_end_in_chassis && !it.is_virtual
    }) {
        let guid = u64::from_str_radix(&port.guid.replace(':', ""), 16).ok();
        if guid.zip(all.as_ref()).is_some_and(|(guid, map)| map.cables.contains_key(&guid)) {
            continue;
        }
        match sweep_from(Some((port.device.clone(), port.port))) {
            Ok(map) => all.get_or_insert_default().update(map),
            Err(error) => {
                notes.push(format!("The fabric of {} was not swept: {error:#}.", port.label()))
            }
        }
    }
    all
}

/// Adds what the switches say of the cables that the findings suspect.
pub fn with_switch_ends(report: Report, map: &FabricMap) -> Report {
    let culprits = report
        .findings
        .iter()
        .filter(|it| it.severity > Severity::Info)
        .flat_map(|it| &it.culprits);
    let suspects: Vec<_> = culprits.flat_map(|it| it.cables.clone()).collect();
    let is_suspect =
        |record: &Record, place: &usize| suspects.contains(&record.rdma.cables[*place].far);
    let places: Vec<usize> = (0..report.record.rdma.cables.len())
        .filter(|place| is_suspect(&report.record, place))
        .take(SUSPECTS)
        .collect();
    if places.is_empty() || program("perfquery").is_none() {
        return report;
    }
    let mut record = report.record;
    let read = async |place: &usize| {
        let cable = &record.rdma.cables[*place];
        let (from, guid) = (
            map.switches.get(&cable.switch_guid).and_then(|it| it.seen_from.clone()),
            format!("{:#x}", cable.switch_guid),
        );
        let state =
            run("smpquery", &from, &["-G", "portinfo", &guid, &cable.far.port], QUERY).await?;
        anyhow::Ok(fields(
            &(state + &run("perfquery", &from, &["-G", &guid, &cable.far.port], QUERY).await?),
        ))
    };
    let said = netcheck_check::runtime::block_on(async {
        Ok(futures_util::future::join_all(places.iter().map(read)).await)
    });
    for (place, said) in places.into_iter().zip(said.unwrap_or_default()) {
        match said {
            Ok(said) => record.rdma.cables[place].switch_end = said,
            Err(error) => {
                record.note(format!("The switch's end of the cable was not read: {error:#}."))
            }
        }
    }
    Report::new(record)
}

/// The link's state and its errors, from lines such as "SymbolErrorCounter:......3".
fn fields(text: &str) -> Vec<(String, String)> {
    let all = text
        .lines()
        .filter_map(|line| line.split_once(':'))
        .map(|(name, value)| (name, value.trim_start_matches('.').trim()));
    all.filter(|(name, value)| STATE.contains(name) || ERRORS.contains(name) && *value != "0")
        .map(|(name, value)| (name.into(), value.into()))
        .collect()
}
