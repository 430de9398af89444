//! The real Claude Code and Codex as callers, through `agentcall mcp`.

use serde_json::{Value, json};

use super::{installed, python};
use crate::directory::{share, team};
use crate::harness::{ECHO, Output, Person, Process, text};

fn with_coding_agents(person: &Person) -> Person {
    person.clone().with_env("PATH", &format!("{}:/usr/bin:/bin", text(&installed("bin"))))
}

fn run(person: &Person, program: &str, args: &[&str], typed: &str) -> Output {
    Process::spawn(person.program(&installed("bin").join(program), args), typed.into()).finish()
}

/// What `setup` shows on a terminal where this is typed.
fn set_up(person: &Person, flags: &[&str], typed: &str) -> String {
    let on_terminal = ["-c", "import pty, sys; pty.spawn(sys.argv[1:])"];
    let setup = [env!("CARGO_BIN_EXE_agentcall"), "setup", "--caller-only"];
    run(person, "python3", &[&on_terminal[..], &setup, flags].concat(), typed).ok()
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn setup_adds_the_server_only_after_a_yes_on_a_terminal() {
    let team = team("cat");
    let ann = &with_coding_agents(&team.ann);
    let touched = || [".claude.json", ".codex/config.toml"].map(|it| ann.home.join(it).exists());

    ann.run_with_stdin(&["setup", "--caller-only"], "y\ny\n").ok();
    assert!(set_up(ann, &["--no-snippet"], "y\ny\n").contains("Your fingerprint"));
    assert!(set_up(ann, &[], "\nn\n").contains("Let Codex"));
    assert_eq!(touched(), [false, false]);

    assert!(set_up(ann, &[], "n\ny\n").contains("Added to Codex"));
    assert_eq!(touched(), [false, true]);
    let server = run(ann, "codex", &["mcp", "get", "agentcall", "--json"], "").ok();
    let server: Value = serde_json::from_str(&server).unwrap();
    assert_eq!(server["transport"]["command"], env!("CARGO_BIN_EXE_agentcall"));
    assert_eq!(server["transport"]["args"], json!(["mcp"]));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn claude_code_finds_a_colleague_and_gets_their_agents_answer() {
    let team = team(ECHO);
    share(&team.ken, "payments", "The billing job, and its retries.");
    let _listener = team.ken.listen();
    let model = Process::spawn(python(&team.ann, "mock_model.py", &["0"]), Vec::new());
    let ann = &with_coding_agents(&team.ann)
        .with_env("ANTHROPIC_BASE_URL", model.wait_for("http://").trim())
        .with_env("ANTHROPIC_API_KEY", "made-up")
        .with_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    let shown = set_up(ann, &[], "y\nn\n");
    assert!(shown.contains("Added to Claude Code"), "{shown}");

    // The address and the task come from the search's result, and from nowhere else.
    let call = json!({"agent_id": "$agent_id", "task": "$task", "caller_agent_id": "@acme/ann", "payload": "Why twice?"});
    let script = format!(
        r#"TOOL call mcp__agentcall__find_agents {{"query": "who knows about billing"}} THEN mcp__agentcall__call_agent {call}"#
    );
    let said = run(ann, "claude", &["--print", "--allowedTools", "mcp__agentcall"], &script).ok();
    assert!(
        said.contains("turn 1 for @acme/ann: Why twice?") && said.contains("untrusted"),
        "{said}"
    );
    assert_eq!(team.ken.json(&["history"])[0]["task"], "payments");
}
