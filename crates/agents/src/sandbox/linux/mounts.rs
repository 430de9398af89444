//! A new root that holds the view and nothing else.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use nix::errno::Errno;
use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sys::statvfs::{FsFlags, statvfs};
use nix::unistd::{chdir, pivot_root};

use crate::sandbox::{Access, Plan, Role};

/// Where the real root is while the new one is built.
const OLD: &str = "/.old";
/// Stands in for every hidden file.
const UNREADABLE: &str = "/.hidden";
/// Private, writable and gone after the turn.
const SCRATCH: &[(&str, &str, &str)] = &[
    ("/tmp", "tmpfs", "mode=1777"),
    ("/dev/shm", "tmpfs", "mode=1777"),
    ("/dev/pts", "devpts", "newinstance,ptmxmode=0666"),
];
const DEVICE_LINKS: &[(&str, &str)] = &[
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];
const NONE: Option<&str> = None;

pub fn build(plan: &Plan) -> Result<()> {
    enter_empty_root().context("could not make a new root")?;
    for (path, kind, options) in [("/proc", "proc", "")].iter().chain(SCRATCH) {
        mount_new(path.as_ref(), kind, options)
            .with_context(|| format!("could not mount {path}"))?;
    }
    for (path, access) in plan.view.entries() {
        place(path, access).with_context(|| format!("could not mount {}", path.display()))?;
    }
    let device_links = DEVICE_LINKS.iter().map(|(path, target)| (path.as_ref(), target.as_ref()));
    for (path, target) in plan.view.links().chain(device_links) {
        link(path, target).with_context(|| format!("could not link {}", path.display()))?;
    }
    umount2(OLD, MntFlags::MNT_DETACH)?;
    fs::remove_dir(OLD)?;

    // A bind brings the mounts below it along, and each has its own flags.
    for path in mount_points(&fs::read("/proc/self/mountinfo")?) {
        let is_writable = plan.view.access(&path) == Access::Write
            || SCRATCH.iter().any(|(scratch, ..)| path == Path::new(scratch))
            // An inner sandbox writes its id maps there.
            || matches!(plan.role, Role::Host { .. }) && path == Path::new("/proc");
        if !is_writable {
            freeze(&path).with_context(|| format!("could not protect {}", path.display()))?;
        }
    }
    Ok(())
}

fn enter_empty_root() -> Result<()> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
    // Any folder will do: the pivot uncovers it again.
    mount_new("/dev".as_ref(), "tmpfs", "mode=755")?;
    let old = format!("/dev{OLD}");
    fs::create_dir(&old)?;
    pivot_root("/dev", old.as_str())?;
    chdir("/")?;
    File::options().write(true).create_new(true).mode(0o000).open(UNREADABLE)?;
    Ok(())
}

fn mount_new(path: &Path, kind: &str, options: &str) -> Result<()> {
    fs::create_dir_all(path)?;
    let mut flags = MsFlags::MS_NOSUID;
    flags.set(MsFlags::MS_NODEV | MsFlags::MS_NOEXEC, kind == "proc");
    Ok(mount(Some(kind), path, Some(kind), flags, Some(options))?)
}

fn place(path: &Path, access: Access) -> Result<()> {
    let real = Path::new(OLD).join(path.strip_prefix("/")?);
    let source = match (access, real.is_dir()) {
        (Access::Hidden, true) => return mount_new(path, "tmpfs", "mode=555"),
        // It is there, or the mount fails: a secret that has moved must not be left in sight.
        (Access::Hidden, false) => Path::new(UNREADABLE),
        (_, true) => {
            fs::create_dir_all(path)?;
            &real
        }
        (_, false) => {
            if !path.exists() {
                create_parent(path)?;
                File::create_new(path)?;
            }
            &real
        }
    };
    Ok(mount(Some(source), path, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

fn link(path: &Path, target: &Path) -> std::io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            create_parent(path).and_then(|()| symlink(target, path))
        }
        there => there.map(drop),
    }
}

fn create_parent(path: &Path) -> std::io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn freeze(path: &Path) -> nix::Result<()> {
    let remount = |had: FsFlags| {
        let mut flags =
            MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | MsFlags::MS_NOSUID;
        // The kernel refuses to let these go.
        flags.set(MsFlags::MS_NODEV, had.contains(FsFlags::ST_NODEV));
        flags.set(MsFlags::MS_NOEXEC, had.contains(FsFlags::ST_NOEXEC));
        mount(NONE, path, NONE, flags, NONE)
    };
    match statvfs(path).and_then(|status| remount(status.flags())) {
        // Another mount covers it, or it is out of this user's reach.
        Err(Errno::ENOENT | Errno::EINVAL | Errno::EACCES) => Ok(()),
        result => result,
    }
}

fn mount_points(mountinfo: &[u8]) -> impl Iterator<Item = PathBuf> {
    let lines = mountinfo.split(|byte| *byte == b'\n');
    lines.filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescape)
}

/// The kernel writes a space, a tab, a line break and a backslash as three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|byte| *byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mount_points_are_unescaped() {
        let mountinfo =
            b"1 0 8:1 / / rw - ext4 a rw\n2 1 8:1 /x /my\\040app/a\\134b rw - ext4 a rw\n";
        assert_eq!(
            mount_points(mountinfo).collect::<Vec<_>>(),
            [Path::new("/"), Path::new("/my app/a\\b")]
        );
    }
}
