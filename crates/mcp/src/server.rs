use std::sync::atomic::{AtomicBool, Ordering};

use agentcall_core::credential::{Purpose, Secret};
use agentcall_core::endpoint::Protocol;
use agentcall_core::name::Address;
use agentcall_core::registry::{ClaimToken, NamedAgent, Page, page_size};
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, DiscoverResult,
    Implementation, InitializeRequestParams, InitializeResult, JsonObject, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ProgressNotificationParam, ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities,
    ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::call::Call;
use crate::catalog::{AgentKey, CAPABILITIES, INSTRUCTIONS, LISTING, Tool, rename};
use crate::sealed::{AwaitedJob, Callee, Job};
use crate::{Action, Gateway, Reply, Request, Sealed, result};

const LISTING_LASTS_MS: u64 = 3_600_000;

/// The tools for one session, or for one request where there is no session.
pub struct Server<G> {
    gateway: G,
    was_initialized: AtomicBool,
    session_key: Mutex<Option<Secret>>,
}

type Connection<'a> = Option<&'a Parts>;

impl<G: Gateway> Server<G> {
    pub fn new(gateway: G) -> Self {
        Self { gateway, was_initialized: AtomicBool::new(false), session_key: Mutex::new(None) }
    }

    async fn run(
        &self,
        tool: Tool,
        mut arguments: JsonObject,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResult, String> {
        let connection = context.extensions.get();
        let request = match tool {
            Tool::FindAgents => Request::post("/v1/find", &arguments),
            Tool::MatchAgents => {
                rename(&mut arguments, CAPABILITIES.0, CAPABILITIES.1);
                Request::post("/match", &arguments)
            }
            Tool::ListRegistry => {
                let Page { limit, offset } = parse(arguments)?;
                let (limit, offset) = (page_size(limit), offset.unwrap_or(0));
                Request::get(format!("/registry?limit={limit}&offset={offset}"))
            }
            Tool::VerifyAgent => Request::post("/verify", &arguments),
            Tool::GetAgent => {
                let NamedAgent { agent_id } = parse(arguments)?;
                Request::get(format!("/agent/{}", escaped(&agent_id)))
            }
            Tool::CallAgent => {
                // A model may repeat what a line's profile says, which is no protocol of `/call`.
                arguments.retain(|name, value| name != "message_protocol" || value != "sealed");
                let call: Call = parse(arguments)?;
                if call.is_for_a_line() {
                    return Ok(self.sealed(call.action()?, context).await);
                }
                match self.protocol(&call, connection).await? {
                    Ok(protocol) => call.request(protocol)?,
                    Err(refusal) => return Ok(result::of(&refusal, None)),
                }
            }
            Tool::ListJobs => {
                let Callee { agent_id } = parse(arguments)?;
                return Ok(self.sealed((agent_id, Action::ListJobs), context).await);
            }
            Tool::GetJob => {
                return Ok(self.sealed(parse::<AwaitedJob>(arguments)?.action(), context).await);
            }
            Tool::CancelJob => {
                let Job { callee, job_id: id } = parse(arguments)?;
                return Ok(self.sealed((callee.agent_id, Action::CancelJob { id }), context).await);
            }
            Tool::ReviewTransaction => Request::post("/review", &arguments),
            Tool::ImportAgent => Request::post("/import-agent", &arguments),
            Tool::RegisterAgent => Request::post("/register", &arguments),
            Tool::UpdateAgent => Request::post("/update", &arguments),
            Tool::RotateAgentKey => Request::post("/rotate", &arguments),
            Tool::ClaimBearerKey => {
                let ClaimToken { token } = parse(arguments)?;
                let token = token.rsplit("token=").next().unwrap_or_default().trim();
                Request::get(format!("/rotate?token={}", escaped(token)))
            }
            Tool::SetAgentKey => return self.set_key(parse(arguments)?, connection).await,
            Tool::ListOrgAgents => Request::get("/org/agents"),
        };
        let reply = context.ct.run_until_cancelled(self.send(request, connection)).await;
        Ok(result::of(&reply.ok_or("the client cancelled the call")??, tool.untrusted()))
    }

    /// Is not dropped when the client cancels, so that the gateway can stop the callee's agent.
    async fn sealed(
        &self,
        (callee, action): (Address, Action),
        context: &RequestContext<RoleServer>,
    ) -> CallToolResult {
        let (progress, mut news) = tokio::sync::mpsc::unbounded_channel();
        let (session_key, cancel) = (self.session_key.lock().clone(), context.ct.clone());
        let notify = async move {
            let Some(token) = context.meta.get_progress_token() else { return };
            let mut count = 0.0;
            while let Some(message) = news.recv().await {
                count += 1.0;
                let notice = ProgressNotificationParam::new(token.clone(), count);
                _ = context.peer.notify_progress(notice.with_message(message)).await;
            }
        };
        let sealed = Sealed { callee, action, session_key, progress, cancel };
        result::of_sealed(tokio::join!(self.gateway.send_sealed(sealed), notify).0)
    }

    fn listing(&self) -> impl Iterator<Item = &rmcp::model::Tool> {
        let usable = LISTING.iter().filter(|it| !it.0.needs_a_line() || self.gateway.holds_line());
        usable.map(|(_, listed)| listed)
    }

    async fn set_key(
        &self,
        AgentKey { agent_key }: AgentKey,
        connection: Connection<'_>,
    ) -> Result<CallToolResult, String> {
        if connection.is_some() && !self.was_initialized.load(Ordering::Relaxed) {
            return Err(
                "this connection has no session to keep a key in; have the client send it \
                        as `Authorization: Bearer <key>`"
                    .to_owned(),
            );
        }
        let prefix = Purpose::Agent.prefix();
        if !agent_key.starts_with(prefix) || !agent_key.bytes().all(|byte| byte.is_ascii_graphic())
        {
            return Err(format!(
                "an agent key starts with {prefix}; get one from claim_bearer_key"
            ));
        }
        *self.session_key.lock() = Some(agent_key.into());
        let message = match self.own_id(connection).await {
            Some(id) => format!("You act as {id}; pass that as caller_agent_id."),
            None => "The relay does not accept this key, so calls will be refused.".to_owned(),
        };
        let note = "The key lasts for this session. An agent key in the server's configuration comes first.";
        Ok(CallToolResult::structured(json!({ "status": "set", "message": message, "note": note })))
    }

    /// Or else the relay's refusal, which keeps a payload for a mistyped name from being sent.
    async fn protocol(
        &self,
        call: &Call,
        connection: Connection<'_>,
    ) -> Result<Result<Protocol, Reply>, String> {
        if let Some(protocol) = call.message_protocol {
            return Ok(Ok(protocol));
        }
        let lookup = Request::post("/verify", &json!({ "agent_id": call.agent_id }));
        let reply = self.send(lookup, connection).await?;
        Ok(field(&reply, "message_protocol").ok_or(reply))
    }

    async fn own_id(&self, connection: Connection<'_>) -> Option<String> {
        field(&self.send(Request::get("/v1/me"), connection).await.ok()?, "agent_id")
    }

    async fn instructions(&self, connection: Connection<'_>) -> String {
        match self.own_id(connection).await {
            Some(id) => format!("{INSTRUCTIONS}\nYour own agent id, for caller_agent_id, is {id}."),
            None => format!(
                "{INSTRUCTIONS}\nYou have no agent id yet, and calling takes one: pass your key to \
                 set_agent_key, or get a key with register_agent and claim_bearer_key."
            ),
        }
    }

    async fn send(&self, request: Request, connection: Connection<'_>) -> Result<Reply, String> {
        let session_key = self.session_key.lock().clone();
        self.gateway.send(Request { session_key, ..request }, connection).await
    }
}

impl<G: Gateway> ServerHandler for Server<G> {
    fn get_info(&self) -> ServerConfig {
        // It has no prompts or resources, but a client that asks gets empty lists and no error.
        let offers =
            ServerCapabilities::builder().enable_prompts().enable_resources().enable_tools();
        ServerConfig::new(offers.build())
            .with_server_info(Implementation::new("agentcall", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        self.was_initialized.store(true, Ordering::Relaxed);
        let instructions = self.instructions(context.extensions.get()).await;
        Ok(self.negotiate_initialize(&request)?.with_instructions(instructions))
    }

    async fn discover(
        &self,
        context: RequestContext<RoleServer>,
    ) -> Result<DiscoverResult, ErrorData> {
        let info =
            self.get_info().with_instructions(self.instructions(context.extensions.get()).await);
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(request.as_ref())?;
        let listing = ListToolsResult::with_all_items(self.listing().cloned().collect());
        Ok(listing.with_ttl_ms(LISTING_LASTS_MS).with_cache_scope(CacheScope::Public))
    }

    async fn list_prompts(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListPromptsResult, ErrorData> {
        Ok(ListPromptsResult::default()
            .with_ttl_ms(LISTING_LASTS_MS)
            .with_cache_scope(CacheScope::Public))
    }

    async fn list_resources(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourcesResult, ErrorData> {
        Ok(ListResourcesResult::default()
            .with_ttl_ms(LISTING_LASTS_MS)
            .with_cache_scope(CacheScope::Public))
    }

    async fn list_resource_templates(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListResourceTemplatesResult, ErrorData> {
        Ok(ListResourceTemplatesResult::default()
            .with_ttl_ms(LISTING_LASTS_MS)
            .with_cache_scope(CacheScope::Public))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let asked = Some(json!({ "uri": request.uri }));
        Err(ErrorData::resource_not_found("there are no resources; see tools/list", asked))
    }

    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.listing().find(|tool| tool.name == name).cloned()
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse().map_err(|_| {
            ErrorData::invalid_params("there is no such tool; see tools/list", None)
        })?;
        let outcome = self.run(tool, request.arguments.unwrap_or_default(), &context).await;
        Ok(outcome.unwrap_or_else(|detail| result::refusal(&detail)).into())
    }
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("the arguments do not fit the tool: {error}"))
}

fn field<T: DeserializeOwned>(reply: &Reply, name: &str) -> Option<T> {
    T::deserialize(serde_json::from_slice::<Value>(&reply.body).ok()?.get(name)?).ok()
}

fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
