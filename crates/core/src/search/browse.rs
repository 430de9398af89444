//! Paging through lines and endpoint agents together, with or without words to search for.

use super::{Facet, Index, Levels, Slot, Terms};
use crate::access::Requester;

#[derive(Debug, Default)]
pub struct Browse {
    pub terms: Option<Terms>,
    pub only_lines: bool,
    /// An agent needs one facet from each list.
    pub filters: Vec<Vec<Facet>>,
    pub offset: usize,
    pub limit: usize,
}

impl Index {
    /// Ranked as [`Index::find`] ranks, which with no words leaves trust, success and volume.
    pub fn browse(&self, requester: &Requester, browse: &Browse) -> Vec<Slot> {
        let mut among = self.offered_to(requester);
        if !browse.only_lines {
            among |= self.listed_for(requester);
        }
        let among = browse.filters.iter().fold(among, |all, any| all & self.with_any(any));
        let levels = match &browse.terms {
            Some(terms) => self.by_words(among, terms),
            None => Levels::from([(0, among)]),
        };
        let best = self.best(requester, levels, browse.offset.saturating_add(browse.limit));
        best.into_iter().skip(browse.offset).map(|found| found.slot).collect()
    }
}
