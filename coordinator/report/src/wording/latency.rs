//! Words for faults of loss, delay and packet size.

use std::net::SocketAddr;

use netcheck_core::faults::{
    DeadFlows, Fault, Flapping, HighLatency, Loss, MtuHole, MtuMismatch, SlowHost, UnplacedLoss,
};
use netcheck_core::infer::blame::{Blame, Explanation};
use netcheck_core::infer::cause::Cause;
use netcheck_core::infer::evidence::{Evidence, Fabric};
use netcheck_core::infer::pair::DEEP_REPEATS;
use netcheck_core::infer::part::{Part, Side};
use netcheck_core::model::{Purpose, pair_key};
use netcheck_core::words;
use netcheck_core::words::{duration, names, percent, thousands};
use netcheck_proto::limits::FLOWS;

use super::describe::{Describe, Wording};
use super::places::DescribeBlame;

impl Describe for Flapping {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let summary = format!(
            "Traffic {} came and went on {}: {} of {} {} were lost, and later ones passed",
            blame.traffic(fabric),
            fabric.label,
            thousands(self.count.lost as usize),
            thousands(self.count.sent as usize),
            self.of,
        );
        let advice = format!(
            "Run `netcheck watch` to see whether it recurs, and look for link drops in the logs \
             of {}",
            blame.suspect(fabric)
        );
        Wording::new(summary, advice)
            .with("drops", self.drops)
            .with("lost", self.count.lost as usize)
    }
}

impl Describe for DeadFlows {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let share = self.dead as f64 / self.flows as f64;
        let summary = format!(
            "{} of connections {} always fail on {} while the others pass: one of several \
             parallel links is dead",
            percent(share),
            blame.traffic(fabric),
            fabric.label
        );
        let advice = format!(
            "Find and shut the LAG or ECMP member that is up but passes nothing, at {}",
            blame.suspect(fabric)
        );
        let wording =
            Wording::new(summary, advice).with("dead_flows", self.dead).with("flows", self.flows);
        let Some([failing, passing]) = examples(fabric, blame) else { return wording };
        let advice = format!(
            "{}. For its hash: UDP {} fails, and {} passes",
            wording.advice, failing[0], passing[0]
        );
        Wording { advice, ..wording }.with("failing_flows", failing).with("passing_flows", passing)
    }
}

const EXAMPLES: usize = 4;

/// Flows of one pair that lost every probe, and flows that lost none.
/// Either direction may be the one that fails.
fn examples(fabric: &Fabric, blame: &Blame) -> Option<[Vec<String>; 2]> {
    let (record, (a, b)) = (fabric.record, blame.pairs[0]);
    let test = record.samples.iter().rfind(|it| {
        it.net == fabric.net
            && it.purpose == Purpose::Deep
            && pair_key(it.from, it.to) == pair_key(a, b)
            && !it.void
    })?;
    let ports =
        &record.flow_ports.iter().find(|it| (it.net, it.host) == (fabric.net, test.from))?.ports;
    let source = fabric.end(test.from)?.address.addr();
    let target = SocketAddr::new(
        fabric.end(test.to)?.address.addr(),
        record.hosts[test.to].agent.as_ref()?.greeting.probe_port,
    );
    let losing = |count: u16| -> Vec<String> {
        let flows = ports.iter().zip(0..).filter(|(_, flow)| {
            test.lost.iter().filter(|it| *it % u16::from(FLOWS) == *flow).count()
                == usize::from(count)
        });
        flows
            .take(EXAMPLES)
            .map(|(port, _)| format!("{} <-> {target}", SocketAddr::new(source, *port)))
            .collect()
    };
    Some([losing(DEEP_REPEATS), losing(0)])
        .filter(|both| both.iter().all(|flows| !flows.is_empty()))
}

impl Describe for HighLatency {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame, rtt_us) = (cause.fabric(evidence), &cause.blames[0], self.rtt_us);
        let quickest = evidence
            .fabrics
            .iter()
            .filter(|other| other.net != fabric.net && !other.pairs.is_empty())
            .min_by_key(|other| other.usual_rtt_us);
        let comparison = match quickest {
            _ if fabric.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} elsewhere", duration(fabric.usual_rtt_us.into()))
            }
            Some(other) if other.usual_rtt_us < rtt_us / 2 => {
                format!(", against {} on another network", duration(other.usual_rtt_us.into()))
            }
            _ => String::new(),
        };
        let mut summary = format!(
            "Round trips {} take {} on {}{comparison}",
            blame.traffic(fabric),
            duration(rtt_us.into()),
            fabric.label
        );
        let advice = match blame.part {
            Part::Network => format!(
                "Look for a flood or a loop in the core of {}; if the distance is real, raise \
                 `latency_ceiling`",
                fabric.label
            ),
            _ => format!(
                "A queue is standing: find the bulk traffic that fills {}",
                blame.suspect(fabric)
            ),
        };
        let loss = cause
            .consequences
            .iter()
            .find_map(|it| if let Fault::Loss(loss) = &it.fault { Some(loss) } else { None });
        summary.extend(loss.map(|loss| format!(", and {}% of packets are lost", loss.percent())));
        let wording = Wording::new(summary, advice)
            .with("rtt_us", rtt_us)
            .with("usual_rtt_us", fabric.usual_rtt_us);
        match loss {
            Some(loss) => wording.with("loss_percent", loss.percent()),
            None => wording,
        }
    }
}

impl Describe for UnplacedLoss {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "{} of the first probes on {} were lost, and no retest found where",
            percent(self.0.share()),
            cause.fabric(evidence).label
        );
        Wording::new(summary, "Run `netcheck watch` to see whether it recurs, and where")
            .with("drops", 1)
            .with("lost", self.0.lost as usize)
    }
}

impl Describe for Loss {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let [outbound, inbound] = self.lost;
        let has_a_side = !matches!(blame.part, Part::Switch(_) | Part::Network | Part::Pairs(_));
        let side = match has_a_side {
            true if outbound > 5.0 * inbound => Side::Outbound,
            true if inbound > 5.0 * outbound => Side::Inbound,
            _ => Side::Both,
        };
        let summary = format!(
            "{} of packets {} are lost on {} ({} probes)",
            percent(self.one_way().share()),
            Blame { side, ..blame.clone() }.traffic(fabric),
            fabric.label,
            thousands(self.sent as usize)
        );
        let is_busy = cause.candidates().any(|it| it.explanation == Explanation::Congestion);
        let advice = match is_busy {
            true => format!(
                "Other traffic may be overflowing a queue at {}: check again when it is quiet",
                blame.suspect(fabric)
            ),
            false => format!(
                "Check {}: error counters will point to the cable or optic to clean or replace",
                blame.suspect(fabric)
            ),
        };
        let bounds = self.one_way().bounds();
        Wording::new(summary, advice)
            .with("loss_percent", self.percent())
            .with(
                "loss_percent_bounds",
                [bounds.start(), bounds.end()].map(|it| (it * 1000.0).round() / 10.0),
            )
            .with("probes", self.sent as usize)
    }
}

impl Describe for MtuHole {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let (fabric, blame) = (cause.fabric(evidence), &cause.blames[0]);
        let Self { passes, full, .. } = *self;
        let limit = if self.is_exact {
            format!("Packets over {passes} bytes")
        } else {
            "Full-size packets".into()
        };
        let fate = if self.is_announced { "are turned back by a router" } else { "vanish" };
        let summary = format!(
            "{limit} {fate} {} on {}, where the MTU is {full}",
            blame.traffic(fabric),
            fabric.label
        );
        let place = match blame.part {
            Part::Port(host) if cause.candidates().next().is_none() => {
                format!("the switch port of {}", fabric.record.name(host))
            }
            _ => blame.suspect(fabric),
        };
        Wording::new(summary, format!("Allow an MTU of {full} on {place}"))
            .with("path_mtu", (passes > 0).then_some(passes))
            .with("mtu", full)
    }
}

impl Describe for MtuMismatch {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let fabric = cause.fabric(evidence);
        let usual = fabric.network.ends.iter().filter(|end| end.mtu == fabric.usual_mtu).count();
        let parts =
            self.0.iter().map(|(mtu, hosts)| format!("{mtu} on {}", names(fabric.record, hosts)));
        let summary = format!(
            "The MTU of {} is {}, but {} on {}",
            fabric.label,
            words::list(parts),
            fabric.usual_mtu,
            words::count(usual, "other node")
        );
        let advice = format!(
            "Give every node the same MTU, as with `ip link set {} mtu {}`: TCP adapts, but UDP \
             and RDMA traffic does not",
            fabric.network.interface, fabric.usual_mtu
        );
        let smallest = self.0.keys().fold(fabric.usual_mtu, |least, mtu| least.min(*mtu));
        Wording::new(summary, advice).with("path_mtu", smallest).with("mtu", fabric.usual_mtu)
    }
}

impl Describe for SlowHost {
    fn describe(&self, cause: &Cause, evidence: &Evidence) -> Wording {
        let summary = format!(
            "Packets wait {}{} inside {} before they are handled; the network takes only {}",
            if cause.hosts.len() > 1 { "up to " } else { "" },
            duration(self.delay_us.into()),
            names(evidence.record, &cause.hosts),
            duration(self.rtt_us.into())
        );
        let advice = "It is the host and not the network: look at its load, memory pressure and \
                      CPU throttling";
        Wording::new(summary, advice)
            .with("host_delay_us", self.delay_us)
            .with("rtt_us", self.rtt_us)
    }
}
