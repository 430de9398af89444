//! Calls that wait in the relay's mailbox.

use std::time::Duration;

use agentcall_client::Api;
use agentcall_core::id::CallId;
use agentcall_core::wire::{ToListener, ToRelay};
use agentcall_host::{Clock, files};
use serde_json::{Value, json};

use crate::harness::{GATED, Person, Tap, Team, eventually};

pub fn mailbox_team(agent: &str) -> Team {
    let team = Team::new(agent);
    team.ken.ok(&["access", "--offline", "enabled"]);
    team
}

pub fn queue(caller: &Person, args: &[&str]) -> String {
    let receipt = caller.json(&[&["call", "@acme/ken"], args].concat());
    assert_eq!(receipt["type"], "call_queued");
    receipt["call_id"].as_str().unwrap().to_owned()
}

fn answer(caller: &Person, id: &str) -> String {
    caller.ok(&["jobs", "get", "@acme/ken", id, "--wait", "300"])
}

/// Its state, and its terminal reason if it has one.
pub fn state(caller: &Person, id: &str) -> String {
    let task = &caller.json(&["jobs", "get", "@acme/ken", id])["task"];
    let state = task["status"]["state"].as_str().unwrap().strip_prefix("TASK_STATE_").unwrap();
    let reason = task["metadata"]["agentcall.dev/terminalReason"].as_str();
    reason.map_or(state.to_owned(), |reason| format!("{state} {reason}"))
}

#[track_caller]
fn reaches(caller: &Person, id: &str, expected: &str) {
    eventually(expected, || state(caller, id) == expected);
}

#[test]
fn a_job_outlives_its_caller_and_the_relay_and_can_be_followed_up() {
    let mut team = mailbox_team(GATED);
    assert!(team.ann.ok(&["inspect", "@acme/ken"]).contains("Offline delivery: enabled"));
    let receipt = team.call(&["why?"]).ok();
    let id = receipt.rsplit(' ').next().unwrap();
    let expires = receipt.split_once("expires ").unwrap().1.split_once(".\n").unwrap().0;
    assert_eq!(
        receipt,
        format!(
            "Queued task {id}; expires {expires}.\nRetrieve it with: agentcall jobs get @acme/ken {id}"
        )
    );
    team.ann.run(&["jobs", "get", "@acme/ken", id]).refused(75, "is submitted");

    let waiting = team.ann.spawn(&["jobs", "get", "@acme/ken", id, "--wait", "300"]);
    team.relay.restart();
    let listener = team.ken.listen();
    assert_eq!(waiting.finish().ok(), "turn 1: why?");
    drop(listener);
    team.relay.restart();

    let fetched = team.ann.json(&["jobs", "get", "@acme/ken", id]);
    let outcome = &fetched["outcome"];
    assert_eq!(
        *outcome,
        json!({"kind": "reply", "text": "turn 1: why?", "task": "ask", "context_id": outcome["context_id"]})
    );
    assert_eq!(state(&team.ann, id), "COMPLETED completed");
    let _listener = team.ken.listen();
    assert_eq!(team.call(&["--continue", "and?"]).ok(), "turn 2: and?");
}

#[test]
fn jobs_run_in_order_wait_for_a_slot_and_are_not_passed_by_live_calls() {
    let team = mailbox_team(GATED);
    let bob = team.member("bob");
    let (first, second) = (queue(&team.ann, &["wait"]), queue(&bob, &["second"]));
    let _listener = team.ken.listen();
    reaches(&team.ann, &first, "WORKING");
    let third = queue(&team.ann, &["third"]);
    assert_eq!(state(&bob, &second), "SUBMITTED");

    team.release();
    assert_eq!(answer(&team.ann, &third), "turn 1: third");
    let history = team.ken.json(&["history"]);
    let messages: Vec<_> =
        history.as_array().unwrap().iter().map(|entry| &entry["message"]).collect();
    assert_eq!(messages, ["third", "second", "wait"]);

    let listed = team.ann.json(&["jobs", "list", "@acme/ken", "--state", "TASK_STATE_COMPLETED"]);
    assert_eq!(
        (&listed["tasks"][0]["id"], &listed["tasks"][1]["id"], &listed["totalSize"]),
        (&json!(third), &json!(first), &json!(2))
    );
    assert_eq!(
        team.ann.ok(&["jobs", "list", "@acme/ken", "--state", "working"]).lines().count(),
        1
    );
}

#[test]
fn another_callers_job_looks_nonexistent() {
    let team = mailbox_team(GATED);
    let (id, bob) = (queue(&team.ann, &["hi"]), team.member("bob"));
    for verb in ["get", "cancel"] {
        bob.run(&["jobs", verb, "@acme/ken", &id]).refused(1, "you have no job");
    }
    assert_eq!(bob.json(&["jobs", "list", "@acme/ken"])["totalSize"], 0);
    assert_eq!(state(&team.ann, &id), "SUBMITTED");
}

#[test]
fn a_caller_has_ten_places_in_a_mailbox() {
    let team = mailbox_team(GATED);
    let ids: Vec<_> = (0..10).map(|_| queue(&team.ann, &["hi"])).collect();
    team.call(&["hi"]).refused(1, "(busy): you already have 10 unfinished jobs");
    queue(&team.member("bob"), &["hi"]);
    team.ann.ok(&["jobs", "cancel", "@acme/ken", &ids[0]]);
    queue(&team.ann, &["hi"]);
}

#[test]
fn a_job_is_canceled_before_it_starts_or_once_its_agent_has_ended() {
    let team = mailbox_team(GATED);
    let (running, waiting) = (queue(&team.ann, &["wait"]), queue(&team.ann, &["never"]));
    let _listener = team.ken.listen();
    eventually("the agent starts", || team.ken.history() == ["running"]);

    for id in [&waiting, &running] {
        assert_eq!(team.ann.ok(&["jobs", "cancel", "@acme/ken", id]), format!("{id}: canceled"));
        assert_eq!(state(&team.ann, id), "CANCELED canceled");
        team.ann.run(&["jobs", "get", "@acme/ken", id]).refused(1, "canceled");
    }
    assert_eq!(team.ken.history(), ["canceled"]);
}

#[test]
fn a_refusal_or_an_agents_failure_is_a_sealed_outcome() {
    let team = mailbox_team("exit 1");
    let (refused, failed) =
        (queue(&team.ann, &["--task", "absent", "hi"]), queue(&team.ann, &["hi"]));
    let _listener = team.ken.listen();

    team.ann.run(&["jobs", "get", "@acme/ken", &failed, "--wait", "300"]).failed("agent_error");
    assert_eq!([state(&team.ann, &refused), state(&team.ann, &failed)], ["FAILED failed"; 2]);
    let outcome = &team.ann.json(&["jobs", "get", "@acme/ken", &refused])["outcome"];
    assert_eq!(
        (&outcome["kind"], &outcome["code"], &outcome["offered"]),
        (&json!("failure"), &json!("task_not_offered"), &json!(["ask"]))
    );
}

#[test]
fn waiting_jobs_are_revoked_with_the_right_to_queue_them() {
    let team = mailbox_team(GATED);
    let revocations: [&dyn Fn(); 3] = [
        &|| _ = (team.ken.ok(&["block", "@acme/ann"]), team.ken.ok(&["unblock", "@acme/ann"])),
        &|| {
            _ = (
                team.ken.ok(&["access", "--offline", "disabled"]),
                team.ken.ok(&["access", "--offline", "enabled"]),
            )
        },
        &|| _ = team.ann.join(&team.ann.ok(&["invite", "create", "--replace", "ann"])),
    ];
    for revoke in revocations {
        let id = queue(&team.ann, &["hi"]);
        revoke();
        assert_eq!(state(&team.ann, &id), "REJECTED revoked");
    }
    queue(&team.member("bob"), &["hi"]);
    team.ann.ok(&["member", "remove", "bob"]);
    let listener = team.ken.listen();
    team.ken.ok(&["call", "@acme/ken", "only an empty mailbox lets this run live"]);
    assert_eq!(team.ken.history(), ["answered"]);

    listener.interrupt().ok();
    team.relay.process.wait_for("listener disconnected");
    let id = queue(&team.ann, &["hi"]);
    team.ann.ok(&["member", "remove", "ken"]);
    team.ann.run(&["jobs", "get", "@acme/ken", &id]).refused(1, "rejected (revoked)");
}

#[test]
fn a_job_expires_at_72_hours_and_is_forgotten_a_day_later() {
    let team = mailbox_team(GATED);
    let receipt = team.ann.json(&["call", "@acme/ken", "hi"]);
    let id = receipt["call_id"].as_str().unwrap();
    assert_eq!(
        receipt["expires_at"].as_i64().unwrap() - receipt["submitted_at"].as_i64().unwrap(),
        72 * 3_600_000
    );

    team.world.advance(Duration::from_mins(72 * 60 - 5));
    assert_eq!(state(&team.ann, id), "SUBMITTED");
    team.world.advance(Duration::from_mins(5));
    assert_eq!(state(&team.ann, id), "FAILED expired");
    let _listener = team.ken.listen();
    team.world.advance(Duration::from_mins(24 * 60 - 5));
    team.ann.run(&["jobs", "get", "@acme/ken", id]).refused(1, "failed (expired)");
    team.world.advance(Duration::from_mins(5));
    team.ann.run(&["jobs", "get", "@acme/ken", id]).refused(1, "you have no job");
    assert!(team.ken.history().is_empty());
}

#[test]
fn erased_ciphertext_is_gone_from_the_relays_files() {
    let team = mailbox_team(GATED);
    let tap = Tap::before(&team.relay);
    tap.carry(&team.ann);
    // Large enough to spill into overflow pages, and small enough to share a page.
    let ids = [queue(&team.ann, &[&"x".repeat(50_000)]), queue(&team.ann, &["hi"])];
    let listener = team.ken.listen();
    ids.iter().for_each(|id| _ = answer(&team.ann, id));
    drop(listener);
    team.relay.process.wait_for("listener disconnected");
    queue(&team.ann, &["never delivered"]);

    let traffic = tap.traffic();
    let starts = (0..traffic.len()).filter(|at| traffic[*at..].starts_with(b"\xaaciphertext"));
    let samples: Vec<_> = starts.map(|at| &traffic[at + 20..at + 44]).collect();
    let kept = || samples.iter().filter(|sample| team.relay.holds(sample)).count();
    assert!(samples.len() == 5 && kept() >= 3, "{} of {}", kept(), samples.len());

    team.world.advance(Duration::from_hours(72));
    eventually("every sample is gone", || kept() == 0);
    assert_eq!(state(&team.ann, &ids[0]), "COMPLETED completed");
    team.ann.run(&["jobs", "get", "@acme/ken", &ids[0]]).refused(1, "no longer kept");
}

#[test]
fn a_job_that_cannot_be_opened_fails_as_undelivered() {
    let team = mailbox_team(GATED);
    let id = queue(&team.ann, &["hi"]);
    std::fs::remove_file(team.ken.line_file("acme", "keyring.json")).unwrap();
    let _listener = team.ken.listen();
    reaches(&team.ann, &id, "FAILED delivery_failed");
    eventually("the line has a key again", || team.call(&["hi"]).code == Some(0));
}

#[test]
fn a_job_fails_as_undelivered_after_three_leases_lapse() {
    let team = mailbox_team(GATED);
    let id = queue(&team.ann, &["hi"]);
    let runtime = crate::harness::runtime();
    let api =
        Api::new(team.relay.url.parse().unwrap(), Some(team.ken.line_field("acme", "key").into()))
            .unwrap();

    // A listener that takes each lease and then says nothing.
    for expected in 1..=3 {
        assert_eq!(state(&team.ann, &id), "SUBMITTED");
        runtime.block_on(async {
            let mut socket = api.listen(Clock::default()).await.unwrap();
            socket.sender().send(&ToRelay::Free(true));
            std::assert_matches!(socket.next().await.unwrap(), ToListener::Ready);
            std::assert_matches!(socket.next().await.unwrap(), ToListener::Lease { attempt, .. } if attempt == expected);
        });
        team.world.advance(Duration::from_secs(30));
    }
    assert_eq!(state(&team.ann, &id), "FAILED delivery_failed");
}

#[test]
fn a_job_whose_listener_died_during_it_is_indeterminate() {
    let team = mailbox_team(GATED);
    let (first, second) = (queue(&team.ann, &["wait"]), queue(&team.ann, &["wait"]));
    let listener = team.ken.listen();
    eventually("the first starts", || team.ken.history() == ["running"]);
    drop(listener);

    let listener = team.ken.listen();
    reaches(&team.ann, &first, "FAILED indeterminate_execution");
    eventually("the second starts", || team.ken.history() == ["interrupted", "running"]);
    drop(listener);
    assert_eq!(state(&team.ann, &second), "WORKING");
    team.world.advance(Duration::from_hours(72));
    assert_eq!(state(&team.ann, &second), "FAILED indeterminate_execution");
}

#[test]
fn a_reconnect_does_not_disturb_a_running_job() {
    let mut team = mailbox_team(GATED);
    let id = queue(&team.ann, &["wait"]);
    let listener = team.ken.listen();
    eventually("it starts", || team.ken.history() == ["running"]);

    team.relay.restart();
    listener.wait_for_nth("listening as", 2);
    team.relay.process.kill();
    team.release();
    listener.wait_for("status=answered");
    drop(listener);
    team.relay.restart();
    let _listener = team.ken.listen();
    assert_eq!(answer(&team.ann, &id), "turn 1: wait");
    assert_eq!(team.ken.history(), ["answered"]);
}

#[test]
fn a_line_that_was_off_for_months_can_be_queued_for() {
    let team = mailbox_team(GATED);
    team.world.advance(Duration::from_hours(200 * 24));
    let id = queue(&team.ann, &["hi"]);
    let _listener = team.ken.listen();
    let fetched: Value = team.ann.json(&["jobs", "get", "@acme/ken", &id, "--wait", "300"]);
    assert_eq!(fetched["outcome"]["text"], "turn 1: hi");
}

#[test]
fn a_file_that_a_power_cut_emptied_hides_no_other_job() {
    let team = mailbox_team("cat");
    let id = queue(&team.ann, &["hi"]);
    let lost = CallId::new(team.world.now(), [0; 16]);
    files::write(&team.ann.line_file("acme", &format!("outbox/{lost}")), b"").unwrap();
    let listed = team.ann.json(&["jobs", "list", "@acme/ken"]);
    assert_eq!((&listed["totalSize"], &listed["tasks"][0]["id"]), (&json!(1), &json!(id)));
}

#[test]
fn a_job_needs_no_target_on_the_machine_that_made_it() {
    let team = mailbox_team(GATED);
    let [kept, dropped] = ["one", "two"].map(|message| queue(&team.ann, &[message]));
    assert!(team.ann.ok(&["jobs", "cancel", &dropped]).ends_with("canceled"));
    let listed = team.ann.ok(&["jobs", "list"]);
    assert_eq!(listed.lines().filter(|row| row.ends_with("@acme/ken")).count(), 2, "{listed}");

    let _listener = team.ken.listen();
    assert_eq!(team.ann.ok(&["jobs", "get", &kept, "--wait", "300"]), "turn 1: one");
    team.ken.run(&["jobs", "get", &kept]).refused(1, "put its callee's address before it");
    team.ann.ok(&["member", "remove", "ken"]);
    team.ann.ok(&["jobs", "list"]);
}
