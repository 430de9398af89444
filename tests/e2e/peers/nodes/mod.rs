//! Two nodes, each test with a PostgreSQL and a NATS of its own, so that it can break them.

mod calls;
mod copy;
mod outages;
mod starting;

use crate::harness::{Relay, Servers, Team, World};

struct Company {
    team: Team,
    /// Last, so that they outlive the nodes.
    servers: Servers,
}

impl Company {
    /// Everyone comes through the balancer.
    fn new(agent: &str, flags: &[&str]) -> Self {
        let (servers, world) = (Servers::start(), World::new());
        let team = Team::of(Relay::on(Some(&servers), world.person("operator"), flags), world);
        team.ken.answer_with(agent);
        team.relay.process.wait_for_nth("connected to NATS", 2);
        Self { team, servers }
    }

    /// Ken is on the first node, and ann on the second.
    fn apart(agent: &str) -> Self {
        let company = Self::new(agent, &[]);
        let Team { ken, ann, relay, .. } = &company.team;
        ken.point_at(&relay.nodes[0]);
        ann.point_at(&relay.nodes[1]);
        company
    }
}
