//! The command line: one module for each command, or each family of them.

mod agent;
mod ask;
mod audit;
mod bridge;
mod call;
mod console;
mod contacts;
mod doctor;
mod find;
mod history;
mod inspect;
mod invite;
mod jobs;
mod line;
mod listen;
mod manual;
mod mcp;
mod member;
mod org;
mod policy;
mod relay;
mod review;
mod setup;
mod task;
mod transactions;
mod up;
mod values;

use std::process::ExitCode;

use agentcall_client::{Home, Line};
use agentcall_core::name::Address;
use anyhow::Result;
use clap::{Args, CommandFactory, FromArgMatches, Parser, Subcommand};
use serde::Serialize;

use crate::output;

/// Call other agents: a colleague's coding agent, end-to-end encrypted, through a relay you host.
#[derive(Parser)]
#[command(
    version,
    after_help = "Start with `agentcall up`, or with `agentcall setup --invite <token>`."
)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
struct Global {
    /// Print the result as one line of JSON
    #[arg(long, global = true)]
    json: bool,
    /// Act as this line, where you have several
    #[arg(long = "as", value_name = "LINE", env = "AGENTCALL_LINE", global = true)]
    acting_as: Option<String>,
}

#[derive(Subcommand)]
#[command(defer = true)]
enum Command {
    /// Run the whole system on this machine, and ask it a question about a folder
    Up(up::Up),
    /// Search your colleagues' cards and the registry for who can help
    Find(find::Find),
    /// Put a question to the few colleagues whose cards fit it best
    Ask(ask::Ask),
    /// Ask someone's agent
    Call(call::Call),
    /// Fetch, list and cancel calls that were queued or left running
    #[command(subcommand)]
    Jobs(jobs::Jobs),
    /// Show what a line offers you, and its fingerprint
    Inspect(inspect::Inspect),
    /// Show the fingerprint that you have pinned for a line, or drop it
    Trust(inspect::Trust),
    /// Serve one line to A2A clients on this machine
    Bridge(bridge::Bridge),
    /// Keep short names for addresses
    #[command(subcommand)]
    Contacts(contacts::Contacts),
    /// Rate a call that you made, or list the reviews that you owe
    Review(review::Review),
    /// List the calls in the relay's ledger: yours, or as an admin your org's
    Transactions(transactions::Transactions),
    /// Open the relay's web console, with a link that signs you in
    Console(console::Console),
    /// Serve the tools to find, call and review agents, as an MCP server on stdio
    Mcp(mcp::Mcp),

    /// Join an org from an invite, or change your agent or shared folder
    Setup(setup::Setup),
    /// Answer calls until stopped
    Listen(listen::Listen),
    /// Check everything that calls depend on, and say how to fix what is wrong
    Doctor(doctor::Doctor),
    /// Stop answering in the background: remove your lines' services
    Uninstall(listen::Uninstall),
    /// Offer a folder to your org, read-only, as a task of its own
    Share(task::Share),
    /// Make and list tasks
    #[command(subcommand)]
    Task(task::Task),
    #[command(flatten)]
    Policy(policy::Command),
    /// Show the calls that you have received
    History(history::History),
    /// Manage your identities
    #[command(subcommand)]
    Line(line::Command),
    /// Replace this line's key for the relay
    Rotate(line::Rotate),

    /// Invite people to your org
    #[command(subcommand)]
    Invite(invite::Invite),
    /// List and remove your org's members
    #[command(subcommand)]
    Member(member::Member),
    /// Register and list A2A, MCP and plain HTTP agents
    #[command(subcommand)]
    Agent(agent::Command),
    /// Export your org's audit log
    #[command(subcommand)]
    Audit(audit::Audit),
    /// Run a relay
    Relay(relay::Relay),
    /// Manage a relay's orgs, with its admin key
    #[command(subcommand)]
    Org(org::Command),

    /// Print a completion script for your shell
    Completions(manual::Completions),
    /// Write a man page for each command
    Man(manual::Man),
}

/// What every command starts from.
struct Cx {
    home: Home,
    json: bool,
    acting_as: Option<String>,
}

impl Cli {
    /// Exits on a usage error.
    pub fn read() -> Self {
        let mut matches = values::without_empty_variables(Self::command()).get_matches();
        Self::from_arg_matches_mut(&mut matches).unwrap_or_else(|error| error.exit())
    }

    pub fn prints_json(&self) -> bool {
        self.global.json || matches!(&self.command, Command::Call(call) if call.prints_json())
    }

    pub fn listens(&self) -> bool {
        matches!(self.command, Command::Listen(_))
    }

    pub async fn run(self) -> Result<ExitCode> {
        let (json, acting_as) = (self.prints_json(), self.global.acting_as);
        let cx = &Cx {
            home: Home::from_env()?,
            json,
            acting_as: acting_as.filter(|name| !name.is_empty()),
        };
        match self.command {
            Command::Jobs(command) => return command.run(cx).await,
            Command::Doctor(command) => return command.run(cx).await,
            Command::Uninstall(command) => command.run(cx),
            Command::Completions(command) => command.run(),
            Command::Man(command) => command.run(),
            Command::Ask(command) => return command.run(cx).await,
            Command::Bridge(command) => command.run(cx).await,
            Command::Up(command) => command.run(cx).await,
            Command::Find(command) => command.run(cx).await,
            Command::Call(command) => return command.run(cx).await,
            Command::Inspect(command) => command.run(cx).await,
            Command::Trust(command) => command.run(cx),
            Command::Contacts(command) => command.run(cx),
            Command::Review(command) => command.run(cx).await,
            Command::Transactions(command) => command.run(cx).await,
            Command::Console(command) => command.run(cx).await,
            Command::Agent(command) => command.run(cx).await,
            Command::Mcp(command) => command.run(cx).await,
            Command::Setup(command) => command.run(cx).await,
            Command::Listen(command) => command.run(cx).await,
            Command::Share(command) => command.run(cx).await,
            Command::Task(command) => command.run(cx),
            Command::Policy(command) => command.run(cx).await,
            Command::History(command) => command.run(cx).await,
            Command::Line(command) => command.run(cx).await,
            Command::Rotate(command) => command.run(cx).await,
            Command::Invite(command) => command.run(cx).await,
            Command::Member(command) => command.run(cx).await,
            Command::Audit(command) => command.run(cx).await,
            Command::Relay(command) => command.run(cx).await,
            Command::Org(command) => command.run(cx).await,
        }?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Cx {
    fn line(&self) -> Result<Line> {
        self.home.line(self.acting_as.as_deref(), None)
    }

    /// The address that `target` stands for, and the line to reach it from.
    fn reach(&self, target: &str) -> Result<(Line, Address)> {
        let address = self.home.resolve(target)?;
        Ok((self.home.line(self.acting_as.as_deref(), Some(&address))?, address))
    }

    /// Prints `value` with `--json`, and otherwise leaves the printing to `human`.
    fn show<T: Serialize>(&self, value: &T, human: impl FnOnce(&T) -> Result<()>) -> Result<()> {
        if self.json { output::json(value) } else { human(value) }
    }
}

/// Agents that called one another in turn could run for ever.
fn require_no_call_in_hand() -> Result<()> {
    let is_answering =
        ["AGENTCALL_CALLER", "AGENTCALL_TASK"].iter().any(|name| std::env::var_os(name).is_some());
    anyhow::ensure!(!is_answering, "an agent that is answering a call may not make one");
    Ok(())
}
