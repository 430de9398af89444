use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::Cli;
use crate::output;

#[derive(Args)]
#[command(
    after_help = "Example:\n  agentcall completions bash > ~/.local/share/bash-completion/completions/agentcall"
)]
pub struct Completions {
    shell: Shell,
}

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall man ~/.local/share/man/man1")]
pub struct Man {
    /// The folder to write them to
    dir: PathBuf,
}

impl Completions {
    pub(super) fn run(self) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "agentcall", &mut script);
        output::text(String::from_utf8(script)?)
    }
}

impl Man {
    pub(super) fn run(self) -> Result<()> {
        std::fs::create_dir_all(&self.dir)
            .and_then(|()| clap_mangen::generate_to(Cli::command(), &self.dir))
            .with_context(|| format!("could not write to {}", self.dir.display()))
    }
}
