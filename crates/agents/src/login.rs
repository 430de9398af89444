//! Lends an agent the owner's login file, and nothing else from the owner's folder.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use agentcall_host::files;
use anyhow::{Context, Result};
use serde_json::Value;

use crate::sandbox::Access;
use crate::stage::Launch;

/// A link, not a copy: a refresh spends the old token, so the new one has to reach the owner.
pub struct Login {
    owners: PathBuf,
    link: PathBuf,
}

impl Login {
    pub fn lend(
        name: &str,
        owners_dir: &Path,
        agents_dir: &Path,
        launch: &mut Launch,
    ) -> Result<Self> {
        let login = Self { owners: owners_dir.join(name), link: agents_dir.join(name) };
        // A crash may have come between a refresh and its return.
        login.give_back()?;
        if let Some(text) = files::read(&login.owners)? {
            launch.view.expose(&login.owners, Access::Write);
            symlink(&login.owners, &login.link).context("could not lend the agent its login")?;
            for token in tokens(&serde_json::from_str(&text).unwrap_or_default()) {
                launch.environment.conceal(token);
            }
        }
        Ok(login)
    }

    /// An agent that saves by renaming replaces the link, and then holds the only good token.
    pub fn give_back(&self) -> Result<()> {
        let Ok(lent) = self.link.symlink_metadata() else { return Ok(()) };
        if lent.is_file()
            && let Ok(owners) = self.owners.canonicalize()
            && owners.metadata()?.modified()? <= lent.modified()?
        {
            files::write(&owners, &fs::read(&self.link)?)?;
        }
        fs::remove_file(&self.link).context("could not take back the agent's login")
    }
}

fn tokens(value: &Value) -> Vec<&str> {
    let fields = value.as_object().into_iter().flatten();
    fields
        .flat_map(|(name, value)| match value.as_str() {
            Some(token)
                if ["key", "token"].iter().any(|end| name.to_lowercase().ends_with(end)) =>
            {
                vec![token]
            }
            _ => tokens(value),
        })
        .collect()
}
