//! Numbers the distinct keys of keyed rows from 0, in the order in which they first appear.
//!
//! Keys are first reduced to a fixed number of words, a block at a time, so that the table's memory can be fetched
//! ahead. Small integers, as most ids are, skip the hashing and index an array.

use super::long_texts::LongTexts;
use crate::function::compile::NEW_GROUP;
use crate::value::{KeyCodec, KeyPart, Rows, prefetch, words};

pub const MISSING: u64 = u64::MAX;
const MAX_DIRECT_KEYS: usize = 1 << 23;
/// How many rows ahead a slot is fetched.
const LOOKAHEAD: usize = 16;

pub struct KeyTable {
    pub codec: KeyCodec,
    pub len: usize,
    /// The number, plus one, of each integer below `direct_limit`.
    direct: Vec<u32>,
    direct_limit: u64,
    /// Each slot is a key's number plus one, then the key's `width` words.
    slots: Vec<u64>,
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
            slots: vec![0; 16 * (width + 1)],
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
        4 * self.direct.len() + 8 * self.slots.len() + self.long_texts.bytes()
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
        while ADDS && 2 * (self.hashed + rows.len) > 1 << self.slot_bits {
            self.grow();
        }
        match self.width {
            1 => self.probe::<ADDS>(1, numbers),
            2 => self.probe::<ADDS>(2, numbers),
            3 => self.probe::<ADDS>(3, numbers),
            4 => self.probe::<ADDS>(4, numbers),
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
                KeyPart::Text(from) => pairs.enumerate().for_each(|(index, (key, row))| {
                    let text = words::bytes(&row[*from..]);
                    match words::short_text(text) {
                        Some(short) => key[at..at + 2].copy_from_slice(&short),
                        None => long.push((index, text, long_texts.prepare(text))),
                    }
                }),
                KeyPart::Mixed(..) => pairs.for_each(|(key, row)| {
                    let text = part.bytes(row, &mut scratch);
                    let numbered = || [long_texts.number(text, long_texts.prepare(text), ADDS), u64::MAX];
                    key[at..at + 2].copy_from_slice(&words::short_text(text).unwrap_or_else(numbered));
                }),
            }
            for (index, text, hash) in long.drain(..) {
                keys[index * *width + at..][..2].copy_from_slice(&[long_texts.number(text, hash, ADDS), u64::MAX]);
            }
            at += if part.is_word() { 1 } else { 2 };
        }
    }

    #[inline(always)]
    fn first_slot(&self, key: &[u64]) -> usize {
        const ODD: u64 = 0xD6E8_FEB8_6659_FD93;
        let hash = key.iter().fold(self.seed, |hash, word| {
            let product = u128::from(hash ^ word) * u128::from(ODD);
            (product >> 64) as u64 ^ product as u64
        });
        (hash.wrapping_mul(ODD) >> (64 - self.slot_bits)) as usize
    }

    /// `numbers` come holding the rows' integers, where those are their keys.
    #[inline(always)]
    fn probe<const ADDS: bool>(&mut self, width: usize, numbers: &mut [u64]) {
        let (keys, mask) = (std::mem::take(&mut self.keys), (1 << self.slot_bits) - 1);
        let key = |row: usize| &keys[row * width..][..width];
        let mut ahead = [0; LOOKAHEAD];
        for next in 0..numbers.len() + LOOKAHEAD {
            let mut slot = ahead[next % LOOKAHEAD];
            if next < numbers.len() {
                ahead[next % LOOKAHEAD] = self.first_slot(key(next));
                prefetch(self.slots.as_ptr().wrapping_add(ahead[next % LOOKAHEAD] * (width + 1)));
            }
            let Some(row) = next.checked_sub(LOOKAHEAD) else { continue };
            if numbers[row] < self.direct_limit {
                numbers[row] = self.look_up_direct::<ADDS>(numbers[row]);
                continue;
            }
            numbers[row] = loop {
                let (number, held) = self.slots[slot * (width + 1)..][..width + 1].split_first_mut().expect("a slot");
                if held.iter().zip(key(row)).fold(0, |differs, (a, b)| differs | (a ^ b)) == 0 && *number != 0 {
                    break *number - 1;
                } else if *number != 0 {
                    slot = (slot + 1) & mask;
                } else if ADDS {
                    let spare = self.spare.pop();
                    (self.len, self.hashed) = (self.len + usize::from(spare.is_none()), self.hashed + 1);
                    *number = spare.map_or(self.len as u64, |spare| u64::from(spare) + 1);
                    held.copy_from_slice(key(row));
                    break (*number - 1) | NEW_GROUP;
                } else {
                    break MISSING;
                }
            };
        }
        self.keys = keys;
    }

    fn grow(&mut self) {
        // Small tables skip sizes, since most are on their way to being larger.
        self.slot_bits += if self.slot_bits < 14 { 2 } else { 1 };
        let (size, mask) = (self.width + 1, (1 << self.slot_bits) - 1);
        let old = std::mem::replace(&mut self.slots, vec![0; size << self.slot_bits]);
        for entry in old.chunks_exact(size).filter(|entry| entry[0] != 0) {
            let mut slot = self.first_slot(&entry[1..]);
            while self.slots[slot * size] != 0 {
                slot = (slot + 1) & mask;
            }
            self.slots[slot * size..][..size].iter_mut().zip(entry).for_each(|(to, from)| *to = *from);
        }
    }
}
