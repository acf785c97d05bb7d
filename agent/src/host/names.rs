//! How this host resolves names.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};

use netcheck_proto::calls::{DIGESTS, Refusal, Resolve, Resolved};
use netcheck_proto::{hostlist, limits};

use crate::caps::{self, Caps};

pub fn hostname() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

pub async fn resolve(caps: &Caps, call: &Resolve) -> Result<Resolved, Refusal> {
    caps::at_most(call.names.len(), limits::LOOKUPS_PER_CALL, "names")?;
    let deadline = tokio::time::Instant::now() + caps::wait(call.wait_ms);
    // The thread holds the permit until it ends, so a resolver that hangs cannot pile up threads.
    let permit = tokio::time::timeout_at(deadline, caps.lookups.clone().acquire_owned()).await;
    let permit = permit.map_err(|_| Refusal::Busy)?;
    let (found, mut answers) = tokio::sync::mpsc::unbounded_channel();
    let names = call.names.clone();
    tokio::task::spawn_blocking(move || {
        let _permit = permit;
        names.iter().try_for_each(|name| found.send(look_up(name)))
    });

    let mut resolved = Resolved::default();
    if !call.digest_of.is_empty() {
        let names = hostlist::expand(&call.digest_of)
            .map_err(|error| Refusal::Failed(error.to_string()))?;
        let hosts = std::fs::read("/etc/hosts").unwrap_or_default();
        resolved.digests = digest_hosts(&String::from_utf8_lossy(&hosts), &names);
    }
    for _ in &call.names {
        resolved
            .addresses
            .push(tokio::time::timeout_at(deadline, answers.recv()).await.ok().flatten());
    }
    Ok(resolved)
}

/// Resolves HOST:PORT. As in [`resolve`], a resolver that hangs cannot pile up threads.
pub async fn endpoint(caps: &Caps, endpoint: &str) -> Option<std::net::SocketAddr> {
    let (permit, endpoint) = (caps.lookups.clone().acquire_owned().await, endpoint.to_owned());
    let look_up = move || {
        let _permit = permit;
        endpoint.to_socket_addrs().ok()?.min_by_key(|it| it.is_ipv6())
    };
    tokio::task::spawn_blocking(look_up).await.ok()?
}

fn look_up(name: &str) -> Vec<IpAddr> {
    (name, 0).to_socket_addrs().into_iter().flatten().map(|address| address.ip()).take(32).collect()
}

/// Digests of the addresses that a hosts file gives `names`. Agents of every release must
/// agree on them.
pub fn digest_hosts(hosts: &str, names: &[String]) -> Vec<u32> {
    let places: HashMap<String, usize> =
        names.iter().map(|name| name.to_ascii_lowercase()).zip(0..).collect();
    let mut digests = vec![0u32; DIGESTS.min(names.len())];
    for line in hosts.to_ascii_lowercase().lines() {
        let mut words = line.split('#').next().unwrap_or_default().split_ascii_whitespace();
        let Some(address) = words.next() else { continue };
        for (name, place) in words.filter_map(|name| places.get_key_value(name)) {
            // FNV-1a, summed so that the order of the lines does not matter.
            let bytes = address.bytes().chain(name.bytes());
            let hash = bytes.fold(0x811c_9dc5u32, |hash, byte| {
                (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193)
            });
            digests[place % DIGESTS] = digests[place % DIGESTS].wrapping_add(hash);
        }
    }
    digests
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digests_ignore_layout_and_point_at_the_name_that_differs() {
        let names = ["n1".to_owned(), "n2".to_owned()];
        let clean = digest_hosts("10.0.0.1 n1\n10.0.0.2 n2\n", &names);
        assert_eq!(
            digest_hosts(
                "# n1\r\n10.0.0.2\tn2.site N2 # n1\r\n\r\n10.0.0.1 n1\r\n::1 other",
                &names
            ),
            clean
        );
        let edited = digest_hosts("10.0.0.1 n1\n10.0.0.9 n2\n", &names);
        assert_eq!((edited[0] == clean[0], edited[1] == clean[1]), (true, false));
    }
}
