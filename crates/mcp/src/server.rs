//! The protocol's methods.
#![expect(deprecated, reason = "every revision that is served still has logging")]

use std::sync::Arc;

use parking_lot::Mutex;
use rmcp::handler::server::common::reject_cursor;
use rmcp::model::{
    CacheScope, CallToolRequestParams, CallToolResponse, CancelTaskParams, CompleteRequestParams,
    CompleteResult, CreateTaskResult, DiscoverResult, GetTaskParams, GetTaskResult, Implementation,
    InitializeRequestParams, InitializeResult, ListPromptsResult, ListResourceTemplatesResult,
    ListResourcesResult, ListToolsResult, LoggingLevel, PaginatedRequestParams,
    ReadResourceRequestParams, ReadResourceResponse, ReadResourceResult, ServerCapabilities,
    ServerConfig, SetLevelRequestParams, UpdateTaskParams,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use crate::catalog::Tool;
use crate::notices::Notices;
use crate::tools::{Errand, Tools};
use crate::{Gateway, Tasks, profiles};

const LISTING_LASTS_MS: u64 = 3_600_000;

/// The tools for one session, or for one request where there is no session.
pub struct Server<G> {
    tools: Arc<Tools<G>>,
    tasks: Tasks,
    log_level: Mutex<Option<LoggingLevel>>,
}

impl<G: Gateway> Server<G> {
    pub fn new(gateway: G, tasks: Tasks) -> Self {
        Self { tools: Arc::new(Tools::new(gateway)), tasks, log_level: Mutex::new(None) }
    }

    /// Whose tasks a request may reach. On stdio there is only one client.
    async fn owner(&self, context: &RequestContext<RoleServer>) -> Option<String> {
        match context.extensions.get() {
            None => Some(String::new()),
            connection => self.tools.own_id(connection).await,
        }
    }
}

impl<G: Gateway> ServerHandler for Server<G> {
    fn get_info(&self) -> ServerConfig {
        // It has no prompts, but a client that asks gets an empty list and no error.
        let offers = ServerCapabilities::builder().enable_prompts().enable_resources();
        let offers = offers.enable_tools().enable_completions().enable_logging().enable_tasks();
        ServerConfig::new(offers.build())
            .with_server_info(Implementation::new("agentcall", env!("CARGO_PKG_VERSION")))
    }

    async fn initialize(
        &self,
        request: InitializeRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<InitializeResult, ErrorData> {
        context.peer.set_peer_info(request.clone());
        self.tools.begin_session();
        let instructions = self.tools.instructions(context.extensions.get()).await;
        Ok(self.negotiate_initialize(&request)?.with_instructions(instructions))
    }

    async fn discover(
        &self,
        context: RequestContext<RoleServer>,
    ) -> Result<DiscoverResult, ErrorData> {
        let info = self
            .get_info()
            .with_instructions(self.tools.instructions(context.extensions.get()).await);
        Ok(DiscoverResult::from_server_info(self.supported_protocol_versions().into_owned(), info))
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        reject_cursor(request.as_ref())?;
        let listing = ListToolsResult::with_all_items(self.tools.listing().cloned().collect());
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
        Ok(ListResourceTemplatesResult::with_all_items(vec![profiles::template()])
            .with_ttl_ms(LISTING_LASTS_MS)
            .with_cache_scope(CacheScope::Public))
    }

    async fn read_resource(
        &self,
        request: ReadResourceRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<ReadResourceResponse, ErrorData> {
        let profile = self.tools.read_profile(&request.uri, context.extensions.get()).await?;
        let result = ReadResourceResult::new(vec![profile]);
        Ok(result.with_ttl_ms(0).with_cache_scope(CacheScope::Private).into())
    }

    async fn complete(
        &self,
        request: CompleteRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CompleteResult, ErrorData> {
        self.tools.complete_id(request, context.extensions.get()).await.map(CompleteResult::new)
    }

    async fn set_level(
        &self,
        request: SetLevelRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        *self.log_level.lock() = Some(request.level);
        Ok(())
    }

    fn get_tool(&self, name: &str) -> Option<rmcp::model::Tool> {
        self.tools.listing().find(|tool| tool.name == name).cloned()
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let tool = request.name.parse().map_err(|_| {
            ErrorData::invalid_params("there is no such tool; see tools/list", None)
        })?;
        let (mut arguments, connection) =
            (request.arguments.unwrap_or_default(), context.extensions.get());
        if matches!(tool, Tool::CallAgent)
            && context.client_capabilities().is_some_and(|client| client.supports_tasks())
            && let Some(owner) = self.owner(&context).await
        {
            match self.tasks.start(owner, self.tools.clone(), arguments, connection.cloned()) {
                Ok(task) => return Ok(CallToolResponse::Task(CreateTaskResult::new(task))),
                Err(unused) => arguments = unused,
            }
        }
        let notices = Notices::new(&context, tool, *self.log_level.lock());
        let (progress, news) = tokio::sync::mpsc::unbounded_channel();
        let errand = Errand { connection, progress, cancel: context.ct.clone() };
        let ((), result) =
            tokio::join!(notices.follow(news), self.tools.call(tool, arguments, errand));
        notices.conclude(&result).await;
        Ok(result.into())
    }

    async fn get_task(
        &self,
        request: GetTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<GetTaskResult, ErrorData> {
        let owner = self.owner(&context).await;
        self.tasks.get(owner.as_deref(), &request.task_id).map(GetTaskResult::new)
    }

    async fn update_task(
        &self,
        request: UpdateTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.tasks.update(self.owner(&context).await.as_deref(), &request.task_id)
    }

    async fn cancel_task(
        &self,
        request: CancelTaskParams,
        context: RequestContext<RoleServer>,
    ) -> Result<(), ErrorData> {
        self.tasks.cancel(self.owner(&context).await.as_deref(), &request.task_id)
    }
}
