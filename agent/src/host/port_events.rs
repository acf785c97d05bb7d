//! Link drops and errors on the host's ports between checks. Drops come as netlink events, so
//! nothing is polled. Error counters are compared from one check to the next.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use netcheck_proto::inventory::{Interface, Inventory, PortEvents};
use tokio::time::Instant;

use super::netlink::{self, LinkEvents};

const HOUR: Duration = Duration::from_secs(3600);
/// Drops this soon after boot are ignored: links flap while a host sets up its bonds and bridges.
const BOOT_SECONDS: i64 = 120;
/// Limits on memory: a container host keeps making interfaces, and a bad cable keeps dropping.
const COUNTERS: usize = 2048;
const RISES: usize = 1024;
const REPORTED: usize = 64;
/// The only Ethernet counter that is followed, because the others also rise when the host is busy.
const ETHERNET_COUNTER: &str = "rx_crc_errors";

/// Counters by port and counter name. A name of `None` stands for the port's link drops.
#[derive(Default)]
pub struct Journal(RefCell<HashMap<(String, Option<String>), Counter>>);

struct Counter {
    value: u64,
    read: Instant,
    rises: VecDeque<(Instant, u64)>,
}

/// A counter as a stopping agent leaves it: its key, its value, and how long ago it rose by how much.
type Saved = ((String, Option<String>), u64, Vec<(Duration, u64)>);

/// In the folder that systemd keeps for the unit until the host restarts.
fn file() -> Option<PathBuf> {
    Some(PathBuf::from(std::env::var_os("RUNTIME_DIRECTORY")?).join("port-events.json"))
}

impl Journal {
    /// Starts from what the last agent left, if anything.
    pub fn restore() -> Self {
        file().and_then(|it| Self::decode(&std::fs::read(it).ok()?)).unwrap_or_default()
    }

    pub fn save(&self) {
        if let Some(Err(error)) = file().map(|it| std::fs::write(it, self.encode())) {
            tracing::warn!("link drops will be forgotten: {error}");
        }
    }

    fn encode(&self) -> Vec<u8> {
        let saved = |(key, it): (&(String, Option<String>), &Counter)| {
            (
                key.clone(),
                it.value,
                it.rises.iter().map(|(at, rise)| (at.elapsed(), *rise)).collect(),
            )
        };
        serde_json::to_vec(&(
            SystemTime::now(),
            self.0.borrow().iter().map(saved).collect::<Vec<Saved>>(),
        ))
        .unwrap_or_default()
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (when, saved): (SystemTime, Vec<Saved>) = serde_json::from_slice(bytes).ok()?;
        let read =
            Instant::now().checked_sub(when.elapsed().ok().filter(|pause| *pause < HOUR)?)?;
        let counter = |(key, value, rises): Saved| {
            (
                key,
                Counter {
                    value,
                    read,
                    rises: rises
                        .into_iter()
                        .filter_map(|(ago, rise)| Some((read.checked_sub(ago)?, rise)))
                        .collect(),
                },
            )
        };
        Some(Self(RefCell::new(saved.into_iter().map(counter).collect())))
    }

    /// Records link drops as they happen, and never returns. Without netlink events, drops are
    /// still counted from one check to the next.
    pub async fn follow_links(&self, on_change: impl Fn(&Interface)) {
        if let Ok(events) = LinkEvents::open() {
            let known = netlink::interfaces().map(|links| links.finish()).unwrap_or_default();
            known.iter().for_each(|interface| self.read_carrier(interface, true));
            loop {
                match events.next().await {
                    Some(interface) => {
                        self.read_carrier(&interface, true);
                        on_change(&interface);
                    }
                    None => tokio::task::yield_now().await,
                }
            }
        }
        std::future::pending().await
    }

    pub fn sum_up(&self, inventory: &Inventory) -> Vec<PortEvents> {
        for interface in &inventory.interfaces {
            self.read_carrier(interface, false);
            let mut errors = interface.errors.iter();
            let count =
                errors.find(|(name, _)| name == ETHERNET_COUNTER).map_or(0, |(_, count)| *count);
            self.read(&interface.name, Some(ETHERNET_COUNTER), count, false);
        }
        for port in &inventory.rdma_ports {
            port.errors
                .iter()
                .for_each(|(name, count)| self.read(&port.label(), Some(name), *count, false));
        }
        self.last_hour()
    }

    fn read_carrier(&self, interface: &Interface, is_event: bool) {
        // The kernel counts both losses and returns of the carrier, so half its count are drops. A
        // link that is down now has one drop with no return yet.
        let drops = (u64::from(interface.carrier_changes) + u64::from(!interface.carrier)) / 2;
        self.read(&interface.name, None, drops, is_event);
        if rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec < BOOT_SECONDS {
            self.0
                .borrow_mut()
                .entry((interface.name.clone(), None))
                .and_modify(|it| it.rises.clear());
        }
    }

    /// Records a counter's value. Unless an event reported the rise, it may have come at any time
    /// since the last reading, so only the last hour's share of it counts.
    fn read(&self, port: &str, name: Option<&str>, value: u64, is_event: bool) {
        let (mut counters, now) = (self.0.borrow_mut(), Instant::now());
        if counters.len() >= COUNTERS {
            let oldest = counters.iter().min_by_key(|(_, it)| it.read).map(|(key, _)| key.clone());
            oldest.map(|key| counters.remove(&key));
        }
        let counter = counters.entry((port.into(), name.map(Into::into))).or_insert(Counter {
            value,
            read: now,
            rises: VecDeque::new(),
        });
        let share =
            if is_event { 1.0 } else { HOUR.div_duration_f64((now - counter.read).max(HOUR)) };
        let rise = (value.saturating_sub(counter.value) as f64 * share) as u64;
        (counter.value, counter.read) = (value, now);
        counter.rises.retain(|(at, _)| now - *at < HOUR);
        if rise > 0 {
            counter.rises.drain(..counter.rises.len().saturating_sub(RISES - 1));
            counter.rises.push_back((now, rise));
        }
    }

    /// The counters that rose in the last hour, the largest rise first.
    fn last_hour(&self) -> Vec<PortEvents> {
        let of_counter = |((port, name), counter): (&(String, Option<String>), &Counter)| {
            let recent = counter.rises.iter().filter(|(at, _)| at.elapsed() < HOUR);
            let seconds_ago = recent.clone().next_back()?.0.elapsed().as_secs() as u32;
            let count = recent.map(|(_, rise)| *rise).fold(0, u64::saturating_add);
            Some(PortEvents { port: port.clone(), counter: name.clone(), count, seconds_ago })
        };
        let mut all: Vec<_> = self.0.borrow().iter().filter_map(of_counter).collect();
        all.sort_by_key(|it| std::cmp::Reverse(it.count));
        all.truncate(REPORTED);
        all
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_restart_forgets_no_drop_and_counts_those_in_between() {
        let journal = super::Journal::default();
        [0, 2].into_iter().for_each(|drops| journal.read("eth0", None, drops, true));
        let restored = super::Journal::decode(&journal.encode()).unwrap();
        restored.read("eth0", None, 3, true);
        assert_eq!(restored.last_hour()[0].count, 3);
    }

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn only_the_last_hours_share_of_a_rise_counts_and_only_for_an_hour() {
        let journal = Journal::default();
        let read = |value| journal.read("ib0", Some("symbol_error"), value, false);
        let seen =
            || journal.last_hour().iter().map(|it| (it.count, it.seconds_ago)).collect::<Vec<_>>();
        read(500);
        assert_eq!(seen(), []);
        tokio::time::advance(10 * HOUR).await;
        read(540);
        tokio::time::advance(HOUR / 2).await;
        assert_eq!(seen(), [(4, 1800)]);
        // A counter that was reset has not risen.
        read(0);
        tokio::time::advance(HOUR / 2).await;
        assert_eq!(seen(), []);
    }
}
