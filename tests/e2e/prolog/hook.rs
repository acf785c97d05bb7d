//! One run of `netcheck prolog` in Slurm's environment, against stand-ins for Slurm's commands.

use std::sync::atomic::{AtomicUsize, Ordering};

use netcheck_tests::lab::{CTL, Lab, Outcome, PKI, Report, TOPOLOGY, netcheck_bin};

pub const JOB: &str = "42";
/// Above the default, so that no decision hangs on the speed of the machine.
const DEADLINE: &str = "8s";

/// Each has a folder of its own, so that several can run at once.
pub struct Hook<'a> {
    lab: &'a Lab,
    pub folder: String,
    host: &'a str,
    variables: Vec<String>,
    args: Vec<String>,
}

impl<'a> Hook<'a> {
    /// An enforcing PrologSlurmctld.
    pub fn controller(lab: &'a Lab, nodes: &str) -> Self {
        Self::new(lab, CTL, format!("{PKI}/operator"))
            .variable("SLURM_SCRIPT_CONTEXT=prolog_slurmctld")
            .variable(&format!("SLURM_JOB_NODELIST={nodes}"))
    }

    /// An enforcing Prolog.
    pub fn node(lab: &'a Lab, node: &'a str, nodes: &str) -> Self {
        Self::new(lab, node, format!("{PKI}/nodes/{node}"))
            .variable("SLURM_SCRIPT_CONTEXT=prolog_slurmd")
            .variable(&format!("SLURMD_NODENAME={node}"))
            .variable(&format!("SLURM_NODELIST={nodes}"))
    }

    fn new(lab: &'a Lab, host: &'a str, identity: String) -> Self {
        static SERIAL: AtomicUsize = AtomicUsize::new(0);
        let folder = format!("/run/lab/hook{}", SERIAL.fetch_add(1, Ordering::Relaxed));
        lab.write(&format!("{folder}/slurm.conf"), &lab.slurm_conf());
        lab.write(&format!("{folder}/topology.conf"), &lab.read(TOPOLOGY));
        lab.write(&format!("{folder}/calls"), "");
        let variables = vec![format!("SLURM_JOB_ID={JOB}"), "SLURM_JOB_RESTART_COUNT=0".into()];
        lab.sh(
            CTL,
            &format!(
                "cd {folder}; ln -s {identity} identity; touch sinfo scontrol squeue; chmod +x \
                 sinfo scontrol squeue"
            ),
        );
        Self { lab, folder, host, variables, args: vec!["--enforce".into()] }
            .config("")
            .out_of_service(&[])
            .program("scontrol", "")
            .program(
                "squeue",
                "case $* in *Admin_Comment*) echo ticket 7 ;; *) echo \
                 '42|42|0|0|0|all||(null)|0|N/A|(null)|' ;; esac",
            )
    }

    pub fn variable(mut self, assignment: &str) -> Self {
        self.variables.push(assignment.into());
        self
    }

    pub fn args(mut self, args: &[&str]) -> Self {
        self.args.extend(args.iter().map(|&arg| arg.to_owned()));
        self
    }

    /// Settings with dotted keys, such as `prolog.requeues = 1`.
    pub fn config(self, toml: &str) -> Self {
        let folder = &self.folder;
        let text = format!(
            "operator_identity = '{folder}/identity'\nhistory.dir = '{folder}/history'\nslurm.bin \
             = '{folder}'\nslurm.conf = '{folder}/slurm.conf'\nprolog.deadline = \
             '{DEADLINE}'\n{toml}\n"
        );
        self.lab.write(&format!("{folder}/netcheck.toml"), &text);
        self
    }

    /// Has sinfo list these nodes as drained, each with a reason and its age in seconds.
    pub fn out_of_service(self, drained: &[(&str, &str, u32)]) -> Self {
        let row = |node| match drained.iter().find(|(name, ..)| *name == node) {
            Some((_, reason, age)) => format!("drained|$(($(/bin/date +%s) - {age}))|{reason}"),
            None => "allocated|Unknown|none".into(),
        };
        let echo = |node| format!("echo \"{node}|{node}|{node}|all|{}\"\n", row(node));
        let script: String = self.lab.nodes().into_iter().map(echo).collect();
        self.program("sinfo", &script)
    }

    /// Replaces one of Slurm's commands. Its calls are recorded.
    pub fn program(self, name: &str, script: &str) -> Self {
        let folder = &self.folder;
        let text = format!("#!/bin/sh\necho {name} \"$@\" >>{folder}/calls\n{script}\n");
        // Written by another process, as a file that this one holds open while it forks
        // cannot be run.
        let write = ["sh", "-c", r#"printf %s "$1" >"$0""#, &format!("{folder}/{name}"), &text];
        self.lab.run(CTL, &write).exits(0);
        self
    }

    /// Runs a script in its folder, on its host.
    pub fn sh(&self, script: &str) -> String {
        self.lab.sh(self.host, &format!("cd {}; {script}", self.folder))
    }

    pub fn run(&self) -> Outcome {
        let (netcheck, config) = (netcheck_bin(), format!("{}/netcheck.toml", self.folder));
        let mut argv = vec!["env", "-i"];
        argv.extend(self.variables.iter().map(String::as_str));
        argv.extend([&netcheck, "prolog", "--config", &config]);
        argv.extend(self.args.iter().map(String::as_str));
        self.lab.run(self.host, &argv)
    }

    /// It exits 0, logs `words` in its one line, and changes no node.
    #[track_caller]
    pub fn lets_run(&self, words: &str) -> &Self {
        let outcome = self.run();
        assert_eq!(outcome.exits(0).complains(words).stderr.lines().count(), 1, "{outcome}");
        assert!(!self.calls().contains("NodeName="), "{}{outcome}", self.calls());
        self
    }

    /// It exits 1, having drained exactly these nodes.
    #[track_caller]
    pub fn stops(&self, drained: &[&str]) -> &Self {
        let outcome = self.run();
        outcome.exits(1);
        let calls = self.calls();
        let updates =
            calls.lines().filter_map(|call| call.strip_prefix("scontrol update NodeName="));
        let lists =
            updates.map(|rest| rest.split_once(" State=DRAIN Reason=netcheck: ").expect(rest).0);
        let mut nodes: Vec<_> = lists.flat_map(|list| list.split(',')).collect();
        nodes.sort_unstable();
        assert_eq!(nodes, drained, "{outcome}");
        self
    }

    #[track_caller]
    pub fn asks_slurm_nothing(&self) -> &Self {
        assert_eq!(self.calls(), "");
        self
    }

    /// It may tell the job's owner, and ask about silent nodes.
    #[track_caller]
    pub fn changes_no_node(&self) -> &Self {
        assert!(!self.calls().contains("NodeName="), "{}", self.calls());
        self
    }

    /// The one report that it kept.
    #[track_caller]
    pub fn report(&self) -> Report {
        let text = self.sh(&format!("cat history/job-{JOB}.*"));
        Report { json: serde_json::from_str(&text).expect("one whole report") }
    }

    pub fn calls(&self) -> String {
        self.lab.read(&format!("{}/calls", self.folder))
    }
}
