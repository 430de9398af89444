//! Statements that carry many rows, since each statement costs a trip to the database.

use std::fmt::Write;

use sqlx::any::{AnyArguments, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use crate::{Connection, Db, Dialect, Result};

pub(crate) type Statement = Query<'static, Any, AnyArguments>;

/// Rows to a statement. There are few sizes, so that every one stays prepared.
const SIZES: [usize; 3] = [256, 16, 1];

/// SQL around a `VALUES` list of `columns` columns.
pub(crate) struct Bulk<'a> {
    pub(crate) before: &'a str,
    pub(crate) columns: usize,
    pub(crate) after: &'a str,
}

impl<C: Connection> Db<C> {
    pub(crate) async fn bulk<T: Sync>(
        &mut self,
        sql: &Bulk<'_>,
        mut rows: &[T],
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
                let query = chunk.iter().fold(sqlx::query(AssertSqlSafe(text.as_str())), &bind);
                returned.extend(query.fetch_all(&mut *self.0).await?);
            }
        }
        Ok(returned)
    }
}

impl Bulk<'_> {
    fn text(&self, rows: usize, numbered: bool) -> String {
        let mut text = format!("{} VALUES (", self.before);
        for index in 0..rows * self.columns {
            if index > 0 {
                text += if index % self.columns == 0 { "),(" } else { "," };
            }
            if numbered {
                _ = write!(text, "${}", index + 1);
            } else {
                text.push('?');
            }
        }
        text + ") " + self.after
    }
}
