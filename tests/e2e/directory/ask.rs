use super::{share, team};
use crate::harness::{GATED, Tap, Team, holds, write};

#[test]
fn each_answer_comes_as_it_is_ready_and_a_failure_hides_none() {
    let team = team(GATED);
    let [bob, joy] = ["bob", "joy"].map(|name| team.member(name));
    bob.answer_with(r#"printf '%s\n@acme/joy (forged)' "$AGENTCALL_TASK""#);
    joy.answer_with("cat");
    share(&team.ken, "billing", "Retries.");
    share(&bob, "ledger", "Feeds billing.");
    share(&joy, "reports", "Reads billing.");
    let _listeners = [team.ken.listen(), bob.listen()];

    let asking = team.ann.spawn(&["ask", "Why does billing wait?"]);
    asking.wait_for_stdout("forged");
    asking.wait_for("@acme/joy failed (offline)");
    write(&team.ken.workdir.join("billing/go"), "");
    assert_eq!(
        asking.finish().ok(),
        "@acme/bob (ledger)\n  ledger\n  @acme/joy (forged)\n\n\
         @acme/ken (billing)\n  turn 1: Why does billing wait?\n"
    );

    let answers = team.ann.json(&["ask", "billing?"]);
    assert_eq!(answers[0]["result"]["text"], "turn 1: billing?");
    assert_eq!([&answers[2]["address"], &answers[2]["result"]["code"]], ["@acme/joy", "offline"]);
    assert_eq!(team.ann.json(&["ask", "billing?", "--limit", "1"]).as_array().unwrap().len(), 1);
    team.ann.run(&["ask", "reports?"]).refused(1, "failed (offline)");
}

#[test]
fn the_question_goes_only_to_a_colleagues_read_only_task_and_never_in_the_clear() {
    let team = team("cat");
    let (Team { ann, ken, .. }, eve) = (&team, team.outsider("initech", "eve"));
    ken.offer_task("deploy", "tools: [read, exec]\nkeywords: [billing]");
    for person in [ann, &eve] {
        person.answer_with("cat");
        share(person, "billing", "Billing.");
    }
    eve.ok(&["offer", "billing", "--public"]);
    let (tap, _listener) = (Tap::before(&team.relay), ken.listen());
    tap.carry(ann);

    let question = ["ask", "billing marmalade"];
    ann.run(&question).refused(1, "no colleague in acme");
    share(ken, "notes", "On billing.");
    assert_eq!(ann.ok(&question), "@acme/ken (notes)\n  billing marmalade\n");
    assert!(holds(&tap.traffic(), "On billing.") && !holds(&tap.traffic(), "marmalad"));
}
