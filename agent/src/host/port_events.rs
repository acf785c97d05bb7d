//! Link drops and errors on the host's ports between checks. Drops come as netlink events, so
//! nothing is polled. Error counters are compared from one check to the next.

use serde::{Deserialize, Serialize};
use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use netcheck_proto::inventory::{Interface, Inventory, PortEvents};
use tokio::time::Instant;

use super::netlink::{self, LinkEvents};

const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);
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
    /// The index of the interface whose drops these are, once this agent has seen it.
    interface: Option<u32>,
    rises: VecDeque<(Instant, Rise)>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Rise {
    by: u64,
    /// Unless an event reported the rise, it may have come at any time since the last reading.
    over: Duration,
}

/// A counter as a stopping agent leaves it.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    key: (String, Option<String>),
    value: u64,
    /// Each with its age.
    rises: Vec<(Duration, Rise)>,
}

impl Journal {
    pub fn save(&self) -> Vec<Saved> {
        let saved = |(key, it): (&(String, Option<String>), &Counter)| Saved {
            key: key.clone(),
            value: it.value,
            rises: it.rises.iter().map(|(at, rise)| (at.elapsed(), *rise)).collect(),
        };
        self.0.borrow().iter().map(saved).collect()
    }

    /// Takes over from an agent that saved its counters `pause` ago.
    pub fn restore(&self, saved: Vec<Saved>, pause: Duration) {
        let Some(read) = Instant::now().checked_sub(pause) else { return };
        let counter = |Saved { key, value, rises }| {
            let rises =
                rises.into_iter().filter_map(|(age, rise)| Some((read.checked_sub(age)?, rise)));
            (key, Counter { value, read, interface: None, rises: rises.collect() })
        };
        self.0.replace(saved.into_iter().map(counter).collect());
    }

    /// Records link drops as they happen, and never returns. Without netlink events, drops are
    /// still counted from one check to the next.
    pub async fn follow_links(&self, on_change: impl Fn(&Interface)) {
        if let Ok(events) = LinkEvents::open() {
            let known = netlink::interfaces().map(|links| links.finish()).unwrap_or_default();
            known.iter().for_each(|interface| self.read_carrier(interface, false));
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
        self.lately()
    }

    fn read_carrier(&self, interface: &Interface, is_event: bool) {
        // The kernel counts both losses and returns of the carrier, so half its count are drops. A
        // link that is down now has one drop with no return yet.
        let drops = (u64::from(interface.carrier_changes) + u64::from(!interface.carrier)) / 2;
        let key = (interface.name.clone(), None);
        // One interface's count never falls. A lower one was read before the last event, and taking
        // it would count that drop again.
        let is_stale = |it: &Counter| it.interface == Some(interface.index) && drops < it.value;
        if self.0.borrow().get(&key).is_some_and(is_stale) {
            return;
        }
        self.read(&interface.name, None, drops, is_event);
        self.0.borrow_mut().entry(key).and_modify(|it| {
            it.interface = Some(interface.index);
            if rustix::time::clock_gettime(rustix::time::ClockId::Boottime).tv_sec < BOOT_SECONDS {
                it.rises.clear();
            }
        });
    }

    fn read(&self, port: &str, name: Option<&str>, value: u64, is_event: bool) {
        let (mut counters, now) = (self.0.borrow_mut(), Instant::now());
        if counters.len() >= COUNTERS {
            let oldest = counters.iter().min_by_key(|(_, it)| it.read).map(|(key, _)| key.clone());
            oldest.map(|key| counters.remove(&key));
        }
        let counter = counters.entry((port.into(), name.map(Into::into))).or_insert(Counter {
            value,
            read: now,
            interface: None,
            rises: VecDeque::new(),
        });
        let over = if is_event { Duration::ZERO } else { now - counter.read };
        let rise = Rise { by: value.saturating_sub(counter.value), over };
        (counter.value, counter.read) = (value, now);
        counter.rises.retain(|(at, _)| now - *at < DAY);
        if rise.by > 0 {
            counter.rises.drain(..counter.rises.len().saturating_sub(RISES - 1));
            counter.rises.push_back((now, rise));
        }
    }

    /// The counters that rose in the last day, the largest rise first.
    fn lately(&self) -> Vec<PortEvents> {
        let of_counter = |((port, name), counter): (&(String, Option<String>), &Counter)| {
            let within = |span: Duration| {
                let recent = counter.rises.iter().filter(|(at, _)| at.elapsed() < span);
                let share =
                    |it: &Rise| (it.by as f64 * span.div_duration_f64(it.over.max(span))) as u64;
                recent.map(|(_, rise)| share(rise)).fold(0, u64::saturating_add)
            };
            let seconds_ago = counter.rises.back()?.0.elapsed().as_secs() as u32;
            Some(PortEvents {
                port: port.clone(),
                counter: name.clone(),
                count: within(HOUR),
                in_a_day: within(DAY),
                seconds_ago,
            })
            .filter(|it| it.in_a_day > 0)
        };
        let mut all: Vec<_> = self.0.borrow().iter().filter_map(of_counter).collect();
        all.sort_by_key(|it| std::cmp::Reverse((it.count, it.in_a_day)));
        all.truncate(REPORTED);
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(journal: &Journal) -> Vec<(u64, u64)> {
        journal.lately().iter().map(|it| (it.count, it.in_a_day)).collect()
    }

    #[tokio::test(start_paused = true)]
    async fn a_restart_forgets_no_drop_of_the_day_and_counts_those_in_between() {
        let [journal, restored] = [Journal::default(), Journal::default()];
        [0, 2].into_iter().for_each(|drops| journal.read("eth0", None, drops, true));
        tokio::time::advance(5 * HOUR).await;
        restored.restore(journal.save(), Duration::from_secs(5));
        restored.read("eth0", None, 3, false);
        assert_eq!(counts(&restored), [(1, 3)]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_reading_from_before_a_drop_is_stale_but_a_new_interface_counts_afresh() {
        let journal = Journal::default();
        let drops_after = |index, carrier_changes: u32| {
            let (name, carrier) = ("eth0".into(), carrier_changes.is_multiple_of(2));
            let link = Interface { index, name, carrier, carrier_changes, ..Default::default() };
            journal.read_carrier(&link, true);
            journal.0.borrow()[&(link.name, None)].value
        };
        assert_eq!([2, 3, 2, 4].map(|changes| drops_after(7, changes)), [1, 2, 2, 2]);
        assert_eq!([0, 1].map(|changes| drops_after(8, changes)), [0, 1]);
    }

    #[tokio::test(start_paused = true)]
    async fn only_its_share_of_a_slow_rise_counts_for_the_hour() {
        let journal = Journal::default();
        let read = |value| journal.read("ib0", Some("symbol_error"), value, false);
        read(500);
        assert_eq!(counts(&journal), []);
        tokio::time::advance(10 * HOUR).await;
        read(540);
        tokio::time::advance(HOUR / 2).await;
        assert_eq!((counts(&journal), journal.lately()[0].seconds_ago), (vec![(4, 40)], 1800));
        // A counter that was reset has not risen.
        read(0);
        tokio::time::advance(HOUR / 2).await;
        assert_eq!(counts(&journal), [(0, 40)]);
        tokio::time::advance(DAY).await;
        assert_eq!(counts(&journal), []);
    }
}
