//! A conversation's folder, and the confinement that every kind of process starts from.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use agentcall_host::files::create_dir;
use anyhow::{Context, Result};

use crate::environment::{Environment, search_path};
use crate::sandbox::{self, Access, Lease, Mechanism, Plan, Role, View, system};
use crate::survey::{Baseline, Survey};
use crate::{Setup, Turn, Unfit, history};

/// One turn's surroundings, as they stand when it starts.
pub struct Stage {
    pub setup: Setup,
    pub turn: Turn,
    pub mechanism: Mechanism,
    pub survey: Survey,
    /// The caller's attachments. Read-only.
    pub files: PathBuf,
    /// What the listener tells the agent. Read-only.
    pub notes: PathBuf,
    /// The file of Git history among the notes, if there is any.
    pub history: Option<PathBuf>,
    /// Writable, and the home of commands.
    pub session: PathBuf,
}

/// A process to start, and what it may reach.
pub struct Launch {
    pub role: Role,
    pub network: bool,
    pub view: View,
    pub environment: Environment,
    pub argv: Vec<OsString>,
    /// The plan of a sandbox inside this one, which has to last as long.
    pub inner: Option<Lease>,
}

impl Stage {
    pub fn prepare(setup: Setup, mut turn: Turn) -> Result<Self> {
        let mechanism = sandbox::mechanism().map_err(Unfit::NoSandbox)?;
        turn.dir = turn.dir.canonicalize().context("the conversation's folder is gone")?;
        let folder = |name| create_dir(&turn.dir.join(name)).map(|()| turn.dir.join(name));
        let (files, notes, session) = (folder("files")?, folder("notes")?, folder("session")?);
        for attachment in &turn.attachments {
            write(&files.join(&attachment.name), &attachment.content)?;
        }
        let history = history::recent(&setup.workdir)
            .map(|log| write(&notes.join("git-history.txt"), log.as_bytes()))
            .transpose()?;
        let survey = Survey::of(&setup.workdir);
        Ok(Self { setup, turn, mechanism, survey, files, notes, history, session })
    }

    /// What the task grants to a command.
    pub fn command(&self) -> Result<Launch> {
        self.launch(Role::Command, self.setup.tools.fetch, &self.session)
    }

    /// A coding agent has the network, for its model, and a home that its commands can't see.
    pub fn coding_agent(&self, role: Role, program: &Path) -> Result<Launch> {
        let mut launch = self.launch(role, true, &self.agent_home())?;
        launch.environment.set("PATH", search_path(program.parent(), &self.setup.workdir));
        // The agent's own Git must not find a repository that one of its commands has made.
        launch.environment.set("GIT_DIR", "/dev/null");
        launch.install(program);
        launch.argv.push(program.into());
        Ok(launch)
    }

    pub fn agent_home(&self) -> PathBuf {
        self.turn.dir.join("agent")
    }

    fn launch(&self, role: Role, network: bool, home: &Path) -> Result<Launch> {
        let Setup { workdir, tools, task, .. } = &self.setup;
        let mut view = system::view();
        view.set(workdir, if tools.write { Access::Write } else { Access::Read });
        view.set(&self.files, Access::Read);
        view.set(&self.notes, Access::Read);
        view.set(&self.session, Access::Write);
        view.set(home, Access::Write);

        let mut environment = Environment::new(network, workdir);
        environment.set("HOME", home);
        environment.set("AGENTCALL_CALLER", self.turn.caller.to_string());
        environment.set("AGENTCALL_TASK", task.as_str());
        create_dir(home)?;
        if self.mechanism != Mechanism::Namespaces {
            // There is no private `/tmp`.
            environment.set("TMPDIR", home);
        }
        Ok(Launch { role, network, view, environment, argv: Vec::new(), inner: None })
    }

    /// Secrets are hidden last, so that nothing a kind has added can uncover one.
    pub fn plan(&self, launch: &Launch) -> Plan {
        let mut view = launch.view.clone();
        for file in launch.environment.files() {
            view.expose(file, Access::Read);
        }
        for path in self.setup.private().folders().chain(&self.survey.hidden) {
            view.restrict(path, Access::Hidden);
        }
        for path in self.survey.triggers.iter().filter_map(|path| path.canonicalize().ok()) {
            view.restrict(&path, Access::Read);
        }
        Plan {
            mechanism: self.mechanism,
            view,
            role: launch.role,
            network: launch.network,
            variables: launch.environment.variables().keys().cloned().collect(),
            baseline: self
                .setup
                .tools
                .write
                .then(|| Baseline::new(&self.setup.workdir, &self.survey)),
        }
    }
}

impl Launch {
    /// Lets the process run a program that is installed outside the system's folders.
    pub fn install(&mut self, program: &Path) {
        for path in system::installation(program, &self.environment.variables()["PATH"]) {
            self.view.expose(path, Access::Read);
        }
    }

    pub fn args(&mut self, arguments: impl IntoIterator<Item = impl Into<OsString>>) {
        self.argv.extend(arguments.into_iter().map(Into::into));
    }
}

/// Not synced: these files are written afresh for each turn, or are worthless after a crash.
pub fn write(path: &Path, content: &[u8]) -> Result<PathBuf> {
    fs::write(path, content).with_context(|| format!("could not write {}", path.display()))?;
    Ok(path.to_owned())
}
