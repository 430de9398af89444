use agentcall_core::access::Principal;
use agentcall_core::audit;
use agentcall_core::id::InviteId;
use agentcall_core::name::{Address, Handle, Org};
use agentcall_core::wire::api::{Enrolment, InviteView, IssuedInvite, Member, NewInvite, NewOrg};
use axum::Router;
use axum::extract::State;
use axum::routing::{delete, get, post};

use super::extract::{Client, Json, Path, Query};
use crate::Relay;
use crate::error::Result;

pub(super) fn routes() -> Router<Relay> {
    Router::new()
        .route("/v1/enrol", post(enrol))
        .route("/v1/orgs", post(create_org))
        .route("/v1/orgs/{org}/invites", get(invites).post(create_invite))
        .route("/v1/orgs/{org}/invites/{id}", delete(revoke_invite))
        .route("/v1/orgs/{org}/members", get(members))
        .route("/v1/orgs/{org}/members/{handle}", delete(remove_member))
        .route("/v1/orgs/{org}/audit", get(audit_log))
}

async fn enrol(
    State(relay): State<Relay>,
    Client(client): Client,
    Json(enrolment): Json<Enrolment>,
) -> Result<Json<Member>> {
    relay.enrol(client, enrolment).await.map(Json)
}

async fn create_org(
    State(relay): State<Relay>,
    who: Principal,
    Json(new): Json<NewOrg>,
) -> Result<Json<IssuedInvite>> {
    relay.create_org(&who, new.org).await.map(Json)
}

async fn create_invite(
    State(relay): State<Relay>,
    who: Principal,
    Path(org): Path<Org>,
    Json(new): Json<NewInvite>,
) -> Result<Json<IssuedInvite>> {
    relay.create_invite(&who, org, new).await.map(Json)
}

async fn invites(
    State(relay): State<Relay>,
    who: Principal,
    Path(org): Path<Org>,
) -> Result<Json<Vec<InviteView>>> {
    relay.invites(&who, &org).await.map(Json)
}

async fn revoke_invite(
    State(relay): State<Relay>,
    who: Principal,
    Path((org, id)): Path<(Org, InviteId)>,
) -> Result<Json<()>> {
    relay.revoke_invite(&who, &org, id).await.map(Json)
}

async fn members(
    State(relay): State<Relay>,
    who: Principal,
    Path(org): Path<Org>,
) -> Result<Json<Vec<Member>>> {
    relay.members(&who, &org).await.map(Json)
}

async fn remove_member(
    State(relay): State<Relay>,
    who: Principal,
    Path((org, handle)): Path<(Org, Handle)>,
) -> Result<Json<()>> {
    relay.remove_member(&who, &Address { org, handle }).await.map(Json)
}

async fn audit_log(
    State(relay): State<Relay>,
    who: Principal,
    Path(org): Path<Org>,
    Query(query): Query<audit::Query>,
) -> Result<Json<audit::Page>> {
    relay.audit_log(&who, &org, query).await.map(Json)
}
