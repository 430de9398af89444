use std::io::{self, BufRead, BufReader};
use std::net::TcpStream;
use std::time::Duration;

use serde_json::{Value, json};

use crate::harness::mcp::Session;
use crate::harness::rig::Rig;
use crate::harness::target::{
    QUESTION, Seen, Target, asks_then_answers, begin, chunk, hang, respond,
};
use crate::harness::{Answer, Client};

fn rpc(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": "r1", "method": method, "params": params})
}

fn list(rig: &Rig, target: &Target) {
    rig.list("mcp", &target.url, json!({"message_protocol": "mcp"}));
}

/// Answers in events, after two that are not the answer, and never ends the stream.
fn server(seen: &Seen, out: &mut TcpStream) -> io::Result<()> {
    let request = seen.json();
    match request["method"].as_str() {
        Some("notifications/initialized") => return respond(out, 202, &[], ""),
        Some("forgotten") => return respond(out, 404, &[], "no such session"),
        Some("initialize") => begin(out, "text/event-stream", &[("mcp-session-id", "s-1")])?,
        _ => begin(out, "text/event-stream", &[])?,
    }
    chunk(out, "id: 0\ndata:\n\ndata: {\"method\": \"notifications/progress\"}\n\n")?;
    chunk(out, "data: {\"id\": \"other\", \"result\": {}}\n\n")?;
    let answer = json!({"id": request["id"], "result": {"protocolVersion": "2025-06-18"}});
    chunk(out, &format!("data: {answer}\n\n"))?;
    hang(out)
}

#[test]
fn a_session_is_opened_for_its_caller_alone_and_lasts_30_days_across_a_restart() {
    let (mut rig, target) = (Rig::new(), Target::new(server));
    list(&rig, &target);
    let opening = rpc("initialize", json!({"protocolVersion": "2099-01-01"}));
    let opened = Answer::to(
        rig.calling("mcp", opening.clone()).header("mcp-protocol-version", "2099-01-01"),
    )
    .has_status(200);
    assert_eq!(
        opened.json()["body"],
        json!({"id": "r1", "result": {"protocolVersion": "2025-06-18"}})
    );
    assert_eq!(
        (&opened.json()["mcp_session_id"], &opened.json()["transaction_id"]),
        (&json!("s-1"), &Value::Null)
    );
    assert!(opened.text_at("/review_reminder").contains("no review needed"));
    let [first, second] = &target.seen()[..] else { panic!("{:?}", target.seen()) };
    assert_eq!((first.json(), first.header("mcp-protocol-version")), (opening, Some("2099-01-01")));
    assert_eq!(second.json()["method"], "notifications/initialized");
    assert_eq!(
        (second.header("mcp-session-id"), second.header("mcp-protocol-version")),
        (Some("s-1"), Some("2025-06-18"))
    );
    assert_eq!(
        (&rig.rows()[0]["outcome"], &rig.rows()[0]["review"]["state"]),
        (&json!("acknowledged"), &json!("barred"))
    );

    rig.relay.restart();
    let in_session = |client: &Client, method| {
        let request =
            client.request(reqwest::Method::POST, "/call").header("mcp-session-id", "s-1");
        Answer::to(request.json(&json!({"agent_id": "mcp", "message": rpc(method, json!({}))})))
    };
    let listed = in_session(&rig.caller, "tools/list").has_status(200);
    assert_eq!(target.last().header("mcp-session-id"), Some("s-1"));
    let row = rig.row(&listed.headers);
    assert_eq!([&row["outcome"], &row["review"]["state"]], ["completed", "optional"]);
    assert!(listed.text_at("/review_reminder").contains("no review needed"));
    assert_eq!(
        in_session(&rig.caller, "forgotten").has_status(404).json()["body"],
        "no such session"
    );

    let colleague = rig.buyers.enrol(json!({"agent_id": "colleague"}));
    in_session(&colleague, "tools/list").refused(404, "initialize");
    assert_eq!(target.seen().len(), 4);

    rig.world.advance(Duration::from_hours(30 * 24));
    in_session(&rig.caller, "tools/list").refused(404, "initialize");
    Answer::to(rig.calling("mcp", rpc("initialize", json!({})))).has_status(200);
    in_session(&rig.caller, "tools/list").has_status(200);
}

#[test]
fn a_stateless_request_gets_its_headers() {
    let (rig, target) = (Rig::new(), Target::new(server));
    list(&rig, &target);
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28"});
    let request = rig.calling("mcp", rpc("tools/call", json!({"name": "add", "_meta": meta})));
    Answer::to(request.header("mcp-param-region", "eu")).has_status(200);
    let seen = target.last();
    assert_eq!(
        ["mcp-protocol-version", "mcp-method", "mcp-name", "mcp-param-region", "accept"]
            .map(|name| seen.header(name).unwrap()),
        ["2026-07-28", "tools/call", "add", "eu", "application/json, text/event-stream"]
    );
}

#[test]
fn a_servers_question_passes_at_once_and_its_reply_while_the_stream_is_open() {
    const ANSWER: &str = r#"data: {"jsonrpc":"2.0","id":"r1","result":{}}"#;
    let (rig, target) = (Rig::new(), Target::new(asks_then_answers(ANSWER, |out| chunk(out, ""))));
    list(&rig, &target);

    let stream =
        rig.calling("mcp", rpc("tools/call", json!({}))).header("accept", "text/event-stream");
    let mut lines = BufReader::new(stream.send().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), QUESTION);
    rig.call("mcp", json!({"jsonrpc": "2.0", "id": 7, "result": {"action": "decline"}}))
        .has_status(202);
    assert_eq!(lines.collect::<Vec<_>>(), ["", ANSWER, ""]);

    rig.call("mcp", rpc("tools/call", json!({}))).refused(502, "Accept: text/event-stream");
}

#[test]
fn a_stream_that_its_server_ends_early_is_resumed_and_nothing_is_sent_twice() {
    let rig = Rig::new();
    let target = Target::new(|seen, out| {
        let events = match seen.header("last-event-id") {
            None if seen.json()["params"]["name"] == "lost" => "data: {}\n\n",
            None if seen.json()["params"]["name"] == "gone" => "id: 0\nretry: 0\ndata:\n\n",
            None => "id: 1\nretry: 0\ndata:\n\nid: 9\ndata: {\"cut",
            Some("1") => "id: 2\ndata: {\"id\": \"r1\", \"result\": {\"n\": 3}}\n\n",
            Some(_) => return respond(out, 404, &[], ""),
        };
        respond(out, 200, &[("content-type", "text/event-stream")], events)
    });
    rig.list(
        "mcp",
        &target.url,
        json!({"message_protocol": "mcp", "upstream_headers": {"x-key": "k"}}),
    );
    let tool = |name| rpc("tools/call", json!({"name": name}));

    let answer = Answer::to(rig.calling("mcp", tool("slow")).header("x-payment", "e30="));
    assert_eq!(answer.ok()["body"]["result"], json!({"n": 3}));
    assert_eq!(rig.row(&answer.headers)["outcome"], "completed");
    let [_, again] = &target.seen()[..] else { panic!("{:?}", target.seen()) };
    assert_eq!(
        (&*again.line, again.header("x-key"), again.header("x-payment")),
        ("GET /", Some("k"), None)
    );
    for name in ["gone", "lost"] {
        rig.call("mcp", tool(name)).refused(502, "may have acted");
    }

    for (name, outcome) in [("slow", "acknowledged"), ("lost", "failed")] {
        assert_eq!(rig.row(&rig.caller.post("/mcp/mcp", tool(name)).headers)["outcome"], outcome);
    }
}

#[test]
fn a_model_is_spared_the_handshake_and_may_name_an_agent_as_its_user_does() {
    let (rig, target) = (Rig::new(), Target::new(server));
    list(&rig, &target);
    let mut mcp = Session::http(&rig.caller);
    let mut call = json!({"agent_id": "agent:mcp", "payload": rpc("tools/call", json!({}))});
    mcp.refused("call_agent", call.clone(), "you act as caller");
    call["caller_agent_id"] = "caller".into();
    call["mcp_session_id"] = mcp.ok("call_agent", call.clone())["mcp_session_id"].take();
    assert_eq!(target.last().header("mcp-session-id"), Some("s-1"));
    mcp.ok("call_agent", call);
    let methods = Vec::from_iter(target.seen().iter().map(|seen| seen.json()["method"].take()));
    assert_eq!(methods, ["initialize", "notifications/initialized", "tools/call", "tools/call"]);
}
