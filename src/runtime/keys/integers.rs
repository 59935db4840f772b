//! Keys that are one integer, and sets of them with a bit for each integer from the least to the greatest.

use super::{CACHED_DIRECT_KEYS, KeyTable, MISSING};
use crate::value::{KeyCodec, KeyPart, Rows, positions_where};

/// A set has at most so many bits for each key, unless it is small.
const BITS_PER_KEY: u64 = 1 << 11;
const FREE_BITS: u64 = 1 << 20;
/// A larger one would not stay in the processor's cache.
const MAX_BITS: u64 = 1 << 26;
/// Where more than one in so many integers is a key, most probes find theirs.
const SPARSE: u64 = 8;

/// Where a row has its key, if that is one integer.
#[derive(Clone, Copy)]
pub struct IntegerKey {
    at: usize,
    null_flag: Option<usize>,
}

impl IntegerKey {
    pub fn of(codec: &KeyCodec) -> Option<IntegerKey> {
        match codec.parts[..] {
            [(KeyPart::Int(at), _)] => Some(IntegerKey { at, null_flag: None }),
            [(KeyPart::NullFlag(flag), _), (KeyPart::Int(at), _)] => Some(IntegerKey { at, null_flag: Some(flag) }),
            _ => None,
        }
    }

    /// Gives each row's integer. A null becomes all ones, which is no small integer. A set takes it for -1.
    pub fn read(self, rows: Rows, integers: &mut Vec<u64>) {
        integers.clear();
        match self.null_flag {
            Some(flag) => integers.extend(rows.iter().map(|row| row[self.at] | row[flag].wrapping_neg())),
            None => integers.extend(rows.iter().map(|row| row[self.at])),
        }
    }
}

pub struct IntegerSet {
    least: u64,
    /// The last word is empty, and stands for all integers outside the others.
    words: Vec<u64>,
}

impl IntegerSet {
    /// Unless they lie too far apart.
    pub fn new<'a>(integers: impl Iterator<Item = &'a u64> + Clone, max_bytes: usize) -> Option<IntegerSet> {
        let signed = integers.clone().map(|integer| *integer as i64);
        let least = signed.clone().min()?;
        let span = signed.max()?.abs_diff(least);
        let count = integers.clone().count() as u64;
        if span >= (count * BITS_PER_KEY).clamp(FREE_BITS, MAX_BITS) || span / 8 > max_bytes as u64 {
            return None;
        }
        let mut set = IntegerSet { least: least as u64, words: vec![0; span as usize / 64 + 2] };
        for integer in integers {
            let (word, bit) = set.place(*integer);
            set.words[word] |= bit;
        }
        Some(set)
    }

    #[inline(always)]
    fn place(&self, integer: u64) -> (usize, u64) {
        let offset = integer.wrapping_sub(self.least);
        ((offset as usize / 64).min(self.words.len() - 1), 1 << (offset % 64))
    }

    #[inline(always)]
    pub fn contains(&self, integer: u64) -> bool {
        let (word, bit) = self.place(integer);
        self.words[word] & bit != 0
    }
}

/// The sparse keys of a table that is complete. It spares the table the probes that would miss.
pub struct Presence {
    set: IntegerSet,
    /// For the block at hand: the rows that may find their key, their words and their numbers.
    positions: Vec<u32>,
    words: Vec<u64>,
    found: Vec<u64>,
}

impl Presence {
    /// `rows` must have all keys of `table`, where `codec` finds them.
    pub fn new(table: &KeyTable, rows: Rows, codec: &KeyCodec) -> Option<Presence> {
        let is_cached = table.direct.len() <= CACHED_DIRECT_KEYS;
        let is_dense = table.len as u64 * SPARSE >= table.direct.len() as u64;
        let is_quick_enough = table.held.is_empty() && (is_cached || is_dense);
        let has_too_many = rows.len as u64 * SPARSE > MAX_BITS;
        if is_quick_enough || has_too_many {
            return None;
        }
        let mut integers = Vec::new();
        IntegerKey::of(codec)?.read(rows, &mut integers);
        // It is not reserved, so it gets a quarter of what the table's array may take.
        let max_bytes = table.max_direct * size_of::<u32>() / 4;
        let set = IntegerSet::new(integers.iter(), max_bytes)?;
        let is_sparse = table.len as u64 * SPARSE < set.words.len() as u64 * 64;
        is_sparse.then(|| Presence { set, positions: Vec::new(), words: Vec::new(), found: Vec::new() })
    }

    /// As [`KeyTable::find`].
    pub fn find(&mut self, table: &mut KeyTable, rows: Rows, numbers: &mut Vec<u64>) {
        IntegerKey::of(&table.codec).expect("all sides have one type of key").read(rows, numbers);
        positions_where(numbers.iter().map(|integer| self.set.contains(*integer)), &mut self.positions);
        if self.positions.len() > rows.len / 2 {
            return table.find(rows, numbers);
        }
        table.find(rows.gather(&self.positions, &mut self.words), &mut self.found);
        numbers.fill(MISSING);
        for (position, number) in self.positions.iter().zip(&self.found) {
            numbers[*position as usize] = *number;
        }
    }
}
