//! Copies a SQLite database into PostgreSQL. It reads the tables from SQLite's own catalogue, so
//! that a new one cannot be left behind.

use futures_util::TryStreamExt;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use crate::bulk::{Bulk, Statement};
use crate::{Db, Reader, Result, Store, Tx};

const ROWS_AT_ONCE: usize = 256;
const BYTES_AT_ONCE: usize = 16 << 20;

enum Value {
    Number(Option<i64>),
    Text(Option<String>),
    Bytes(Option<Vec<u8>>),
}

impl Store {
    /// Copies every row into `target`, for the caller to commit. Returns each table's count.
    pub async fn copy_into(&self, target: &mut Tx) -> Result<Vec<(String, u64)>> {
        let mut source = self.read().await?;
        // In the order that they were made, which is the order that their references need.
        let sql = "SELECT name FROM sqlite_schema WHERE type = 'table'
                   AND name NOT LIKE 'sqlite%' AND name <> '_sqlx_migrations' ORDER BY rowid";
        let tables: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut *source.0).await?;
        let mut counts = Vec::new();
        for table in tables {
            let count = copy_table(&mut source, target, &table).await?;
            counts.push((table, count));
        }
        Ok(counts)
    }
}

async fn copy_table(Db(source): &mut Reader, target: &mut Tx, table: &str) -> Result<u64> {
    let columns = sqlx::query_as("SELECT name, type FROM pragma_table_info($1)").bind(table);
    let columns: Vec<(String, String)> = columns.fetch_all(&mut **source).await?;
    let names = Vec::from_iter(columns.iter().map(|(name, _)| name.as_str())).join(", ");
    let before = format!("INSERT INTO {table} ({names})");
    let insert = Bulk { before: &before, columns: columns.len(), after: "" };

    let select = AssertSqlSafe(format!("SELECT {names} FROM {table}"));
    let mut rows = sqlx::query(select).fetch(&mut **source);
    let (mut count, mut held, mut held_bytes) = (0, Vec::new(), 0);
    while let Some(row) = rows.try_next().await? {
        let values = columns.iter().enumerate().map(|(at, (_, kind))| Value::of(&row, at, kind));
        let values = values.collect::<sqlx::Result<Vec<_>>>()?;
        held_bytes += values.iter().map(Value::size).sum::<usize>();
        held.push(values);
        count += 1;
        if held.len() == ROWS_AT_ONCE || held_bytes >= BYTES_AT_ONCE {
            target.bulk(&insert, &std::mem::take(&mut held), |it, row| bind(it, row)).await?;
            held_bytes = 0;
        }
    }
    target.bulk(&insert, &held, |it, row| bind(it, row)).await?;

    // The type that only a column that numbers itself has.
    for (name, _) in columns.iter().filter(|(_, kind)| kind == "INTEGER") {
        let sql = format!(
            "SELECT setval(pg_get_serial_sequence('{table}', '{name}'), MAX({name})) FROM {table}"
        );
        sqlx::query(AssertSqlSafe(sql)).execute(&mut *target.0).await?;
    }
    sqlx::query(AssertSqlSafe(format!("ANALYZE {table}"))).execute(&mut *target.0).await?;
    Ok(count)
}

impl Value {
    fn of(row: &AnyRow, column: usize, kind: &str) -> sqlx::Result<Self> {
        Ok(match kind {
            "TEXT" => Self::Text(row.try_get(column)?),
            "BLOB" => Self::Bytes(row.try_get(column)?),
            _ => Self::Number(row.try_get(column)?),
        })
    }

    fn size(&self) -> usize {
        match self {
            Self::Text(Some(text)) => text.len(),
            Self::Bytes(Some(bytes)) => bytes.len(),
            _ => 0,
        }
    }
}

fn bind(query: Statement, row: &[Value]) -> Statement {
    row.iter().fold(query, |query, value| match value {
        Value::Number(number) => query.bind(*number),
        Value::Text(text) => query.bind(text.as_deref()),
        Value::Bytes(bytes) => query.bind(bytes.as_deref()),
    })
}
