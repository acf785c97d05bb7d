//! The real binary on clusters made of namespaces. One executable keeps link time low.

mod ansible;
mod bandwidth;
mod cabling;
mod cli;
mod doubt;
mod faults;
mod first_use;
mod grey;
mod guards;
mod hardware;
mod harm;
mod healthy;
mod html;
mod identities;
mod jobs;
mod lab;
mod launch;
mod launch_paths;
mod package;
mod prolog;
mod prometheus;
mod rails;
mod reach;
mod recorder;
mod resolution;
mod robustness;
mod saved;
mod services;
mod setup;
mod shapes;
mod site_files;
mod sites;
mod slow;
mod slurm;
mod slurm_today;
mod storm;
mod trust;
mod watch;

// Nodes of the default lab, one from each rack.
const A: &str = "r1n2";
const B: &str = "r2n3";
const C: &str = "r3n1";
