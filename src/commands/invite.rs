use agentcall_client::{Api, Line};
use agentcall_core::agent::Role;
use agentcall_core::id::InviteId;
use agentcall_core::invite::{DEFAULT_DAYS, MOST_DAYS, Token};
use agentcall_core::name::{Handle, Org};
use agentcall_core::wire::api::{InviteView, IssuedInvite, NewInvite};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand};
use serde_json::json;
use strum::VariantNames;

use super::Cx;
use crate::output;

#[derive(Subcommand)]
pub enum Invite {
    /// Print an invite that one person can use once
    #[command(after_help = "Example:\n  agentcall invite create --expires-in-days 2")]
    Create(Terms),
    /// List your org's invites, newest first
    #[command(after_help = "Example:\n  agentcall invite list")]
    List,
    /// Stop an invite from being used
    #[command(after_help = "Example:\n  agentcall invite revoke inv_q0Yx8mN2vT5bR7cW1AZ3kg")]
    Revoke { id: InviteId },
}

#[derive(Args)]
pub struct Terms {
    /// What they may do; admins invite and remove people [default: member]
    #[arg(long, value_parser = PossibleValuesParser::new(Role::VARIANTS).try_map(|role| role.parse::<Role>()))]
    role: Option<Role>,
    /// How long it can be used
    #[arg(long, value_name = "N", default_value_t = DEFAULT_DAYS, value_parser = clap::value_parser!(u16).range(1..=i64::from(MOST_DAYS)))]
    expires_in_days: u16,
    /// Give this member new keys, after a lost laptop
    #[arg(long, value_name = "HANDLE")]
    replace: Option<Handle>,
}

impl Invite {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let line = cx.line()?;
        let org = &line.address.org;
        match self {
            Self::Create(terms) => print(cx, &terms.issue(&line.api, org).await?, Some(&line)),
            Self::Revoke { id } => line.api.delete(&format!("{}/{id}", path(org))).await,
            Self::List => {
                let invites: Vec<InviteView> = line.api.get(&path(org)).await?;
                let row = |InviteView { invite, state }: &InviteView| {
                    let state = invite
                        .used_by
                        .as_ref()
                        .map_or_else(|| state.to_string(), |handle| format!("used by {handle}"));
                    [
                        invite.id.to_string(),
                        invite.role.to_string(),
                        state,
                        invite.created_by.clone(),
                        invite.expires_at.to_string(),
                    ]
                };
                cx.show(&invites, |invites| {
                    output::table(
                        ["ID", "ROLE", "STATE", "MADE BY", "EXPIRES"],
                        invites.iter().map(row),
                    )
                })
            }
        }
    }
}

impl Terms {
    pub(super) async fn issue(self, api: &Api, org: &Org) -> Result<IssuedInvite> {
        api.post(
            &path(org),
            &NewInvite { role: self.role, days: self.expires_in_days, replaces: self.replace },
        )
        .await
    }
}

pub(super) fn path(org: &Org) -> String {
    format!("/v1/orgs/{org}/invites")
}

pub(super) fn token(issued: &IssuedInvite, inviter: Option<&Line>) -> Token {
    Token {
        url: issued.url.clone(),
        relay: inviter.map_or(issued.relay, |line| line.relay),
        org: issued.invite.org.clone(),
        secret: issued.secret.clone(),
        inviter: inviter.map(|line| (line.address.clone(), line.identity.identity())),
    }
}

pub(super) fn print(cx: &Cx, issued: &IssuedInvite, inviter: Option<&Line>) -> Result<()> {
    let (invite, token) = (&issued.invite, token(issued, inviter).expose());
    let object = json!({"token": token, "id": invite.id, "org": invite.org, "role": invite.role, "expires_at": invite.expires_at});
    cx.show(&object, |_| output::text(&token))?;
    let handle = invite.replaces.as_ref().map_or("<name>", Handle::as_str);
    output::note(format_args!(
        "It works once, until {}. Use it with: agentcall setup --invite <token> --handle {handle}",
        invite.expires_at
    ));
    if issued.url.is_loopback() {
        output::note(format_args!(
            "It names {}, which only this machine can reach; to let others in, start the relay with --listen 0.0.0.0:7433 and make another invite.",
            issued.url
        ));
    }
    Ok(())
}
