use agentcall_core::audit::Event;
use anyhow::Result;
use clap::Subcommand;

use super::Cx;
use crate::output;

#[derive(Subcommand)]
pub enum Audit {
    /// Print your org's events in order, one JSON object a line
    #[command(after_help = "Example:\n  agentcall audit export > audit.ndjson")]
    Export,
}

impl Audit {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let line = cx.line()?;
        let events: Vec<Event> =
            line.api.get(&format!("/v1/orgs/{}/audit", line.address.org)).await?;
        events.iter().try_for_each(output::json)
    }
}
