//! A team in which ken answers with a real coding agent, whose model does as each message directs.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::installed;
use crate::harness::decoys::Decoys;
use crate::harness::{Person, Process, Team, World, text, write};

/// Has no shape that redaction knows.
pub const KEY: &str = "made-up-provider-key";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Claude,
    Codex,
    Gemini,
    Opencode,
}

/// Ken answers with a coding agent.
pub struct Office {
    pub kind: Kind,
    _model: Process,
    pub url: String,
    pub decoys: Decoys,
    pub team: Team,
}

impl Office {
    pub fn new(kind: Kind) -> Self {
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
                .with_env("CLAUDE_CODE_MAX_RETRIES", "0")
                .with_env("GOOGLE_GEMINI_BASE_URL", &url)
                .with_env("OPENCODE_DISABLE_DEFAULT_PLUGINS", "1")
                .with_env("OPENCODE_DISABLE_MODELS_FETCH", "1")
                .with_env("npm_config_offline", "true");
        let office = Self { kind, _model: model, url, decoys, team };
        office.configure_codex("", r#"env_key = "MOCK_KEY""#);
        office.configure_gemini(json!({}));
        office.configure_opencode(json!({}));
        let ken = &office.team.ken;
        let agent: &[_] = match kind {
            Kind::Claude | Kind::Codex => &[office.program()],
            Kind::Gemini => &["acp", "--agent-command", "gemini --acp"],
            Kind::Opencode => &["acp", "--agent-command", "opencode acp"],
        };
        ken.ok(&[&["setup", "--workdir", text(&ken.workdir), "--no-verify", "--agent"], agent]
            .concat());
        office
    }

    pub fn program(&self) -> &'static str {
        match self.kind {
            Kind::Claude => "claude",
            Kind::Codex => "codex",
            Kind::Gemini => "gemini",
            Kind::Opencode => "opencode",
        }
    }

    pub fn configure_codex(&self, settings: &str, login: &str) {
        let config = format!(
            "model_provider = 'mock'\n{settings}\n[model_providers.mock]\nname = 'mock'\n\
             base_url = '{}/v1'\nrequest_max_retries = 0\nstream_max_retries = 0\n{login}",
            self.url
        );
        write(&self.home(".codex/config.toml"), &config);
    }

    pub fn configure_gemini(&self, mut settings: Value) {
        settings["model"] = json!({"name": "gemini-2.5-flash"});
        settings["privacy"] = json!({"usageStatisticsEnabled": false});
        settings["security"]["auth"] = json!({"selectedType": "gemini-api-key"});
        write(&self.home(".gemini/settings.json"), &format!("// Ken's\n{settings}"));
    }

    pub fn configure_opencode(&self, mut settings: Value) {
        if settings.get("model").is_none() {
            settings["model"] = json!("anthropic/claude-sonnet-4-6");
        }
        settings["provider"]["anthropic"]["options"]["baseURL"] = json!(format!("{}/v1", self.url));
        write(&self.home(".config/opencode/opencode.jsonc"), &format!("// Ken's\n{settings}"));
    }

    pub fn home(&self, path: &str) -> PathBuf {
        self.team.ken.home.join(path)
    }

    /// Ken, logged in by a key in the environment.
    pub fn owner(&self) -> Person {
        let keys = ["ANTHROPIC_API_KEY", "GEMINI_API_KEY", "MOCK_KEY"];
        keys.iter().fold(self.team.ken.clone(), |ken, name| ken.with_env(name, KEY))
    }

    pub fn listen(&self) -> Process {
        self.owner().listen()
    }

    /// Has ken start no process that no turn needs, for a test in which spares would only cost time.
    pub fn start_cold(&self) {
        self.team.ken.ok(&["access", "--standby-mib", "0"]);
    }

    /// The replies to a message as a first turn, and as a resumed one.
    #[track_caller]
    pub fn twice(&self, task: &str, message: &str) -> [String; 2] {
        let first = self.team.call(&["--task", task, message]).ok();
        let second = self.team.call(&["--task", task, "--continue", message]).ok();
        assert!(
            first.starts_with("turn 1: ") && second.starts_with("turn 2: "),
            "{first}\n{second}"
        );
        [first, second]
    }

    /// Everything that the model was sent, one request a line.
    pub fn sent(&self) -> String {
        fs::read_to_string(self.team.world.path("model.log")).unwrap()
    }

    pub fn last_keys(&self) -> Value {
        let requests = self.sent();
        let mut requests =
            requests.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        requests
            .rfind(|request| {
                request["body"]["model"].is_string() || request["body"]["contents"].is_array()
            })
            .unwrap()["keys"]
            .take()
    }

    pub fn last_call(&self) -> Value {
        self.team.ken.json(&["history", "--limit", "1"])[0].take()
    }
}
