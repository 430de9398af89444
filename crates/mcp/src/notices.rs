//! What a client is told while a tool runs: progress, and log messages.
#![expect(deprecated, reason = "every revision that is served still has logging")]

use rmcp::RoleServer;
use rmcp::model::{
    CallToolResult, LoggingLevel, LoggingMessageNotificationParam, ProgressNotificationParam,
};
use rmcp::service::RequestContext;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::catalog::Tool;

/// No notice holds a tool's arguments or result, which may be keys or another agent's words.
pub(crate) struct Notices<'a> {
    context: &'a RequestContext<RoleServer>,
    tool: &'static str,
    /// A client that has named no level gets no log.
    least: Option<LoggingLevel>,
}

impl<'a> Notices<'a> {
    pub(crate) fn new(
        context: &'a RequestContext<RoleServer>,
        tool: Tool,
        sessions_level: Option<LoggingLevel>,
    ) -> Self {
        Self { context, tool: tool.into(), least: context.meta.log_level().or(sessions_level) }
    }

    /// Returns once the tool has no more to say.
    pub(crate) async fn follow(&self, mut news: UnboundedReceiver<String>) {
        self.log(LoggingLevel::Debug, "started").await;
        let mut count = 0.0;
        while let Some(message) = news.recv().await {
            self.log(LoggingLevel::Debug, &message).await;
            if let Some(token) = self.context.meta.get_progress_token() {
                count += 1.0;
                let notice = ProgressNotificationParam::new(token, count).with_message(message);
                _ = self.context.peer.notify_progress(notice).await;
            }
        }
    }

    pub(crate) async fn conclude(&self, result: &CallToolResult) {
        match result.is_error {
            Some(true) => self.log(LoggingLevel::Error, "failed; its result says why").await,
            _ => self.log(LoggingLevel::Info, "finished").await,
        }
    }

    async fn log(&self, level: LoggingLevel, message: &str) {
        if self.least.is_some_and(|least| level as u8 >= least as u8) {
            let mut notice = LoggingMessageNotificationParam::new(level, message.into());
            notice.logger = Some(self.tool.to_owned());
            _ = self.context.peer.notify_logging_message(notice).await;
        }
    }
}
