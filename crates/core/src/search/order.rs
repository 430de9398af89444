use std::cmp::Reverse;
use std::collections::BTreeSet;

use roaring::RoaringBitmap;

use crate::agent::AgentId;

type Place = (Reverse<u32>, AgentId, u32);

/// Slots in order of some value, highest first, and then by id and by number.
#[derive(Default)]
pub(super) struct Order {
    slots: BTreeSet<Place>,
    places: Vec<Place>,
}

impl Order {
    /// `slot` is one that is already here, or the next.
    pub(super) fn put(&mut self, slot: u32, value: u32, id: &AgentId) {
        let place = (Reverse(value), id.clone(), slot);
        match self.places.get_mut(slot as usize) {
            Some(held) => _ = self.slots.remove(&std::mem::replace(held, place.clone())),
            None => self.places.push(place.clone()),
        }
        self.slots.insert(place);
    }

    /// The first `count` of `among`. A large set is met soon on a walk down the whole order, and a
    /// small one is quick to sort, so neither costs much more than √(`count` × all slots).
    pub(super) fn first(&self, among: &RoaringBitmap, count: usize) -> Vec<u32> {
        let size = among.len() as usize;
        if size.saturating_mul(size) > count.saturating_mul(self.places.len()) {
            let members =
                self.slots.iter().map(|place| place.2).filter(|slot| among.contains(*slot));
            return members.take(count).collect();
        }
        let place = |slot: &u32| &self.places[*slot as usize];
        let mut slots: Vec<_> = among.iter().collect();
        if count < size {
            slots.select_nth_unstable_by_key(count, place);
            slots.truncate(count);
        }
        slots.sort_unstable_by_key(place);
        slots
    }
}
