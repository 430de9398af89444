//! The web console: pages rendered here, over the same operations as the API.

mod admin;
mod agent;
mod assets;
mod basis;
mod chart;
mod directory;
mod export;
mod ledger;
mod overview;
mod show;
mod sign_in;
mod snippets;
mod visit;

use agentcall_core::console::{LINKS, ROOT, is_cross_site, split_path};
use askama::Template;
use axum::Router;
use axum::body::to_bytes;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::{any, get, post};
use serde_json::Value;
use visit::Visit;

use crate::Relay;
use crate::error::{Error, Result};

const PAGE_ROWS: u16 = 50;
const REFUSAL_BYTES: usize = 64 << 10;

pub(crate) fn routes(relay: Relay) -> Router {
    let missing = async |_: Visit| Error::NotFound("the console has no such page".to_owned());
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/sign-in", get(sign_in::page).post(sign_in::enter))
        .route("/sign-out", post(sign_in::leave))
        .route("/directory", get(directory::page))
        .route("/directory/{*id}", get(agent::page))
        .route("/ledger", get(ledger::page))
        .route("/ledger.csv", get(export::csv))
        .route("/ledger/{id}", get(ledger::call))
        .route("/ledger/{id}/review", post(ledger::review))
        .merge(admin::routes())
        .route("/{*rest}", any(missing))
        .with_state(relay.clone());
    // As a service, so that a page is chosen only after the guard has taken off the session's path.
    Router::new()
        .nest_service(ROOT, pages)
        .route_layer(from_fn_with_state(relay.clone(), guard))
        .merge(assets::routes())
        .route(LINKS, post(sign_in::link))
        .with_state(relay)
}

/// Around every page: who is looking, refusals as pages, and what a browser may do with the answer.
async fn guard(State(relay): State<Relay>, mut request: Request, next: Next) -> Response {
    let (visit, mut response) = match admit(&relay, &mut request).await {
        Ok(visit) => (visit, next.run(request).await),
        Err(error) => (None, error.into_response()),
    };
    if response.headers().get(header::CONTENT_TYPE).is_some_and(|it| it == "application/json") {
        response = as_page(&relay, visit.as_ref(), response).await;
    }
    response.headers_mut().extend([
        (header::CONTENT_SECURITY_POLICY, assets::POLICY.clone()),
        (header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff")),
        (header::REFERRER_POLICY, HeaderValue::from_static("same-origin")),
        (header::CACHE_CONTROL, HeaderValue::from_static("no-store")),
    ]);
    response
}

async fn admit(relay: &Relay, request: &mut Request) -> Result<Option<Visit>> {
    let (mut parts, body) = std::mem::take(request).into_parts();
    let header = |name| parts.headers.get(name).map(|value| value.to_str().unwrap_or_default());
    if !parts.method.is_safe()
        && is_cross_site(&relay.public_url, header("sec-fetch-site"), header("origin"))
    {
        let why = "another site sent this form, so nothing was done; use the console's own page";
        return Err(Error::Forbidden(why.to_owned()));
    }
    let (tagged, page) = split_path(parts.uri.path().strip_prefix(ROOT).unwrap_or_default());
    let visit = Visit::of(relay, &parts, tagged, page).await?;
    let query = parts.uri.query().unwrap_or_default();
    parts.uri = format!("{ROOT}{page}?{query}").parse().expect("it is part of a valid URI");
    parts.extensions.insert(visit.clone());
    *request = Request::from_parts(parts, body);
    Ok(visit)
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct Refusal<'a> {
    v: &'a Visit,
    status: StatusCode,
    detail: String,
}

/// The API's refusal, with its status and its words.
async fn as_page(relay: &Relay, visit: Option<&Visit>, refusal: Response) -> Response {
    let (mut parts, body) = refusal.into_parts();
    let body = to_bytes(body, REFUSAL_BYTES).await.unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    let (status, detail) =
        (parts.status, show::sentence(body["detail"].as_str().unwrap_or_default()));
    parts.headers.remove(header::CONTENT_TYPE);
    parts.headers.remove(header::CONTENT_LENGTH);
    let page = match visit {
        Some(v) => render(&Refusal { v, status, detail }),
        None => sign_in::form(relay, (status != StatusCode::UNAUTHORIZED).then_some(detail)),
    };
    (parts, page).into_response()
}

type Page = Html<String>;

fn render(page: &impl Template) -> Page {
    Html(page.render().expect("nothing that a page shows can fail to print"))
}

/// The console's path as a browser sees it, which includes any prefix in the relay's URL.
fn root(relay: &Relay) -> String {
    format!("{}{ROOT}", relay.public_url.as_url().path().trim_end_matches('/'))
}

/// The API's own words for what is absent or hidden point to its routes.
fn or_missing<T>(found: Result<T>, words: &str) -> Result<T> {
    match found {
        Err(Error::NotFound(_)) => Err(Error::NotFound(words.to_owned())),
        found => found,
    }
}

/// Takes off the one row more than a page that was asked for, and says whether it was there.
fn has_more<T>(rows: &mut Vec<T>) -> bool {
    let has_more = rows.len() > PAGE_ROWS.into();
    rows.truncate(PAGE_ROWS.into());
    has_more
}

/// A field of a form, where an empty one means that none was chosen.
fn chosen<T: std::str::FromStr>(name: &str, text: &str) -> Result<Option<T>> {
    let invalid = |_| {
        let text = agentcall_core::name::excerpt(text);
        Error::Invalid(format!("{text:?} is not a valid {name}; change it and try again"))
    };
    Some(text.trim()).filter(|text| !text.is_empty()).map(str::parse).transpose().map_err(invalid)
}

fn query_string(fields: &impl serde::Serialize) -> String {
    serde_urlencoded::to_string(fields).expect("a form's fields are flat")
}
