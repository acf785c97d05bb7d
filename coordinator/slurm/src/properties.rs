//! Property tests for every reader of Slurm's files.

use anyhow::Result;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::conf::Conf;
use super::topology::Topology;
use crate::controller::sdiag::Statistics;
use crate::topology::tree;
use crate::{controller, topology};

const CONF: &str = "SlurmctldHost=head(10.0.0.1)\nMessageTimeout=30\nSrunPortRange=60001-60100\n\
                    NodeName=DEFAULT Features=fast\nNodeName=n[1-2] \
                    NodeAddr=10.0.1.[1-2]\nNodeName=N3 State=FUTURE\nNodeSet=quick \
                    Feature=fast\nPartitionName=p Nodes=quick";
const TREE: &str = "SwitchName=a Nodes=n[1-2]\nSwitchName=B Nodes=N3\nSwitchName=top Switches=a,B";
const YAML: &str = "- topology: t\n  tree:\n    switches:\n    - switch: a\n      nodes: n[1-2]\n    - switch: \
     top\n      children: a";
const SDIAG: &str = "sdiag output at noon (700)\nData since dawn (100)\nServer thread count: \
                     70\nJobs running: 2\nMain schedule statistics (microseconds):\n Last cycle: \
                     1\nBackfilling stats\n Total cycles: 3\nLast cycle: 9\n Depth Mean: 5\n \
                     Queue length mean: 500\nRemote Procedure Call statistics by message \
                     type\nREQUEST_JOB_INFO ( 2003) count:9000 ave_time:2 \
                     total_time:18000\nRemote Procedure Call statistics by user\n ann ( 1000) \
                     count:9000 ave_time:2 total_time:18000";
const SPLINTERS: &[&str] = &[
    "",
    "=",
    "\"",
    "\\",
    "#",
    "[",
    "]",
    "(",
    ")",
    ",",
    "-",
    ":",
    " ",
    "\n",
    "\r",
    "é",
    "\0",
    "\u{1b}[",
    "0",
    "a",
    "top",
    "99999999999999",
    "18446744073709551615",
    "DEFAULT",
    "\nInclude ",
];

fn from_file<T>(suffix: &str, text: &str, read: fn(&std::path::Path) -> Result<T>) -> Result<T> {
    let file = tempfile::Builder::new().suffix(suffix).tempfile()?;
    std::fs::write(&file, text)?;
    read(file.path())
}

fn meaning(conf: &Conf) -> String {
    format!("{:?}", (&conf.nodes, &conf.controllers, &conf.limits, conf.partition("p").ok()))
}

/// `clean` with a few stretches replaced.
fn damaged(clean: &'static str) -> impl Strategy<Value = String> {
    vec((0..clean.len(), 0..6usize, select(SPLINTERS)), 1..5).prop_map(move |edits| {
        let mut text: Vec<char> = clean.chars().collect();
        for (place, length, splinter) in edits {
            text.splice(place.min(text.len())..(place + length).min(text.len()), splinter.chars());
        }
        text.into_iter().collect()
    })
}

/// `clean` with other spacing and line ends, and with the keys before `mark` in either case.
fn retyped(clean: &'static str, mark: char) -> impl Strategy<Value = String> {
    let style = (
        select(&[" ", "\t", " \t "][..]),
        select(&["\n", "\r\n", "\r", " \n\n", "\r\n\t\r\n "][..]),
        any::<bool>(),
    );
    vec(style, clean.lines().count()).prop_map(move |styles| {
        let lines = clean.lines().zip(styles).map(|(line, (gap, end, is_upper))| {
            let words = line.split(' ').map(|word| match word.split_once(mark) {
                Some((key, value)) if is_upper => format!("{}{mark}{value}", key.to_uppercase()),
                Some((key, value)) => format!("{}{mark}{value}", key.to_lowercase()),
                None => word.into(),
            });
            words.collect::<Vec<_>>().join(gap) + end
        });
        lines.collect()
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_retyped_slurm_conf_reads_like_the_clean_one(text in retyped(CONF, '=')) {
        let read = |text| meaning(&from_file(".conf", text, Conf::read).unwrap());
        prop_assert_eq!(read(&text), read(CONF));
    }

    #[test]
    fn a_retyped_topology_reads_like_the_clean_one(
        text in retyped(TREE, '='),
        end in select(&["\r\n", " \n\n"][..])
    ) {
        let read = |suffix, text: &str| from_file(suffix, text, Topology::read).unwrap();
        prop_assert_eq!(read(".conf", &text), read(".conf", TREE));
        prop_assert_eq!(read(".yaml", &YAML.replace('\n', end)), read(".yaml", YAML));
    }

    #[test]
    fn retyped_sdiag_reads_like_the_clean_text(text in retyped(SDIAG, ':')) {
        prop_assert_eq!(Statistics::parse(&text).unwrap(), Statistics::parse(SDIAG).unwrap());
    }

    #[test]
    fn a_damaged_slurm_conf_causes_no_panic(text in damaged(CONF)) {
        let _ = from_file(".conf", &text, Conf::read).map(|conf| meaning(&conf));
    }

    #[test]
    fn a_damaged_topology_causes_no_panic(conf in damaged(TREE), yaml in damaged(YAML)) {
        let read = [
            from_file(".conf", &conf, Topology::read),
            from_file(".yaml", &yaml, Topology::read)
        ];
        for topology in read.into_iter().flatten() {
            let spans = topology.spans();
            topology::review::findings(&topology, &spans, &Conf::default());
            tree::draw(&topology, &spans, &[], 2);
        }
    }

    #[test]
    fn damaged_sdiag_causes_no_panic(text in damaged(SDIAG)) {
        if let Ok(statistics) = Statistics::parse(&text) {
            controller::review::review(&statistics, &Conf::default(), false).text(Some(60));
            let recent = statistics.since(&Statistics::parse(SDIAG).unwrap(), 5);
            controller::review::review(&recent, &Conf::default(), true).text(None);
        }
    }
}

#[test]
fn two_samples_give_the_new_rpcs_and_the_lasting_backlog() {
    let sample = |text: &str| Statistics::parse(text).unwrap();
    let later =
        sample(&SDIAG.replace("count:9000", "count:9050").replace("count: 70", "count: 250"));
    let recent = later.clone().since(&sample(SDIAG), 5);
    assert_eq!(
        (recent.rpcs_by_user[0].count, recent.server_threads, recent.window_seconds),
        (50, 70, Some(5))
    );
    let after_reset = sample(SDIAG).since(&later, 5);
    assert_eq!(after_reset.rpcs_by_type[0].count, 9000);
}
