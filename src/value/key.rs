//! How keys hash and order.
//!
//! `1` and `1.0` are one key, as are `0.0` and `-0.0`, and all NaNs. NaN sorts above every number. Null sorts last,
//! in either direction.

use std::cmp::Ordering;
use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::quality::FixedState;

use super::{Rows, Type, Value, words};

const SIGN: u64 = 1 << 63;

/// One step in the comparison of two keys, at an offset of the row.
#[derive(Clone)]
pub enum KeyPart {
    /// 1 if the part that follows is null.
    NullFlag(usize),
    Int(usize),
    Float(usize),
    Text(usize),
    /// Anything else, compared through [`canonical_bytes`].
    Mixed(usize, Type),
}

impl KeyPart {
    /// A number that orders and equals as the part does, unless the part is made of bytes.
    #[inline]
    pub fn word(&self, row: &[u64]) -> Option<u64> {
        match self {
            KeyPart::NullFlag(at) => Some(row[*at]),
            KeyPart::Int(at) => Some(row[*at] ^ SIGN),
            KeyPart::Float(at) => Some(ordered_float(f64::from_bits(row[*at]))),
            KeyPart::Text(_) | KeyPart::Mixed(..) => None,
        }
    }

    /// Bytes that order and equal as the part does, where it has no [`Self::word`].
    #[inline]
    pub fn bytes<'a>(&self, row: &'a [u64], scratch: &'a mut Vec<u8>) -> &'a [u8] {
        match self {
            KeyPart::Text(at) => words::bytes(&row[*at..]),
            KeyPart::Mixed(at, ty) => {
                scratch.clear();
                canonical_bytes(&words::read(ty, &row[*at..]), scratch);
                scratch
            }
            _ => &[],
        }
    }

    pub fn is_word(&self) -> bool {
        !matches!(self, KeyPart::Text(_) | KeyPart::Mixed(..))
    }

    #[inline]
    pub fn is_null(&self, row: &[u64]) -> bool {
        match self {
            KeyPart::NullFlag(at) => row[*at] != 0,
            KeyPart::Mixed(at, ty) => words::read(ty, &row[*at..]) == Value::Null,
            _ => false,
        }
    }
}

/// Some fields of the key in a keyed row, whose type is `(record, (key fields…))`.
#[derive(Clone)]
pub struct KeyCodec {
    /// Each with whether it sorts descending.
    pub parts: Vec<(KeyPart, bool)>,
    fields: Vec<(usize, Type)>,
}

impl KeyCodec {
    pub fn new(keyed: &Type, fields: Range<usize>) -> KeyCodec {
        KeyCodec::ordered(keyed, fields.start, &vec![false; fields.len()])
    }

    /// The key fields from `first` on, one for each direction.
    pub fn ordered(keyed: &Type, first: usize, descending: &[bool]) -> KeyCodec {
        fn flatten(ty: &Type, at: usize, descending: bool, parts: &mut Vec<(KeyPart, bool)>) {
            match (ty, ty.parts()) {
                (Type::Bool | Type::Int | Type::Char | Type::Time | Type::Duration, _) => {
                    parts.push((KeyPart::Int(at), descending))
                }
                (Type::Float, _) => parts.push((KeyPart::Float(at), descending)),
                (Type::Str, _) => parts.push((KeyPart::Text(at), descending)),
                (Type::Tuple(_) | Type::Row(..), _) => {
                    ty.offsets().for_each(|(offset, field)| flatten(field, at + offset, descending, parts));
                }
                (Type::Union(_), [only, Type::Null]) if !only.is_array() && only.element().is_none() => {
                    parts.push((KeyPart::NullFlag(at), false));
                    flatten(only, at + 1, descending, parts);
                }
                _ => parts.push((KeyPart::Mixed(at, ty.clone()), descending)),
            }
        }
        let (start, key) = keyed.offsets().nth(1).expect("a keyed row");
        let fields = key.offsets().skip(first).take(descending.len());
        let fields: Vec<_> = fields.map(|(at, ty)| (start + at, ty.clone())).collect();
        let mut parts = Vec::new();
        fields.iter().zip(descending).for_each(|((at, ty), descending)| flatten(ty, *at, *descending, &mut parts));
        KeyCodec { parts, fields }
    }

    /// The key as users wrote it: one field, or an array of several.
    pub fn value(&self, row: &[u64]) -> Value {
        let mut fields: Vec<_> = self.fields.iter().map(|(at, ty)| words::read(ty, &row[*at..])).collect();
        if fields.len() == 1 { fields.remove(0) } else { Value::Array(fields) }
    }

    pub fn may_be_null(&self) -> bool {
        self.parts.iter().any(|(part, _)| matches!(part, KeyPart::NullFlag(_) | KeyPart::Mixed(..)))
    }

    pub fn has_null(&self, row: &[u64]) -> bool {
        fn holds_null(value: &Value) -> bool {
            *value == Value::Null
                || matches!(value, Value::Array(items) | Value::Row(_, items) if items.iter().any(holds_null))
        }
        self.parts.iter().any(|(part, _)| match part {
            KeyPart::Mixed(at, ty) => holds_null(&words::read(ty, &row[*at..])),
            _ => part.is_null(row),
        })
    }

    /// Deals rows out to `count` partitions by key. It is the same in every process; each `salt` deals differently.
    pub fn partition(&self, rows: Rows, salt: u64, count: usize, out: &mut Vec<u64>) {
        const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
        let mix = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * u128::from(ODD);
            (product >> 64) as u64 ^ product as u64
        };
        out.clear();
        out.resize(rows.len, mix(ODD, salt));
        let mut scratch = Vec::new();
        for (part, _) in &self.parts {
            let hashes = out.iter_mut().zip(rows.iter());
            match part {
                KeyPart::Int(at) | KeyPart::NullFlag(at) => hashes.for_each(|(hash, row)| *hash = mix(*hash, row[*at])),
                _ => hashes.for_each(|(hash, row)| {
                    let bytes = || FixedState::default().hash_one(part.bytes(row, &mut scratch));
                    *hash = mix(*hash, part.word(row).unwrap_or_else(bytes));
                }),
            }
        }
        out.iter_mut().for_each(|hash| *hash = ((hash.wrapping_mul(ODD) >> 32) * count as u64) >> 32);
    }

    /// A number that orders as the start of the key does. Only where two are equal must their rows be compared.
    #[inline]
    pub fn prefix(&self, row: &[u64]) -> u64 {
        let mut flags = self.parts.iter().take_while(|(part, _)| matches!(part, KeyPart::NullFlag(_)));
        let (prefix, descending) = match self.parts.get(flags.clone().count()) {
            _ if flags.any(|(flag, _)| flag.is_null(row)) => return u64::MAX,
            Some((KeyPart::Text(at), descending)) => {
                let text = words::bytes(&row[*at..]);
                (u64::from_be_bytes(std::array::from_fn(|at| text.get(at).copied().unwrap_or(0))), descending)
            }
            Some((part, descending)) => (part.word(row).unwrap_or(0), descending),
            None => return 0,
        };
        if *descending { !prefix } else { prefix }
    }

    #[inline]
    pub fn compare(&self, a: &[u64], b: &[u64]) -> Ordering {
        for (part, descending) in &self.parts {
            let order = match (part.word(a), part.word(b)) {
                (Some(a), Some(b)) => a.cmp(&b),
                _ if *descending && part.is_null(a) != part.is_null(b) => part.is_null(b).cmp(&part.is_null(a)),
                _ => part.bytes(a, &mut Vec::new()).cmp(part.bytes(b, &mut Vec::new())),
            };
            if order.is_ne() {
                return if *descending { order.reverse() } else { order };
            }
        }
        Ordering::Equal
    }
}

#[inline]
pub fn ordered_float(number: f64) -> u64 {
    let bits = if number.is_nan() { f64::NAN.abs() } else { number + 0.0 }.to_bits();
    if bits & SIGN == 0 { bits | SIGN } else { !bits }
}

pub fn from_ordered_float(word: u64) -> f64 {
    f64::from_bits(if word & SIGN == 0 { !word } else { word ^ SIGN })
}

/// Appends bytes that order as `value` does. Values of different kinds order by kind.
pub fn canonical_bytes(value: &Value, out: &mut Vec<u8>) {
    fn number(nearest: f64, remainder: i16, out: &mut Vec<u8>) {
        out.push(2);
        out.extend(ordered_float(nearest).to_be_bytes());
        out.extend((remainder as u16 ^ 0x8000).to_be_bytes());
    }
    fn text(text: &str, out: &mut Vec<u8>) {
        out.push(3);
        // UTF-8 has no byte above 0xF4, so adding one frees zero for the end.
        out.extend(text.bytes().map(|byte| byte + 1));
        out.push(0);
    }
    match value {
        Value::Bool(flag) => out.extend([1, u8::from(*flag)]),
        Value::Int(whole) => number(*whole as f64, (i128::from(*whole) - *whole as f64 as i128) as i16, out),
        Value::Float(float) => number(*float, 0, out),
        Value::Char(letter) => text(letter.encode_utf8(&mut [0; 4]), out),
        Value::Str(string) => text(string, out),
        Value::Array(items) | Value::Row(_, items) => {
            out.push(4);
            items.iter().for_each(|item| canonical_bytes(item, out));
            out.push(0);
        }
        Value::Map(entries) => {
            out.push(5);
            for (key, item) in entries {
                text(key, out);
                canonical_bytes(item, out);
            }
            out.push(0);
        }
        Value::Time(micros) | Value::Duration(micros) => {
            out.push(6 + u8::from(matches!(value, Value::Time(_))));
            out.extend((*micros as u64 ^ SIGN).to_be_bytes());
        }
        Value::Null => out.push(0xFF),
    }
}
