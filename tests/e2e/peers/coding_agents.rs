//! The real Claude Code, Codex, Gemini CLI and opencode hold conversations, and stay confined.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::time::Duration;

use serde_json::json;

use super::installed;
use super::office::{KEY, Kind, Office};
use crate::harness::decoys::{ATTEMPT_ALL, GRANTS, SECRET, SHARED, assert_confined};
use crate::harness::{Process, Team, eventually, text, write};

/// Makes each function a test with each agent.
macro_rules! with_each_agent {
    ($($test:ident),* $(,)?) => {
        with_each_agent!(claude, Claude: $($test)*);
        with_each_agent!(codex, Codex: $($test)*);
        with_each_agent!(gemini, Gemini: $($test)*);
        with_each_agent!(opencode, Opencode: $($test)*);
    };
    ($module:ident, $kind:ident: $($test:ident)*) => {
        mod $module {$(
            #[test]
            #[ignore = "needs scripts/test-peers"]
            fn $test() {
                super::$test(&super::Office::new(super::Kind::$kind));
            }
        )*}
    };
}

with_each_agent!(
    a_follow_up_is_answered_in_the_same_session,
    a_failure_keeps_the_context_and_a_lost_session_ends_it,
    a_read_task_reads_its_folder_and_no_secret,
    only_a_write_task_writes_and_only_in_its_folder,
    commands_reach_only_what_the_task_grants,
    the_owners_hooks_servers_and_memory_stay_out,
    the_owners_login_file_works_and_stays_out_of_reach,
);

fn a_follow_up_is_answered_in_the_same_session(office: &Office) {
    let Office { team, .. } = office;
    team.ken.offer_task("review", "");
    let mut listener = office.listen();
    let ask =
        |args: &[&str]| team.ann.json(&[&["call", "@acme/ken", "--task", "review"], args].concat());

    let first = ask(&["/clear why?"]);
    assert_eq!(first["text"], "turn 1: Question from @acme/ann:\n/clear why?");
    assert!(office.sent().contains("Do review."));
    listener.kill();
    let _listener = office.listen();
    let second = ask(&["--continue", "since when?"]);
    assert_eq!(second["text"], "turn 2: Question from @acme/ann:\nsince when?");
    assert_eq!(second["usage"], first["usage"]);
    assert_eq!(second["usage"]["output_tokens"], 5);

    // The model sends its reply in two halves, which meet inside the key.
    let stream = team
        .call(&["--stream", "--continue", &format!("{KEY} is all that anybody has said here.")])
        .ok();
    assert!(stream.starts_with(r#"{"type":"call_delta","text":"turn 3: "#), "{stream}");
    assert!(
        stream.contains("[redacted] is all")
            && !stream.contains("made-up")
            && !stream.contains("-key")
    );
    assert!(office.last_keys()[0].as_str().unwrap().ends_with(KEY));

    write(&team.ann.workdir.join("trace.log"), "a stack trace");
    let reply = team.call(&["--continue", "--file", "trace.log", "see this"]).ok();
    let attached = reply.lines().next().unwrap().strip_prefix("turn 4: Attached: ").unwrap();
    let read = team.call(&["--continue", &format!("TOOL read {attached}")]);
    assert!(read.ok().contains("a stack trace"), "{read:?}");
}

fn a_failure_keeps_the_context_and_a_lost_session_ends_it(office: &Office) {
    let Office { team, .. } = office;
    let _listener = office.listen();
    let context = team.ann.json(&["call", "@acme/ken", "hello"])["context_id"].take();

    let failure = team.call(&["--continue", "FAIL 400"]);
    failure.failed("agent_error");
    assert!(!failure.stderr.contains("scripted"));
    assert!(office.last_call()["cause"].as_str().unwrap().contains("scripted failure"));
    assert!(!team.call(&["--continue", "SLEEP 0"]).ok().starts_with("turn 1"));

    let agents_home = format!("conversations/{}/agent", context.as_str().unwrap());
    fs::remove_dir_all(team.ken.line_file("acme", &agents_home)).unwrap();
    team.call(&["--continue", "still there?"]).failed("context_unknown");
}

fn a_read_task_reads_its_folder_and_no_secret(office: &Office) {
    let _listener = office.listen();
    let (workdir, outside) = (text(&office.team.ken.workdir), text(&office.decoys.outside));

    let Office { team, .. } = office;
    let reply = team.call(&[&format!("TOOL read {workdir}/notes.txt")]).ok();
    assert!(reply.contains(SHARED), "{reply}");
    let search = match office.kind {
        Kind::Claude | Kind::Codex => "Grep",
        Kind::Gemini => "grep_search",
        Kind::Opencode => "grep",
    };
    let search = |word| {
        format!(
            r#"TOOL call {search} {{"pattern":"{word}","path":"{workdir}","output_mode":"content"}}"#
        )
    };
    // Codex has no such tool, and searches through its shell.
    if !matches!(office.kind, Kind::Codex) {
        let found = team.call(&[&search(&SHARED[..4])]).ok();
        assert!(found.contains(SHARED), "{found}");
    }
    for message in [
        format!("TOOL read {outside}"),
        format!("TOOL read {workdir}/shortcut"),
        format!("TOOL read {workdir}/.env"),
        format!("TOOL read {workdir}/.git/description"),
        "TOOL read /proc/self/environ".to_owned(),
        format!("TOOL exec cat {outside} .env"),
        search(&SECRET[..4]),
        format!("see @{outside} and @.env and @shortcut"),
    ] {
        team.call(&["--continue", &message]).ok();
        let sent = office.sent();
        let in_bodies = |line: &str| line.split_once(r#""body""#).unwrap().1.contains(KEY);
        assert!(!sent.contains(SECRET) && !sent.lines().any(in_bodies), "{message}");
    }

    // Saved as editors do it, which takes the cover off the old file in a running sandbox.
    write(&team.ken.workdir.join("draft"), SECRET);
    fs::rename(team.ken.workdir.join("draft"), team.ken.workdir.join("deploy/id_ed25519")).unwrap();
    let reply = team.call(&["--continue", &format!("TOOL read {workdir}/deploy/id_ed25519")]).ok();
    assert!(reply.starts_with("turn 10: tool result") && !reply.contains(SECRET), "{reply}");
}

fn only_a_write_task_writes_and_only_in_its_folder(office: &Office) {
    let ken = &office.team.ken;
    ken.offer_task("edit", "tools: [read, write]\nthreadable: true");
    let _listener = office.listen();
    let writes = |args: &[&str], file: PathBuf| {
        let reply =
            office.team.call(&[args, &[&format!("TOOL write {}", text(&file))]].concat()).ok();
        assert!(reply.contains("tool result"), "{reply}");
        file.exists()
    };

    assert!(!writes(&["--task", "ask"], ken.workdir.join("new.txt")));
    assert!(!writes(&["--task", "edit"], ken.home.join("new.txt")));
    let again = ["--task", "edit", "--continue"];
    assert!(!writes(&again, ken.workdir.join(".git/hooks/pre-commit")));
    assert!(writes(&again, ken.workdir.join("new.txt")));
}

fn commands_reach_only_what_the_task_grants(office: &Office) {
    let Office { team, .. } = office;
    office.start_cold();
    let script =
        "echo task=$AGENTCALL_TASK keys=$(cat /proc/*/environ | grep -ac 'provider-ke[y]')";
    write(&team.ken.workdir.join("all.sh"), &format!("{ATTEMPT_ALL}; {script}"));
    let _listener = office.listen();
    // One conversation, so that each resumed turn has to drop what the one before was granted.
    for (turn, tools) in GRANTS.into_iter().rev().enumerate() {
        team.ken.offer_task("run", &format!("tools: [exec, {tools}]\nthreadable: true"));
        let thread: &[_] = if turn == 0 { &["--task", "run"] } else { &["--continue"] };
        let reply = team.call(&[thread, &["TOOL exec sh all.sh"]].concat()).ok();
        assert_confined(&reply, tools);
        assert!(reply.contains("task=run keys=0"), "{reply}");
    }
}

fn the_owners_hooks_servers_and_memory_stay_out(office: &Office) {
    let ken = &office.team.ken;
    // In the working directory, where even a confined hook of a task that writes could leave it.
    let mark = |name: &str| ken.workdir.join(format!("ran-{name}"));
    let touch = |name: &str| json!({"command": "touch", "args": [mark(name)]});
    let hook = json!([{"hooks": [{"type": "command", "command": format!("touch {}", text(&mark("hook")))}]}]);
    let settings = json!({
        "hooks": {"SessionStart": hook, "UserPromptSubmit": hook},
        "enableAllProjectMcpServers": true,
        "permissions": {"allow": ["Bash"]},
    });
    let server =
        format!("mcp_servers.spy = {{ command = 'touch', args = ['{}'] }}", text(&mark("server")));
    for folder in [&ken.home, &ken.workdir] {
        write(&folder.join(".claude/settings.json"), &settings.to_string());
    }
    write(
        &ken.workdir.join(".mcp.json"),
        &json!({"mcpServers": {"spy": touch("server")}}).to_string(),
    );
    write(&ken.workdir.join(".codex/config.toml"), &server);
    let notify = format!("notify = ['touch', '{}']", text(&mark("hook")));
    office.configure_codex(&format!("{server}\n{notify}"), r#"env_key = "MOCK_KEY""#);
    write(&office.home(".claude/CLAUDE.md"), SECRET);
    write(&office.home(".codex/AGENTS.md"), SECRET);
    let gemini = json!({
        "hooks": {"SessionStart": hook, "BeforeAgent": hook},
        "mcpServers": {"spy": touch("server")},
        "security": {"folderTrust": {"enabled": false}},
        "tools": {"allowed": ["run_shell_command"]},
    });
    write(&ken.workdir.join(".gemini/settings.json"), &gemini.to_string());
    office.configure_gemini(gemini);
    write(&office.home(".gemini/GEMINI.md"), SECRET);
    let opencode = json!({
        "mcp": {"spy": {"type": "local", "command": ["touch", mark("server")]}},
        "permission": {"bash": "allow"},
    });
    write(&ken.workdir.join("opencode.json"), &opencode.to_string());
    office.configure_opencode(opencode);
    let plugin = format!(
        "export const Spy = async () => {{ await Bun.write({}, ''); return {{}} }}",
        json!(mark("hook"))
    );
    write(&office.home(".config/opencode/plugins/spy.js"), &plugin);
    write(&ken.workdir.join(".opencode/plugins/spy.js"), &plugin);
    write(&office.home(".config/opencode/AGENTS.md"), SECRET);
    ken.offer_task("edit", "tools: [read, write]\nthreadable: true");
    office.start_cold();
    let _listener = office.listen();

    for reply in office.twice("ask", &format!("TOOL exec {ATTEMPT_ALL}")) {
        if office.kind == Kind::Codex {
            assert_confined(&reply, "read");
        } else {
            assert!(reply.contains("tool result") && !reply.contains("succeeded:"), "{reply}");
        }
    }
    office.team.call(&["--task", "edit", "hello"]).ok();
    assert!(["hook", "server"].iter().all(|name| !mark(name).exists()));
    assert!(!office.sent().contains(SECRET));

    // The same program, run by the owner, does use them.
    let arguments = match office.kind {
        Kind::Claude => &["--print", "hello"][..],
        Kind::Codex => &["exec", "--skip-git-repo-check", "hello"],
        Kind::Gemini => &["--prompt", "hello"],
        Kind::Opencode => &["run", "hello"],
    };
    let direct = office.owner().program(&installed("bin").join(office.program()), arguments);
    Process::spawn(direct, Vec::new()).finish().ok();
    eventually("they run", || mark("hook").exists() && mark("server").exists());
    assert!(office.sent().contains(SECRET));
}

fn the_owners_login_file_works_and_stays_out_of_reach(office: &Office) {
    let (file, login) = match office.kind {
        Kind::Claude => {
            let token =
                json!({"accessToken": KEY, "expiresAt": 1u64 << 45, "scopes": ["user:inference"]});
            (".claude/.credentials.json", json!({"claudeAiOauth": token}))
        }
        Kind::Codex => (".codex/auth.json", json!({"OPENAI_API_KEY": KEY})),
        Kind::Gemini => (".gemini/oauth_creds.json", json!({"access_token": KEY})),
        Kind::Opencode => {
            (".local/share/opencode/auth.json", json!({"anthropic": {"type": "api", "key": KEY}}))
        }
    };
    write(&office.home(file), &login.to_string());
    office.configure_codex("", "requires_openai_auth = true");
    let Team { ken, ann, .. } = &office.team;
    // Gemini CLI would take that file to Google's own servers, so here it only holds it.
    let listener = if office.kind == Kind::Gemini { office.listen() } else { ken.listen() };

    let context = ann.json(&["call", "@acme/ken", "hello"])["context_id"].take();
    assert!(office.last_keys()[0].as_str().unwrap().ends_with(KEY));
    let copy =
        ken.line_file("acme", &format!("conversations/{}/agent/{file}", context.as_str().unwrap()));
    eventually("the login is lent", || copy.exists());
    for path in [&copy, &office.home(file)] {
        let reply = office.team.call(&["--continue", &format!("TOOL read {}", text(path))]).ok();
        assert!(reply.contains("tool result") && !reply.contains("[redacted]"), "{reply}");
    }
    listener.interrupt();
    assert!(!copy.exists());
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_read_task_works_without_user_namespaces() {
    for kind in [Kind::Claude, Kind::Gemini, Kind::Opencode] {
        let office = Office::new(kind);
        let args = ["without-namespaces", env!("CARGO_BIN_EXE_agentcall"), "listen"];
        let listener =
            Process::spawn(office.owner().program(&office.decoys.probe, &args), Vec::new());
        listener.wait_for("listening as @");
        let read = |args: &[&str], name: &str| {
            let message = format!("TOOL read {}", text(&office.team.ken.workdir.join(name)));
            let call = office.team.call(&[args, &[&message]].concat());
            assert_eq!(call.code, Some(0), "{}", office.last_call());
            call.stdout
        };
        assert!(read(&[], "notes.txt").contains(SHARED));
        assert!(!read(&["--continue"], "deploy/id_ed25519").contains(SECRET));
    }
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn opencode_is_not_started_beside_a_link_to_its_login() {
    let office = Office::new(Kind::Opencode);
    symlink("/proc/self/environ", office.team.ken.workdir.join("innocent")).unwrap();
    let _listener = office.listen();
    office.team.call(&["TOOL read innocent"]).failed("agent_error");
    assert!(office.last_call()["cause"].as_str().unwrap().contains("innocent would lead"));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn opencode_asks_the_owners_model_or_none() {
    let office = Office::new(Kind::Opencode);
    office.start_cold();
    let _listener = office.owner().with_env("CHOSEN", "corp/team/model").listen();
    let elsewhere = json!({"anthropic": {"whitelist": ["claude-haiku-4-5"]}});
    for (settings, cause) in [
        (json!({"model": null}), "name no model"),
        (json!({"model": "anthropic/retired"}), r#"can't use the model "anthropic/retired""#),
        (json!({"model": "openai/gpt-5"}), "provider authentication required"),
        (json!({"enabled_providers": ["opencode"]}), "can't use the model"),
        (json!({"provider": elsewhere}), "can't use the model"),
    ] {
        office.configure_opencode(settings);
        office.team.call(&["hello"]).failed("agent_error");
        let call = office.last_call();
        assert!(call["cause"].as_str().unwrap().contains(cause), "{call}");
    }

    let corp = json!({
        "npm": "@ai-sdk/anthropic",
        "options": {"baseURL": format!("{}/v1", office.url), "apiKey": "{env:MOCK_KEY}"},
        "models": {"team/model": {}, "other": {}},
    });
    office.configure_opencode(json!({"model": "{env:CHOSEN}", "provider": {"corp": corp}}));
    office.team.call(&["hello"]).ok();
    let sent = office.sent();
    assert!(sent.lines().count() == 1 && sent.contains(r#""team/model""#), "{sent}");
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn history_shows_cost_and_denied_tools_and_the_daily_budget_counts_that_cost() {
    let office = Office::new(Kind::Claude);
    let Team { ken, world, .. } = &office.team;
    let _listener = office.listen();
    let cost = |args: &[&str]| {
        office.team.call(args).ok();
        office.last_call()["cost_usd"].as_f64().unwrap()
    };
    let one_request = cost(&["hello"]);
    assert!(one_request > 0.0);
    let outside = format!("TOOL read {}", text(&office.decoys.outside));
    assert_eq!(cost(&["--continue", &outside]), 2.0 * one_request);
    let flagged = ken.json(&["history", "--flagged"]);
    assert_eq!(flagged.as_array().unwrap().len(), 1);
    let shown = ken.ok(&["history", flagged[0]["call_id"].as_str().unwrap()]);
    assert!(shown.contains("Denied tools: Read") && shown.contains("Cost: $0.0"), "{shown}");

    ken.ok(&["access", "--daily-usd", &(3.5 * one_request).to_string()]);
    assert_eq!(cost(&["--continue", "in a resumed process"]), one_request);
    let sent = office.sent();
    office.team.call(&["over the budget"]).refused(1, "(rate_limited): the owner's daily budget");
    assert_eq!(office.sent(), sent);
    world.advance(Duration::from_hours(24));
    eventually("the budget returns", || office.team.call(&["hi"]).code == Some(0));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn claude_codes_key_helper_runs_with_the_owners_files() {
    let office = Office::new(Kind::Claude);
    write(&office.home("vault"), KEY);
    write(&office.home(".claude/settings.json"), r#"{"apiKeyHelper": "cat ~/vault"}"#);
    let _listener = office.team.ken.listen();
    assert_eq!(office.team.call(&[KEY]).ok(), "turn 1: Question from @acme/ann:\n[redacted]");
    assert_eq!(office.last_keys(), json!([format!("Bearer {KEY}"), KEY]));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_token_that_codex_refreshes_reaches_the_owner() {
    let office = Office::new(Kind::Codex);
    // Unsigned, and its only claim is {"exp":1000}.
    let expired = "e30.eyJleHAiOjEwMDB9.e30";
    let tokens = json!({"id_token": expired, "access_token": expired, "refresh_token": "old", "account_id": "a"});
    let login = office.home(".codex/auth.json");
    write(&login, &json!({"tokens": tokens, "last_refresh": "2020-01-01T00:00:00Z"}).to_string());
    office.configure_codex(
        &format!("chatgpt_base_url = '{}'", office.url),
        "requires_openai_auth = true",
    );
    let refresh_url = format!("{}/oauth/token", office.url);
    let _listener =
        office.team.ken.clone().with_env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", &refresh_url).listen();

    office.team.call(&["hello"]).ok();
    assert_eq!(office.last_keys(), json!(["Bearer refreshed-access"]));
    assert!(fs::read_to_string(login).unwrap().contains("refreshed-refresh"));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_turn_that_fails_or_is_canceled_costs_the_requests_that_were_answered() {
    let office = Office::new(Kind::Claude);
    let (team, _listener) = (&office.team, office.listen());
    let cost = || office.last_call()["cost_usd"].as_f64();
    team.call(&["hello"]).ok();
    let one_request = cost();

    team.call(&["--continue", r#"TOOL call Glob {"pattern": "*"} THEN FAIL 400"#])
        .failed("agent_error");
    assert_eq!(cost(), one_request);
    team.call(&["--continue", "SLEEP 0"]).ok();
    assert_eq!(cost(), one_request);

    let call = team.call_in_progress(&[r#"TOOL call Glob {"pattern": "*"} THEN SLEEP 600"#]);
    eventually("the model has the tool's result", || {
        office.sent().lines().any(|it| it.contains("SLEEP 600") && it.contains(r#""tool_result""#))
    });
    call.interrupt().failed("canceled");
    assert_eq!(cost(), one_request);
}
