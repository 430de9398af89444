use anyhow::Result;
use clap::Args;
use tokio::sync::watch;

use super::Cx;
use crate::{output, signals};

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall listen --as @acme/ken")]
pub struct Listen {}

impl Listen {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        output::log_to_stderr(tracing::Level::INFO);
        agentcall_listener::listen(cx.line()?, watch::Sender::new(false), signals::on_interrupt()?)
            .await
    }
}
