//! Keeping a listener running with the platform's service manager.
//!
//! A service starts with almost no environment. What the agent needs of the owner's is recorded in
//! a private file rather than in the unit, which other programs may read.

mod manager;

use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use agentcall_agents::Agent;
use agentcall_client::Line;
use agentcall_host::files;
use anyhow::{Context, Result};
use manager::Manager;
use serde::{Deserialize, Serialize};

const RECORD: &str = "service.json";

#[derive(Deserialize, Serialize)]
pub struct Service {
    program: PathBuf,
    unit: PathBuf,
    variables: BTreeMap<String, String>,
}

impl Service {
    pub fn read(line: &Line) -> Result<Option<Self>> {
        files::read_json(&line.file(RECORD))
    }

    /// Installs the line's service, or renews it, and starts it afresh. `None` where there is no
    /// service manager, as in a container.
    pub fn install(line: &Line, agent: &Agent) -> Result<Option<Self>> {
        let manager = Manager::native(&line.address);
        if !manager.is_running() {
            return Ok(None);
        }
        let mut variables = agent.variables()?;
        let path = std::env::var_os("PATH").unwrap_or_default();
        let path = std::env::join_paths(
            std::env::split_paths(&path).filter(|folder| folder.is_absolute() && folder.is_dir()),
        )?;
        variables.insert("PATH".to_owned(), path.to_string_lossy().into_owned());
        let service =
            Self { program: std::env::current_exe()?, unit: manager.unit_file()?, variables };

        let unit = manager.unit(&service.program, line.home.path())?;
        files::write_json(&line.file(RECORD), &service)?;
        files::write(&service.unit, unit.as_bytes())?;
        manager.start(&service.unit)?;
        Ok(Some(service))
    }

    /// Stops and removes the line's service, and says whether it had one.
    pub fn uninstall(line: &Line) -> Result<bool> {
        let Some(service) = Self::read(line)? else { return Ok(false) };
        if service.unit.exists() {
            Manager::native(&line.address).stop(&service.unit)?;
        }
        files::remove(&service.unit)?;
        files::remove(&line.file(RECORD))?;
        Ok(true)
    }

    /// Replaces this process with a listener that has the recorded environment.
    pub fn become_listener(line: &Line) -> Result<!> {
        let service =
            Self::read(line)?.context("this line has no service; run `agentcall setup`")?;
        let mut listener = Command::new(std::env::current_exe()?);
        Err(listener
            .args(["listen", "--as", &line.address.to_string()])
            .envs(service.variables)
            .exec()
            .into())
    }

    /// What to do about it, if the service runs only while its owner is logged in.
    pub fn logout_hint(line: &Line) -> Option<&'static str> {
        let hint =
            "To keep it answering after you log out, run `sudo loginctl enable-linger $USER`.";
        Manager::native(&line.address).stops_at_logout().then_some(hint)
    }

    /// Where to read what it logs.
    pub fn log_hint(line: &Line) -> String {
        Manager::native(&line.address).log_hint(line.home.path())
    }

    /// The first file or folder that it was installed with and that has since gone.
    pub(crate) fn missing(&self) -> Option<PathBuf> {
        let folders = self.variables.get("PATH").into_iter().flat_map(std::env::split_paths);
        let named = [self.unit.clone(), self.program.clone()].into_iter().chain(folders);
        named.filter(|path| path.is_absolute()).find(|path| !path.exists())
    }

    /// The agent's variables whose values here are not the recorded ones.
    pub(crate) fn outdated(&self, agent: &Agent) -> Result<Vec<String>> {
        let differs = |(name, value): &(String, String)| self.variables.get(name) != Some(value);
        Ok(agent.variables()?.into_iter().filter(differs).map(|(name, _)| name).collect())
    }
}
