//! Puts rows into the ledger's table.
//!
//! Binding text costs more than storing it. A busy relay's rows mostly repeat their text, so those
//! that do are inserted together and bind it once.

use std::collections::HashMap;

use agentcall_core::agent::AgentId;
use agentcall_core::ledger::Row;
use agentcall_core::name::Org;

use crate::bulk::{Bulk, SIZES, Statement};
use crate::row::to_number;
use crate::{Result, Tx};

macro_rules! insert {
    ($($rest:literal)?) => {
        concat!(
            "INSERT INTO ledger (caller, caller_org, callee, callee_org, protocol, method, review,
             outcome, id, at, request_bytes, status_code, response_bytes, duration_ms)",
            $($rest)?
        )
    };
}

const EACH: Bulk = Bulk { before: insert!(), columns: 14, after: "ON CONFLICT (id) DO NOTHING" };
/// SQLite needs the `WHERE` to tell this `ON` from a join's.
const ALIKE: Bulk = Bulk {
    before: insert!(" SELECT ?, ?, ?, ?, ?, ?, ?, ?, own.* FROM ("),
    columns: 6,
    after: ") AS own WHERE true ON CONFLICT (id) DO NOTHING",
};
/// Fewer than this would take a statement each.
const FEWEST_ALIKE: usize = SIZES[1];

type Texts<'a> = [Option<&'a str>; 8];

impl Tx {
    pub(super) async fn insert_rows(&mut self, rows: &[Row]) -> Result<()> {
        let mut groups = HashMap::<Texts<'_>, Vec<&Row>>::new();
        for run in rows.chunk_by(|a, b| texts(a) == texts(b)) {
            groups.entry(texts(&run[0])).or_default().extend(run);
        }
        let mut rest = Vec::new();
        for (texts, rows) in &mut groups {
            // In order, each insert lands on the page that the last one touched.
            rows.sort_by_key(|row| row.id);
            let (alike, odd) = rows.split_at(rows.len() - rows.len() % FEWEST_ALIKE);
            let shared = |query| bind_texts(query, *texts);
            self.bulk_sharing(&ALIKE, alike, shared, |query, row| bind_own(query, row)).await?;
            rest.extend_from_slice(odd);
        }
        rest.sort_by_key(|row| row.id);
        self.bulk(&EACH, &rest, |query, row| bind_own(bind_texts(query, texts(row)), row)).await?;
        Ok(())
    }
}

fn texts(row: &Row) -> Texts<'_> {
    [
        row.caller.as_ref().map(AgentId::as_str),
        row.caller_org.as_ref().map(Org::as_str),
        Some(row.callee.as_str()),
        row.callee_org.as_ref().map(Org::as_str),
        Some(row.protocol.into()),
        row.method.as_deref(),
        Some(row.review.into()),
        row.end.map(|end| end.outcome.into()),
    ]
}

fn bind_texts(query: Statement, texts: Texts<'_>) -> Statement {
    texts.into_iter().fold(query, Statement::bind)
}

fn bind_own(query: Statement, row: &Row) -> Statement {
    query
        .bind(row.id.0.to_vec())
        .bind(row.at.0)
        .bind(to_number(row.request_bytes))
        .bind(row.end.and_then(|end| end.status_code).map(i64::from))
        .bind(row.end.map(|end| to_number(end.response_bytes)))
        .bind(row.end.map(|end| to_number(end.duration_ms)))
}
