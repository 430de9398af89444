//! The keys that every node must share, and that the database must not hold.

use agentcall_core::signing::{Fixed, Transcript};
use agentcall_core::wire::RelayUrl;
use agentcall_store::{Store, Tx};
use anyhow::{Result, ensure};

use crate::{Config, DataFolder};

/// The first node makes the keys. Another that did would not be part of the same relay.
pub(crate) async fn require_keys(config: &Config, data: &DataFolder, store: &Store) -> Result<()> {
    if store.read().await?.setting("relay_id").await?.is_none() {
        ensure!(
            !data.has_database(),
            "{} holds a relay, and the database is empty; move the relay there with `agentcall \
             relay copy`, or choose another folder with --data",
            config.data.display()
        );
        return Ok(());
    }
    for (is_given, file, variable) in [
        (config.admin_key.is_some(), "admin.key", "AGENTCALL_ADMIN_KEY"),
        (config.vault_key.is_some(), "vault.key", "AGENTCALL_VAULT_KEY"),
    ] {
        ensure!(
            is_given || data.has(file),
            "the database holds a relay, whose keys this node lacks; copy {file} from the first \
             node's folder to {}, or set {variable} to its content",
            config.data.display()
        );
    }
    Ok(())
}

pub(crate) async fn check_keys(
    tx: &mut Tx,
    vault: &[u8; 32],
    url: Option<&RelayUrl>,
) -> Result<()> {
    let digest = Fixed(Transcript::new("vault key").bytes(vault).digest()).to_string();
    ensure!(
        tx.lasting_setting("vault_key_digest", &digest).await? == digest,
        "this node's vault key is not the other nodes'; copy their vault.key, or set \
         AGENTCALL_VAULT_KEY to its content"
    );
    if let Some(pin) = url.and_then(RelayUrl::pin).map(|pin| pin.to_string()) {
        ensure!(
            tx.lasting_setting("tls_pin", &pin).await? == pin,
            "this node's tls.key is not the one that the relay's invites pin; copy it from \
             another node's folder"
        );
    }
    Ok(())
}
