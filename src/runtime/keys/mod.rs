//! Numbers the distinct keys of keyed rows from 0, in the order in which they first appear.
//!
//! A block of rows is looked up in passes, so that the table's memory can be fetched ahead:
//!
//! 1. Small integers, as most ids are, index an array. If all keys are such, that is all. The array grows with the number
//!    of keys, so that it is never nearly empty.
//! 2. `encode` reduces each key to a fixed number of words. A text takes two: itself if it is short, and otherwise the
//!    number that [`TextNumbers`] gives it.
//! 3. `guess_all` hashes those words, and numbers the rows whose keys are where the [`HashIndex`] first points.
//! 4. `probe` looks up the others one by one, in their order, and adds those that are new.
//!
//! Invariant: an integer that the array has room for is looked up only there. Two keys are equal exactly if their words are.

mod filter;
mod integers;

use std::hint::select_unpredictable;

pub use self::filter::KeyFilters;
use self::integers::IntegerKey;
pub use self::integers::Presence;
use crate::function::compile::NEW_GROUP;
use crate::limits::reserve_generously;
use crate::value::{HashIndex, KeyCodec, KeyPart, Rows, TextNumbers, positions_where, prefetch, simd, words};

/// The number of a key that is not there.
pub const MISSING: u64 = u64::MAX;
/// The array for small integers has at most one entry for this many bytes of the budget, and so many for each key.
const BYTES_PER_DIRECT_KEY: usize = 64;
const ENTRIES_PER_KEY: usize = 64;
/// Past so many entries, touching its memory costs more than hashing would, unless it is denser.
const SPARSE_DIRECT_KEYS: usize = 1 << 22;
const ENTRIES_PER_KEY_IF_LARGE: usize = 8;
const MAX_DIRECT_KEYS: usize = 1 << 27;
/// So many entries it may always have.
const FREE_DIRECT_KEYS: usize = 1 << 14;
/// A larger array for small integers is fetched ahead.
const CACHED_DIRECT_KEYS: usize = 1 << 17;
/// The most bytes of text that a key's two words hold.
const SHORT_TEXT: usize = 15;
/// It follows a long text's number, and is the second word of no short text.
const LONG_TEXT: u64 = u64::MAX;
/// In place of a constant width, for keys that are too wide to have code of their own.
const ANY_WIDTH: usize = 0;

pub struct KeyTable {
    pub codec: KeyCodec,
    pub len: usize,
    /// The number, plus one, of each integer below its length, which is a power of two.
    direct: Vec<u32>,
    max_direct: usize,
    /// How many keys it will likely get. The array may be made for so many at once.
    pub expected: usize,
    index: HashIndex,
    /// Each hashed key's `width` words, by its number.
    held: Vec<u64>,
    width: usize,
    seeds: [u64; 2],
    /// Texts that do not fit two words are numbered here first.
    long_texts: TextNumbers,
    /// For the block at hand: its keys' words, their hashes, and the rows that the first pass has not numbered.
    keys: Vec<u64>,
    hashes: Vec<u64>,
    unknown: Vec<u32>,
    /// Numbers below `len` that new keys get first, from the back.
    pub spare: Vec<u32>,
}

fn words_of(part: &KeyPart) -> usize {
    if part.is_word() { 1 } else { 2 }
}

impl KeyTable {
    /// `memory` bounds the array for small integers.
    pub fn new(codec: KeyCodec, memory: usize) -> KeyTable {
        let width = codec.parts.iter().map(|(part, _)| words_of(part)).sum();
        KeyTable {
            codec,
            len: 0,
            direct: Vec::new(),
            max_direct: (memory / BYTES_PER_DIRECT_KEY).next_power_of_two().min(MAX_DIRECT_KEYS),
            expected: 0,
            index: HashIndex::default(),
            held: Vec::new(),
            hashes: Vec::new(),
            unknown: Vec::new(),
            width,
            seeds: [fastrand::u64(..), fastrand::u64(..)],
            long_texts: TextNumbers::default(),
            keys: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// Takes rows from now on that hold the same type of key in another place.
    pub fn read_as(&mut self, codec: &KeyCodec) {
        self.codec.parts.clone_from(&codec.parts);
    }

    pub fn clear(&mut self) {
        *self = KeyTable::new(self.codec.clone(), BYTES_PER_DIRECT_KEY * self.max_direct);
    }

    /// Forgets all keys. The next ones get `numbers`, which are all those given so far.
    pub fn renumber(&mut self, numbers: Vec<u32>) {
        self.clear();
        self.len = numbers.len();
        self.spare = numbers;
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&self.direct[..]) + self.index.bytes() + size_of_val(&self.held[..]) + self.long_texts.bytes()
    }

    /// Gives each row's number. That of a key's first row is marked with [`NEW_GROUP`].
    pub fn add(&mut self, rows: Rows, numbers: &mut Vec<u64>) {
        self.look_up::<true>(rows, numbers);
    }

    /// Gives each row's number, or [`MISSING`].
    pub fn find(&mut self, rows: Rows, numbers: &mut Vec<u64>) {
        self.look_up::<false>(rows, numbers);
    }

    fn look_up<const ADDS: bool>(&mut self, rows: Rows, numbers: &mut Vec<u64>) {
        numbers.clear();
        if let Some(key) = IntegerKey::of(&self.codec) {
            key.read(rows, numbers);
            // The array's length is a power of two, so this tells as much as the greatest key would.
            let all_bits = numbers.iter().fold(0, |bits, key| bits | key);
            if ADDS && all_bits >= self.direct.len() as u64 {
                self.widen_direct(numbers);
            }
            if all_bits < self.direct.len() as u64 || !ADDS && self.held.is_empty() {
                return self.look_up_all_direct::<ADDS>(numbers);
            }
        } else {
            numbers.resize(rows.len, MISSING);
        }
        self.encode::<ADDS>(rows);
        match self.width {
            1 => self.probe::<ADDS, 1>(numbers),
            2 => self.probe::<ADDS, 2>(numbers),
            3 => self.probe::<ADDS, 3>(numbers),
            4 => self.probe::<ADDS, 4>(numbers),
            5 => self.probe::<ADDS, 5>(numbers),
            6 => self.probe::<ADDS, 6>(numbers),
            _ => self.probe::<ADDS, ANY_WIDTH>(numbers),
        }
    }

    /// Replaces integers with their numbers. The first pass only loads, so the processor does many rows at once.
    fn look_up_all_direct<const ADDS: bool>(&mut self, numbers: &mut [u64]) {
        /// Marks an integer that has no number yet.
        const UNKNOWN: u64 = 1 << 62;
        let direct = &self.direct[..];
        if direct.len() > CACHED_DIRECT_KEYS {
            for key in numbers.iter() {
                prefetch(direct.as_ptr().wrapping_add(*key as usize));
            }
        }
        let mut all_bits = 0;
        for key in numbers.iter_mut() {
            let entry = direct.get(*key as usize).copied().unwrap_or(0);
            *key = select_unpredictable(ADDS && entry == 0, *key | UNKNOWN, number_in(entry));
            all_bits |= *key;
        }
        if ADDS && all_bits & UNKNOWN != 0 {
            let mut unknown = std::mem::take(&mut self.unknown);
            positions_where(numbers.iter().map(|key| key & UNKNOWN != 0), &mut unknown);
            for row in &unknown {
                let number = &mut numbers[*row as usize];
                *number = self.look_up_direct::<true>(*number & !UNKNOWN);
            }
            self.unknown = unknown;
        }
    }

    /// Makes room in the array for as many of these integers as it may.
    fn widen_direct(&mut self, keys: &[u64]) {
        let count = self.len.max(self.expected);
        let sparse = (ENTRIES_PER_KEY * count).clamp(FREE_DIRECT_KEYS, SPARSE_DIRECT_KEYS);
        let allowed = sparse.max(ENTRIES_PER_KEY_IF_LARGE * count).next_power_of_two().min(self.max_direct);
        let gained = self.direct.len() as u64..allowed as u64;
        if gained.is_empty() {
            return;
        }
        let Some(greatest) = keys.iter().filter(|key| gained.contains(key)).max() else { return };
        // Room that is not used costs little, but each move touches fresh memory.
        let generous = if self.direct.len() > CACHED_DIRECT_KEYS { allowed.min(4 * self.direct.len()) } else { 0 };
        let len = (*greatest as usize + 1).next_power_of_two().max(generous);
        let old = std::mem::replace(&mut self.direct, vec![0; len]);
        self.direct[..old.len()].copy_from_slice(&old);
        self.move_to_direct();
    }

    /// Enters the hashed integers that the array has room for. The index is emptied if that leaves none to it.
    /// Otherwise they stay in it too, where nothing looks for them.
    fn move_to_direct(&mut self) {
        let mut has_others = false;
        for number in self.index.numbers() {
            let entry = match self.held[number * self.width..][..self.width] {
                [key] | [0, key] => self.direct.get_mut(key as usize),
                _ => None,
            };
            match entry {
                Some(entry) => *entry = number as u32 + 1,
                None => has_others = true,
            }
        }
        if !has_others {
            self.index = HashIndex::default();
            self.held = Vec::new();
        }
    }

    /// Unless there are spare numbers, it does not branch on whether the key is new, which would often be mispredicted.
    #[inline(always)]
    fn look_up_direct<const ADDS: bool>(&mut self, key: u64) -> u64 {
        let Some(entry) = self.direct.get_mut(key as usize) else { return MISSING };
        let is_new = ADDS && *entry == 0;
        if !self.spare.is_empty() && is_new {
            let number = self.spare.pop().unwrap_or_default();
            *entry = number + 1;
            return u64::from(number) | NEW_GROUP;
        }
        self.len += usize::from(is_new);
        if ADDS {
            *entry = select_unpredictable(is_new, self.len as u32, *entry);
        }
        number_in(*entry) | (u64::from(is_new) * NEW_GROUP)
    }

    /// Fills `self.keys` with each row's key as words, one part of all keys at a time.
    fn encode<const ADDS: bool>(&mut self, rows: Rows) {
        let KeyTable { codec, keys, long_texts, .. } = self;
        let width = self.width;
        keys.resize(rows.len * width, 0);
        let mut scratch = Vec::new();
        let mut long = Vec::new();
        let mut at = 0;
        for (part, _) in &codec.parts {
            let pairs = keys.chunks_exact_mut(width).zip(rows.iter());
            match part {
                KeyPart::Int(from) | KeyPart::Unsigned(from) | KeyPart::NullFlag(from) => {
                    pairs.for_each(|(key, row)| key[at] = row[*from])
                }
                KeyPart::Float(_) => pairs.for_each(|(key, row)| key[at] = part.word(row).unwrap_or_default()),
                KeyPart::Text(from) => {
                    // Every text is taken for short, and the long ones are listed without a branch: each row is
                    // written to the list's end, which only moves on for a long one.
                    long.resize(rows.len + 1, LongText::default());
                    let mut count = 0;
                    for (index, (key, row)) in pairs.enumerate() {
                        // SAFETY: the rows have the codec's type, which has a string here.
                        let text = unsafe { words::bytes(&row[*from..]) };
                        let start = &text[..text.len().min(SHORT_TEXT)];
                        key[at..at + 2].copy_from_slice(&simd::short_text(start).unwrap_or_default());
                        long[count].row = index;
                        count += usize::from(text.len() > SHORT_TEXT);
                    }
                    // SAFETY: as above.
                    let text_of = |row: usize| unsafe { words::bytes(&rows.get(row)[*from..]) };
                    for LongText { row, hash } in &mut long[..count] {
                        *hash = long_texts.prepare(text_of(*row));
                    }
                    long_texts.fetch_ahead(long[..count].iter().map(|text| text.hash));
                    for LongText { row, hash } in &long[..count] {
                        let number = long_texts.number(text_of(*row), *hash, ADDS);
                        keys[row * width + at..][..2].copy_from_slice(&[number, LONG_TEXT]);
                    }
                }
                KeyPart::Mixed(..) => {
                    for (key, row) in pairs {
                        let text = part.bytes(row, &mut scratch);
                        let numbered = || [long_texts.number(text, long_texts.prepare(text), ADDS), LONG_TEXT];
                        key[at..at + 2].copy_from_slice(&simd::short_text(text).unwrap_or_else(numbered));
                    }
                }
            }
            at += words_of(part);
        }
    }

    /// Numbers the encoded keys. `numbers` come holding the rows' integers, where those are their keys.
    fn probe<const ADDS: bool, const WIDTH: usize>(&mut self, numbers: &mut [u64]) {
        let width = if WIDTH == ANY_WIDTH { self.width } else { WIDTH };
        let keys = std::mem::take(&mut self.keys);
        let mut unknown = std::mem::take(&mut self.unknown);

        let KeyTable { hashes, index, held, seeds, .. } = self;
        if ADDS {
            let hash_of = |number: usize| hash(&held[number * width..][..width], *seeds);
            index.reserve(numbers.len(), self.len + numbers.len(), hash_of);
            reserve_generously(held, keys.len());
        }
        hashes.resize(numbers.len(), 0);
        let direct_limit = self.direct.len() as u64;
        let lookup = Lookup { index, held, seeds: *seeds, direct_limit, width };
        guess_all::<WIDTH>(&lookup, &keys, hashes, numbers, &mut unknown);

        for row in unknown.iter().map(|row| *row as usize) {
            if numbers[row] < direct_limit {
                numbers[row] = self.look_up_direct::<ADDS>(numbers[row]);
                continue;
            }
            let key = &keys[row * width..][..width];
            let is_key = |known: usize| are_equal(&self.held[known * width..][..width], key);
            numbers[row] = match self.index.find(self.hashes[row], is_key) {
                Ok(known) => known as u64,
                Err(_) if !ADDS => MISSING,
                Err(vacancy) => {
                    let new = self.hold(key);
                    self.index.fill(vacancy, new);
                    new as u64 | NEW_GROUP
                }
            };
        }
        self.keys = keys;
        self.unknown = unknown;
    }

    /// Gives a new key its number.
    #[inline(always)]
    fn hold(&mut self, key: &[u64]) -> usize {
        let number = self.spare.pop().map_or(self.len, |spare| spare as usize);
        self.len = self.len.max(number + 1);
        if self.held.len() == number * key.len() {
            self.held.extend_from_slice(key);
        } else {
            self.held.resize(self.held.len().max((number + 1) * key.len()), 0);
            self.held[number * key.len()..][..key.len()].copy_from_slice(key);
        }
        number
    }
}

/// The number in an entry of the array for small integers. An empty entry gives [`MISSING`].
#[inline(always)]
fn number_in(entry: u32) -> u64 {
    u64::from(entry).wrapping_sub(1)
}

#[derive(Clone, Copy, Default)]
struct LongText {
    row: usize,
    hash: u64,
}

/// What [`guess_all`] reads of a table.
struct Lookup<'a> {
    index: &'a HashIndex,
    held: &'a [u64],
    seeds: [u64; 2],
    direct_limit: u64,
    width: usize,
}

/// Numbers the rows whose keys are where the index first points, and lists the others.
///
/// In each pass no row waits for the one before, or takes a branch, so the processor works on many at once.
#[multiversion::multiversion(targets("x86_64+avx2+bmi1+bmi2"))]
fn guess_all<const WIDTH: usize>(
    lookup: &Lookup,
    keys: &[u64],
    hashes: &mut [u64],
    numbers: &mut [u64],
    unknown: &mut Vec<u32>,
) {
    let Lookup { index, held, seeds, direct_limit, width } = *lookup;
    let width = if WIDTH == ANY_WIDTH { width } else { WIDTH };
    let key = |row: usize| &keys[row * width..][..width];
    for (row, row_hash) in hashes.iter_mut().enumerate() {
        *row_hash = hash(key(row), seeds);
        if index.is_large() {
            index.prefetch(*row_hash);
        }
    }

    unknown.clear();
    let held_keys = held.len().checked_div(width).unwrap_or(0);
    let Some(last) = held_keys.checked_sub(1) else {
        unknown.extend(0..numbers.len() as u32);
        return;
    };

    // Until the last pass, the list holds each row's guess.
    unknown.resize(numbers.len(), 0);
    for (guess, hash) in unknown.iter_mut().zip(&*hashes) {
        *guess = index.guess(*hash);
        if index.is_large() {
            prefetch(held.as_ptr().wrapping_add(last.min(*guess as usize) * width));
        }
    }

    // The rows that are listed take the place of guesses that have been used.
    let list = &mut unknown[..];
    let mut count = 0;
    for (row, number) in numbers.iter_mut().enumerate() {
        let guess = list[row] as usize;
        let guessed_key = &held[last.min(guess) * width..][..width];
        let is_hashed = *number >= direct_limit;
        let is_known = are_equal(guessed_key, key(row)) & (guess <= last) & is_hashed;
        *number = select_unpredictable(is_known, guess as u64, *number);
        list[count] = row as u32;
        count += usize::from(!is_known);
    }
    unknown.truncate(count);
}

/// It takes no branch.
#[inline(always)]
fn are_equal(a: &[u64], b: &[u64]) -> bool {
    a.iter().zip(b).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0
}

/// Mixes in two words at a time: their product, folded in half.
#[inline(always)]
fn hash(key: &[u64], [first, second]: [u64; 2]) -> u64 {
    const ODD: u64 = 0xD6E8_FEB8_6659_FD93;
    let mix = |hash: u64, pair: &[u64]| {
        let left = hash ^ pair[0];
        let right = pair.get(1).map_or(ODD, |word| word ^ second);
        let product = u128::from(left) * u128::from(right);
        (product >> 64) as u64 ^ product as u64
    };
    key.chunks(2).fold(first, mix).wrapping_mul(ODD)
}
