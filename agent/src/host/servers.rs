//! The servers that this host depends on, from its mount table and its resolver's config.
//! No mount is touched, as that can hang.
use std::collections::BTreeSet;
use std::fs::read_to_string;
use std::net::{IpAddr, SocketAddr};

use netcheck_proto::calls::{Server, ServerRole};

const NFS_PORT: &str = "2049";
const LNET_PORT: &str = "988";
const BEEGFS_MANAGEMENT_PORT: &str = "8008";
const CEPH_MONITOR_PORT: &str = "6789";

pub fn all() -> BTreeSet<Server> {
    let text = |path: &str| {
        std::fs::read(path)
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
            .unwrap_or_default()
    };
    let mut servers: BTreeSet<Server> = text("/proc/self/mounts")
        .lines()
        .filter_map(|line| of_mount(line, |path| read_to_string(path).ok()))
        .collect();
    servers.extend(resolvers(&text("/etc/nsswitch.conf"), &text("/etc/resolv.conf")));
    servers
}

fn endpoint(host: &str, port: &str) -> String {
    if host.contains(':') && !host.starts_with('[') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// `None` for a local file system, and for one that TCP does not carry.
fn of_mount(line: &str, read: impl Fn(&str) -> Option<String>) -> Option<Server> {
    let [source, _, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    let option =
        |key: &str| options.split(',').find_map(|it| it.strip_prefix(key)?.strip_prefix('='));
    let hosts = source.split(":/").next()?;
    let (role, endpoints): (_, Vec<String>) = match kind {
        "nfs" | "nfs4" if option("proto")?.starts_with("tcp") => (
            ServerRole::Nfs,
            vec![endpoint(
                option("addr")?,
                option("port").filter(|it| *it != "0").unwrap_or(NFS_PORT),
            )],
        ),
        "lustre" => {
            let nids = hosts.split([':', ',']).filter_map(|nid| nid.split_once("@tcp"));
            (ServerRole::Lustre, nids.map(|(host, _)| endpoint(host, LNET_PORT)).collect())
        }
        "ceph" => {
            let monitors = option("mon_addr").map_or(hosts.split(','), |it| it.split('/'));
            let with_port = |it: &str| {
                if it.parse::<SocketAddr>().is_ok() {
                    it.into()
                } else {
                    endpoint(it, CEPH_MONITOR_PORT)
                }
            };
            (ServerRole::Ceph, monitors.map(with_port).collect())
        }
        "beegfs" => {
            let config = read(option("cfgFile").filter(|path| path.starts_with("/etc/"))?)?;
            let setting = |key: &str| {
                config
                    .lines()
                    .filter_map(|line| line.split_once('='))
                    .find(|it| it.0.trim() == key)
                    .map(|it| it.1.trim())
            };
            let port = setting("connMgmtdPortTCP")
                .or(setting("connMgmtdPort"))
                .unwrap_or(BEEGFS_MANAGEMENT_PORT);
            (
                ServerRole::Beegfs,
                vec![endpoint(option("sysMgmtdHost").or(setting("sysMgmtdHost"))?, port)],
            )
        }
        _ => return None,
    };
    (!endpoints.is_empty()).then_some(Server { role, endpoints })
}

/// `None` if the host does not use DNS, or leaves it to a local cache.
fn resolvers(nsswitch: &str, resolv_conf: &str) -> Option<Server> {
    let sources = nsswitch.lines().find_map(|line| line.trim().strip_prefix("hosts:"));
    let uses_dns =
        sources.is_none_or(|it| it.split('#').next().is_some_and(|it| it.contains("dns")));
    let addresses: Vec<IpAddr> = resolv_conf
        .lines()
        .filter_map(|line| line.strip_prefix("nameserver")?.split_whitespace().next()?.parse().ok())
        .collect();
    let endpoints =
        addresses.iter().take(3).map(|it| SocketAddr::new(*it, 53).to_string()).collect();
    (uses_dns && !addresses.is_empty() && !addresses.iter().any(IpAddr::is_loopback))
        .then_some(Server { role: ServerRole::Resolver, endpoints })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn endpoints(line: &str) -> String {
        let config =
            |_: &str| Some("# x\nsysMgmtdHost   = mgmt\r\nconnMgmtdPortTCP = 8018\n".into());
        of_mount(line, config).map(|it| it.endpoints.join(" ")).unwrap_or_default()
    }

    #[test]
    fn each_file_system_names_its_servers() {
        assert_eq!(
            endpoints("home:/a /a nfs4 rw,proto=tcp,port=0,clientaddr=10.0.0.9,addr=10.0.0.1 0 0"),
            "10.0.0.1:2049"
        );
        assert_eq!(endpoints("home:/a /a nfs4 rw,proto=tcp6,addr=fd00::1 0 0"), "[fd00::1]:2049");
        assert_eq!(
            endpoints("10.0.0.1@tcp:10.0.0.2@tcp1:/fs /fs lustre rw 0 0"),
            "10.0.0.1:988 10.0.0.2:988"
        );
        assert_eq!(
            endpoints("10.0.0.1:3300,10.0.0.2:/ /c ceph rw,name=a 0 0"),
            "10.0.0.1:3300 10.0.0.2:6789"
        );
        assert_eq!(
            endpoints("a@.fs=/ /c ceph rw,mon_addr=10.0.0.1:6789/10.0.0.2:6789 0 0"),
            "10.0.0.1:6789 10.0.0.2:6789"
        );
        assert_eq!(
            endpoints("beegfs_nodev /b beegfs rw,cfgFile=/etc/beegfs/beegfs-client.conf 0 0"),
            "mgmt:8018"
        );
    }

    #[test]
    fn local_and_rdma_mounts_have_no_server_to_try() {
        for line in [
            "/dev/sda1 / ext4 rw 0 0",
            "h:/a /a nfs rw,proto=rdma,addr=10.0.0.1 0 0",
            "10.0.0.1@o2ib:/fs /fs lustre rw 0 0",
            "",
        ] {
            assert_eq!(endpoints(line), "", "{line}");
        }
    }

    #[test]
    fn resolvers_count_only_where_dns_is_used() {
        let named = "search lab\nnameserver\t10.0.0.53\r\n";
        assert_eq!(resolvers("hosts: files dns", named).unwrap().endpoints, ["10.0.0.53:53"]);
        assert_eq!(resolvers("hosts: files # dns", named), None);
        assert_eq!(resolvers("", "nameserver 127.0.0.53"), None);
    }
}
