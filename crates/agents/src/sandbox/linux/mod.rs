//! The helper's two stages on Linux.

mod landlock;
mod mounts;
mod namespaces;
mod seccomp;

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::libc::STDOUT_FILENO;
use nix::sys::prctl;
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitPidFlag, wait, waitpid};
use nix::unistd::{Pid, close};

use super::helper::{Job, wait_for};
use super::{Mechanism, all_clear};

pub fn enter(job: &Job) -> Result<u8> {
    if job.plan.mechanism == Mechanism::Namespaces {
        namespaces::create(job.plan.network)?;
        // The first process of a namespace: when it has ended, the kernel has ended all the rest.
        let first = job.second_stage().spawn().context("could not enter the namespaces")?;
        // So that the output ends when the second stage says so.
        close(STDOUT_FILENO).ok();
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
        // For reading too, or it would wait for a listener that may have died.
        let path = all_clear::beside(job.plan_path.as_ref());
        let pipe = File::options().read(true).write(true).open(&path);
        // A backup that read it would hang.
        fs::remove_file(path).ok();
        namespaces::furnish(&job.plan)?;
        seccomp::apply(&job.plan)?;
        let status = job.supervise(job.command())?;
        if let (0, Ok(pipe)) = (status, pipe) {
            give_all_clear(pipe);
        }
        Ok(status)
    } else {
        landlock::apply(&job.plan.view)?;
        seccomp::apply(&job.plan)?;
        Err(job.command().exec())
            .with_context(|| format!("could not run {}", job.program.display()))
    }
}

/// Only if the command has left nothing behind. The first process of a namespace inherits every
/// orphan, so it is alone when it has no child.
fn give_all_clear(mut pipe: File) {
    if waitpid(None, Some(WaitPidFlag::WNOHANG | WaitPidFlag::__WALL)) == Err(Errno::ECHILD) {
        pipe.write_all(b"\n").ok();
        close(STDOUT_FILENO).ok();
    }
}
