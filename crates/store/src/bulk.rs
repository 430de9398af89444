//! Statements that carry many rows, since each statement costs a trip to the database.

use std::fmt::Write;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use crate::{Connection, Db, Dialect, Result};

pub(crate) type Statement = Query<'static, Any, AnyArguments>;

/// Rows to a statement. There are few sizes, so that every one stays prepared.
pub(crate) const SIZES: [usize; 3] = [256, 16, 1];

/// SQL around a `VALUES` list of `columns` columns. Each `?` before it is a value that all rows share.
pub(crate) struct Bulk<'a> {
    pub(crate) before: &'a str,
    pub(crate) columns: usize,
    pub(crate) after: &'a str,
}

impl<C: Connection> Db<C> {
    pub(crate) async fn bulk<T: Sync>(
        &mut self,
        sql: &Bulk<'_>,
        rows: &[T],
        bind: impl Fn(Statement, &T) -> Statement,
    ) -> Result<Vec<AnyRow>> {
        self.bulk_sharing(sql, rows, |query| query, bind).await
    }

    pub(crate) async fn bulk_sharing<T: Sync>(
        &mut self,
        sql: &Bulk<'_>,
        mut rows: &[T],
        bind_shared: impl Fn(Statement) -> Statement,
        bind: impl Fn(Statement, &T) -> Statement,
    ) -> Result<Vec<AnyRow>> {
        // SQLite finds a numbered parameter by a search through all of them.
        let numbered = self.dialect() != Dialect::Sqlite;
        let mut returned = Vec::new();
        for size in SIZES {
            let chunks = rows.chunks_exact(size);
            rows = chunks.remainder();
            let mut text = None;
            for chunk in chunks {
                let text: &String = text.get_or_insert_with(|| sql.text(size, numbered));
                let query = bind_shared(sqlx::query(AssertSqlSafe(text.as_str())));
                let query = chunk.iter().fold(query, &bind);
                returned.extend(query.fetch_all(&mut *self.0).await?);
            }
        }
        Ok(returned)
    }
}

impl Bulk<'_> {
    fn text(&self, rows: usize, numbered: bool) -> String {
        let row = format!("({})", vec!["?"; self.columns].join(","));
        let text = format!("{} VALUES {} {}", self.before, vec![row; rows].join(","), self.after);
        if !numbered {
            return text;
        }
        let mut pieces = text.split('?');
        let mut text = String::from_iter(pieces.next());
        for (number, piece) in (1..).zip(pieces) {
            _ = write!(text, "${number}{piece}");
        }
        text
    }
}
