//! The commands that Slurm runs, and `resume`, which undoes their drains.

pub mod args;
pub mod enforce;
pub mod health;
mod inquiry;
pub mod prolog;
pub mod resume;
mod scripts;
mod self_test;
mod set_up;
mod steer;
