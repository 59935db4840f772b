//! Numbers the distinct keys of keyed rows from 0, in the order in which they first appear.
//!
//! Keys are first reduced to a fixed number of words, a block at a time, so that the table's memory can be fetched
//! ahead. Small integers, as most ids are, skip the hashing and index an array.

use super::long_texts::LongTexts;
use crate::function::compile::NEW_GROUP;
use crate::value::{KeyCodec, KeyPart, Rows, prefetch, reserve_generously, words};

pub const MISSING: u64 = u64::MAX;
const MAX_DIRECT_KEYS: usize = 1 << 23;
/// A larger table is fetched ahead. Smaller ones are kept emptier, since a collision there costs more than the room.
const CACHED_SLOT_BITS: u32 = 15;
const NUMBER: u64 = u32::MAX as u64;

pub struct KeyTable {
    pub codec: KeyCodec,
    pub len: usize,
    /// The number, plus one, of each integer below `direct_limit`.
    direct: Vec<u32>,
    direct_limit: u64,
    /// Each slot is the upper half of a key's hash, and its number plus one.
    slots: Vec<u64>,
    /// Each hashed key's `width` words, by its number.
    held: Vec<u64>,
    hashes: Vec<u64>,
    slot_bits: u32,
    hashed: usize,
    width: usize,
    seed: u64,
    /// Texts that do not fit two words are numbered here first.
    long_texts: LongTexts,
    keys: Vec<u64>,
    /// Numbers below `len` that new keys get first, from the back.
    pub spare: Vec<u32>,
}

impl KeyTable {
    /// `memory` bounds the array for small integers.
    pub fn new(codec: KeyCodec, memory: usize) -> KeyTable {
        let width = codec.parts.iter().map(|(part, _)| if part.is_word() { 1 } else { 2 }).sum();
        KeyTable {
            codec,
            len: 0,
            direct: Vec::new(),
            direct_limit: (memory / 64).next_power_of_two().min(MAX_DIRECT_KEYS) as u64,
            slots: vec![0; 16],
            held: Vec::new(),
            hashes: Vec::new(),
            slot_bits: 4,
            hashed: 0,
            width,
            seed: fastrand::u64(..),
            long_texts: LongTexts::default(),
            keys: Vec::new(),
            spare: Vec::new(),
        }
    }

    /// For a key of one integer: its offset, and that of its null flag.
    fn integer(&self) -> Option<(usize, Option<usize>)> {
        match self.codec.parts[..] {
            [(KeyPart::Int(at), _)] => Some((at, None)),
            [(KeyPart::NullFlag(flag), _), (KeyPart::Int(at), _)] => Some((at, Some(flag))),
            _ => None,
        }
    }

    /// Takes rows from now on that hold the same type of key in another place.
    pub fn read_as(&mut self, codec: &KeyCodec) {
        self.codec.parts.clone_from(&codec.parts);
    }

    pub fn clear(&mut self) {
        *self = KeyTable::new(self.codec.clone(), 64 * self.direct_limit as usize);
    }

    /// Forgets all keys. The next ones get `numbers`, which are all those given so far.
    pub fn renumber(&mut self, numbers: Vec<u32>) {
        self.clear();
        (self.len, self.spare) = (numbers.len(), numbers);
    }

    pub fn bytes(&self) -> usize {
        4 * self.direct.len() + 8 * (self.slots.len() + self.held.len()) + self.long_texts.bytes()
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
        if let Some((at, flag)) = self.integer() {
            match flag {
                Some(flag) => numbers.extend(rows.iter().map(|row| row[at] | row[flag].wrapping_neg())),
                None => numbers.extend(rows.iter().map(|row| row[at])),
            }
            let all_bits = numbers.iter().fold(0, |bits, key| bits | key);
            let is_direct = all_bits < self.direct_limit;
            if ADDS && (all_bits as usize >= self.direct.len()) {
                let direct = numbers.iter().filter(|key| **key < self.direct_limit).max();
                self.widen_direct(direct.map_or(0, |key| (*key as usize + 1).next_power_of_two()));
            }
            if is_direct {
                return self.look_up_all_direct::<ADDS>(numbers);
            }
        } else {
            numbers.resize(rows.len, MISSING);
        }
        self.encode::<ADDS>(rows);
        let eighths = |bits| {
            if bits <= CACHED_SLOT_BITS {
                2
            } else if bits < 20 {
                3
            } else {
                5
            }
        };
        while ADDS && 8 * (self.hashed + rows.len) > eighths(self.slot_bits) << self.slot_bits {
            self.grow();
        }
        match self.width {
            1 => self.probe::<ADDS>(1, numbers),
            2 => self.probe::<ADDS>(2, numbers),
            3 => self.probe::<ADDS>(3, numbers),
            4 => self.probe::<ADDS>(4, numbers),
            5 => self.probe::<ADDS>(5, numbers),
            width => self.probe::<ADDS>(width, numbers),
        }
    }

    /// Replaces integers with their numbers. The first pass only loads, so the processor does many rows at once.
    fn look_up_all_direct<const ADDS: bool>(&mut self, numbers: &mut [u64]) {
        const UNKNOWN: u64 = 1 << 62;
        let (direct, mut all_bits) = (&self.direct[..], 0);
        for key in numbers.iter_mut() {
            let entry = direct.get(*key as usize).copied().unwrap_or(0);
            *key =
                std::hint::select_unpredictable(ADDS && entry == 0, *key | UNKNOWN, u64::from(entry).wrapping_sub(1));
            all_bits |= *key;
        }
        if ADDS && all_bits & UNKNOWN != 0 {
            let mut unknown = std::mem::take(&mut self.keys);
            unknown.resize(numbers.len(), 0);
            let count = numbers.iter().enumerate().fold(0, |count, (row, key)| {
                unknown[count] = row as u64;
                count + usize::from(key & UNKNOWN != 0)
            });
            unknown[..count]
                .iter()
                .for_each(|row| numbers[*row as usize] = self.look_up_direct::<true>(numbers[*row as usize] ^ UNKNOWN));
            self.keys = unknown;
        }
    }

    fn widen_direct(&mut self, len: usize) {
        if len > self.direct.len() {
            let old = std::mem::replace(&mut self.direct, vec![0; len]);
            self.direct[..old.len()].copy_from_slice(&old);
        }
    }

    #[inline(always)]
    fn look_up_direct<const ADDS: bool>(&mut self, key: u64) -> u64 {
        let Some(entry) = self.direct.get_mut(key as usize) else { return MISSING };
        let is_new = ADDS && *entry == 0;
        if !self.spare.is_empty() && is_new {
            *entry = self.spare.pop().unwrap_or_default() + 1;
            return u64::from(*entry - 1) | NEW_GROUP;
        }
        self.len += usize::from(is_new);
        if ADDS {
            *entry = std::hint::select_unpredictable(is_new, self.len as u32, *entry);
        }
        u64::from(*entry).wrapping_sub(1) | (u64::from(is_new) * NEW_GROUP)
    }

    fn encode<const ADDS: bool>(&mut self, rows: Rows) {
        let KeyTable { codec, keys, width, long_texts, .. } = self;
        keys.resize(rows.len * *width, 0);
        let (mut at, mut scratch, mut long) = (0, Vec::new(), Vec::new());
        for (part, _) in &codec.parts {
            let pairs = keys.chunks_exact_mut(*width).zip(rows.iter());
            match part {
                KeyPart::Int(from) | KeyPart::NullFlag(from) => pairs.for_each(|(key, row)| key[at] = row[*from]),
                KeyPart::Float(_) => pairs.for_each(|(key, row)| key[at] = part.word(row).unwrap_or_default()),
                KeyPart::Text(from) => {
                    // Long texts are listed without a branch, which would often be mispredicted.
                    long.resize(rows.len + 1, (0, 0));
                    let count = pairs.enumerate().fold(0, |count, (index, (key, row))| {
                        let text = words::bytes(&row[*from..]);
                        key[at..at + 2]
                            .copy_from_slice(&words::short_text(&text[..text.len().min(15)]).unwrap_or_default());
                        long[count].0 = index;
                        count + usize::from(text.len() > 15)
                    });
                    let text = |index: usize| words::bytes(&rows.get(index)[*from..]);
                    long[..count].iter_mut().for_each(|(index, hash)| *hash = long_texts.prepare(text(*index)));
                    for (index, hash) in &long[..count] {
                        keys[index * *width + at..][..2]
                            .copy_from_slice(&[long_texts.number(text(*index), *hash, ADDS), u64::MAX]);
                    }
                }
                KeyPart::Mixed(..) => pairs.for_each(|(key, row)| {
                    let text = part.bytes(row, &mut scratch);
                    let numbered = || [long_texts.number(text, long_texts.prepare(text), ADDS), u64::MAX];
                    key[at..at + 2].copy_from_slice(&words::short_text(text).unwrap_or_else(numbered));
                }),
            }
            at += if part.is_word() { 1 } else { 2 };
        }
    }

    /// `numbers` come holding the rows' integers, where those are their keys.
    #[inline(always)]
    fn probe<const ADDS: bool>(&mut self, width: usize, numbers: &mut [u64]) {
        const ODD: u64 = 0xD6E8_FEB8_6659_FD93;
        let (keys, mut hashes) = (std::mem::take(&mut self.keys), std::mem::take(&mut self.hashes));
        let (shift, mask, seed) = (64 - self.slot_bits, self.slots.len() - 1, self.seed);
        let key = |row: usize| &keys[row * width..][..width];
        let mix = |hash: u64, word: &u64| {
            let product = u128::from(hash ^ word) * u128::from(ODD);
            (product >> 64) as u64 ^ product as u64
        };
        hashes.clear();
        hashes.extend((0..numbers.len()).map(|row| key(row).iter().fold(seed, mix).wrapping_mul(ODD) & !NUMBER));
        if self.slot_bits > CACHED_SLOT_BITS {
            // These loads do not wait for each other, so the processor makes many at once.
            for hash in &hashes {
                let first = self.slots[(hash >> shift) as usize];
                let number = std::hint::select_unpredictable(first & !NUMBER == *hash, first & NUMBER, 1);
                prefetch(self.held.as_ptr().wrapping_add((number as usize).wrapping_sub(1).wrapping_mul(width)));
            }
        }
        reserve_generously(&mut self.held, usize::from(ADDS) * keys.len());
        for (row, (number, hash)) in numbers.iter_mut().zip(&hashes).enumerate() {
            if *number < self.direct_limit {
                *number = self.look_up_direct::<ADDS>(*number);
                continue;
            }
            let mut slot = (hash >> shift) as usize;
            *number = loop {
                // It is this small only if the slot is in use, and has this hash.
                let known = (self.slots[slot] ^ hash).wrapping_sub(1);
                let differs = |held: &[u64]| held.iter().zip(key(row)).fold(0, |differs, (a, b)| differs | (a ^ b));
                if known < NUMBER - 1 && differs(&self.held[known as usize * width..][..width]) == 0 {
                    break known;
                } else if self.slots[slot] != 0 {
                    slot = (slot + 1) & mask;
                } else if ADDS {
                    let new = self.hold(key(row));
                    self.slots[slot] = hash | (new + 1);
                    break new | NEW_GROUP;
                } else {
                    break MISSING;
                }
            };
        }
        (self.keys, self.hashes) = (keys, hashes);
    }

    /// Gives a new key its number.
    #[inline(always)]
    fn hold(&mut self, key: &[u64]) -> u64 {
        let number = self.spare.pop().map_or(self.len, |spare| spare as usize);
        (self.len, self.hashed) = (self.len.max(number + 1), self.hashed + 1);
        if self.held.len() == number * key.len() {
            self.held.extend_from_slice(key);
        } else {
            self.held.resize(self.held.len().max((number + 1) * key.len()), 0);
            self.held[number * key.len()..][..key.len()].copy_from_slice(key);
        }
        number as u64
    }

    fn grow(&mut self) {
        // Small tables skip sizes, since most are on their way to being larger.
        self.slot_bits += if self.slot_bits < CACHED_SLOT_BITS - 1 { 2 } else { 1 };
        let mut slots = vec![0; 1 << self.slot_bits];
        for entry in self.slots.iter().filter(|entry| **entry != 0) {
            let mut slot = (entry >> (64 - self.slot_bits)) as usize;
            while slots[slot] != 0 {
                slot = (slot + 1) & (slots.len() - 1);
            }
            slots[slot] = *entry;
        }
        self.slots = slots;
    }
}
