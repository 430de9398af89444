//! A model's way to a line: `agentcall mcp`.

use serde_json::{Value, json};

use super::{share, team};
use crate::harness::mcp::{Session, takes_tasks, with_meta};
use crate::harness::{ECHO, GATED, Tap, eventually, holds};

fn to(callee: &str, payload: impl Into<Value>) -> Value {
    json!({"agent_id": callee, "caller_agent_id": "@acme/ann", "payload": payload.into()})
}

fn with(mut arguments: Value, name: &str, value: impl Into<Value>) -> Value {
    arguments[name] = value.into();
    arguments
}

#[test]
fn a_model_finds_a_colleague_and_converses_without_the_relay_reading_it() {
    let team = team(ECHO);
    share(&team.ken, "billing", "Invoices.");
    let (tap, _listener) = (Tap::before(&team.relay), team.ken.listen());
    tap.carry(&team.ann);
    let mut mcp = Session::stdio(&team.ann);

    let found = mcp.ok("find_agents", json!({"query": "who knows invoicing"}))["result"][0].take();
    assert!(found["untrusted"].is_string());
    let call = with(to("@acme/ken", "marker one"), "task", found["task"].clone());
    let first = mcp.ok("call_agent", with(call, "message_protocol", "sealed"));
    assert_eq!([&first["text"], &first["task"]], ["turn 1 for @acme/ann: marker one", "billing"]);
    assert!(first["untrusted"].is_string());
    let again = to("@acme/ken", json!({"text": "marker two"}));
    let second = mcp.ok("call_agent", with(again, "context_id", first["context_id"].clone()));
    assert_eq!(second["text"], "turn 2 for @acme/ann: marker two");

    let hello = to("@acme/ken", "marker");
    mcp.refused("call_agent", with(hello.clone(), "task", "deploy"), "task_not_offered");
    mcp.refused("call_agent", with(hello.clone(), "caller_agent_id", "@acme/bob"), "as @acme/ann");
    mcp.refused("call_agent", to("@acme/ken", json!({"marker": 1})), "as text");
    mcp.refused("call_agent", to("acme/ken", "marker"), "address");
    mcp.refused("call_agent", to("ken", "marker"), "not found");
    let service = team.relay.org("acme").enrol(json!({"agent_id": "service"}));
    mcp.ok("set_agent_key", json!({"agent_key": service.key}));
    mcp.refused("call_agent", hello.clone(), "only a line can call a line");
    assert!(holds(&tap.traffic(), "invoicing") && !holds(&tap.traffic(), "marker"));
    Session::http(&service).refused("call_agent", hello, "agentcall mcp");
}

#[test]
fn a_call_reports_progress_and_a_cancel_ends_its_agent() {
    let team = team(GATED);
    let (mut mcp, _listener) = (Session::stdio(&team.ann), team.ken.listen());
    let params = json!({"name": "call_agent", "arguments": to("@acme/ken", "wait"), "_meta": {"progressToken": "p"}});
    mcp.write(&json!({"jsonrpc": "2.0", "id": 7, "method": "tools/call", "params": params}));

    let notice = mcp.read()["params"].take();
    assert_eq!([&notice["progressToken"], &notice["message"]], ["p", "@acme/ken is answering"]);
    eventually("the agent starts", || team.ken.history() == ["running"]);
    mcp.write(
        &json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 7}}),
    );
    eventually("the agent ends", || team.ken.history() == ["canceled"]);
}

#[test]
fn a_call_that_is_a_task_shows_its_state_and_a_cancel_ends_its_agent() {
    let team = team(GATED);
    let (mut mcp, _listener) = (Session::stdio(&team.ann), team.ken.listen());
    let mut ask = |method, params| mcp.request(method, with_meta(params, takes_tasks()));
    let call = json!({"name": "call_agent", "arguments": to("@acme/ken", "wait")});
    let task = json!({"taskId": ask("tools/call", call)["taskId"]});

    eventually("the agent starts", || {
        ask("tasks/get", task.clone())["statusMessage"] == "@acme/ken is answering"
    });
    ask("tasks/cancel", task.clone());
    eventually("the task ends", || ask("tasks/get", task.clone())["status"] == "cancelled");
    assert_eq!(team.ken.history(), ["canceled"]);
}

#[test]
fn queued_calls_are_listed_fetched_and_canceled() {
    let team = team("cat");
    team.ken.ok(&["access", "--offline", "enabled"]);
    let mut mcp = Session::stdio(&team.ann);
    let tools = mcp.request("tools/list", json!({}))["tools"].take();
    let get_job = tools.as_array().unwrap().iter().find(|it| it["name"] == "get_job").unwrap();
    assert_eq!(get_job["inputSchema"]["required"], json!(["agent_id", "job_id"]));
    let [kept, dropped] = ["one", "two"].map(|message| {
        let queued = mcp.ok("call_agent", to("@acme/ken", message));
        json!({"agent_id": "@acme/ken", "job_id": queued["call_id"]})
    });

    assert_eq!(mcp.ok("list_jobs", json!({"agent_id": "@acme/ken"}))["totalSize"], 2);
    assert_eq!(mcp.ok("cancel_job", dropped)["status"]["state"], "TASK_STATE_CANCELED");
    assert_eq!(mcp.ok("get_job", kept.clone())["task"]["status"]["state"], "TASK_STATE_SUBMITTED");
    let _listener = team.ken.listen();
    let fetched = mcp.ok("get_job", with(kept, "wait_s", 60));
    assert!(fetched["outcome"]["text"] == "one" && fetched["untrusted"].is_string());
}
