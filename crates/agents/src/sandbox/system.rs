//! What programs need in order to run: the system's folders, and their own installation.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};

use super::{Access, View};

#[cfg(target_os = "linux")]
const FOLDERS: &[&str] = &[
    "/bin",
    "/home/linuxbrew/.linuxbrew",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/run/current-system/sw",
    "/sbin",
    "/sys/devices/system/cpu",
    "/usr",
];
#[cfg(not(target_os = "linux"))]
const FOLDERS: &[&str] = &[
    "/Applications/Xcode.app",
    "/Library/Apple",
    "/Library/Developer",
    "/Library/Frameworks",
    "/Library/Application Support/ClaudeCode",
    "/System/Library",
    "/System/Cryptexes",
    "/System/Volumes/Preboot/Cryptexes",
    "/bin",
    "/nix/store",
    "/opt/homebrew",
    "/opt/local",
    "/private/var/db/timezone",
    "/private/var/select",
    "/sbin",
    "/usr",
];

/// Where, among those, people keep their own projects and their services' data.
const NOT_THE_SYSTEMS: &[&str] = &[
    "/home/linuxbrew/.linuxbrew/var",
    "/opt/homebrew/var",
    "/opt/local/var",
    #[cfg(target_os = "linux")]
    "/usr/local/etc",
    "/usr/local/src",
    "/usr/local/var",
    "/usr/src",
];

/// `/etc` is listed piece by piece because root, and some groups, can read secrets there.
const SETTINGS: &[&str] = &[
    "alternatives",
    "ca-certificates",
    "claude-code",
    "codex",
    "crypto-policies",
    "gai.conf",
    "group",
    "hosts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];
/// Folders of `/etc` that have a version in their name.
const RUNTIME_SETTINGS: &[&str] = &["java", "ld-musl", "python3"];
const DEVICES: &[&str] = &["full", "null", "random", "tty", "urandom", "zero"];

pub fn view() -> View {
    let mut view = View::default();
    let etc = Path::new("/etc");
    let runtimes = fs::read_dir(etc).into_iter().flatten().flatten().filter(|entry| {
        RUNTIME_SETTINGS.iter().any(|name| entry.file_name().to_string_lossy().starts_with(name))
    });
    let settings = SETTINGS.iter().map(|name| etc.join(name));
    for path in
        FOLDERS.iter().map(PathBuf::from).chain(settings).chain(runtimes.map(|it| it.path()))
    {
        view.expose(path, Access::Read);
    }
    for path in NOT_THE_SYSTEMS.iter().map(Path::new).filter(|path| path.is_dir()) {
        view.restrict(path, Access::Hidden);
    }
    for device in DEVICES {
        view.expose(Path::new("/dev").join(device), Access::Device);
    }
    view
}

/// A program and its interpreter, each with its installation, and nothing else that is near them.
pub fn installation(program: &Path, search_path: &OsStr) -> Vec<PathBuf> {
    let interpreter = first_line(program)
        .and_then(|line| which::which_in(interpreter(&line)?, Some(search_path), "/").ok());
    let mut paths = Vec::new();
    for program in [program.to_owned()].into_iter().chain(interpreter) {
        let real = program.canonicalize().unwrap_or_default();
        let is_script = first_line(&real).is_some_and(|line| line.starts_with("#!"));
        // The outermost, because a package's native part may be its sibling.
        let packages = real.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
        paths.extend(packages.map(Path::to_owned));
        // Both, because a Python environment's interpreter is a link out of it.
        for prefix in [&program, &real].into_iter().filter_map(|program| prefix(program)) {
            if is_script && !prefix.join("pyvenv.cfg").exists() {
                // The `lib` beside a script may be a project's source.
                let libraries = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten();
                paths.extend(libraries.map(|it| it.path().join("site-packages")));
            } else {
                paths.extend(PREFIX_PARTS.iter().map(|part| prefix.join(part)));
            }
        }
        paths.push(program);
    }
    paths
}

/// What a program in `PREFIX/bin` may load from `PREFIX`.
const PREFIX_PARTS: &[&str] = &[
    "codex-package.json",
    "codex-path",
    "codex-resources",
    "lib",
    "lib64",
    "libexec",
    "pyvenv.cfg",
];

fn prefix(program: &Path) -> Option<&Path> {
    let prefix = program.parent().filter(|dir| dir.ends_with("bin"))?.parent();
    prefix.filter(|prefix| Some(*prefix) != std::env::home_dir().as_deref())
}

fn first_line(program: &Path) -> Option<String> {
    let mut start = Vec::new();
    File::open(program).ok()?.take(256).read_to_end(&mut start).ok()?;
    Some(String::from_utf8_lossy(&start).lines().next()?.to_owned())
}

fn interpreter(first_line: &str) -> Option<&str> {
    let mut words = first_line.strip_prefix("#!")?.split_whitespace();
    words.find(|word| !(word.ends_with("/env") || word.starts_with('-') || word.contains('=')))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_names_its_interpreter() {
        assert_eq!(interpreter("#!/usr/bin/env -S A=1 node --flag"), Some("node"));
        assert_eq!(interpreter("#! /venv/bin/python -u"), Some("/venv/bin/python"));
        assert_eq!(interpreter("\u{7f}ELF"), None);
    }
}
