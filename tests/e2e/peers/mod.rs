//! Tests with the real programs that agentcall talks to. `scripts/test-peers` installs those and
//! runs these, with only loopback for a network.

mod coding_agents;

use std::path::PathBuf;

/// A path under the folder where the script installed the peers.
fn installed(path: &str) -> PathBuf {
    let peers = std::env::var_os("AGENTCALL_PEERS").expect("run these with scripts/test-peers");
    PathBuf::from(peers).join(path)
}
