//! Gives each text that is too long for a key's two words a number that stands for it.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::value::{prefetch, reserve_generously};

#[derive(Default)]
pub struct LongTexts {
    /// Each text's hash and number, which is zero in a free slot.
    slots: Vec<(u64, usize)>,
    len: usize,
    /// Each text after its length. Its number is where it starts.
    texts: Vec<u8>,
    hasher: RandomState,
}

impl LongTexts {
    pub fn bytes(&self) -> usize {
        size_of_val(&self.slots[..]) + self.texts.len()
    }

    /// Hashes a text, and fetches the slot that [`Self::number`] will need.
    pub fn prepare(&self, text: &[u8]) -> u64 {
        let hash = self.hasher.hash_one(text);
        prefetch(self.slots.as_ptr().wrapping_add(hash as usize & self.slots.len().wrapping_sub(1)));
        hash
    }

    /// Zero for a text that is neither known nor to be added.
    pub fn number(&mut self, text: &[u8], hash: u64, adds: bool) -> u64 {
        if 2 * self.len >= self.slots.len() {
            self.grow();
        }
        let holds = |number: usize| {
            self.texts[number - 8..number] == text.len().to_le_bytes() && self.texts[number..].starts_with(text)
        };
        let slot = find(&self.slots, hash, |(known, number)| known == hash && holds(number));
        if adds && self.slots[slot].1 == 0 {
            reserve_generously(&mut self.texts, text.len() + 8);
            self.texts.extend(text.len().to_le_bytes());
            (self.slots[slot], self.len) = ((hash, self.texts.len()), self.len + 1);
            self.texts.extend(text);
        }
        self.slots[slot].1 as u64
    }

    fn grow(&mut self) {
        let mut slots = vec![(0, 0); (2 * self.slots.len()).max(64)];
        for entry in self.slots.iter().filter(|(_, number)| *number != 0) {
            let slot = find(&slots, entry.0, |_| false);
            slots[slot] = *entry;
        }
        self.slots = slots;
    }
}

/// The slot that matches, or else the free one where it would be.
fn find(slots: &[(u64, usize)], hash: u64, matches: impl Fn((u64, usize)) -> bool) -> usize {
    let mut slot = hash as usize & (slots.len() - 1);
    while slots[slot].1 != 0 && !matches(slots[slot]) {
        slot = (slot + 1) & (slots.len() - 1);
    }
    slot
}
