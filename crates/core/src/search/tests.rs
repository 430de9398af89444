use proptest::prelude::*;

use super::*;
use crate::access::Principal;
use crate::endpoint::{Capability, Visibility};
use crate::testing::{endpoint_agent, seeded};
use crate::trust::Rating;

fn listed(id: &str, org: Option<&str>, public: bool, capabilities: &[(&str, u8)]) -> Agent {
    endpoint_agent(id, org, |endpoint| {
        endpoint.url = "https://agent.example".parse().ok();
        endpoint.visibility = if public { Visibility::Public } else { Visibility::Org };
        let capability = |&(name, weight): &(&str, u8)| Capability { name: name.into(), weight };
        endpoint.capabilities = capabilities.iter().map(capability).collect();
    })
}

fn found(index: &Index, who: &Requester, names: &[&str], limit: usize) -> Vec<(String, u32)> {
    let capabilities = names.iter().map(|name| Phrase::new(name).unwrap()).collect();
    let matches = index.search(who, &Query { capabilities, filters: Vec::new(), limit });
    matches.into_iter().map(|it| (it.agent.id.to_string(), it.score)).collect()
}

fn score(listing: &[(&str, u8)], asked: &[&str]) -> Option<u32> {
    let mut index = Index::default();
    index.put(listed("a", None, true, listing).into());
    found(&index, &Requester::default(), asked, 1).pop().map(|(_, score)| score)
}

#[test]
fn a_name_matches_however_it_is_written() {
    for asked in ["freight_booking", "Freight Booking", "book-freight", "FreightBookings"] {
        assert_eq!(score(&[("freight_booking", 3)], &[asked]), Some(3), "{asked}");
    }
    assert_eq!(score(&[("GitHub", 2)], &["github"]), Some(2));
    assert_eq!(score(&[("freight_booking", 3)], &["hotel_booking"]), None);
}

#[test]
fn a_phrase_needs_all_its_words_and_counts_each_name_once() {
    assert_eq!(score(&[("code", 2), ("review", 1)], &["code review"]), Some(3));
    assert_eq!(score(&[("code", 2), ("review", 1)], &["code review", "code"]), Some(3));
    assert_eq!(score(&[("review", 3)], &["code review"]), None);
}

#[test]
fn an_older_revision_does_not_replace_a_newer() {
    let mut index = Index::default();
    for (revision, name) in [(1, "first"), (3, "third"), (2, "second")] {
        index.put(Agent { revision, ..listed("a", None, true, &[(name, 1)]) }.into());
    }
    let count = |name| found(&index, &Requester::default(), &[name], 9).len();
    assert_eq!([count("first"), count("second"), count("third")], [0, 0, 1]);
}

const NAMES: [&str; 4] = ["tax", "law", "art", "map"];
const ORGS: [Option<&str>; 3] = [None, Some("acme"), Some("initech")];

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn the_index_agrees_with_ranking_every_agent(
        changes in prop::collection::vec(
            (0..60_u8, 0..3_usize, any::<bool>(), [0..4_u8, 0..4, 0..4, 0..4], prop::collection::vec(1..=10_u8, 0..3)),
            0..150,
        ),
        viewer in 0..3_usize,
        asked in prop::sample::subsequence(&NAMES, 1..4),
        limit in 1..12_usize,
    ) {
        let (mut index, mut agents) = (Index::default(), BTreeMap::new());
        let rater = endpoint_agent("rater", Some("raters"), |_| {});
        for (revision, (id, org, public, weights, scores)) in (1..).zip(changes) {
            let names: Vec<_> = NAMES.into_iter().zip(weights).filter(|it| it.1 > 0).collect();
            let mut agent = Agent { revision, ..listed(&format!("a{id}"), ORGS[org], public, &names) };
            for score in scores {
                agent.standing.rate(&rater, Rating { score, success: score > 3 });
            }
            agents.insert(agent.id.to_string(), agent.clone());
            index.put(agent.into());
        }
        let who = Requester {
            principal: ORGS[viewer].map(|org| Principal::Org(org.parse().unwrap())),
            ..Requester::default()
        };
        agents.retain(|_, agent| who.sees(agent));

        let sum = |agent: &Agent| -> u32 {
            let listing = agent.endpoint().unwrap().capabilities.iter();
            listing.filter(|it| asked.contains(&&*it.name)).map(|it| u32::from(it.weight)).sum()
        };
        let best = f64::from(agents.values().map(sum).max().unwrap_or(1));
        let rank = |agent| 0.45 * f64::from(sum(agent)) / best + merit(agent);
        let mut ranked: Vec<_> = agents.values().filter(|agent| sum(agent) > 0).collect();
        ranked.sort_by(|a, b| rank(b).total_cmp(&rank(a)));
        let expected = ranked.iter().take(limit).map(|agent| (agent.id.to_string(), sum(agent)));
        prop_assert_eq!(found(&index, &who, &asked, limit), expected.collect::<Vec<_>>());

        let mut trusted: Vec<_> = agents.values().collect();
        trusted.sort_by_key(|agent| std::cmp::Reverse(agent.trust()));
        let page = index.page(&who, 3, limit);
        prop_assert!(page.iter().map(|it| &it.id).eq(trusted.iter().skip(3).take(limit).map(|it| &it.id)));
    }
}
