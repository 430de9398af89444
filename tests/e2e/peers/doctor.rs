//! The one check of `doctor` that takes a mount to break.

use crate::doctor::finds;
use crate::harness::{ECHO, Team};

#[test]
#[ignore = "needs scripts/test-peers"]
fn it_notices_a_decoy_that_can_be_read() {
    let team = Team::new(ECHO);
    // The decoys then lie in one of the system's folders, which every command may read.
    let script = r#"mount -t tmpfs decoys /usr/src && TMPDIR=/usr/src exec "$@""#;
    let ken = team.ken.clone().through(["unshare", "--mount", "sh", "-c", script, "sh"]);
    finds(&ken, "✗ confinement", "could read a decoy", "docs/agents.md");
}
