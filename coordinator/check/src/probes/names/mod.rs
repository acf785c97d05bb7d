//! How the nodes resolve their own and each other's names.

mod causes;
mod controllers;
mod peers;
mod send;

use netcheck_core::infer::causes::{Diagnosis, Rule, Stage};

use super::probe::Probe;
use crate::job::Job;
use crate::session::Step;

pub struct Names;

impl Probe for Names {
    fn rules(&self) -> &'static [Rule] {
        &[
            (Stage::Names, causes::find),
            (Stage::Names, controllers::find),
            (Stage::Names, peers::find),
        ]
    }

    fn first_look(&self, job: &Job, _: &Diagnosis) -> Option<Step> {
        job.looks_up_names.then(|| Step::new("looking up names", send::run))
    }
}
