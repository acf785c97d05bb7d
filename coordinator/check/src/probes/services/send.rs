//! Has the nodes try their servers and daemons.
use std::net::SocketAddr;
use std::time::Duration;

use netcheck_core::infer::evidence::Evidence;
use netcheck_core::model::{HostId, ServiceLook};
use netcheck_proto::calls::TryServices;

use crate::session::order::short_wait;
use crate::session::{Session, Step, millis};

/// A server need not be as near as the nodes are to each other.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// Enough for a SYN that is sent again.
const RETEST_WAIT: Duration = Duration::from_millis(1200);
const NAME_BYTES: usize = 300;

pub fn step(evidence: &Evidence, hosts: Vec<HostId>, retest_ms: Option<u32>) -> Step {
    let wait = evidence.fabrics.iter().map(short_wait).max().unwrap_or_default()
        + if retest_ms.is_some() { RETEST_WAIT } else { FIRST_WAIT };
    let work = async move |session: &mut Session<'_>| {
        if let Some(then) = retest_ms
            .map(|at_ms| session.agents.moment(at_ms))
            .filter(|then| *then + wait < session.agents.end)
        {
            tokio::time::sleep_until(then).await;
        }
        let call = |host: HostId| {
            let node = &session.record.hosts[host];
            let slurmd = node.address().zip(node.slurmd_port).map(SocketAddr::from);
            (
                host,
                TryServices {
                    named: session.job.services.clone(),
                    slurmctld: session.job.slurmctld_addr.clone(),
                    slurmd,
                    wait_ms: millis(wait),
                },
            )
        };
        let calls: Vec<_> = hosts.into_iter().map(call).collect();
        let at_ms = session.agents.stamp();
        for answer in session.ask("the tries of services", &calls, 2 * wait).await {
            let mut found = answer.reply;
            found.servers.retain(|(server, _)| {
                server.endpoints.iter().map(String::len).sum::<usize>() <= NAME_BYTES
            });
            found.servers.truncate(netcheck_proto::limits::SERVICES);
            found.settings.retain(|(name, value)| name.len() + value.len() <= NAME_BYTES);
            found.settings.truncate(16);
            found.daemons.truncate(2);
            session.record.services.push(ServiceLook { host: answer.host, at_ms, found });
        }
    };
    Step::new("trying the servers and daemons that jobs need", work).needing(wait)
}
