//! Private user, mount, process and network namespaces.

use std::env;
use std::fs::File;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use nix::fcntl::{OFlag, openat};
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockType};
use nix::sys::stat::Mode;
use nix::unistd::{getegid, geteuid, write};

use super::mounts;
use crate::sandbox::Plan;

const NOBODY: u32 = 65534;

/// Leaves this process as root of new namespaces, so that the next stage keeps its capabilities.
pub fn create(network: bool) -> Result<()> {
    let mut others = CloneFlags::CLONE_NEWPID | CloneFlags::CLONE_NEWIPC;
    others.set(CloneFlags::CLONE_NEWNET, !network);
    become_user(&File::open("/proc")?, 0, 0, others)?;
    if !network {
        raise_loopback().context("could not set up a private network")?;
    }
    Ok(())
}

/// Builds the view, then gives up the right to change it.
pub fn furnish(plan: &Plan) -> Result<()> {
    let workdir = env::current_dir()?;
    // The new `/proc` may be read-only.
    let proc = File::open("/proc")?;
    let (user, group) = (outer_id("uid_map")?, outer_id("gid_map")?);
    // Only now, so that the first stage goes on seeing the real file system.
    unshare(CloneFlags::CLONE_NEWNS).context("could not create a mount namespace")?;
    mounts::build(plan)?;
    env::set_current_dir(workdir).context("could not enter the working directory")?;
    // Any id but 0 loses its capabilities at `exec`.
    become_user(&proc, if user == 0 { NOBODY } else { user }, group, CloneFlags::empty())
}

fn become_user(proc: &File, user: u32, group: u32, others: CloneFlags) -> Result<()> {
    let maps = [
        ("self/setgroups", "deny".to_owned()),
        ("self/uid_map", format!("{user} {} 1", geteuid())),
        ("self/gid_map", format!("{group} {} 1", getegid())),
    ];
    unshare(CloneFlags::CLONE_NEWUSER | others).context("could not create a user namespace")?;
    for (file, content) in maps {
        openat(proc, file, OFlag::O_WRONLY | OFlag::O_CLOEXEC, Mode::empty())
            .and_then(|file| write(file, content.as_bytes()))
            .with_context(|| format!("could not write /proc/{file}"))?;
    }
    Ok(())
}

fn outer_id(map: &str) -> Result<u32> {
    let map = std::fs::read_to_string(format!("/proc/self/{map}"))?;
    Ok(map.split_whitespace().nth(1).context("no id is mapped")?.parse()?)
}

/// So that a project's tests can talk to a server that they start.
fn raise_loopback() -> nix::Result<()> {
    const LOOPBACK: u32 = 1;
    let up = libc::IFF_UP.to_ne_bytes();
    // A `nlmsghdr` and an `ifinfomsg`.
    let request = [
        &32u32.to_ne_bytes()[..],
        &libc::RTM_NEWLINK.to_ne_bytes(),
        &(libc::NLM_F_REQUEST as u16).to_ne_bytes(),
        &[0; 12],
        &LOOPBACK.to_ne_bytes(),
        &up,
        &up,
    ];
    let route =
        socket::socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, None)?;
    socket::send(route.as_raw_fd(), &request.concat(), MsgFlags::empty()).map(drop)
}
