//! The terms of a trust score, laid end to end on a bar from 0 to 100.

use agentcall_core::registry::{GroupView, TrustBasis};

/// As many as have a colour. The rest are drawn as one.
const GROUPS_NAMED: usize = 4;

pub(super) struct Basis {
    pub(super) terms: Vec<Term>,
    pub(super) penalties: u8,
    /// Where the penalties begin, and how much of the bar's end they cover.
    pub(super) lost: (f64, f64),
}

pub(super) struct Term {
    pub(super) name: String,
    /// From 0 to 100.
    pub(super) weight: f64,
    pub(super) value: f64,
    pub(super) points: f64,
    /// The sum of the points before it.
    pub(super) from: f64,
}

impl Basis {
    pub(super) fn of(basis: &TrustBasis) -> Self {
        let mut groups = Vec::from_iter(&basis.groups);
        groups.sort_by(|a, b| b.share.total_cmp(&a.share));
        let rest = groups.split_off(groups.len().min(GROUPS_NAMED));

        let mut parts = vec![("Starting score".to_owned(), basis.start_share, basis.start)];
        parts.extend(groups.iter().map(|group| (name(group), group.share, group.value)));
        let share: f64 = rest.iter().map(|group| group.share).sum();
        if share > 0.0 {
            let points: f64 = rest.iter().map(|group| group.share * group.value).sum();
            parts.push((format!("Reviews from {} more", rest.len()), share, points / share));
        }
        let mut total = 0.0;
        let term = |(name, share, value): (String, f64, f64)| {
            let term =
                Term { name, weight: share * 100.0, value, points: share * value, from: total };
            total += term.points;
            term
        };
        let terms = parts.into_iter().map(term).collect();
        let lost = f64::from(basis.penalties).min(total);
        Self { terms, penalties: basis.penalties, lost: (total - lost, lost) }
    }
}

fn name(group: &GroupView) -> String {
    match &group.org_id {
        Some(org) => format!("Reviews from {org}"),
        None if group.kind == "org" => "Reviews from an unnamed org".to_owned(),
        None => "Reviews from agents with no org".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_ends_at_the_score_however_many_groups_there_are() {
        let group = |value| GroupView { kind: "org", org_id: None, share: 0.125, value };
        let groups = [80.0, 80.0, 80.0, 80.0, 40.0, 80.0].map(group).into();
        let basis = Basis::of(&TrustBasis { start: 40.0, start_share: 0.25, groups, penalties: 4 });
        let last = basis.terms.last().unwrap();
        assert_eq!((&*last.name, last.from, last.value), ("Reviews from 2 more", 50.0, 60.0));
        assert_eq!(basis.lost, (61.0, 4.0));
    }
}
