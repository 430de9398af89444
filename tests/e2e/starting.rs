//! `up` and `relay`: the first things that anyone runs.

use crate::harness::{Person, Process, Relay, World, text, write};

fn up(person: &Person, args: &[&str]) -> Process {
    let up = person.spawn(&[&["up", "--listen", "127.0.0.1:0"], args].concat());
    up.wait_for("Ctrl-C stops it");
    up
}

#[test]
fn up_answers_about_this_folder_with_nothing_installed_and_carries_on_next_time() {
    let world = World::new();
    let pat = world.person("pat").with_env("PATH", text(&world.path("nothing")));
    write(
        &pat.workdir.join("README.md"),
        "# Tally\n\nTally counts invoices. Run it with `make serve`.\n",
    );
    write(
        &pat.workdir.join("src/retry.rs"),
        "// Payments are retried twice, since the bank drops the first.\n",
    );

    let first = up(&pat, &[]);
    assert!(
        pat.ok(&["call", "@local/pat", "why are payments retried?"]).contains("src/retry.rs:1")
    );
    let colleague = world.person("sam");
    assert_eq!(colleague.join(&pat.ok(&["invite", "create"])), "@local/sam");
    assert!(colleague.ok(&["call", "@local/pat", "what counts invoices?"]).contains("README.md"));
    assert!(first.interrupt().ok().contains("Tally counts invoices"));

    let mut elsewhere = pat.clone();
    elsewhere.workdir = colleague.workdir.clone();
    assert!(up(&elsewhere, &[]).interrupt().ok().contains("Tally counts invoices"));
    assert_eq!(pat.history().len(), 4);
}

#[test]
fn up_recovers_from_a_removed_line_and_a_teams_line_becomes_primary() {
    let world = World::new();
    let pat = world.person("pat");
    let agent = ["--agent-command", "echo ready"];
    up(&pat, &agent).interrupt().ok();
    pat.ok(&["line", "remove", "local", "--yes"]);
    assert_eq!(up(&pat, &agent).interrupt().ok(), "ready");

    let relay = world.relay(&[]);
    pat.join(&relay.create_org("team"));
    assert_eq!(pat.json(&["inspect"])["address"], "@team/pat");
}

#[test]
fn a_second_relay_on_one_folder_is_refused() {
    let world = World::new();
    let relay = world.relay(&[]);
    relay.operator.run(&["relay", "--listen", "127.0.0.1:0"]).refused(1, "another relay is using");
    relay.create_org("acme");
}

#[test]
fn flags_come_from_a_file_and_the_admin_key_from_the_environment() {
    let world = World::new();
    let key = "a-long-enough-admin-key";
    let config = world.path("etc/relay.toml");
    write(&config, "\u{feff}data = 'state #1?'\r\npublic-url = 'https://relay.example/base/'\r\n");
    let relay = Relay::start(
        world.person("operator").with_env("AGENTCALL_ADMIN_KEY", key),
        &["--config", text(&config)],
    );
    assert!(
        world.path("etc/state #1?/relay.db").exists()
            && !world.path("etc/state #1?/admin.key").exists()
    );

    let create = |key: &str| {
        world
            .person("remote")
            .with_env("AGENTCALL_ADMIN_KEY", key)
            .run(&["org", "create", "acme", "--relay", &relay.url])
    };
    create("").refused(1, "set AGENTCALL_ADMIN_KEY");
    create("not-the-admin-key").failed("unauthorized");
    let invite: agentcall_core::invite::Token = create(key).ok().parse().unwrap();
    assert_eq!(invite.url.to_string(), "https://relay.example/base");

    write(&config, "lisen = '127.0.0.1:1'");
    relay.operator.run(&["relay", "--config", text(&config)]).refused(1, "unknown field `lisen`");
    for path in ["", "~/relay"] {
        write(&config, &format!("data = '{path}'"));
        relay
            .operator
            .run(&["relay", "--config", text(&config)])
            .refused(1, "write a path in full");
    }
}

#[test]
fn plain_http_stays_on_loopback() {
    let world = World::new();
    let operator = world.person("operator");
    operator
        .run(&["relay", "--public-url", "http://relay.example"])
        .refused(2, "plain HTTP is only for loopback");
    operator
        .run(&["org", "create", "acme", "--relay", "http://relay.example"])
        .refused(2, "plain HTTP is only for loopback");
}
