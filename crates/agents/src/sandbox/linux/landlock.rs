//! The view as Landlock rules, which can only grant: a folder that holds something hidden is
//! granted entry by entry.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use landlock::{
    ABI, Access as _, AccessFs, BitFlags, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset,
    RulesetAttr, RulesetCreated, RulesetCreatedAttr,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

use crate::sandbox::{Access, View};

/// The first that governs truncation: Linux 6.2.
const VERSION: ABI = ABI::V3;
const PROC: &[&str] = &["/proc/cpuinfo", "/proc/meminfo", "/proc/self", "/proc/stat"];

pub fn apply(view: &View) -> Result<()> {
    let ruleset = Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::from_all(VERSION))
        .and_then(Ruleset::create)
        .ok()
        .context("this kernel has no Landlock, or is older than 6.2")?;
    let hidden = view.entries().filter(|(_, access)| *access == Access::Hidden);
    let above_hidden = hidden.flat_map(|(path, _)| path.ancestors().skip(1)).collect();
    let mut rules = Rules { view, above_hidden, ruleset };
    for (path, access) in view.entries() {
        rules.grant(path, access)?;
    }
    for path in PROC.iter().map(Path::new).filter(|path| path.exists()) {
        rules.grant(path, Access::Read)?;
    }
    rules.ruleset.restrict_self()?;
    // Root's, if this is root. With no new privileges, `exec` does not bring them back.
    let none = CapabilitySet::empty();
    Ok(set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}

struct Rules<'a> {
    view: &'a View,
    above_hidden: HashSet<&'a Path>,
    ruleset: RulesetCreated,
}

impl Rules<'_> {
    fn grant(&mut self, path: &Path, access: Access) -> Result<()> {
        let rights = match access {
            Access::Hidden => return Ok(()),
            Access::Read => AccessFs::from_read(VERSION),
            Access::Write | Access::Device => AccessFs::from_all(VERSION),
        };
        if !self.above_hidden.contains(path) {
            return self.add(path, rights);
        }
        for entry in fs::read_dir(path)? {
            let entry = entry?;
            // A rule on a link would grant what it points to.
            if !entry.file_type()?.is_symlink() {
                self.grant(&entry.path(), self.view.access(&entry.path()))?;
            }
        }
        self.add(path, AccessFs::ReadDir.into())
    }

    fn add(&mut self, path: &Path, mut rights: BitFlags<AccessFs>) -> Result<()> {
        if !path.is_dir() {
            rights &= AccessFs::from_file(VERSION);
        }
        (&mut self.ruleset).add_rule(PathBeneath::new(PathFd::new(path)?, rights))?;
        Ok(())
    }
}
