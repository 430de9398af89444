use agentcall_core::id::TransactionId;
use agentcall_core::ledger::Transaction;
use anyhow::Result;
use clap::Args;

use super::Cx;
use crate::output;

#[derive(Args)]
#[command(after_help = "Example:\n  agentcall transactions --limit 10")]
pub struct Transactions {
    /// Show only this one: a call's correlation_id
    #[arg(conflicts_with_all = ["limit", "before"])]
    id: Option<TransactionId>,
    /// Show at most this many, newest first
    #[arg(long, value_name = "N", default_value_t = 50, value_parser = clap::value_parser!(u8).range(1..=200))]
    limit: u8,
    /// Start after this one, the last of the page before
    #[arg(long, value_name = "ID")]
    before: Option<TransactionId>,
}

impl Transactions {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let api = cx.line()?.api;
        if let Some(id) = self.id {
            let call: Transaction = api.get(&format!("/transactions/{id}")).await?;
            return cx.show(&call, |call| print(std::slice::from_ref(call)));
        }
        let before = self.before.map(|id| format!("&before={id}")).unwrap_or_default();
        let calls: Vec<Transaction> =
            api.get(&format!("/transactions?limit={}{before}", self.limit)).await?;
        cx.show(&calls, |calls| print(calls))
    }
}

fn print(calls: &[Transaction]) -> Result<()> {
    let rows = calls.iter().map(|call| {
        let state = || <&str>::from(call.review.state).to_owned();
        [
            call.transaction_id.clone(),
            call.created_at.clone(),
            call.caller_agent_id.as_deref().unwrap_or("-").to_owned(),
            call.receiver_agent_id.clone(),
            <&str>::from(call.protocol).to_owned(),
            call.outcome.map_or("open", <&str>::from).to_owned(),
            call.review.score.map_or_else(state, |score| format!("{score}/10")),
        ]
    });
    output::table(["ID", "TIME", "FROM", "TO", "PROTOCOL", "OUTCOME", "REVIEW"], rows)
}
