//! opencode, with a private home and permissions that allow only what the task grants.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{ToolNames, managed_dir, read_settings};
use crate::setup::{opencode_config_dir, opencode_data_dir};
use crate::stage::environment::{Environment, owners};
use crate::stage::login::Loan;
use crate::stage::shell::Shell;
use crate::stage::{Launch, Stage};

const LOGIN: &str = "auth.json";
const PROVIDER: &[&str] = &[
    "ANTHROPIC_API_KEY",
    "GOOGLE_GENERATIVE_AI_API_KEY",
    "OPENAI_API_KEY",
    "OPENCODE_API_KEY",
    "OPENCODE_DISABLE_",
    "OPENROUTER_API_KEY",
    "npm_config_offline",
];
/// All that is taken from the owner's configuration.
const PROVIDER_KEYS: &[&str] = &["disabled_providers", "enabled_providers", "model", "provider"];
const SWITCHES: &[&str] = &[
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_LSP_DOWNLOAD",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
];
const TOOLS: ToolNames = ToolNames {
    read: &["read", "grep", "glob"],
    write: &["edit"],
    exec: &["bash"],
    fetch: &["webfetch", "websearch"],
};

/// Without one, it lets anyone on the machine drive it over HTTP.
static PASSWORD: LazyLock<String> =
    LazyLock::new(|| format!("{:032x}", u128::from_ne_bytes(agentcall_host::random())));

pub fn restrict(stage: &Stage, launch: &mut Launch) -> Result<()> {
    let owners_data = opencode_data_dir().context("there is no home directory; set HOME")?;
    let (home, tools) = (stage.agent_home(), stage.setup.tools);
    // Its file tools check a path's name, and then follow its links.
    let private = [Path::new("/proc"), Path::new("/dev"), &home];
    let exposes = |link: &&PathBuf| !tools.exec && leads_to(link, &private);
    if let Some(link) = stage.survey.links.iter().find(exposes) {
        let link = link.display();
        anyhow::bail!("the link {link} would lead opencode's file tools to its login; remove it");
    }

    let environment = &mut launch.environment;
    let mut config = adopt_provider(environment)?;
    hold_to_its_model(&mut config)?;
    for switch in SWITCHES {
        environment.set(switch, "1");
    }
    environment.set_secret("OPENCODE_SERVER_PASSWORD", &PASSWORD);
    let copy = home.join(".local/share/opencode").join(LOGIN);
    launch.login = Loan::new(owners_data.join(LOGIN), copy, environment)?;

    // The last rule that matches wins, and `*` sorts first.
    config["permission"] = json!({"*": "deny"});
    for tool in TOOLS.granted(tools) {
        config["permission"][tool] = json!("allow");
    }
    // A shell's own sandbox decides what it reaches.
    config["permission"]["external_directory"] = if tools.exec {
        json!("allow")
    } else {
        let within = |dir: &Path| dir.join("*").to_string_lossy().into_owned();
        json!({"*": "deny", within(&stage.files): "allow", within(&stage.notes): "allow"})
    };
    // These would run the project's programs, or copy it elsewhere.
    for feature in ["formatter", "lsp", "snapshot"] {
        config[feature] = json!(false);
    }
    config["share"] = json!("disabled");
    // Nobody sees a session's title, and each costs a request.
    config["agent"] = json!({"title": {"disable": true}});
    if tools.exec {
        config["shell"] = json!(Shell::provide(stage, launch, r#""$@""#)?);
    }
    launch.environment.set("OPENCODE_CONFIG_CONTENT", config.to_string());
    launch.args(["--pure"]);
    Ok(())
}

/// Reads the owner's choice of provider, and takes the variables that go with it.
pub fn adopt_provider(environment: &mut Environment) -> Result<Value> {
    let dir = opencode_config_dir().context("there is no home directory; set HOME")?;
    let names = ["opencode.json", "opencode.jsonc"];
    let owners_files = ["config.json"].iter().chain(&names).map(|name| dir.join(name));
    let managed = names.map(|name| managed_dir("opencode", "opencode").join(name));
    let settings = read_settings(owners_files.chain(managed))?;
    let setting = |key: &&'static str| Some((*key, settings.get(key)?.clone()));
    let mut config: Value = PROVIDER_KEYS.iter().filter_map(setting).collect();
    environment.adopt(PROVIDER, owners());
    let text = config.to_string();
    ensure!(
        !text.contains("{file:"),
        "opencode's provider settings read a file, which is out of its reach; use {{env:NAME}}"
    );
    for (name, _) in text.split("{env:").skip(1).filter_map(|rest| rest.split_once('}')) {
        if let Ok(value) = env::var(name) {
            environment.set_secret(name, &value);
            if let Some(Value::String(model)) = config.get_mut("model") {
                *model = model.replace(&format!("{{env:{name}}}"), &value);
            }
        }
    }
    environment.conceal_tokens(&text);
    Ok(config)
}

/// If its model is unnamed, retired or without a login, opencode would silently send the owner's
/// code to a free one that its makers host. So it is left no other.
fn hold_to_its_model(config: &mut Value) -> Result<()> {
    let named = config["model"].as_str().unwrap_or_default().to_owned();
    let (provider, model) = named.split_once('/').context(
        "opencode's settings name no model, so it would choose who gets your code; add \
         \"model\": \"PROVIDER/MODEL\" to ~/.config/opencode/opencode.json, from `opencode models`",
    )?;
    // A list that the owner or their company has set is only ever narrowed.
    let narrow = |list: &mut Value, to: &str| {
        let allows = list.as_array().is_none_or(|names| names.contains(&json!(to)));
        *list = Value::from_iter(allows.then_some(to));
    };
    narrow(&mut config["enabled_providers"], provider);
    let owners = config.get("provider").and_then(|all| all.get(provider)?.as_object());
    let mut settings = owners.cloned().unwrap_or_default();
    narrow(settings.entry("whitelist").or_insert(Value::Null), model);
    config["provider"] = json!({provider: settings});
    Ok(())
}

/// Whether a link leads into one of these folders, or above one.
fn leads_to(link: &Path, folders: &[&Path]) -> bool {
    // What is under `/proc` differs inside the sandbox, so resolving it here proves nothing.
    let names_proc =
        link.read_link().is_ok_and(|to| to.starts_with("/proc") || to.starts_with("/dev/fd"));
    let Ok(real) = link.canonicalize() else {
        let names = |to: PathBuf| to.iter().any(|part| part == "proc" || part == "conversations");
        return names_proc || link.read_link().is_ok_and(names);
    };
    let overlaps = |folder: &&Path| folder.starts_with(&real) || real.starts_with(folder);
    names_proc || real != Path::new("/dev/null") && folders.iter().any(overlaps)
}
