//! A copy of a SQLite database that another process may be writing to.

use std::path::Path;

use sqlx::{AnyConnection, Connection};

use crate::{Result, sqlite};

/// Fills the empty file `to` with `from` as it is at one moment. Both paths are absolute. It holds
/// up no writer, and migrates nothing, so a newer version can copy an older one's database.
pub async fn snapshot(from: &Path, to: &Path) -> Result<()> {
    let mut source = AnyConnection::connect(&(sqlite::url_of(from)? + "?mode=ro")).await?;
    let to = to.to_str().ok_or_else(|| sqlx::Error::Configuration("a path is not UTF-8".into()))?;
    sqlx::query("VACUUM INTO $1").bind(to).execute(&mut source).await?;
    Ok(source.close().await?)
}
