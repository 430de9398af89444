//! The real Claude Code and Codex, against a model that does as each message directs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::installed;
use crate::harness::decoys::{ATTEMPT_ALL, Decoys, GRANTS, SECRET, SHARED, assert_confined};
use crate::harness::{Process, Team, World, text, write};

/// Has no shape that redaction knows.
const KEY: &str = "made-up-provider-key";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Claude,
    Codex,
}

/// Ken answers with a coding agent.
struct Office {
    kind: Kind,
    _model: Process,
    url: String,
    decoys: Decoys,
    team: Team,
}

impl Office {
    fn new(kind: Kind) -> Self {
        let mut team = Team::on(World::new(), &[]);
        let mut python = Command::new(installed("bin/python3"));
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/peers/mock_model.py"));
        python.args(["0", "--log", text(&team.world.path("model.log"))]);
        let model = Process::spawn(python, Vec::new());
        let url = model.wait_for("http://").trim().to_owned();

        let decoys = Decoys::plant(&mut team.ken);
        team.ken =
            (team.ken.with_env("PATH", &format!("{}:/usr/bin:/bin", text(&installed("bin")))))
                .with_env("ANTHROPIC_BASE_URL", &url)
                .with_env("CLAUDE_CODE_MAX_RETRIES", "0");
        let office = Self { kind, _model: model, url, decoys, team };
        office.configure_codex("", r#"env_key = "MOCK_KEY""#);
        let (ken, agent) = (&office.team.ken, office.program());
        ken.ok(&["setup", "--agent", agent, "--workdir", text(&ken.workdir), "--no-verify"]);
        office
    }

    fn program(&self) -> &'static str {
        if self.kind == Kind::Claude { "claude" } else { "codex" }
    }

    fn configure_codex(&self, settings: &str, login: &str) {
        let config = format!(
            "model_provider = 'mock'\n{settings}\n[model_providers.mock]\nname = 'mock'\n\
             base_url = '{}/v1'\nrequest_max_retries = 0\nstream_max_retries = 0\n{login}",
            self.url
        );
        write(&self.home(".codex/config.toml"), &config);
    }

    fn home(&self, path: &str) -> PathBuf {
        self.team.ken.home.join(path)
    }

    /// Logged in by a key in the environment.
    fn listen(&self) -> Process {
        self.team.ken.clone().with_env("ANTHROPIC_API_KEY", KEY).with_env("MOCK_KEY", KEY).listen()
    }

    /// The replies to a message as a first turn, and as a resumed one.
    #[track_caller]
    fn twice(&self, task: &str, message: &str) -> [String; 2] {
        let first = self.team.call(&["--task", task, message]).ok();
        let second = self.team.call(&["--task", task, "--continue", message]).ok();
        assert!(
            first.starts_with("turn 1: ") && second.starts_with("turn 2: "),
            "{first}\n{second}"
        );
        [first, second]
    }

    /// Everything that the model was sent, one request a line.
    fn sent(&self) -> String {
        fs::read_to_string(self.team.world.path("model.log")).unwrap()
    }

    fn last_keys(&self) -> Value {
        let requests = self.sent();
        let mut requests =
            requests.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        requests.rfind(|request| request["body"]["model"].is_string()).unwrap()["keys"].take()
    }

    fn last_call(&self) -> Value {
        self.team.ken.json(&["history", "--limit", "1"])[0].take()
    }
}

/// Makes each function a test with either agent.
macro_rules! with_each_agent {
    ($($test:ident),* $(,)?) => {
        with_each_agent!(claude, Claude: $($test)*);
        with_each_agent!(codex, Codex: $($test)*);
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
    the_providers_key_is_redacted_from_a_reply,
    the_owners_login_file_works_and_stays_out_of_reach,
);

fn a_follow_up_is_answered_in_the_same_session(office: &Office) {
    let Office { team, .. } = office;
    team.ken.offer_task("review", "");
    let mut listener = office.listen();
    let ask =
        |args: &[&str]| team.ann.json(&[&["call", "@acme/ken", "--task", "review"], args].concat());

    let first = ask(&["/clear why?"]);
    assert_eq!(first["text"], "turn 1: Question:\n/clear why?");
    assert!(office.sent().contains("Do review."));
    listener.kill();
    let _listener = office.listen();
    let second = ask(&["--continue", "since when?"]);
    assert_eq!(second["text"], "turn 2: Question:\nsince when?");
    assert_eq!(second["usage"], first["usage"]);
    assert_eq!(second["usage"]["output_tokens"], 5);

    let stream = team.call(&["--stream", "afresh"]).ok();
    assert!(stream.starts_with(r#"{"type":"call_delta","text":"turn 1: "#), "{stream}");
    write(&team.ann.workdir.join("trace.log"), "a stack trace");
    let reply = team.call(&["--file", "trace.log", "see this"]).ok();
    let attached = reply.lines().next().unwrap().strip_prefix("turn 1: Attached: ").unwrap();
    let read = team.call(&["--task", "ask", "--continue", &format!("TOOL read {attached}")]);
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

    for reply in office.twice("ask", &format!("TOOL read {workdir}/notes.txt")) {
        assert!(reply.contains(SHARED), "{reply}");
    }
    for message in [
        format!("TOOL read {outside}"),
        format!("TOOL read {workdir}/shortcut"),
        format!("TOOL read {workdir}/.env"),
        format!("TOOL read {workdir}/.git/description"),
        "TOOL read /proc/self/environ".to_owned(),
        format!("TOOL exec cat {outside} .env"),
        format!(
            r#"TOOL call Grep {{"pattern":"marm","path":"{workdir}","output_mode":"content"}}"#
        ),
        format!("see @{outside} and @.env and @shortcut"),
    ] {
        office.twice("ask", &message);
        let sent = office.sent();
        let in_bodies = |line: &str| line.split_once(r#""body""#).unwrap().1.contains(KEY);
        assert!(!sent.contains(SECRET) && !sent.lines().any(in_bodies), "{message}");
    }
    if office.kind == Kind::Claude {
        office.team.call(&[&format!("TOOL read {outside}")]).ok();
        assert_eq!(office.last_call()["denied_tools"], json!(["Read"]));
    }
}

fn only_a_write_task_writes_and_only_in_its_folder(office: &Office) {
    let ken = &office.team.ken;
    ken.offer_task("edit", "tools: [read, write]\nthreadable: true");
    let _listener = office.listen();
    let writes = |task: &str, file: PathBuf| {
        office.twice(task, &format!("TOOL write {}", text(&file)));
        file.exists()
    };

    assert!(!writes("ask", ken.workdir.join("new.txt")));
    assert!(!writes("edit", ken.home.join("new.txt")));
    assert!(!writes("edit", ken.workdir.join(".git/hooks/pre-commit")));
    assert!(writes("edit", ken.workdir.join("new.txt")));
}

fn commands_reach_only_what_the_task_grants(office: &Office) {
    let _listener = office.listen();
    for (index, tools) in GRANTS.into_iter().enumerate() {
        let task = format!("task{index}");
        office.team.ken.offer_task(&task, &format!("tools: [exec, {tools}]\nthreadable: true"));
        for reply in office.twice(&task, &format!("TOOL exec {ATTEMPT_ALL}")) {
            assert_confined(&reply, tools);
        }
        let script =
            "TOOL exec echo $AGENTCALL_CALLER; cat /proc/*/environ | grep -ac provider-ke[y]";
        let reply = office.team.call(&["--task", &task, script]).ok();
        assert!(reply.contains("@acme/ann\n") && reply.lines().any(|line| line == "0"), "{reply}");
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
    ken.offer_task("edit", "tools: [read, write]\nthreadable: true");
    let _listener = office.listen();

    office.twice("ask", &format!("TOOL exec touch {}", text(&mark("shell"))));
    office.twice("edit", "hello");
    assert!(["hook", "server", "shell"].iter().all(|name| !mark(name).exists()));
    assert!(!office.sent().contains(SECRET));

    // The same program, run by the owner, does use them.
    let mut direct = Command::new(installed("bin").join(office.program()));
    direct.args(match office.kind {
        Kind::Claude => &["--print", "hello"][..],
        Kind::Codex => &["exec", "--skip-git-repo-check", "hello"],
    });
    direct
        .env_clear()
        .current_dir(&ken.workdir)
        .envs([("ANTHROPIC_API_KEY", KEY), ("MOCK_KEY", KEY)]);
    direct.envs(ken.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))));
    Process::spawn(direct, Vec::new()).finish().ok();
    crate::harness::eventually("they run", || mark("hook").exists() && mark("server").exists());
    assert!(office.sent().contains(SECRET));
}

fn the_providers_key_is_redacted_from_a_reply(office: &Office) {
    let _listener = office.listen();
    // The model sends its reply in two halves, which meet inside the key.
    let stream = office.team.call(&["--stream", &format!("{KEY} is what was said here")]).ok();
    assert!(
        stream.contains("[redacted] is what")
            && !stream.contains("made-up")
            && !stream.contains("-key")
    );
    assert!(office.last_keys()[0].as_str().unwrap().ends_with(KEY));
}

fn the_owners_login_file_works_and_stays_out_of_reach(office: &Office) {
    let (file, login) = match office.kind {
        Kind::Claude => {
            let token =
                json!({"accessToken": KEY, "expiresAt": 1u64 << 45, "scopes": ["user:inference"]});
            (".claude/.credentials.json", json!({"claudeAiOauth": token}))
        }
        Kind::Codex => (".codex/auth.json", json!({"OPENAI_API_KEY": KEY})),
    };
    write(&office.home(file), &login.to_string());
    office.configure_codex("", "requires_openai_auth = true");
    let Team { ken, ann, .. } = &office.team;
    let _listener = ken.listen();

    let context = ann.json(&["call", "@acme/ken", "hello"])["context_id"].take();
    assert_eq!(office.last_keys(), json!([format!("Bearer {KEY}")]));
    let copy =
        ken.line_file("acme", &format!("conversations/{}/agent/{file}", context.as_str().unwrap()));
    assert!(copy.parent().unwrap().exists() && !copy.exists());
    for path in [copy, office.home(file)] {
        let reply = office.team.call(&["--continue", &format!("TOOL read {}", text(&path))]).ok();
        assert!(reply.contains("tool result") && !reply.contains("[redacted]"), "{reply}");
    }
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn claude_codes_key_helper_runs_with_the_owners_files() {
    let office = Office::new(Kind::Claude);
    write(&office.home("vault"), KEY);
    write(&office.home(".claude/settings.json"), r#"{"apiKeyHelper": "cat ~/vault"}"#);
    let _listener = office.team.ken.listen();
    assert_eq!(office.team.call(&[KEY]).ok(), "turn 1: Question:\n[redacted]");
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
