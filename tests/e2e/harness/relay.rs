//! A test's relay: one process on SQLite, or two nodes behind a balancer.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::balancer::Balancer;
use super::servers::{SUITE_SERVERS, dump_holds};
use super::{Person, Process, Servers, folder_holds};

/// A test that gives one of these is about one process and its folder.
const OWN_FOLDER: [&str; 3] = ["--config", "--data", "--database"];

const READY: &str = "relay ready at ";

pub struct Relay {
    pub url: String,
    pub data: PathBuf,
    /// Runs commands on the relay's machine.
    pub operator: Person,
    /// All of its nodes, with one log.
    pub process: Process,
    /// The URL of its PostgreSQL database, if it has one.
    pub database: Option<String>,
    /// The URL of each node behind the balancer, if there is one.
    pub nodes: Vec<String>,
    flags: Vec<String>,
}

impl Relay {
    pub fn start(operator: Person, flags: &[&str]) -> Self {
        let has_own_folder = flags.iter().any(|flag| OWN_FOLDER.contains(flag));
        Self::on(SUITE_SERVERS.as_ref().filter(|_| !has_own_folder), operator, flags)
    }

    /// With no `servers`, it is one process whatever the suite's other relays are.
    pub fn on(servers: Option<&Servers>, operator: Person, flags: &[&str]) -> Self {
        let data = operator.home.join("agentcall/relay");
        let mut flags = Vec::from_iter(flags.iter().map(ToString::to_string));
        let database = servers.map(|servers| {
            let database = servers.postgres.database_for(&data);
            flags.extend(["--nats".into(), servers.nats.url(), "--database".into()]);
            flags.push(database.clone());
            database
        });
        let (url, process, nodes) = (String::new(), Process::group(), Vec::new());
        let mut relay = Self { url, data, operator, process, database, nodes, flags };
        relay.serve("127.0.0.1:0");
        relay
    }

    /// Kills it with SIGKILL, if it is still running, and starts it again at the same address.
    pub fn restart(&mut self) {
        self.process.kill();
        self.serve(address_in(&self.url.clone()));
    }

    /// The same, for one node.
    pub fn restart_node(&mut self, nth: usize) {
        let started = self.process.stderr().matches(READY).count();
        self.process.replace(nth, self.node(nth, address_in(&self.nodes[nth])));
        self.process.wait_for_nth(READY, started + 1);
    }

    /// The URL of one process, for a test of what each has of its own.
    pub fn one_node(&self) -> &str {
        self.nodes.first().unwrap_or(&self.url)
    }

    pub fn address(&self) -> &str {
        address_in(&self.url)
    }

    /// Makes the org, and returns its first admin's invite.
    pub fn create_org(&self, org: &str) -> String {
        self.operator.ok(&["org", "create", org])
    }

    /// Whether its folder or its database has these bytes.
    pub fn holds(&self, needle: impl AsRef<[u8]>) -> bool {
        folder_holds(&self.data, &needle)
            || self.database.as_ref().is_some_and(|url| dump_holds(url, needle.as_ref()))
    }

    fn serve(&mut self, address: &str) {
        if self.database.is_none() {
            self.process = Process::spawn(self.command(address), Vec::new());
            self.url = ready_at(&self.process, 1);
            return;
        }
        let balancer = Balancer::at(address);
        let scheme = if self.has_flag("--tls-cert") { "https" } else { "http" };
        self.url = format!("{scheme}://{}", balancer.address);
        (self.process, self.nodes) = (Process::group(), Vec::new());
        for nth in 0..2 {
            let command = self.node(nth, "127.0.0.1:0");
            self.process.add(command);
            self.nodes.push(ready_at(&self.process, nth + 1));
        }
        self.url = self.nodes[0].replace(address_in(&self.nodes[0]), &balancer.address);
        balancer.nodes.lock().unwrap().extend(self.nodes.iter().map(|it| address_in(it).into()));
        self.process.accompany(balancer);
    }

    fn command(&self, address: &str) -> Command {
        let mut command = self.operator.command(&["relay", "--listen", address]);
        command.args(&self.flags);
        command
    }

    /// The second is given the keys that the first has made.
    fn node(&self, nth: usize, address: &str) -> Command {
        let mut command = self.command(address);
        if !self.has_flag("--public-url") {
            command.args(["--public-url", self.url.split('#').next().unwrap()]);
        }
        if nth > 0 {
            command.arg("--data").arg(self.operator.home.join("second"));
            for (file, variable) in [("admin.key", "ADMIN"), ("vault.key", "VAULT")] {
                let key = fs::read_to_string(self.data.join(file));
                command.envs(key.map(|key| (format!("AGENTCALL_{variable}_KEY"), key)));
            }
        }
        command
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.flags.iter().any(|given| given == flag)
    }
}

/// The URL of the `nth` node to start.
fn ready_at(process: &Process, nth: usize) -> String {
    let line = process.wait_for_nth(READY, nth);
    line.split_whitespace().find(|word| word.starts_with("http")).unwrap().to_owned()
}

fn address_in(url: &str) -> &str {
    url.split_once("://").unwrap().1.split('#').next().unwrap()
}
