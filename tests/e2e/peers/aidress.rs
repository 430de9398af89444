//! The official Aidress clients, the official MCP client and an RFC 9421 library, all unmodified.

use serde_json::json;

use super::printed;
use crate::registry::{Market, PUBLIC_KEY};

fn registers_matches_calls_and_reviews(client: &str) {
    for (proof, registered, rotated) in [
        ("bearer", "pending_claim", "pending_claim"),
        ("signature", "pending_signature", "rotated"),
    ] {
        let market = Market::new(&[]);
        let args = [client, proof, &market.relay.url, &market.relay.org("hooli").key, "newcomer"];
        let steps = printed(&market.world.person("pat"), "aidress_clients.py", &args);
        for (step, expected) in [
            ("/registered/status", json!(registered)),
            ("/found/agent_id", json!("echo")),
            ("/called/body/got", json!({ "say": "hello" })),
            ("/reviewed/trust_score", json!(76)),
            ("/updated/specialty", json!("Testing")),
            ("/rotated/status", json!(rotated)),
        ] {
            assert_eq!(steps.pointer(step), Some(&expected), "by {proof}: {steps:#}");
        }
        let rating = &market.acme.get("/agent/echo").ok()["ratings_received"][0];
        assert_eq!(rating["rater_agent_id"], "newcomer");
        assert_eq!(rating["transaction_id"], steps["called"]["transaction_id"]);
    }
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn the_sdk_works_by_key_and_by_signature() {
    registers_matches_calls_and_reviews("sdk");
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn the_cli_works_by_key_and_by_signature() {
    registers_matches_calls_and_reviews("cli");
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn the_mcp_server_works_by_key_and_by_signature() {
    registers_matches_calls_and_reviews("mcp");
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn the_official_mcp_client_uses_the_tools_on_both_transports_in_both_families() {
    let market = Market::new(&[]);
    let pat = market.world.person("pat").with_env("AIDRESS_BASE_URL", &market.relay.url);
    let pat = pat.with_env("AIDRESS_AGENT_KEY", &market.buyer.key);
    for server in [&format!("{}/mcp-http/mcp", market.relay.url), env!("CARGO_BIN_EXE_agentcall")] {
        for (mode, revision) in [("legacy", "2025-11-25"), ("auto", "2026-07-28")] {
            let seen = printed(&pat, "mcp_client.py", &[mode, server]);
            assert_eq!(seen["revision"], revision, "{server}");
            assert!(seen["instructions"].as_str().unwrap().contains("is buyer."), "{seen}");
            assert_eq!(seen["tools"].as_array().unwrap().len(), 14);
            assert_eq!(seen["called"]["body"]["got"], json!({ "say": "hello" }));
        }
    }
}

#[test]
#[ignore = "needs scripts/test-peers"]
fn a_general_rfc_9421_signer_is_accepted_for_this_relay_alone() {
    let market = Market::new(&[]);
    market.acme.post("/register", json!({ "agent_id": "signer", "public_key": PUBLIC_KEY })).ok();
    let (pat, body) = (market.world.person("pat"), json!({ "agent_id": "signer" }));
    for (relay, status) in [(&*market.relay.url, 200), ("https://other.example", 401)] {
        let args = [&format!("{relay}/rotate"), &body.to_string(), "signer"];
        let mut client = market.relay.client();
        for (name, value) in printed(&pat, "rfc9421_signer.py", &args).as_object().unwrap() {
            client = client.with_header(name, value.as_str().unwrap());
        }
        assert_eq!(client.post("/rotate", body.clone()).status, status);
    }
}
