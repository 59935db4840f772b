//! A stable sort of rows by their keys.
//!
//! Each row becomes one word: as many leading bits of its key as fit, then its position. Only the bits in which the
//! rows differ count, so most keys fit whole. Words that tie are refined with the key's next bits.

use super::{KeyCodec, Rows, words};

/// Fewer rows are sorted by comparing them.
const FEW: usize = 24;
const FEW_TEXTS: usize = 6;
/// A digit of text is this many bytes, and then a byte that says how many were left.
const TEXT_DIGIT: usize = 7;

/// Sorts `positions`, which are in ascending order.
pub fn sort(rows: Rows, codec: &KeyCodec, positions: &mut [u64]) {
    codec.note_field_orders(positions.iter().map(|position| rows.get(*position as usize)));
    let position_bits = u64::BITS - (rows.len as u64).leading_zeros();
    let sorter = Sorter { rows, codec, position_bits, mask: (1 << position_bits) - 1 };
    sorter.refine(positions, 0, 0);
    positions.iter_mut().for_each(|entry| *entry &= sorter.mask);
}

pub fn sorted(rows: Rows, codec: &KeyCodec) -> Vec<u64> {
    let mut positions: Vec<_> = (0..rows.len as u64).collect();
    sort(rows, codec, &mut positions);
    positions
}

struct Sorter<'a> {
    rows: Rows<'a>,
    codec: &'a KeyCodec,
    position_bits: u32,
    mask: u64,
}

impl Sorter<'_> {
    fn row(&self, entry: u64) -> &[u64] {
        self.rows.get((entry & self.mask) as usize)
    }

    /// The entries' keys are equal before byte `offset` of `part`.
    fn refine(&self, entries: &mut [u64], mut part: usize, mut offset: usize) {
        let is_text = !self.codec.parts.get(part).is_none_or(|(part, _)| part.is_word());
        if entries.len() < if is_text { FEW_TEXTS } else { FEW } {
            return entries.sort_by(|a, b| self.codec.compare(self.row(*a), self.row(*b)));
        }
        entries.iter_mut().for_each(|entry| *entry &= self.mask);
        let (mut room, mut digits) = (u64::BITS - self.position_bits, Vec::new());
        while room > 0 && part < self.codec.parts.len() {
            let goes_on = self.digits(entries, part, offset, &mut digits);
            let (least, greatest) =
                digits.iter().fold((u64::MAX, 0), |(least, greatest), digit| (least.min(*digit), greatest.max(*digit)));
            let bits = u64::BITS - (greatest - least).leading_zeros();
            let taken = bits.min(room);
            room -= taken;
            if taken > 0 {
                let place = self.position_bits + room;
                entries
                    .iter_mut()
                    .zip(&digits)
                    .for_each(|(entry, digit)| *entry |= (digit - least) >> (bits - taken) << place);
            }
            if taken == bits {
                (part, offset) = if goes_on { (part, offset + TEXT_DIGIT) } else { (part + 1, 0) };
            }
        }
        drop(digits);
        entries.sort_unstable();
        if part < self.codec.parts.len() {
            let ties = entries.chunk_by_mut(|a, b| a >> self.position_bits == b >> self.position_bits);
            ties.filter(|tie| tie.len() > 1).for_each(|tie| self.refine(tie, part, offset));
        }
    }

    /// Gives each entry's next digit. Returns whether the part has more after it.
    fn digits(&self, entries: &[u64], part: usize, offset: usize, digits: &mut Vec<u64>) -> bool {
        let (part, descending) = &self.codec.parts[part];
        let (flip, rows) = (if *descending { u64::MAX } else { 0 }, entries.iter().map(|entry| self.row(*entry)));
        digits.clear();
        if part.is_word() {
            digits.extend(rows.map(|row| part.word(row).unwrap_or_default() ^ flip));
            return false;
        }
        let (mut scratch, mut goes_on) = (Vec::new(), false);
        digits.extend(rows.map(|row| {
            let rest = part.bytes(row, &mut scratch).get(offset..).unwrap_or_default();
            let mut digit = words::short_text(&rest[..rest.len().min(TEXT_DIGIT)]).unwrap_or_default()[0].to_le_bytes();
            digit[TEXT_DIGIT] = rest.len().min(TEXT_DIGIT + 1) as u8;
            goes_on |= rest.len() > TEXT_DIGIT;
            u64::from_be_bytes(digit) ^ flip
        }));
        goes_on
    }
}
