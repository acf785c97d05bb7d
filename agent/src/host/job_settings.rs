//! What Open MPI's and NCCL's own config files set on this host.
use netcheck_proto::calls::JOB_SETTINGS;

/// Each file, with the prefix that makes its keys the names of variables.
const FILES: [(&str, &str); 3] = [
    ("/etc/openmpi/openmpi-mca-params.conf", "OMPI_MCA_"),
    ("/etc/openmpi-x86_64/openmpi-mca-params.conf", "OMPI_MCA_"),
    ("/etc/nccl.conf", ""),
];

pub fn read() -> Vec<(String, String)> {
    let mut settings = Vec::new();
    for (path, prefix) in FILES {
        let text = std::fs::read_to_string(path).unwrap_or_default();
        let pairs = text.lines().filter_map(|line| line.split_once('=')).map(|(key, value)| {
            (
                format!("{prefix}{}", key.trim()),
                value.trim().trim_matches('"').chars().take(255).collect(),
            )
        });
        settings.extend(pairs.filter(|(name, _)| JOB_SETTINGS.contains(&name.as_str())));
    }
    settings
}
