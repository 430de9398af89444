//! A real PostgreSQL and a real NATS on loopback, which `scripts/test-peers` installs.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use nix::sys::signal::Signal;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{Process, text};

/// With `AGENTCALL_TEST_NODES` set, every test's relay is two nodes on these.
pub static SUITE_SERVERS: LazyLock<Option<Servers>> =
    LazyLock::new(|| std::env::var_os("AGENTCALL_TEST_NODES").map(|_| Servers::start()));

pub struct Servers {
    pub postgres: Postgres,
    pub nats: Nats,
}

pub struct Postgres {
    process: Option<Process>,
    port: String,
    dir: TempDir,
}

pub struct Nats {
    process: Process,
    port: String,
}

impl Servers {
    pub fn start() -> Self {
        Self { postgres: Postgres::new(), nats: Nats::at("-1") }
    }
}

impl Postgres {
    fn new() -> Self {
        let dir = tempfile::tempdir_in(std::env::home_dir().unwrap()).unwrap();
        let made = ["--no-sync", "--auth=trust", "--username=relay", "--encoding=UTF8"];
        run(unprivileged("initdb", &[&made[..], &[text(dir.path())]].concat()));
        let free = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut postgres = Self { process: None, port: free.to_string(), dir };
        postgres.start();
        postgres
    }

    pub fn start(&mut self) {
        // No test cuts the power, so nothing need reach the disk.
        let flags = ["-D", text(self.dir.path()), "-p", &self.port, "-k", "", "-F", "-N", "300"];
        let process = Process::spawn(unprivileged("postgres", &flags), Vec::new());
        process.wait_for("ready to accept connections");
        self.process = Some(process);
    }

    /// `SIGINT` is a clean shutdown. After `SIGQUIT`, it recovers as from a crash.
    pub fn stop(&mut self, signal: Signal) {
        if let Some(process) = self.process.take() {
            process.signal(signal);
            process.finish();
        }
    }

    pub fn restart(&mut self, signal: Signal) {
        self.stop(signal);
        self.start();
    }

    /// The URL of the database that goes with a folder. It is made if need be.
    pub fn database_for(&self, dir: &Path) -> String {
        let name = format!("relay_{}", hex(&Sha256::digest(text(dir))[..8]));
        let exists = format!("SELECT 1 FROM pg_database WHERE datname = '{name}'");
        if psql(&self.url("postgres"), &exists).is_empty() {
            psql(&self.url("postgres"), &format!("CREATE DATABASE {name}"));
        }
        self.url(&name)
    }

    fn url(&self, database: &str) -> String {
        format!("postgres://relay@127.0.0.1:{}/{database}", self.port)
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop(Signal::SIGQUIT);
    }
}

impl Nats {
    fn at(port: &str) -> Self {
        let mut command = Command::new("nats-server");
        command.args(["--addr", "127.0.0.1", "--port", port, "--user", "me", "--pass", "p@ss"]);
        let process = Process::spawn(command, Vec::new());
        let listening = process.wait_for("Listening for client connections");
        Self { port: listening.trim().rsplit(':').next().unwrap().to_owned(), process }
    }

    pub fn url(&self) -> String {
        format!("nats://me:p%40ss@127.0.0.1:{}", self.port)
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    pub fn restart(&mut self) {
        self.kill();
        *self = Self::at(&self.port);
    }
}

pub fn psql(url: &str, sql: &str) -> String {
    let mut command = Command::new("psql");
    command.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", url, "--command", sql]);
    run(command)
}

pub(super) fn dump_holds(url: &str, needle: &[u8]) -> bool {
    let mut command = Command::new("pg_dump");
    command.arg(url);
    let dump = run(command);
    super::holds(dump.as_bytes(), needle) || dump.contains(&hex(needle))
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// PostgreSQL will not run as root, which the tests are inside their namespace.
fn unprivileged(program: &str, args: &[&str]) -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-user=nobody", program]).args(args);
    command
}

#[track_caller]
fn run(command: Command) -> String {
    Process::spawn(command, Vec::new()).finish().ok()
}
