//! Which program answers a line's calls.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use crate::environment::{Environment, owners};
use crate::{claude, codex};

#[derive(Clone, Debug, PartialEq, Deserialize, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Agent {
    Files,
    Command { command: String },
    Claude { program: PathBuf },
    Codex { program: PathBuf },
}

#[derive(
    Clone, Copy, Debug, Eq, PartialEq, strum::Display, strum::EnumString, strum::VariantNames,
)]
#[strum(serialize_all = "lowercase")]
pub enum Kind {
    Claude,
    Codex,
    Command,
    Files,
}

impl Agent {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Files => Kind::Files,
            Self::Command { .. } => Kind::Command,
            Self::Claude { .. } => Kind::Claude,
            Self::Codex { .. } => Kind::Codex,
        }
    }

    /// Those of this process's variables that the agent uses, which a service would otherwise lack.
    pub fn variables(&self) -> Result<BTreeMap<String, String>> {
        let mut environment = Environment::personal();
        match self {
            Self::Files | Self::Command { .. } => {}
            Self::Claude { .. } => {
                environment.adopt(&["CLAUDE_CONFIG_DIR"], owners());
                claude::adopt_provider(&mut environment, owners);
            }
            Self::Codex { .. } => {
                environment.adopt(&["CODEX_API_KEY", "CODEX_HOME"], owners());
                codex::adopt_provider(&mut environment)?;
            }
        }
        let variables = environment.variables().iter();
        Ok(variables
            .map(|(name, value)| (name.clone(), value.to_string_lossy().into_owned()))
            .collect())
    }

    /// From `--agent` and `--agent-command`. With neither: Claude Code or else Codex, if one is
    /// on PATH, or else `files`.
    pub fn choose(kind: Option<Kind>, command: Option<String>) -> Result<Self> {
        let claude = || find(Kind::Claude).map(|program| Self::Claude { program });
        let codex = || find(Kind::Codex).map(|program| Self::Codex { program });
        match (kind, command) {
            (None | Some(Kind::Command), Some(command)) if !command.trim().is_empty() => {
                Ok(Self::Command { command })
            }
            (Some(Kind::Command), _) | (None, Some(_)) => {
                bail!("the command agent has nothing to run; name it with --agent-command")
            }
            (Some(kind), Some(_)) => {
                bail!("the {kind} agent takes no --agent-command; drop it, or use --agent command")
            }
            (Some(Kind::Claude), None) => claude(),
            (Some(Kind::Codex), None) => codex(),
            (Some(Kind::Files), None) => Ok(Self::Files),
            (None, None) => Ok(claude().or_else(|_| codex()).unwrap_or(Self::Files)),
        }
    }
}

/// Links stay unresolved, because an update moves what they point to.
fn find(kind: Kind) -> Result<PathBuf> {
    let program = which::which(kind.to_string()).ok().with_context(|| {
        format!("`{kind}` is not on PATH; install it, or choose another --agent")
    })?;
    Ok(std::path::absolute(program)?)
}
