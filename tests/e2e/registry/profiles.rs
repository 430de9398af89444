use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use super::{Market, call, ids};
use crate::harness::World;

#[test]
fn a_profile_shows_what_callers_need_and_hides_the_rest() {
    let market = Market::new(&[]);
    market.list(
        "freight_01",
        json!({
            "capabilities": [{ "name": "freight_booking", "weight": 3 }, "customs"],
            "contact_email": "ops@acme.example",
            "org_name": "Somebody Else",
            "settlement_rail": "x402",
            "price_schedule": [{ "task": "quote", "price": 0.01 }],
            "payment_network": "eip155:8453", "payment_pay_to": "0xabc", "payment_asset": "USDC",
            "no_such_field": 1,
        }),
    );
    let answer = market.relay.client().verify("freight_01");
    assert!(
        !answer.text.contains("ops@") && !answer.text.contains(&market.site.url("")),
        "{answer:?}"
    );
    let agent = answer.ok();
    assert_eq!(
        json!([agent["org_name"], agent["verified"], agent["trust_score"], agent["success_rate"]]),
        json!(["acme", true, 75, null])
    );
    assert_eq!(agent["capabilities"][1], json!({ "name": "customs", "weight": 1 }));
    assert_eq!(agent["routing"]["settlement_rail"], json!(["x402"]));
    assert_eq!(agent["routing"]["pay_via"], format!("{}/pay/freight_01", market.relay.url));
}

#[test]
fn a_bad_field_is_named() {
    let market = Market::new(&[]);
    let weighty = |name| json!({ "name": name, "weight": 3 });
    for (field, value, status) in [
        ("agent_id", json!("has/slash"), 422),
        ("agent_id", json!(".."), 422),
        ("agent_id", json!("a".repeat(129)), 422),
        ("agent_id", json!("echo"), 409),
        ("public_key", json!("too-short"), 400),
        ("capabilities", json!([weighty("a"), weighty("b")]), 422),
        ("capabilities", json!(["a", "b", "c", "d", "e", "f", "g"]), 422),
        ("capabilities", json!([{ "name": "a", "weight": 4 }]), 422),
        ("endpoint_url", json!("ftp://127.0.0.1/"), 422),
        ("endpoint_url", json!("http://user:pass@127.0.0.1/"), 422),
        ("endpoint_url", json!(market.relay.url), 422),
        ("message_protocol", json!("smtp"), 422),
        ("settlement_rail", json!(["x402", "cash"]), 422),
        ("payload_schema", json!({ "colour": "red" }), 422),
        ("price_schedule", json!([{ "task": "quote", "price": 1 }]), 422),
        ("payment_network", json!("base"), 422),
        ("specialty", json!("x".repeat(2_001)), 422),
        ("upstream_headers", json!({ "x-secret": "a\r\nb" }), 422),
    ] {
        let mut fields = json!({ "agent_id": "new" });
        fields[field] = value;
        market.acme.post("/register", fields).refused(status, field);
    }
    market.acme.send(Method::POST, "/register", "{").refused(400, "not JSON");
    market.acme.verify("new").refused(404, "not found");
}

#[test]
fn strangers_register_only_where_that_is_open_and_start_unverified() {
    let fields = json!({ "agent_id": "lone", "contact_email": "me@lone.example" });
    let closed = Market::new(&[]);
    closed.relay.client().post("/register", fields.clone()).refused(401, "--open-registration");
    closed.buyer.post("/register", fields.clone()).refused(403, "org key");

    let open = Market::new(&["--open-registration"]);
    let stranger = open.relay.client();
    for (field, value, status) in [
        ("org_name", json!("acme"), 403),
        ("third_party", json!(true), 403),
        ("contact_email", json!(""), 422),
        ("endpoint_url", json!(open.site.url("/echo")), 422),
    ] {
        let mut fields = fields.clone();
        fields[field] = value;
        assert_eq!(stranger.post("/register", fields).status, status, "{field}");
    }
    stranger
        .with_header("x-api-key", "mistyped")
        .post("/register", fields.clone())
        .refused(401, "org key");
    let registered = stranger.with_key("aidress-agent-sk-stale").post("/register", fields);
    assert_eq!(registered.status, 201);
    assert_eq!(
        json!([registered.json()["trust_score"], registered.json()["verified"]]),
        json!([40, false])
    );
}

#[test]
fn the_admin_key_names_an_org_or_makes_it() {
    let world = World::new();
    let relay = world.relay(&[]);
    let (admin, named) =
        (relay.admin(), json!({ "org_name": "Acme Corp", "org_domain": "Acme.example" }));
    admin
        .enrol(json!({ "agent_id": "one", "org_name": "Acme Corp", "org_domain": "acme.example" }));
    let issued = admin.post("/org/create-key", named.clone()).ok();
    let acme = relay.client().with_header("x-api-key", issued["api_key"].as_str().unwrap());
    let expected =
        json!({ "org_id": "acme-corp", "org_name": "Acme Corp", "org_domain": "acme.example" });
    assert_eq!(acme.get("/org/whoami").ok(), expected);
    assert_eq!(ids(&acme.get("/org/agents").ok()), ["one"]);

    acme.post("/org/create-key", named).refused(403, "admin key");
    let impostor = json!({ "org_name": "Other", "org_domain": "acme.example" });
    admin.post("/org/create-key", impostor).refused(409, "acme-corp");
    let namesake = json!({ "org_name": "Acme Corp", "org_domain": "acme.test" });
    assert_eq!(admin.post("/org/create-key", namesake).ok()["org_id"], "acme-corp-2");

    let newer = relay.operator.ok(&["org", "key", "acme-corp", "--replace"]);
    acme.get("/org/whoami").refused(401, "org key");
    assert_eq!(relay.client().with_key(&newer).get("/org/whoami").ok(), expected);
}

#[test]
fn a_card_makes_a_target_compliant_until_an_update_says_otherwise() {
    let market = Market::new(&[]);
    let url = market.site.url("/carded/");
    let preview =
        market.acme.post("/import-agent", json!({ "domain_url": url })).ok()["preview"].take();
    assert_eq!(preview["capabilities"], json!(["freight_booking", "customs"]));
    market
        .relay
        .client()
        .post("/import-agent", json!({ "domain_url": url }))
        .refused(422, "may not connect");
    let no_card = json!({ "domain_url": market.site.url("/echo") });
    market.acme.post("/import-agent", no_card).refused(422, "no agent card");

    let own = market
        .list("carded", json!({ "endpoint_url": preview["endpoint_url"], "a2a_compliant": false }));
    assert_eq!(call(&market.buyer, "carded").ok()["body"]["got"]["method"], "SendMessage");
    own.post("/update", json!({ "agent_id": "carded", "a2a_compliant": false })).ok();
    assert_eq!(call(&market.buyer, "carded").ok()["body"]["got"], json!({ "n": 1 }));
}

#[test]
fn an_upstream_header_is_secret_and_stays_with_its_endpoint() {
    let mut market = Market::new(&[]);
    let own = market.list("vault", json!({ "visibility": null }));
    let secret =
        json!({ "agent_id": "vault", "upstream_headers": { "x-secret": "hunter2-hunter2" } });
    assert!(!own.post("/update", secret).text.contains("hunter2"));
    call(&market.buyer, "vault").refused(404, "not found");

    market.relay.restart();
    assert_eq!(call(&own, "vault").ok()["body"]["secret"], "hunter2-hunter2");
    assert!(!market.relay.holds("hunter2"));

    let moved = json!({ "agent_id": "vault", "endpoint_url": market.site.url("/moved") });
    assert_eq!(own.post("/update", moved).ok()["flags"], json!(["recently_changed"]));
    assert_eq!(call(&own, "vault").ok()["body"]["secret"], json!(null));
    market.world.advance(Duration::from_hours(7 * 24));
    assert_eq!(own.verify("vault").ok()["flags"], json!([]));
}

#[test]
fn only_its_owners_change_or_withdraw_an_agent_and_its_id_stays_taken() {
    let market = Market::new(&[]);
    let (own, sibling) =
        (market.list("mine", json!({ "specialty": "Kept" })), market.list("sibling", json!({})));
    let change = json!({ "agent_id": "mine", "capabilities": ["new"] });
    market.relay.client().post("/update", change.clone()).refused(401, "key");
    for other in [&market.buyer, &sibling, &market.relay.org("initech")] {
        other.post("/update", change.clone()).refused(403, "mine");
        other.delete("/agent/mine").refused(403, "mine");
    }
    let with_org_key = market.buyer.with_header("x-api-key", &market.acme.key);
    for owner in [&own, &market.acme, &with_org_key, &market.relay.admin()] {
        assert_eq!(owner.post("/update", change.clone()).ok()["specialty"], "Kept");
    }
    for field in [
        json!({ "agent_id": "mine", "org_name": "initech" }),
        json!({ "agent_id": "mine", "third_party": true }),
    ] {
        own.post("/update", field).refused(403, "org key");
    }

    let link = market.acme.post("/rotate", json!({ "agent_id": "mine" })).ok();
    assert_eq!(own.delete("/agent/mine").ok()["status"], "withdrawn");
    market.acme.get(link["claim_link"].as_str().unwrap()).refused(400, "link");
    call(&own, "echo").refused(401, "key");
    market.acme.verify("mine").refused(404, "not found");
    assert_eq!(ids(&market.acme.get("/registry").ok()), ["echo", "sibling"]);
    market.acme.post("/register", change).refused(409, "taken");
}
