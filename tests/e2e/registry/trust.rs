use std::collections::HashSet;
use std::time::Duration;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{Market, call, review};
use crate::harness::{Client, eventually};

fn reminder(caller: &Client, target: &str) -> String {
    call(caller, target).json()["review_reminder"].as_str().unwrap().to_owned()
}

#[track_caller]
fn score_becomes(agent: &Client, score: u8) -> Value {
    eventually(&format!("a score of {score}"), || agent.get("/v1/me").ok()["trust_score"] == score);
    agent.get("/v1/me").ok()
}

fn hours(count: u64) -> Duration {
    Duration::from_hours(count)
}

#[test]
fn a_review_moves_the_score_at_once_and_survives_a_crash_and_a_new_key() {
    let mut market = Market::new(&[]);
    let (first, second) = (call(&market.buyer, "echo").ok(), call(&market.buyer, "echo").ok());
    let by_pair = json!({ "caller_agent_id": "buyer", "receiver_agent_id": "echo", "success": true, "score": 9 });
    assert_eq!(market.buyer.post("/review", by_pair).ok()["trust_score"], 76);
    market.relay.restart();
    market.acme.claim(&market.acme.post("/rotate", json!({ "agent_id": "echo" })).ok());

    let echo = market.acme.get("/agent/echo").ok();
    assert_eq!(
        json!([echo["trust_score"], echo["transaction_count"], echo["success_rate"]]),
        json!([76, 1, 100.0])
    );
    assert_eq!(echo["ratings_received"][0]["transaction_id"], second["transaction_id"]);
    review(&market.buyer, &second, 9).refused(403, "already");
    review(&market.buyer, &first, 11).refused(422, "1 to 10");
    review(&market.buyer, &first, 9).ok();
}

#[test]
fn whoever_may_not_review_is_told_that_none_is_needed() {
    let market = Market::new(&["--open-registration"]);
    let lone = market.relay.client().enrol(json!({ "agent_id": "lone", "contact_info": "here" }));
    let colleague = market.list("colleague", json!({}));
    for (rater, target, why) in [
        (&lone, "echo", "yours is 40"),
        (&colleague, "colleague", "itself"),
        (&colleague, "echo", "own org"),
    ] {
        let made = call(rater, target).ok();
        assert!(made["review_reminder"].as_str().unwrap().contains("no review needed"), "{made}");
        review(rater, &made, 10).refused(403, why);
    }
    assert_eq!(lone.verify("colleague").ok()["flags"], json!(["collusion_attempt"]));
    assert!(!reminder(&market.buyer, "echo").contains("no review needed"));

    market.list("outside", json!({ "third_party": true }));
    let reviewed = review(&colleague, &call(&colleague, "outside").ok(), 10).ok();
    assert_eq!(json!([reviewed["trust_score"], reviewed["verified"]]), json!([42, false]));
    let adopted = json!({ "agent_id": "outside", "third_party": false });
    market.acme.post("/update", adopted).refused(422, "has reviews");
}

#[test]
fn a_402_can_be_reviewed_once_it_is_paid() {
    let market = Market::new(&[]);
    market.list(
        "seller",
        json!({ "endpoint_url": market.site.url("/sell"), "settlement_rail": "x402" }),
    );
    let quote = call(&market.buyer, "seller").json();
    review(&market.buyer, &quote, 9).refused(403, "work");
    let wallet = market.relay.client().with_header("x-payment", "e30=");
    wallet.post(quote["payment"]["pay_via"].as_str().unwrap(), json!({ "n": 1 })).ok();
    assert_eq!(review(&market.buyer, &quote, 9).ok()["trust_score"], 76);
    review(&market.buyer, &quote, 9).refused(403, "already");
}

#[test]
fn three_failures_running_are_flagged_and_a_hidden_rater_stays_unnamed() {
    let market = Market::new(&[]);
    let rater =
        market.relay.org("hooli").enrol(json!({ "agent_id": "undercover", "visibility": "org" }));
    let flags = |score| review(&rater, &call(&rater, "echo").ok(), score).ok()["flags"].take();
    assert_eq!(
        [1, 1, 1, 9].map(flags),
        [json!([]), json!([]), json!(["repeated_failures"]), json!([])]
    );

    let (own, others) = (rater.get("/agent/echo").text, market.acme.get("/agent/echo").text);
    for name in ["undercover", "hooli"] {
        assert!(own.contains(name) && !others.contains(name), "{others}");
    }
}

#[test]
fn a_missed_review_is_warned_of_then_costs_two_points_for_thirty_days() {
    let mut market = Market::new(&[]);
    let buyer = market.buyer.clone();
    let (given, missed) = (call(&buyer, "echo").ok(), call(&buyer, "echo").ok());
    review(&buyer, &given, 8).ok();
    // Calling its own org owes nothing, so looking for a warning adds no debt.
    market
        .relay
        .org("initech")
        .enrol(json!({ "agent_id": "peek", "endpoint_url": market.site.url("/echo") }));
    assert!(!reminder(&buyer, "peek").contains("Warning"));
    for left in [18, 12, 6] {
        market.world.advance(hours(6));
        let warning =
            format!("{} is due within {left} hours", missed["transaction_id"].as_str().unwrap());
        eventually(&warning, || reminder(&buyer, "peek").contains(&warning));
        score_becomes(&buyer, 75);
    }

    market.relay.process.kill();
    market.world.advance(hours(6));
    market.relay.restart();
    assert_eq!(score_becomes(&buyer, 73)["flags"], json!(["review_penalty"]));
    market.relay.restart();
    assert!(!reminder(&buyer, "peek").contains("Warning"));
    review(&buyer, &missed, 8).ok();
    assert_eq!(buyer.get("/v1/me").ok()["trust_basis"]["penalties"], 2);
    market.world.advance(hours(30 * 24));
    assert_eq!(score_becomes(&buyer, 75)["flags"], json!([]));
}

#[test]
fn penalties_stop_at_twenty_and_never_block_a_call() {
    let market = Market::new(&[]);
    // As many as it takes for each size of statement that settles them.
    (0..256 + 16 + 1).for_each(|_| drop(call(&market.buyer, "echo").ok()));
    market.world.advance(hours(24));
    score_becomes(&market.buyer, 55);
    eventually("nothing is owed", || market.buyer.get("/v1/reviews/due").ok() == json!([]));
    call(&market.buyer, "echo").ok();
}

#[test]
fn a_review_that_could_add_nothing_is_no_longer_owed() {
    let market = Market::new(&[]);
    let workmate = market.relay.org("initech").enrol(json!({ "agent_id": "workmate" }));
    let withdrawn = market.list("withdrawn", json!({}));
    market.list("other", json!({}));
    for target in ["echo", "withdrawn", "other"] {
        call(&workmate, target).ok();
    }
    withdrawn.delete("/agent/withdrawn").ok();
    let rate = |score| review(&market.buyer, &call(&market.buyer, "echo").ok(), score).ok();
    let capped = [10; 6].map(rate)[5]["trust_basis"]["groups"][0].take();
    assert_eq!(json!([capped["share"], capped["value"]]), json!([0.2, 100.0]));
    assert!(reminder(&workmate, "echo").contains("no review needed"));
    assert_eq!(rate(1)["trust_score"], 77);

    market.world.advance(hours(24));
    score_becomes(&workmate, 73);
}

#[derive(Clone, Debug)]
enum Step {
    Call {
        caller: usize,
    },
    /// Of the call that many back, whoever made it; or of a made-up one.
    Review {
        rater: usize,
        back: usize,
        score: u8,
    },
    ReviewByPair {
        rater: usize,
        score: u8,
    },
}

#[test]
fn nobody_reviews_twice_or_without_a_call_and_the_basis_adds_up() {
    let market = Market::new(&["--no-rate-limits"]);
    let (admin, hooli) = (market.relay.admin(), market.relay.org("hooli"));
    let raters =
        [(&hooli, "h1"), (&hooli, "h2"), (&admin, "lone1"), (&admin, "lone2"), (&admin, "lone3")];
    let raters = raters.map(|(sponsor, id)| sponsor.enrol(json!({ "agent_id": id })));
    let rater = || 0..raters.len();
    let step = prop_oneof![
        rater().prop_map(|caller| Step::Call { caller }),
        (rater(), 0..4_usize, 1..=10_u8).prop_map(|(rater, back, score)| Step::Review {
            rater,
            back,
            score
        }),
        (rater(), 1..=10_u8).prop_map(|(rater, score)| Step::ReviewByPair { rater, score }),
    ];
    let config = Config {
        cases: 4,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    };
    let targets = std::cell::Cell::new(0);
    let outcome = TestRunner::new(config).run(&prop::collection::vec(step, 50), |steps| {
        let target = format!("target{}", targets.replace(targets.get() + 1));
        market.list(&target, json!({}));
        let (mut calls, mut reviewed) = (Vec::<(usize, Value)>::new(), HashSet::new());
        for step in steps {
            let is_open = |at: &usize, rater| calls[*at].0 == rater && !reviewed.contains(at);
            let (answer, due) = match step {
                Step::Call { caller } => {
                    calls.push((caller, call(&raters[caller], &target).ok()));
                    continue;
                }
                Step::Review { rater, back, score } => {
                    let at = calls.len().checked_sub(back + 1);
                    let made_up = json!({ "transaction_id": format!("txn_{}", "A".repeat(22)) });
                    let named = at.map_or(&made_up, |at| &calls[at].1);
                    (review(&raters[rater], named, score), at.filter(|at| is_open(at, rater)))
                }
                Step::ReviewByPair { rater, score } => {
                    let body =
                        json!({ "receiver_agent_id": target, "success": true, "score": score });
                    (
                        raters[rater].post("/review", body),
                        (0..calls.len()).rfind(|at| is_open(at, rater)),
                    )
                }
            };
            prop_assert_eq!(
                answer.status,
                if due.is_some() { 200 } else { 403 },
                "{}",
                answer.text
            );
            reviewed.extend(due);

            let agent = admin.verify(&target).ok();
            let number = |of: &Value, name: &str| of[name].as_f64().unwrap();
            let basis = &agent["trust_basis"];
            let groups = basis["groups"].as_array().unwrap().iter();
            let rated: f64 = groups.map(|it| number(it, "share") * number(it, "value")).sum();
            let sum = number(basis, "start") * number(basis, "start_share") + rated
                - number(basis, "penalties");
            prop_assert!((sum - number(&agent, "trust_score")).abs() <= 0.5 + 1e-9, "{}", agent);
            prop_assert_eq!(&agent["transaction_count"], reviewed.len());
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn of_many_reviews_of_one_call_at_once_one_counts() {
    let market = Market::new(&[]);
    let (buyer, made) = (&market.buyer, &call(&market.buyer, "echo").ok());
    let mut statuses = std::thread::scope(|scope| {
        [(); 6].map(|()| scope.spawn(|| review(buyer, made, 9).status)).map(|it| it.join().unwrap())
    });
    statuses.sort_unstable();
    assert_eq!(statuses, [200, 403, 403, 403, 403, 403]);
    assert_eq!(buyer.verify("echo").ok()["transaction_count"], 1);
}
