use agentcall_core::endpoint::{Protocol, Visibility};
use agentcall_core::name::Org;
use agentcall_core::registry::{Fields, NamedCapability, Registration, TrustObject};
use askama::Template;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Redirect;
use serde::Deserialize;

use super::{Desk, Paging, TABS};
use crate::Relay;
use crate::console::show::{self, Quantity, Score};
use crate::console::visit::{Bare, Posted};
use crate::console::{PAGE_ROWS, Page, Visit, render};
use crate::error::{Error, Result};
use crate::http::extract::{Client, Path, Query};

const PROTOCOLS: [(&str, &str); 3] = [("a2a", "A2A"), ("mcp", "MCP"), ("raw", "JSON over HTTP")];
const VISIBILITIES: [(&str, &str); 2] = [("org", "This org only"), ("public", "Every org")];

#[derive(Template)]
#[template(path = "admin/agents.html")]
struct Agents<'a> {
    v: &'a Visit,
    desk: Desk,
    agents: Vec<TrustObject>,
    /// What the form holds, and what came of sending it.
    draft: Draft,
    outcome: Option<std::result::Result<Registration, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Draft {
    id: String,
    url: String,
    protocol: Protocol,
    visibility: Visibility,
    description: String,
    capabilities: String,
    third_party: bool,
}

impl Draft {
    fn fields(&self) -> Fields {
        let names = self.capabilities.split(',').map(str::trim).filter(|name| !name.is_empty());
        Fields {
            agent_id: self.id.trim().to_owned(),
            endpoint_url: Some(self.url.clone()),
            message_protocol: Some(self.protocol),
            visibility: Some(self.visibility),
            specialty: Some(self.description.clone()),
            capabilities: Some(names.map(|name| NamedCapability::Name(name.to_owned())).collect()),
            third_party: Some(self.third_party),
            ..Fields::default()
        }
    }
}

impl<'a> Agents<'a> {
    async fn list(relay: &Relay, v: &'a Visit, org: &Org, paging: Paging) -> Result<Self> {
        let mut desk = Desk::open(relay, v, org, "agents", paging)?;
        let agents = relay.endpoints_after(&v.principal, org, &desk.after, PAGE_ROWS + 1).await?;
        let agents = desk.page(agents, |agent| agent.agent_id.clone());
        Ok(Self { v, desk, agents, draft: Draft::default(), outcome: None })
    }
}

pub(super) async fn page(
    State(relay): State<Relay>,
    v: Visit,
    Path(org): Path<Org>,
    Query(paging): Query<Paging>,
) -> Result<Page> {
    Ok(render(&Agents::list(&relay, &v, &org, paging).await?))
}

/// A form that is refused comes back as it was filled in.
pub(super) async fn register(
    State(relay): State<Relay>,
    Client(client): Client,
    Path(org): Path<Org>,
    Posted(v, draft): Posted<Draft>,
) -> Result<(StatusCode, Page)> {
    let (status, draft, outcome) =
        match relay.register_in(&v.principal, &org, client, draft.fields()).await {
            Ok(registration) => (StatusCode::CREATED, Draft::default(), Ok(registration)),
            Err(Error::Invalid(why)) => (StatusCode::UNPROCESSABLE_ENTITY, draft, Err(why)),
            Err(Error::Conflict(why)) => (StatusCode::CONFLICT, draft, Err(why)),
            Err(error) => return Err(error),
        };
    let page = Agents::list(&relay, &v, &org, Paging::default()).await?;
    Ok((status, render(&Agents { draft, outcome: Some(outcome), ..page })))
}

pub(super) async fn set_public<const IS_PUBLIC: bool>(
    State(relay): State<Relay>,
    Path((org, agent_id)): Path<(Org, String)>,
    Posted(v, Bare {}): Posted<Bare>,
) -> Result<Redirect> {
    let visibility = if IS_PUBLIC { Visibility::Public } else { Visibility::Org };
    let fields = Fields { agent_id, visibility: Some(visibility), ..Fields::default() };
    relay.update(&v.requester(), fields).await?;
    Ok(v.go_to(&format!("/admin/{org}/agents?done=updated")))
}

pub(super) async fn withdraw(
    State(relay): State<Relay>,
    Path((org, id)): Path<(Org, String)>,
    Posted(v, Bare {}): Posted<Bare>,
) -> Result<Redirect> {
    relay.withdraw(&v.requester(), &id).await?;
    Ok(v.go_to(&format!("/admin/{org}/agents?done=withdrawn")))
}
