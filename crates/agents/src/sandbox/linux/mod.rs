//! The helper's two stages on Linux.

mod landlock;
mod mounts;
mod namespaces;
mod seccomp;

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::wait;
use nix::unistd::Pid;

use super::Mechanism;
use super::helper::{Job, wait_for};

pub fn enter(job: &Job) -> Result<u8> {
    if job.plan.mechanism == Mechanism::Namespaces {
        namespaces::create(job.plan.network)?;
        // The first process of a namespace: when it has ended, the kernel has ended all the rest.
        let first = job.second_stage().spawn().context("could not enter the namespaces")?;
        wait_for(Pid::from_raw(first.id().cast_signed()))
    } else {
        prctl::set_child_subreaper(true)?;
        let status = job.supervise(job.second_stage());
        // The filter lets nothing leave the group, so every orphan is already dying.
        while wait().is_ok() {}
        status
    }
}

pub fn inside(job: &Job) -> Result<u8> {
    prctl::set_pdeathsig(Signal::SIGKILL)?;
    if job.plan.mechanism == Mechanism::Namespaces {
        namespaces::furnish(&job.plan)?;
        seccomp::apply(&job.plan)?;
        job.supervise(job.command())
    } else {
        landlock::apply(&job.plan.view)?;
        seccomp::apply(&job.plan)?;
        Err(job.command().exec())
            .with_context(|| format!("could not run {}", job.program.display()))
    }
}
