//! Moves a relay from its folder into PostgreSQL.

use agentcall_store::Store;
use anyhow::{Context, Result, ensure};

use super::check_keys;
use crate::ledger::take_in_journals;
use crate::{Config, DataFolder};

/// All or nothing. Returns how many rows each table had. The folder still works afterwards.
pub async fn copy(config: &Config) -> Result<Vec<(String, u64)>> {
    let servers = config.servers.as_ref().context("name the database with --database")?;
    let data = DataFolder::at(&config.data)?;
    ensure!(
        data.has_database(),
        "{} holds no relay; name the relay's folder with --data",
        config.data.display()
    );
    data.require_standalone()?;
    let _lock = data.lock().context("the relay must be stopped, or the copy would fall behind")?;
    let source = Store::sqlite(&data.database()?).await.context("could not open the relay")?;
    take_in_journals(&data.journals(), &source).await?;

    let mut target = servers.store().await?.begin().await?;
    ensure!(
        target.setting("relay_id").await?.is_none(),
        "that database already holds a relay; create an empty one for the copy"
    );
    let counts = source.copy_into(&mut target).await.context("could not copy, so nothing was")?;
    check_keys(&mut target, &data.vault_key(config.vault_key.as_ref())?, None).await?;
    target.commit().await?;
    Ok(counts)
}
