//! Reservations of a minute, which lapse by themselves whatever becomes of netcheck.

use std::time::Duration;

use anyhow::Result;
use netcheck_proto::hostlist;

use crate::client::Client;

const PREFIX: &str = "netcheck-";
const LOCK: &str = "netcheck-lock";
const LOCK_RETRY: Duration = Duration::from_millis(100);

pub struct Reservation {
    pub name: String,
    pub nodes: Vec<String>,
    pub is_active: bool,
}

/// The cluster-wide lock, until this is dropped.
pub struct Lock(Client);

impl Drop for Lock {
    fn drop(&mut self) {
        // If this fails, the reservation lapses.
        let _ = self.0.within(Duration::from_secs(1)).unreserve(LOCK);
    }
}

impl Client {
    /// The reservations that netcheck has made.
    pub fn own_reservations(&self) -> Result<Vec<Reservation>> {
        let text = self.run("scontrol", &["--oneliner", "show", "reservation"])?;
        let parse = |line: &str| {
            let field = |key: &str| line.split(' ').find_map(|word| word.strip_prefix(key));
            Some(Reservation {
                name: field("ReservationName=").filter(|name| name.starts_with(PREFIX))?.into(),
                nodes: hostlist::expand(field("Nodes=")?).ok()?,
                is_active: field("State=")? == "ACTIVE",
            })
        };
        Ok(text.lines().filter_map(parse).collect())
    }

    /// Keeps new jobs off the nodes of a switch. Jobs that run there are left alone.
    pub fn reserve(&self, switch: &str, nodes: &[String], known: &[Reservation]) -> Result<()> {
        let name =
            format!("{PREFIX}switch-{}", switch.replace(|c: char| !c.is_ascii_alphanumeric(), "-"));
        if known.iter().any(|it| it.name == name) {
            self.unreserve(&name)?;
        }
        self.create(&name, nodes)
    }

    /// Takes a lock that hooks on all nodes share: slurmctld refuses a name that is in use.
    /// The reservation needs a node, so it is put on one that is about to be drained.
    pub fn lock(&self, node: &str) -> Result<Lock> {
        while let Err(error) = self.create(LOCK, &[node.into()]) {
            match self.own_reservations()?.iter().find(|it| it.name == LOCK) {
                Some(held) if held.is_active => std::thread::sleep(LOCK_RETRY),
                Some(_) => self.unreserve(LOCK)?,
                None if error.to_string().contains("uplicate") => {}
                None => return Err(error),
            }
        }
        Ok(Lock(self.clone()))
    }

    fn create(&self, name: &str, nodes: &[String]) -> Result<()> {
        let (name, nodes) =
            (format!("ReservationName={name}"), format!("Nodes={}", nodes.join(",")));
        self.run(
            "scontrol",
            &[
                "create",
                "reservation",
                &name,
                &nodes,
                "StartTime=now",
                "Duration=1",
                "Users=root",
                "Flags=ignore_jobs,overlap",
            ],
        )
        .map(drop)
    }

    fn unreserve(&self, name: &str) -> Result<()> {
        self.run("scontrol", &["delete", &format!("ReservationName={name}")]).map(drop)
    }
}
