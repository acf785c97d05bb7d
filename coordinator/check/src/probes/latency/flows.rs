//! Where only some flows fail, fetches their source ports, from which a switch can
//! tell each flow's link.

use std::time::Duration;

use netcheck_core::infer::causes::{Diagnosis, Rule};
use netcheck_core::infer::symptom::Symptom;
use netcheck_core::model::{FlowPorts, HostId, NetId};
use netcheck_proto::calls::ListFlows;

use crate::job::Job;
use crate::probes::probe::Probe;
use crate::session::{Session, Step};

pub struct Flows;

impl Probe for Flows {
    fn rules(&self) -> &'static [Rule] {
        &[]
    }

    fn first_look(&self, _: &Job, known: &Diagnosis) -> Option<Step> {
        let blames = known
            .causes
            .0
            .iter()
            .flat_map(|cause| &cause.blames)
            .filter(|it| it.symptom == Symptom::DeadFlows);
        let ends = blames.flat_map(|it| [it.pairs[0].0, it.pairs[0].1].map(|host| (it.net, host)));
        let call = |(net, host): (NetId, HostId)| {
            let end = known.evidence.fabric(net).end(host)?;
            Some((net, (host, ListFlows(end.source()))))
        };
        let (nets, calls): (Vec<_>, Vec<_>) = ends.filter_map(call).unzip();
        (!calls.is_empty()).then(|| {
            Step::new("listing the flows", async move |session: &mut Session<'_>| {
                for mut answer in session.ask("the listing of flows", &calls, Duration::ZERO).await
                {
                    answer.reply.truncate(netcheck_proto::limits::FLOWS.into());
                    session.record.flow_ports.push(FlowPorts {
                        net: nets[answer.place],
                        host: answer.host,
                        ports: answer.reply,
                    });
                }
            })
        })
    }
}
