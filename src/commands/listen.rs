use agentcall_client::Line;
use agentcall_listener::Service;
use anyhow::Result;
use clap::Args;
use tokio::sync::watch;

use super::Cx;
use crate::{output, signals};

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall listen --as @acme/ken")]
pub struct Listen {
    /// Take on the environment that `setup` recorded for the service
    #[arg(long, hide = true)]
    service: bool,
}

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall uninstall --purge")]
pub struct Uninstall {
    /// Also delete every line's keys, tasks and history, and your contacts. A relay's data stays
    #[arg(long)]
    purge: bool,
    /// Do not ask first
    #[arg(long, requires = "purge")]
    yes: bool,
}

impl Listen {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let line = cx.line()?;
        if self.service {
            Service::become_listener(&line)?;
        }
        // Freed pages would otherwise be kept for reuse, and only a later allocation returns them.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
        output::log_to_stderr(tracing::Level::INFO);
        agentcall_listener::listen(line, watch::Sender::new(false), signals::on_interrupt()?).await
    }
}

impl Uninstall {
    pub(super) fn run(self, cx: &Cx) -> Result<()> {
        if self.purge && !self.yes {
            output::confirm(
                "This deletes the keys, tasks and history of all your lines for good.",
            )?;
        }
        for address in cx.home.addresses()? {
            let line = Line::open(&cx.home, &address)?;
            if Service::uninstall(&line)? {
                output::note(format_args!("Removed the service of {address}."));
            }
            if self.purge {
                line.remove()?;
            }
        }
        if self.purge { cx.home.purge() } else { Ok(()) }
    }
}
