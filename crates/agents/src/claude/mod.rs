//! Claude Code, with a private configuration and only the tools that the task grants.

mod owner;
mod protocol;

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use agentcall_core::tools::Tools;
use agentcall_host::files::create_dir;
use anyhow::Result;

pub use self::owner::{Owner, adopt_provider};
use self::protocol::{Claude, Session};
use crate::dialogue::Prepared;
use crate::login::Login;
use crate::sandbox::{self, Access, Mechanism, Role};
use crate::stage::{Launch, Stage, write};
use crate::{prompt, shell_quote};

const LOGIN: &str = ".credentials.json";
const FLAGS: &[&str] = &[
    "--print",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--verbose",
    "--include-partial-messages",
    // No hooks, MCP servers, allow rules or memory, and no file tool outside the named folders.
    "--restricted",
    "--safe-mode",
    "--strict-mcp-config",
    "--disable-slash-commands",
    "--permission-prompts=none",
    // Landlock hides contents but not names, and these would swamp every listing.
    "--disallowedTools=Read(**/.git/**)",
];
const SWITCHES: &[&str] = &[
    // `@path` would read a file with no tool call.
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "DISABLE_AUTOUPDATER",
];

pub fn prepare(stage: &Stage, program: &Path, owner: Owner) -> Result<Prepared<Claude>> {
    let session: Option<Session> =
        stage.turn.session.as_deref().map(serde_json::from_str).transpose()?;
    let tools = stage.setup.tools;
    let role = if tools.exec { Role::Host { unix_sockets: false } } else { Role::Agent };
    let mut launch = stage.coding_agent(role, program)?;
    let config = stage.agent_home().join(".claude");
    create_dir(&config)?;
    owner.provide(&mut launch);
    let login = Login::lend(owner.dir.join(LOGIN), config.join(LOGIN), &mut launch.environment)?;
    launch.environment.set("CLAUDE_CONFIG_DIR", &config);
    for switch in SWITCHES {
        launch.environment.set(switch, "1");
    }
    if stage.mechanism != Mechanism::Namespaces {
        launch.environment.set("CLAUDE_CODE_TMPDIR", stage.agent_home());
    }

    let instructions =
        write(&stage.notes.join("instructions.md"), prompt::instructions(stage).as_bytes())?;
    launch.args(FLAGS);
    launch.args(tool_flags(tools, stage.mechanism));
    launch.args(["--append-system-prompt-file".as_ref(), instructions.as_path()]);
    launch.args(["--add-dir".as_ref(), stage.files.as_path(), stage.notes.as_path()]);
    launch.args(session.as_ref().map(|session| format!("--resume={}", session.id)));
    if tools.exec {
        confine_commands(stage, &mut launch)?;
    }
    Ok(Prepared { launch, login, dialogue: Claude::new(prompt::question(stage), session) })
}

fn tool_flags(tools: Tools, mechanism: Mechanism) -> Vec<String> {
    // On macOS a host has no profile of its own to hide secrets, so its shell does everything.
    let file_tools = !(tools.exec && mechanism == Mechanism::Seatbelt);
    // An allow rule for a file tool would hold everywhere; the permission mode stops at the folders.
    let allowed = [("Bash", tools.exec), ("WebFetch,WebSearch", tools.fetch)];
    let offered = [("Read,Grep,Glob", file_tools), ("Edit,Write", file_tools && tools.write)];
    let list = |groups: &[(&str, bool)]| {
        let granted = groups.iter().filter(|(_, granted)| *granted);
        granted.map(|(names, _)| *names).collect::<Vec<_>>().join(",")
    };
    vec![
        format!("--permission-mode={}", if tools.write { "acceptEdits" } else { "dontAsk" }),
        format!("--tools={}", list(&[offered, allowed].concat())),
        format!("--allowedTools={}", list(&allowed)),
    ]
}

/// Has each shell command run as a `command` agent would: without the login, and without the
/// network unless the task grants it. Claude Code's own sandbox would need bubblewrap and socat.
fn confine_commands(stage: &Stage, launch: &mut Launch) -> Result<()> {
    let commands = stage.command()?;
    let mut plan = stage.plan(&commands);
    // The outer sandbox sees to that once, when the turn ends.
    plan.baseline = None;
    let lease = plan.lease(&stage.notes)?;
    let helper = [sandbox::binary().into()].into_iter().chain(lease.arguments());
    let helper: Vec<_> = helper.map(|word| shell_quote(&word.to_string_lossy())).collect();
    let home = shell_quote(&stage.session.to_string_lossy());
    let script =
        format!("#!/bin/sh\nHOME={home} TMPDIR={home} exec {} bash -c \"$1\"\n", helper.join(" "));
    let wrapper = write(&stage.notes.join("shell"), script.as_bytes())?;
    fs::set_permissions(&wrapper, Permissions::from_mode(0o700))?;
    launch.view.expose(sandbox::binary(), Access::Read);
    launch.environment.set("CLAUDE_CODE_SHELL_PREFIX", wrapper);
    launch.inner = Some(lease);
    Ok(())
}
