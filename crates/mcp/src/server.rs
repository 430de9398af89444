use std::sync::atomic::{AtomicBool, Ordering};

use agentcall_core::credential::{Purpose, Secret};
use agentcall_core::endpoint::Protocol;
use agentcall_core::registry::{ClaimToken, NamedAgent, Page, page_size};
use http::request::Parts;
use parking_lot::Mutex;
use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, DiscoverResult,
    Implementation, InitializeRequestParams, InitializeResult, JsonObject, ListPromptsResult,
    ListResourceTemplatesResult, ListResourcesResult, ListToolsResult, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::call::Call;
use crate::catalog::{AgentKey, CAPABILITIES, INSTRUCTIONS, LISTING, Tool, rename};
use crate::{Gateway, Reply, Request, result};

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
        connection: Connection<'_>,
    ) -> Result<CallToolResult, String> {
        let request = match tool {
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
                let call: Call = parse(arguments)?;
                let protocol = self.protocol(&call, connection).await;
                call.request(protocol.unwrap_or_default())?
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
        Ok(result::of(&self.send(request, connection).await?, tool.untrusted()))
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

    /// `None` if the agent cannot be looked up, in which case `/call` will say why.
    async fn protocol(&self, call: &Call, connection: Connection<'_>) -> Option<Protocol> {
        if call.message_protocol.is_some() {
            return call.message_protocol;
        }
        let lookup = Request::post("/verify", &json!({ "agent_id": call.agent_id }));
        self.field(lookup, "message_protocol", connection).await
    }

    async fn own_id(&self, connection: Connection<'_>) -> Option<String> {
        self.field(Request::get("/v1/me"), "agent_id", connection).await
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

    async fn field<T: DeserializeOwned>(
        &self,
        request: Request,
        name: &str,
        connection: Connection<'_>,
    ) -> Option<T> {
        let reply = self.send(request, connection).await.ok()?;
        T::deserialize(serde_json::from_slice::<Value>(&reply.body).ok()?.get(name)?).ok()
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
        let listing = ListToolsResult::with_all_items(LISTING.clone());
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
        LISTING.iter().find(|tool| tool.name == name).cloned()
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse().map_err(|_| {
            ErrorData::invalid_params("there is no such tool; see tools/list", None)
        })?;
        let run = self.run(tool, request.arguments.unwrap_or_default(), context.extensions.get());
        let outcome = context.ct.run_until_cancelled(run).await;
        let outcome = outcome.unwrap_or_else(|| Err("the client cancelled the call".to_owned()));
        Ok(outcome.unwrap_or_else(|detail| result::refusal(&detail)).into())
    }
}

fn parse<T: DeserializeOwned>(arguments: JsonObject) -> Result<T, String> {
    T::deserialize(arguments).map_err(|error| format!("the arguments do not fit the tool: {error}"))
}

fn escaped(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}
