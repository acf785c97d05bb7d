//! Names that earlier releases made public, kept for the code that was written against them.
//! Each is an alias or a thin adapter, and nothing in netcheck uses them.

#![allow(deprecated, non_upper_case_globals)]

use crate::infer::evidence::Fabric;
use crate::infer::symptom::Symptom;
use crate::model::Purpose;

impl Symptom {
    #[deprecated = "now `NoEcho`"]
    pub const Silence: Self = Self::NoEcho;
}

impl Purpose {
    #[deprecated = "now `HostTimingBrief`"]
    pub const HostGlance: Self = Self::HostTimingBrief;
}

impl crate::job::Job {
    #[deprecated = "now `reply_timeout`"]
    pub fn patience(&self) -> std::time::Duration {
        self.reply_timeout()
    }
}

impl Fabric<'_> {
    #[deprecated = "use `Report::new`"]
    pub fn edges(&self, symptom: Symptom) -> Vec<diagnose::locate::Edge> {
        use crate::probes::{latency, messages};
        let observations = match symptom {
            Symptom::SrunPort | Symptom::ProbePort | Symptom::Overdue => {
                messages::read::observations(self, symptom)
            }
            _ => latency::read::observations(self, symptom),
        };
        let edge = |it: &crate::infer::blame::Observation| diagnose::locate::Edge {
            from: it.from,
            to: it.to,
            bad: it.is_bad(),
        };
        observations.iter().map(edge).collect()
    }
}

pub mod networks {
    #[deprecated = "now `model::Layout`"]
    pub type Layout<'a> = crate::model::Layout<'a>;

    #[deprecated = "no longer public"]
    pub fn commonest<T: Ord>(values: impl IntoIterator<Item = T>) -> Option<(T, usize)> {
        crate::model::statistics::commonest(values)
    }
}

#[deprecated = "now `model`"]
pub mod record {
    pub use crate::model::statistics::quantile;
    pub use crate::model::{
        Agent, Burst, Contact, Host, HostId, Lookup, Message, NetId, Network, Policy, Port,
        Purpose, Ramp, Record, Resolution, Sample, Silence, SlurmLimits, Step, Switch, Thresholds,
        WrongEntry,
    };

    #[deprecated = "now `model::Endpoint`"]
    pub type End = crate::model::Endpoint;
    #[deprecated = "now `model::PairPing`"]
    pub type PairKnock = crate::model::PairPing;
    #[deprecated = "now `model::WitnessPing`"]
    pub type Testimony = crate::model::WitnessPing;
}

#[deprecated = "now `check`"]
pub mod measure {
    use tokio::time::Instant;

    pub use crate::check::check;
    use crate::fleet::Fleet;
    use crate::job::Job;
    use crate::model::Record;

    #[deprecated = "now `check::Options`"]
    pub type Attendance<'a> = crate::check::Options<'a>;

    #[deprecated = "no longer public"]
    pub async fn muster<F: Fleet>(fleet: &F, job: &Job, started: Instant) -> Record {
        crate::session::reach_agents(fleet, job, started).await
    }
}

#[deprecated = "`check::check` plans for itself"]
pub mod plan {
    use std::time::Duration;

    use super::diagnose::Case;
    use crate::probes::{self, latency};
    pub use crate::session::order::{Order, Round, short_wait};

    pub fn retests(case: &Case, number: usize, patience: Duration) -> Round {
        let known = probes::diagnose(case.record);
        latency::plan::retests(&known.evidence, &known.causes, number, patience)
    }

    pub mod bursts {
        use crate::diagnose::Causes;
        use crate::diagnose::view::View;
        use crate::model::{Burst, HostId};
        use crate::probes::broadcasts::bursts;
        pub use crate::probes::broadcasts::bursts::{Plan, budget, width};

        pub struct Rehearsal<'a>(bursts::Rehearsal<'a>);

        impl<'a> Rehearsal<'a> {
            pub fn new(view: &'a View, causes: &Causes, prolog_grade: bool) -> Self {
                Self(bursts::Rehearsal::new(view, &causes.typed(), prolog_grade))
            }

            pub fn on_burst(&mut self, burst: Burst) {
                self.0.on_burst(burst);
            }

            pub fn on_refusal(&mut self, sender: HostId) {
                self.0.on_refusal(sender);
            }

            pub fn next(&self) -> Option<Plan> {
                self.0.next()
            }
        }
    }

    pub mod messages {
        use crate::diagnose::view::View;
        use crate::diagnose::{Case, Causes};
        use crate::model::HostId;
        use crate::probes::messages::plan;
        pub use crate::probes::messages::plan::{Rpc, waits};

        pub fn hub(view: &View, causes: &Causes) -> Option<HostId> {
            plan::hub(view, &causes.typed())
        }

        pub fn first(case: &Case, causes: &Causes) -> Vec<Rpc> {
            plan::first(&case.evidence(), &causes.typed())
        }

        pub fn retests(case: &Case) -> Vec<Rpc> {
            let known = crate::probes::diagnose(case.record);
            plan::retests(&known.evidence, &known.causes)
        }
    }

    pub mod storm {
        use crate::diagnose::Causes;
        use crate::diagnose::view::View;
        use crate::model::{HostId, Ramp};
        use crate::probes::broadcasts::storm;
        pub use crate::probes::broadcasts::storm::{
            HOLDS, REST, SAMPLED_LEAVES, hold, most, senders_at_most, steps,
        };

        pub fn next_sender(
            view: &View,
            causes: &Causes,
            ramps: &[Ramp],
            named: &[HostId],
            tried: &[HostId],
        ) -> Option<HostId> {
            storm::next_sender(view, &causes.typed(), ramps, named, tried)
        }

        pub fn counter(view: &View, causes: &Causes, from: HostId) -> Option<HostId> {
            storm::counter(view, &causes.typed(), from)
        }
    }

    pub mod sweep {
        use super::{Case, Order};
        pub use crate::job::ALL_PAIRS_NODES;
        use crate::job::Pairs;
        use crate::probes::latency::plan::sweep;
        pub use crate::probes::latency::plan::sweep::{covers_all, peer_limit};

        pub fn first(case: &Case, pairs: Pairs, peer_limit: usize) -> Vec<Order> {
            sweep::first(&case.evidence(), pairs, peer_limit)
        }

        pub fn wave(case: &Case, offsets: std::ops::Range<usize>) -> Vec<Order> {
            sweep::wave(&case.evidence(), offsets)
        }
    }
}

#[deprecated = "use `report::Report::new`; its types are in `model` and `report`"]
pub mod diagnose {
    use self::locate::{Blame, Culprit, Edge};
    pub use self::view::Case;
    use self::view::{Symptom, View};
    use crate::infer::{self, cause::Fault, evidence::Evidence};
    pub use crate::model::thresholds::most_at_fault;
    use crate::model::{HostId, NetId};
    pub use crate::model::{Kind, Severity, Verdict};
    use crate::report::Report;
    pub use crate::report::{Asymmetry, Finding, Place};
    use crate::words::Wording;

    pub mod broadcasts {
        pub use crate::probes::broadcasts::read::{Limit, is_cut, limit_of, senders};
    }

    pub mod evidence {
        pub use crate::infer::pair::{DEEP_REPEATS, Deep, Direction, Pair, Sizes};
    }

    pub mod messages {
        pub use crate::probes::messages::read::{
            is_blocked, is_overdue, latest, timeout_share, timeout_shares,
        };

        pub fn edges(view: &super::View, symptom: super::Symptom) -> Vec<super::Edge> {
            view.edges(symptom)
        }
    }

    pub mod view {
        use crate::infer::evidence::Evidence;
        pub use crate::infer::symptom::Symptom;
        use crate::model::{HostId, Record};

        #[deprecated = "use `report::Report::new`"]
        pub type View<'a> = crate::infer::evidence::Fabric<'a>;

        pub struct Case<'a> {
            pub record: &'a Record,
            pub views: Vec<View<'a>>,
        }

        impl<'a> Case<'a> {
            pub fn new(record: &'a Record) -> Self {
                Self { record, views: Evidence::new(record).fabrics }
            }

            pub(crate) fn evidence(&self) -> Evidence<'a> {
                Evidence::new(self.record)
            }
        }

        pub fn key(a: HostId, b: HostId) -> (HostId, HostId) {
            crate::model::pair_key(a, b)
        }
    }

    pub mod locate {
        use std::collections::BTreeSet;

        use super::{Symptom, View};
        use crate::infer::blame::{self, Observation, Span};
        use crate::infer::part::Part;
        pub use crate::infer::part::Side;
        use crate::model::HostId;
        use crate::model::thresholds::DRAIN_MARGIN;

        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Edge {
            pub from: HostId,
            pub to: HostId,
            pub bad: bool,
        }

        #[derive(Clone, Debug, PartialEq)]
        pub enum Culprit {
            Node { host: HostId, certain: bool },
            Uplink { switch: usize, or: Option<usize> },
            Switch(usize),
            Group(Vec<HostId>),
            Network,
            Pairs(BTreeSet<(HostId, HostId)>),
        }

        #[derive(Clone, Debug, PartialEq)]
        pub struct Blame {
            pub culprit: Culprit,
            pub side: Side,
            pub pairs: Vec<(HostId, HostId)>,
        }

        /// A host's own word on its link is now read from the view.
        pub fn locate(
            view: &View,
            edges: &[Edge],
            directed: bool,
            _admits: impl Fn(HostId) -> bool,
        ) -> Vec<Blame> {
            let symptom = if directed { Symptom::Filtered } else { Symptom::NoEcho };
            let blames = crate::infer::localise::localise(view, symptom, &observations(edges));
            blames.iter().map(|blame| Blame::of(view, blame)).collect()
        }

        pub(super) fn observations(edges: &[Edge]) -> Vec<Observation> {
            edges
                .iter()
                .map(|edge| Observation::of((edge.from, edge.to), edge.bad, Span::NEVER))
                .collect()
        }

        impl Culprit {
            pub fn covers(&self, view: &View, a: HostId, b: HostId) -> bool {
                self.part().covers(&view.layout, a, b)
            }

            pub fn holds(&self, view: &View, host: HostId) -> bool {
                self.part().holds(&view.layout, host)
            }

            pub fn hosts(&self, view: &View) -> Vec<HostId> {
                self.part().hosts(view)
            }

            pub(super) fn of(part: &Part, certain: bool, or: Option<usize>) -> Self {
                match part.clone() {
                    Part::Port(host) => Self::Node { host, certain },
                    Part::Uplink(switch) => Self::Uplink { switch, or },
                    Part::Switch(switch) => Self::Switch(switch),
                    Part::HiddenUplink(hosts) | Part::Nodes(hosts) => Self::Group(hosts),
                    Part::Network => Self::Network,
                    Part::Pairs(pairs) => Self::Pairs(pairs),
                }
            }

            pub(super) fn part(&self) -> Part {
                match self.clone() {
                    Self::Node { host, .. } => Part::Port(host),
                    Self::Uplink { switch, .. } => Part::Uplink(switch),
                    Self::Switch(switch) => Part::Switch(switch),
                    Self::Group(hosts) => Part::Nodes(hosts),
                    Self::Network => Part::Network,
                    Self::Pairs(pairs) => Part::Pairs(pairs),
                }
            }
        }

        impl Blame {
            pub fn traffic(&self, view: &View) -> String {
                self.typed(view, Symptom::NoEcho).traffic(view)
            }

            pub fn suspect(&self, view: &View) -> String {
                self.typed(view, Symptom::NoEcho).suspect(view)
            }

            pub(super) fn of(view: &View, blame: &blame::Blame) -> Self {
                let certain = blame.rivals.iter().all(|rival| rival.margin >= DRAIN_MARGIN);
                let culprit = Culprit::of(&blame.part, certain, blame.twin(&view.layout));
                Self { culprit, side: blame.side, pairs: blame.pairs.clone() }
            }

            pub(super) fn typed(&self, view: &View, symptom: Symptom) -> blame::Blame {
                let other = match self.culprit {
                    Culprit::Node { host, certain: false } => view.layout.leaf(host),
                    Culprit::Uplink { or, .. } => or,
                    _ => None,
                };
                let rival = |switch| {
                    blame::Rival::open(blame::Explanation::Part(view.net, Part::Uplink(switch)))
                };
                blame::Blame {
                    net: view.net,
                    symptom,
                    part: self.culprit.part(),
                    side: self.side,
                    pairs: self.pairs.clone(),
                    passing_pairs: 0,
                    seen: Span::NEVER,
                    rivals: other.map(rival).into_iter().collect(),
                }
            }
        }
    }

    pub struct Diagnosis {
        pub verdict: Verdict,
        pub findings: Vec<Finding>,
        pub unreachable: Vec<(NetId, HostId, HostId)>,
        pub asymmetry: Vec<Asymmetry>,
        pub drain: Vec<String>,
        pub pairs_probed: Vec<usize>,
        pub slurm_network: (Option<NetId>, Option<NetId>),
        pub notes: Vec<String>,
    }

    pub fn diagnose(case: &Case) -> Diagnosis {
        let known = crate::probes::diagnose(case.record);
        let outcome = crate::policy::verdict::conclude(&known);
        let Report { verdict, findings, asymmetry, drain, notes, .. } =
            Report::new(case.record.clone());
        let slurm_network = (known.evidence.slurm_net, outcome.best_for_slurm);
        let (unreachable, pairs_probed) = (outcome.unreachable, outcome.pairs_probed);
        Diagnosis {
            verdict,
            findings,
            unreachable,
            asymmetry,
            drain,
            pairs_probed,
            slurm_network,
            notes,
        }
    }

    #[derive(Clone, Debug)]
    pub struct Cause {
        pub finding: Finding,
        pub hosts: Vec<HostId>,
        pub nets: Vec<NetId>,
        pub claims: Vec<(NetId, Culprit)>,
        pub trail: Option<(Symptom, Blame)>,
    }

    /// A fault that came already worded.
    #[derive(Debug)]
    struct Worded(Finding);

    impl Fault for Worded {
        fn describe(&self, _: &infer::cause::Cause, _: &Evidence) -> Wording {
            Wording {
                evidence: self.0.evidence.clone(),
                ..Wording::new(&self.0.summary, &self.0.advice)
            }
        }
    }

    impl Cause {
        pub fn of_hosts(finding: Finding, hosts: impl IntoIterator<Item = HostId>) -> Self {
            Self {
                finding,
                hosts: hosts.into_iter().collect(),
                nets: Vec::new(),
                claims: Vec::new(),
                trail: None,
            }
        }

        pub fn of_blame(mut finding: Finding, view: &View, symptom: Symptom, blame: Blame) -> Self {
            let (fault, typed) = (Worded(finding.clone()), blame.typed(view, symptom));
            let cause =
                infer::cause::Cause::of_blame(fault, finding.kind, finding.severity, view, typed);
            finding.switches = cause.switches;
            finding.drain = matches!(blame.culprit, Culprit::Node { certain: true, .. });
            let (finding, claims) =
                (finding.with("pairs", blame.pairs.len()), vec![(view.net, blame.culprit.clone())]);
            Self {
                finding,
                hosts: cause.hosts,
                nets: cause.nets,
                claims,
                trail: Some((symptom, blame)),
            }
        }

        pub fn on(mut self, net: NetId) -> Self {
            self.nets.push(net);
            self
        }

        pub fn draining(mut self, drain: bool) -> Self {
            self.finding.drain = drain;
            self
        }

        pub fn claiming(mut self, nets: impl IntoIterator<Item = NetId>) -> Self {
            self.claims = Self::claims_of(&self.typed().claiming(nets));
            self
        }

        fn claims_of(cause: &infer::cause::Cause) -> Vec<(NetId, Culprit)> {
            let certain = cause.candidates().next().is_none();
            cause
                .claims
                .iter()
                .map(|(net, part)| (*net, Culprit::of(part, certain, None)))
                .collect()
        }

        fn of(evidence: &Evidence, cause: &infer::cause::Cause) -> Self {
            let Wording { summary, advice, evidence: figures } =
                cause.fault.describe(cause, evidence);
            let finding = Finding {
                switches: cause.switches.clone(),
                evidence: figures,
                drain: crate::policy::drain::decide(evidence.record, cause).is_ok(),
                cause: Some(cause.clone().into()),
                ..Finding::new(cause.kind, cause.severity, summary, advice)
            };
            let trail = cause
                .blames
                .first()
                .map(|it| (it.symptom, Blame::of(&evidence.fabrics[it.net], it)));
            Self {
                finding,
                hosts: cause.hosts.clone(),
                nets: cause.nets.clone(),
                claims: Self::claims_of(cause),
                trail,
            }
        }

        fn typed(&self) -> infer::cause::Cause {
            let Finding { kind, severity, .. } = self.finding;
            let worded =
                || infer::cause::Cause::of_hosts(Worded(self.finding.clone()), kind, severity, []);
            infer::cause::Cause {
                kind,
                severity,
                hosts: self.hosts.clone(),
                switches: self.finding.switches.clone(),
                nets: self.nets.clone(),
                claims: self.claims.iter().map(|(net, culprit)| (*net, culprit.part())).collect(),
                ..self.finding.cause.as_deref().cloned().unwrap_or_else(worded)
            }
        }
    }

    #[derive(Default)]
    pub struct Causes(pub Vec<Cause>);

    impl Causes {
        pub fn find(case: &Case) -> Self {
            let known = crate::probes::diagnose(case.record);
            Self(known.causes.0.iter().map(|cause| Cause::of(&known.evidence, cause)).collect())
        }

        pub fn blames<'a>(
            &'a self,
            view: &'a View,
            symptoms: &'a [Symptom],
        ) -> impl Iterator<Item = &'a Blame> {
            let trails = self
                .0
                .iter()
                .filter(|cause| cause.nets.contains(&view.net))
                .filter_map(|cause| cause.trail.as_ref());
            trails.filter(|(symptom, _)| symptoms.contains(symptom)).map(|(_, blame)| blame)
        }

        pub fn on_path<'a>(
            &'a self,
            view: &'a View,
            a: HostId,
            b: HostId,
        ) -> impl Iterator<Item = &'a Cause> {
            let covers = move |(net, culprit): &(NetId, Culprit)| {
                *net == view.net && culprit.covers(view, a, b)
            };
            self.0.iter().filter(move |cause| cause.claims.iter().any(covers))
        }

        pub fn explain(&self, view: &View, symptom: Symptom, a: HostId, b: HostId) -> bool {
            self.typed().explain(view, symptom, a, b)
        }

        pub fn troubles(&self, view: &View, host: HostId) -> bool {
            self.typed().troubles(view, host)
        }

        pub fn locate(&self, view: &View, symptom: Symptom, edges: Vec<Edge>) -> Vec<Blame> {
            let blames = self.typed().locate(view, symptom, locate::observations(&edges));
            blames.iter().map(|blame| Blame::of(view, blame)).collect()
        }

        pub fn follow<'a>(&self, case: &'a Case, symptom: Symptom) -> Vec<(&'a View<'a>, Blame)> {
            let blames = |view: &'a View| {
                self.locate(view, symptom, view.edges(symptom))
                    .into_iter()
                    .map(move |blame| (view, blame))
            };
            case.views.iter().flat_map(blames).collect()
        }

        pub fn distinct(&self, case: &Case) -> Vec<Cause> {
            let evidence = case.evidence();
            let merged = infer::merge::distinct(&evidence, &self.typed().0);
            merged.iter().map(|cause| Cause::of(&evidence, cause)).collect()
        }

        pub(crate) fn typed(&self) -> infer::causes::Causes {
            infer::causes::Causes(self.0.iter().map(Cause::typed).collect())
        }
    }
}
