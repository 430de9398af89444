//! How long a conversation lasts, and whose it is.

use std::time::Duration;

use crate::harness::{ECHO, GATED, Output, Team, eventually, folder_holds, text, write};

fn open(team: &Team, args: &[&str]) -> String {
    let reply = team.ann.json(&[&["call", "@acme/ken", "hi"], args].concat());
    reply["context_id"].as_str().unwrap().to_owned()
}

/// Every miss reads the same.
#[track_caller]
fn is_unknown(output: &Output) {
    let said = "Call failed (context_unknown): that conversation has ended, or never was\nStart a fresh call.\n";
    assert_eq!((output.code, output.stdout.as_str(), output.stderr.as_str()), (Some(1), "", said));
}

/// The miss, and that it clears the caller's note of the conversation.
#[track_caller]
fn has_ended(team: &Team) {
    is_unknown(&team.call(&["--continue", "more"]));
    team.call(&["--continue", "more"]).refused(1, "no open conversation");
}

#[test]
fn it_ends_30_minutes_after_its_last_turn_and_its_files_go() {
    let team = Team::new(r#"touch "$AGENTCALL_SESSION_DIR/notes"; echo "$AGENTCALL_TURN""#);
    let _listener = team.ken.listen();
    write(&team.ann.workdir.join("trace.log"), "an attached trace");
    let context = open(&team, &["--file", "trace.log"]);
    for turn in ["2", "3"] {
        team.world.advance(Duration::from_mins(28));
        assert_eq!(team.call(&["--continue", "more"]).ok(), turn);
    }
    let conversations = team.ken.line_file("acme", "conversations");
    assert!(folder_holds(&conversations, "an attached trace"));

    team.world.advance(Duration::from_mins(30));
    has_ended(&team);
    eventually("its folder is deleted", || !conversations.join(&context).exists());
    assert!(!folder_holds(&team.ken.home, "an attached trace"));
}

#[test]
fn it_ends_after_10_turns_and_its_files_go_at_once() {
    let team = Team::new(r#"echo "$AGENTCALL_TURN""#);
    let _listener = team.ken.listen();
    let folder = team.ken.line_file("acme", "conversations").join(open(&team, &[]));
    for turn in 2..=10 {
        assert!(folder.exists());
        assert_eq!(team.call(&["--continue", "more"]).ok(), turn.to_string());
    }
    assert!(!folder.exists());
    // As if they could not be deleted then.
    write(&folder.join("notes"), "left over");
    team.world.advance(Duration::from_mins(1));
    eventually("it is deleted later", || !folder.exists());
    has_ended(&team);
}

#[test]
fn only_the_folders_of_those_that_have_ended_go() {
    let team = Team::new(ECHO);
    let _listener = team.ken.listen();
    let conversations = team.ken.line_file("acme", "conversations");
    let folders = || [(); 3].map(|()| conversations.join(open(&team, &[])));
    let older = folders();
    team.world.advance(Duration::from_mins(20));
    let newer = folders();
    team.world.advance(Duration::from_mins(20));

    eventually("the older are deleted", || !older.iter().any(|folder| folder.exists()));
    for folder in newer {
        assert!(folder.exists());
        let context = text(folder.file_name().unwrap().as_ref());
        assert_eq!(team.call(&["--context", context, "more"]).ok(), "turn 2 for @acme/ann: more");
    }
}

#[test]
fn folders_that_cannot_be_listed_are_reported() {
    let team = Team::new(ECHO);
    write(&team.ken.line_file("acme", "conversations"), "not a folder");
    team.ken.listen().wait_for("could not list the conversations' folders");
}

#[test]
fn it_ends_when_the_kind_of_agent_changes() {
    let team = Team::new(ECHO);
    let _listener = team.ken.listen();
    open(&team, &[]);
    team.ken.ok(&["setup", "--agent", "files"]);
    has_ended(&team);
}

#[test]
fn it_ends_when_the_working_directory_changes() {
    let team = Team::new(ECHO);
    let _listener = team.ken.listen();
    open(&team, &[]);
    team.ken.ok(&["setup", "--workdir", text(&team.ann.workdir)]);
    has_ended(&team);
}

#[test]
fn it_belongs_to_one_caller_and_one_task() {
    let team = Team::new(ECHO);
    team.ken.offer_task("review", "");
    let _listener = team.ken.listen();
    let context = open(&team, &["--task", "review"]);

    is_unknown(&team.member("bob").run(&["call", "@acme/ken", "--context", &context, "more"]));
    is_unknown(&team.call(&["--context", &context, "--task", "ask", "more"]));
    let reply = team.ann.json(&["call", "@acme/ken", "--context", &context, "more"]);
    assert_eq!(
        (reply["task"].as_str(), reply["text"].as_str()),
        (Some("review"), Some("turn 2 for @acme/ann: more"))
    );
}

#[test]
fn it_does_not_pass_to_whoever_holds_the_address_next() {
    let team = Team::new(ECHO);
    let _listener = team.ken.listen();
    let context = open(&team, &[]);

    team.ann.join(&team.ann.ok(&["invite", "create", "--replace", "ann"]));
    team.ken.ok(&["trust", "@acme/ann", "--reset"]);
    is_unknown(&team.call(&["--context", &context, "more"]));
}

#[test]
fn it_survives_a_listener_restart_and_a_failed_turn() {
    let team = Team::new(r#"grep -qv fail && echo "$AGENTCALL_TURN""#);
    let listener = team.ken.listen();
    open(&team, &[]);
    drop(listener);

    let _listener = team.ken.listen();
    team.call(&["--continue", "fail"]).failed("agent_error");
    assert_eq!(team.call(&["--continue", "more"]).ok(), "2");
}

#[test]
fn continue_needs_exactly_one_match() {
    let team = Team::new(r#"echo "$AGENTCALL_TASK $AGENTCALL_TURN""#);
    team.ken.offer_task("review", "");
    let _listener = team.ken.listen();
    team.call(&["--continue", "more"]).refused(1, "no open conversation with @acme/ken");

    open(&team, &[]);
    open(&team, &["--task", "review"]);
    team.call(&["--continue", "more"]).refused(1, "(ask, review); choose one with --task");
    assert_eq!(team.call(&["--continue", "--task", "review", "more"]).ok(), "review 2");
}

#[test]
fn a_task_that_is_not_threadable_opens_none() {
    let team = Team::new("touch ~/notes && echo done");
    team.ken.offer_task("once", "threadable: false");
    let _listener = team.ken.listen();

    let output = team.call(&["--task", "once", "--json", "hi"]);
    assert!(!output.ok().contains("context_id") && output.stderr.is_empty(), "{output:?}");
    let conversations = team.ken.line_file("acme", "conversations").read_dir().unwrap();
    assert!(conversations.flatten().all(|it| !it.path().join("session/notes").exists()));
}

#[test]
fn it_takes_one_turn_at_a_time() {
    let team = Team::new(GATED);
    team.ken.ok(&["access", "--concurrency", "2"]);
    let _listener = team.ken.listen();
    open(&team, &[]);

    let second = team.call_in_progress(&["--continue", "wait"]);
    team.call(&["--continue", "meanwhile"]).failed("busy");
    team.release();
    assert_eq!(second.finish().ok(), "turn 2: wait");
}
