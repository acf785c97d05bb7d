//! A run's open RDMA ports, on the thread that owns them. The thread answers peers during any wait.

use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use netcheck_proto::calls::{
    DatagramBatch, DatagramCount, LinkTarget, Obstacle, OpenRdma, Opened, RdmaSetup, RemoteBuffer,
    Throughput, Written,
};
use rustix::event::{PollFd, PollFlags, poll};

use super::datagrams::Datagrams;
use super::link::{BULK_BYTES, Link};
use crate::net::sys::rdma_cm::Listener;
use crate::net::sys::verbs::{Port, Route, obstacle};
use crate::probes::fill::{WARM_UP_SHARE, throughput};

/// The most probes that await an echo at once, and how long an unanswered one stays in that window.
const WINDOW: usize = 16;
const HOLD: Duration = Duration::from_millis(4);
/// The longest sleep, so that the end of the run is noticed.
const NAP: Duration = Duration::from_millis(50);

/// How the agent's main thread wakes or stops the RDMA thread.
pub struct Signals {
    pub bell: std::os::fd::OwnedFd,
    pub has_ended: AtomicBool,
}

impl Signals {
    pub fn ring(&self) {
        let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
    }
}

/// How a port's peers reach it first.
enum Service {
    Datagrams(Box<Datagrams>),
    Iwarp(Listener),
}

pub struct Ports {
    links: Vec<Option<Link>>,
    /// Links that are no longer wanted, but whose dialling the kernel has yet to end.
    closing: Vec<Link>,
    ends: Vec<Option<(Service, Rc<Port>)>>,
    signals: Arc<Signals>,
    token: u64,
}

impl Ports {
    pub fn new(signals: Arc<Signals>, token: u64) -> Self {
        Self { links: Vec::new(), closing: Vec::new(), ends: Vec::new(), signals, token }
    }

    pub fn open(&mut self, call: &OpenRdma) -> Vec<Result<Opened, Obstacle>> {
        self.close_links();
        self.ends.clear();
        let open = |setup: &RdmaSetup| {
            let route = Route {
                port: setup.port,
                gid_index: setup.gid_index,
                partition_index: setup.listen_on.is_none().then_some(setup.partition_index),
                traffic_class: call.traffic_class,
                service_level: call.service_level,
            };
            let listener = setup.listen_on.map(Listener::open).transpose()?;
            let port = Port::open(&setup.device, route)?;
            let (queue_pair, service) = match listener {
                Some(listener) => (listener.port().into(), Service::Iwarp(listener)),
                None => {
                    let datagrams = Datagrams::open(&port, self.token).map_err(obstacle)?;
                    (datagrams.number(), Service::Datagrams(datagrams.into()))
                }
            };
            let (mtu, needs_grh) = port.query().map_err(obstacle)?;
            Ok((Opened { queue_pair, mtu, needs_grh }, (service, port)))
        };
        let opened: Vec<Result<_, Obstacle>> = call.ends.iter().map(open).collect();
        let reply = opened
            .iter()
            .map(|it| it.as_ref().map(|(opened, _)| *opened).map_err(|why| *why))
            .collect();
        self.ends = opened.into_iter().map(|it| Some(it.ok()?.1)).collect();
        reply
    }

    fn close_links(&mut self) {
        self.closing.extend(self.links.drain(..).flatten().filter(|link| !link.give_up()));
    }

    /// Deals with all completed work, and says whether there was any.
    fn catch_up(&mut self) -> bool {
        self.closing.retain(|link| !link.give_up());
        let mut any = false;
        for (end, (service, port)) in
            self.ends.iter_mut().enumerate().filter_map(|(end, it)| Some((end, it.as_mut()?)))
        {
            let (completions, seen) = (port.completions(), Instant::now());
            any |= !completions.is_empty();
            for done in completions {
                let is_its = |link: &&mut Link| {
                    link.end == end && link.scratch().queue_pair == done.queue_pair()
                };
                if let Service::Datagrams(datagrams) = service
                    && done.queue_pair() == datagrams.number()
                {
                    datagrams.on_completion(done, seen);
                } else if let Some(link) = self.links.iter_mut().flatten().find(is_its) {
                    link.on_completion(done);
                }
            }
            let Service::Iwarp(listener) = service else { continue };
            for request in listener.requests() {
                let is_meant =
                    |link: &&mut Link| link.end == end && link.is_meant_by(&request, self.token);
                if let Some(link) = self.links.iter_mut().flatten().find(is_meant) {
                    link.accept(request);
                }
            }
        }
        self.links.iter_mut().flatten().fold(any, |any, link| link.finish_dialling() | any)
    }

    /// Returns when something has happened, or at `until`. False once the time or the run is over.
    pub fn serve(&mut self, until: Instant) -> bool {
        if !self.catch_up() {
            let events = self
                .ends
                .iter()
                .flatten()
                .flat_map(|(service, port)| match service {
                    Service::Iwarp(listener) => vec![port.events(), listener.events()],
                    Service::Datagrams(_) => vec![port.events()],
                })
                .map(|events| PollFd::from_borrowed_fd(events, PollFlags::IN));
            let mut watched: Vec<_> =
                events.chain([PollFd::new(&self.signals.bell, PollFlags::IN)]).collect();
            let wait = until.saturating_duration_since(Instant::now()).min(NAP);
            let _ = poll(&mut watched, wait.try_into().ok().as_ref());
            let _ = rustix::io::read(&self.signals.bell, &mut [0; 8]);
            self.catch_up();
        }
        Instant::now() < until && !self.has_ended()
    }

    pub fn has_ended(&self) -> bool {
        self.signals.has_ended.load(Ordering::Relaxed)
    }

    fn datagrams(&mut self, end: u8) -> Option<&mut Datagrams> {
        match self.ends.get_mut(usize::from(end))? {
            Some((Service::Datagrams(datagrams), _)) => Some(datagrams),
            _ => None,
        }
    }

    fn link(&mut self, link: u8) -> Option<&mut Link> {
        self.links.get_mut(usize::from(link))?.as_mut()
    }

    pub fn send(&mut self, batches: &[DatagramBatch], wait: Duration) -> Vec<DatagramCount> {
        let mut window = VecDeque::new();
        for number in 0..batches.iter().map(|batch| batch.count).max().unwrap_or(0) {
            for batch in batches.iter().filter(|batch| number < batch.count) {
                if window.len() == WINDOW
                    && let Some((end, probe, until)) = window.pop_front()
                {
                    while self.datagrams(end).is_some_and(|it| it.awaits(probe))
                        && self.serve(until)
                    {}
                }
                if self.has_ended() {
                    return Vec::new();
                }
                if let Some(datagrams) = self.datagrams(batch.end)
                    && let Some(to) = datagrams.destination(batch.peer)
                {
                    datagrams.probe(batch.id, number, to);
                    window.push_back((batch.end, (batch.id, number), Instant::now() + HOLD));
                }
                self.catch_up();
            }
        }
        let until = Instant::now() + wait;
        for batch in batches {
            let is_open = |it: &mut Datagrams| {
                it.count(batch.id).is_some_and(|count| count.echoed < count.sent)
            };
            while self.datagrams(batch.end).is_some_and(is_open) && self.serve(until) {}
        }
        self.count(&batches.iter().map(|batch| batch.id).collect::<Vec<_>>())
    }

    pub fn count(&mut self, ids: &[u32]) -> Vec<DatagramCount> {
        self.catch_up();
        let of = |id: &u32| {
            self.ends.iter().flatten().find_map(|(service, _)| match service {
                Service::Datagrams(datagrams) => datagrams.count(*id),
                Service::Iwarp(_) => None,
            })
        };
        ids.iter().filter_map(of).collect()
    }

    pub fn make_links(&mut self, ends: &[u8]) -> Vec<Option<RemoteBuffer>> {
        self.close_links();
        self.catch_up();
        let make = |end: usize| Link::new(&self.ends.get(end)?.as_ref()?.1, end).ok();
        self.links = ends.iter().map(|end| make((*end).into())).collect();
        self.links.iter().map(|link| link.as_ref().map(Link::scratch)).collect()
    }

    pub fn connect(&mut self, targets: &[LinkTarget]) -> Vec<bool> {
        let mut connect = |target: &LinkTarget| {
            let link = self.links.get_mut(usize::from(target.link))?.as_mut()?;
            let signals = self.signals.clone();
            Some(match &self.ends[link.end].as_ref()?.0 {
                Service::Datagrams(_) => target.dial.is_none() && link.connect(target),
                Service::Iwarp(own) => link.dial(own, target, self.token, move || signals.ring()),
            })
        };
        targets.iter().map(|target| connect(target) == Some(true)).collect()
    }

    pub fn write(&mut self, links: &[u8], wait: Duration) -> Vec<Written> {
        links
            .iter()
            .for_each(|link| self.link(*link).into_iter().for_each(Link::write_and_read_back));
        let until = Instant::now() + wait;
        for link in links {
            while self.link(*link).is_some_and(|it| it.is_busy()) && self.serve(until) {}
        }
        links.iter().map(|link| self.link(*link).map_or(Written::Void, |it| it.outcome())).collect()
    }

    /// Measures a link's rate, and then destroys the link to stop the writes still in flight.
    pub fn fill(&mut self, place: u8, length: Duration) -> Option<Throughput> {
        let started = Instant::now();
        // Timed from one completion to another, so that no write counts in part.
        let (mut first, mut last, mut idle) = (None, (started, 0), Duration::ZERO);
        loop {
            self.link(place)?.top_up();
            let goes_on = self.serve(started + length);
            let (link, now) = (self.link(place)?, Instant::now());
            if link.completed > last.1 {
                if link.in_flight == 0 && first.is_some() {
                    idle += now - last.0;
                }
                last = (now, link.completed);
                first = first.or((now >= started + length.mul_f64(WARM_UP_SHARE)).then_some(last));
            }
            if !goes_on || link.failure.is_some() {
                break;
            }
        }
        let link = self.links[usize::from(place)].take().filter(|link| link.failure.is_none())?;
        let completed = link.completed;
        self.closing.extend((!link.give_up()).then_some(link));
        let (from, to) = first
            .filter(|first| first.1 < last.1)
            .map_or(((started, 0), started + length), |first| (first, last.0));
        Some(throughput(
            (completed - from.1) * BULK_BYTES as u64,
            to - from.0,
            idle,
            Duration::ZERO,
        ))
    }
}
