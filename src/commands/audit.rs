use std::time::Duration;

use agentcall_client::{CallError, Line};
use agentcall_core::audit::{Action, Entry, Page, Query};
use agentcall_core::time::{InvalidTime, Timestamp};
use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::{Args, Subcommand, ValueEnum};
use strum::VariantNames;

use super::Cx;
use crate::output;

#[derive(Subcommand)]
pub enum Audit {
    /// Print your org's changes and calls, oldest first
    #[command(
        after_help = "Example:\n  agentcall audit export --after 2027-01-01 --format csv > audit.csv"
    )]
    Export(Export),
}

#[derive(Args)]
pub struct Export {
    /// Only from this time on, such as 2027-01-31T09:00:00Z; a date begins at midnight UTC
    #[arg(long, value_name = "TIME", value_parser = time)]
    after: Option<Timestamp>,
    /// Only before this time
    #[arg(long, value_name = "TIME", value_parser = time)]
    before: Option<Timestamp>,
    /// Only what this one did: an address such as @acme/ken, an agent's id, or operator
    #[arg(long)]
    actor: Option<String>,
    /// Only this kind of event
    #[arg(long, value_parser = PossibleValuesParser::new(Action::VARIANTS).try_map(|it| it.parse::<Action>()))]
    event: Option<Action>,
    /// One JSON object a line, or a table for a spreadsheet
    #[arg(long, value_enum, default_value_t = Format::Ndjson)]
    format: Format,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Ndjson,
    Csv,
}

impl Audit {
    pub(super) async fn run(self, cx: &Cx) -> Result<()> {
        let Self::Export(Export { after, before, actor, event, format }) = self;
        let line = cx.line()?;
        let mut page =
            fetch(&line, &Query { after, before, actor, event, ..Query::default() }).await?;
        if let Format::Csv = format {
            output::csv([Entry::COLUMNS.map(str::to_owned)])?;
        }
        loop {
            match format {
                Format::Ndjson => page.entries.iter().try_for_each(output::json)?,
                Format::Csv => output::csv(page.entries.into_iter().map(Entry::cells))?,
            }
            let Some(next) = page.next else { return Ok(()) };
            page = fetch(&line, &next).await?;
        }
    }
}

/// A long log has more pages than a key may ask for in a minute, so a rate limit is waited out.
async fn fetch(line: &Line, query: &Query) -> Result<Page> {
    let path =
        format!("/v1/orgs/{}/audit?{}", line.address.org, serde_urlencoded::to_string(query)?);
    loop {
        let page = line.api.get(&path).await;
        let refusal = page.as_ref().err().and_then(|error| error.downcast_ref::<CallError>());
        let Some(seconds) = refusal.and_then(|it| it.failure.retry_after_s) else { return page };
        line.home.clock.sleep(Duration::from_secs(seconds.into())).await;
    }
}

fn time(text: &str) -> Result<Timestamp, InvalidTime> {
    format!("{text}T00:00:00Z").parse().or_else(|_| text.parse())
}
