use agentcall_core::name::Handle;
use agentcall_core::wire::api;
use anyhow::Result;
use clap::Subcommand;

use super::Cx;
use crate::output;

#[derive(Subcommand)]
pub enum Member {
    /// List your org's members
    #[command(after_help = "Example:\n  agentcall member list")]
    List,
    /// Remove a member: their key stops working and their jobs are revoked, at once
    #[command(after_help = "Example:\n  agentcall member remove bob")]
    Remove { handle: Handle },
}

impl Member {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let line = cx.line()?;
        let path = format!("/v1/orgs/{}/members", line.address.org);
        match self {
            Self::Remove { handle } => line.api.delete(&format!("{path}/{handle}")).await,
            Self::List => {
                let members: Vec<api::Member> = line.api.get(&path).await?;
                let row = |member: &api::Member| {
                    [
                        member.address.to_string(),
                        member.role.to_string(),
                        member.joined_at.to_string(),
                    ]
                };
                cx.show(&members, |members| {
                    output::table(["ADDRESS", "ROLE", "JOINED"], members.iter().map(row))
                })
            }
        }
    }
}
