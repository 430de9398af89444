//! Which process of the real Claude Code answers a turn, and how long each may wait.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use super::office::{Kind, Office};
use crate::harness::decoys::{SECRET, SHARED};
use crate::harness::{Process, eventually, text, write};

struct Desk {
    listener: Process,
    office: Office,
}

impl Desk {
    fn new() -> Self {
        let office = Office::new(Kind::Claude);
        office.team.ken.offer_task("ask", "");
        Self { listener: office.listen(), office }
    }

    /// The id of each sandbox's process, by the conversation in whose folder it runs.
    fn processes(&self) -> BTreeMap<String, String> {
        let conversation = |id: String| {
            let command = fs::read_to_string(format!("/proc/{id}/cmdline")).ok()?;
            Some((command.split_once("/conversations/")?.1.split('/').next()?.to_owned(), id))
        };
        self.listener.children().into_iter().filter_map(conversation).collect()
    }

    /// Waits until there is just one process beside those of these conversations.
    fn spare(&self, known: &[&String]) -> (String, String) {
        let mut others = BTreeMap::new();
        eventually("there is one spare", || {
            others = self.processes();
            others.retain(|conversation, _| !known.contains(&conversation));
            others.len() == 1
        });
        others.pop_first().unwrap()
    }

    /// The reply, and its conversation.
    fn ask(&self, args: &[&str]) -> (String, String) {
        let reply = self.office.team.ann.json(&[&["call", "@acme/ken"], args].concat());
        let field = |name: &str| reply[name].as_str().unwrap().to_owned();
        (field("text"), field("context_id"))
    }

    fn is_thrown_away(&self, (conversation, id): &(String, String)) {
        eventually("the process ends", || self.processes().get(conversation) != Some(id));
    }

    /// Opens a conversation and makes the change. Returns that conversation's process once a new
    /// conversation has been seen not to get the spare.
    fn change(&self, change: impl FnOnce(&Office)) -> (String, String) {
        let (_, first) = self.ask(&["hello"]);
        let (kept, spare) =
            ((first.clone(), self.processes()[&first].clone()), self.spare(&[&first]));
        change(&self.office);
        assert_ne!(self.ask(&["hello"]).1, spare.0);
        self.is_thrown_away(&spare);
        self.is_thrown_away(&kept);
        kept
    }
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_process_starts_before_the_call_and_stays_with_that_conversation_alone() {
    let desk = Desk::new();
    let (first, process) = desk.spare(&[]);
    assert_eq!(desk.ask(&["a private word"]).1, first);
    let (second, other) = desk.spare(&[&first]);
    assert_eq!(
        desk.ask(&["hello"]),
        ("turn 1: Question from @acme/ann:\nhello".into(), second.clone())
    );
    assert!(!desk.office.sent().lines().last().unwrap().contains("a private word"));

    assert!(desk.ask(&["--context", &first, "more"]).0.starts_with("turn 2"));
    let processes = desk.processes();
    assert_eq!((&processes[&first], &processes[&second]), (&process, &other));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_process_does_not_outlive_its_policy() {
    let desk = Desk::new();
    let (first, _) = desk.change(|office| _ = office.team.ken.ok(&["block", "@acme/bob"]));
    assert!(desk.ask(&["--context", &first, "more"]).0.starts_with("turn 2"));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_process_does_not_outlive_its_task() {
    let desk = Desk::new();
    desk.change(|office| office.team.ken.offer_task("ask", "tools: [read, fetch]"));

    // With no time for the listener to notice by itself.
    desk.office.team.ken.offer_task("ask", "");
    desk.ask(&["--continue", "more"]);
    assert!(!desk.office.sent().lines().last().unwrap().contains(r#""name": "WebFetch""#));
    assert!(desk.office.sent().contains(r#""name": "WebFetch""#));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_process_does_not_outlive_its_agent() {
    Desk::new().change(|office| _ = office.team.ken.ok(&["setup", "--agent=codex", "--no-verify"]));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_process_does_not_outlive_its_working_directory() {
    Desk::new().change(|Office { team, .. }| {
        team.ken.ok(&["setup", "--workdir", text(&team.ken.workdir.join("deploy")), "--no-verify"]);
    });
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_secret_that_appears_while_a_process_waits_is_hidden_and_an_ordinary_file_is_not() {
    let desk = Desk::new();
    let read_new = |args: &[&str], name: &str, content: &str| {
        let file = desk.office.team.ken.workdir.join(name);
        write(&file, content);
        desk.ask(&[args, &[&format!("TOOL read {}", text(&file))]].concat()).0
    };
    let spare = desk.spare(&[]);
    assert!(!read_new(&[], "first.pem", SECRET).contains(SECRET));
    assert!(!read_new(&["--continue"], "second.pem", SECRET).contains(SECRET));

    let process = desk.processes()[&spare.0].clone();
    assert!(read_new(&["--continue"], "third.txt", SHARED).contains(SHARED));
    assert_eq!(desk.processes()[&spare.0], process);
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn waiting_is_bounded_in_time_and_memory() {
    let desk = Desk::new();
    let team = &desk.office.team;
    let (_, first) = desk.ask(&["hello"]);
    let spare = desk.spare(&[&first]);
    team.world.advance(Duration::from_mins(5));
    assert_eq!(desk.spare(&[]), spare);
    team.world.advance(Duration::from_mins(25));
    desk.is_thrown_away(&spare);

    team.ken.ok(&["access", "--standby-mib", "20"]);
    eventually("it answers", || team.call(&["hello"]).code == Some(0));
    eventually("no process is left", || desk.processes().is_empty());
    assert!(desk.ask(&["--continue", "more"]).0.starts_with("turn 2"));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_waiting_process_that_dies_costs_no_call() {
    let desk = Desk::new();
    let (_, first) = desk.ask(&["hello"]);
    let process = (first.clone(), desk.processes()[&first].clone());
    let id = nix::unistd::Pid::from_raw(process.1.parse().unwrap());
    nix::sys::signal::kill(id, nix::sys::signal::SIGKILL).unwrap();
    eventually("it is collected", || !desk.listener.children().contains(&process.1));
    assert!(desk.ask(&["--continue", "more"]).0.starts_with("turn 2"));
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn none_waits_for_a_task_that_writes_so_what_the_owner_makes_meanwhile_is_left_alone() {
    let desk = Desk::new();
    let ken = &desk.office.team.ken;
    ken.offer_task("ask", "tools: [read, write]\nthreadable: true");
    desk.ask(&["hello"]);
    write(&ken.workdir.join(".idea/workspace.xml"), "");
    desk.ask(&["--continue", "more"]);
    assert!(ken.workdir.join(".idea").exists());
    eventually("no process is left", || desk.processes().is_empty());
}
