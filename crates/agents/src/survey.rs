//! Finds the sensitive entries of a working directory as it stands.

use std::ffi::OsString;
use std::fs::{self, DirEntry};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::sensitive;

#[derive(Default)]
pub struct Survey {
    /// With links resolved: it is the content that is secret, under whatever name.
    pub hidden: Vec<PathBuf>,
    pub triggers: Vec<PathBuf>,
}

impl Survey {
    /// Ignore files count for nothing here, since secrets are just what they list.
    pub fn of(workdir: &Path) -> Self {
        let mut survey = Self::default();
        let mut folders = vec![workdir.to_owned()];
        while let Some(folder) = folders.pop() {
            match survey.visit(&folder, &mut folders) {
                // A folder that can't be listed may still give up a secret by name.
                Err(error) if error.kind() != ErrorKind::NotFound => survey.hidden.push(folder),
                _ => {}
            }
        }
        // What lies outside is not shared anyway, unless it is a part of the system.
        survey.hidden.retain(|path| path.starts_with(workdir));
        survey
    }

    fn visit(&mut self, folder: &Path, folders: &mut Vec<PathBuf>) -> io::Result<()> {
        let named = |entry: io::Result<DirEntry>| entry.map(|entry| (entry.file_name(), entry));
        let entries: Vec<_> = fs::read_dir(folder)?.map(named).collect::<Result<_, _>>()?;
        let has = |wanted: &str| entries.iter().any(|(name, _)| name == wanted);
        // Git knows a repository by these names, whatever its folder is called.
        let is_repository = has("HEAD") && (has("refs") || has("commondir"));
        for (name, entry) in &entries {
            let Ok(kind) = entry.file_type() else { continue };
            if sensitive::is_trigger(name) || is_repository && name == "HEAD" {
                self.triggers.push(entry.path());
            }
            let leads_to_a_process = !(kind.is_file() || kind.is_dir() || kind.is_symlink());
            if sensitive::is_secret(name) || is_repository || leads_to_a_process {
                self.hidden.extend(entry.path().canonicalize());
            } else if kind.is_dir() {
                folders.push(entry.path());
            }
        }
        Ok(())
    }
}

/// The triggers that a folder held before an agent could write to it.
///
/// No sandbox here can forbid a name that does not exist yet, so new ones are renamed afterwards.
#[derive(Deserialize, Serialize)]
pub struct Baseline {
    workdir: OsString,
    known: Vec<Identity>,
}

/// Survives a rename. The birth time is there because inode numbers are reused.
#[derive(PartialEq, Deserialize, Serialize)]
struct Identity(u64, Option<SystemTime>);

impl Identity {
    fn of(path: &Path) -> Option<Self> {
        let metadata = path.symlink_metadata().ok()?;
        Some(Self(metadata.ino(), metadata.created().ok()))
    }
}

impl Baseline {
    pub fn new(workdir: &Path, survey: &Survey) -> Self {
        let known = survey.triggers.iter().filter_map(|path| Identity::of(path)).collect();
        Self { workdir: workdir.into(), known }
    }

    pub fn disarm_new_triggers(&self) -> Result<()> {
        let is_new =
            |path: &&PathBuf| Identity::of(path).is_some_and(|it| !self.known.contains(&it));
        let triggers = Survey::of(self.workdir.as_ref()).triggers;
        // Deepest first, so that no path is stale, and all are tried even if one fails.
        triggers.iter().rev().filter(is_new).map(|path| disarm(path)).fold(Ok(()), Result::and)
    }
}

fn disarm(path: &Path) -> Result<()> {
    // Codex leaves empty ones, as mount points, if it is stopped during a command.
    if fs::remove_dir(path).is_ok() {
        return Ok(());
    }
    let mut renamed = path.with_added_extension("from-agent");
    let mut taken = 1;
    while renamed.symlink_metadata().is_ok() {
        taken += 1;
        renamed = path.with_added_extension(format!("from-agent-{taken}"));
    }
    fs::rename(path, renamed).with_context(|| {
        format!("the agent made {}; look at it before you use the folder", path.display())
    })
}
