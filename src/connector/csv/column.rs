//! A column's type, and what a field's text means in it.

use serde::{Deserialize, Serialize};

use crate::value::Type;

/// Doubles hold every integer up to this exactly.
const MAX_EXACT_INT: u64 = 1 << 53;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Kind {
    /// No value has been seen.
    Empty,
    Bool,
    Int,
    Float,
    Str,
}

impl Kind {
    pub fn ty(self) -> Type {
        match self {
            Kind::Bool => Type::Bool,
            Kind::Int => Type::Int,
            Kind::Float => Type::Float,
            Kind::Empty | Kind::Str => Type::Str,
        }
    }

    /// The narrowest kind that keeps all that `text` says. So `007` and integers beyond 64 bits are text.
    pub fn of(text: &str) -> Kind {
        let text = text.trim_ascii();
        let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
        match digits {
            [] if text.is_empty() => Kind::Empty,
            [b'0', b'0'..=b'9', ..] => Kind::Str,
            [b'0'..=b'9', ..] if digits.iter().all(u8::is_ascii_digit) => {
                if text.parse::<i64>().is_ok() {
                    Kind::Int
                } else {
                    Kind::Str
                }
            }
            [b'0'..=b'9' | b'.', ..] if fast_float2::parse::<f64, _>(text).is_ok_and(f64::is_finite) => Kind::Float,
            b"NaN" | b"Infinity" => Kind::Float,
            _ if text.eq_ignore_ascii_case("true") || text.eq_ignore_ascii_case("false") => Kind::Bool,
            _ => Kind::Str,
        }
    }

    fn widened(self, other: Kind) -> Kind {
        match (self, other) {
            (Kind::Empty, only) | (only, Kind::Empty) => only,
            (Kind::Int, Kind::Float) | (Kind::Float, Kind::Int) => Kind::Float,
            _ if self == other => self,
            _ => Kind::Str,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    kind: Kind,
    pub is_declared: bool,
    /// Under Flink's `types`, an empty field is an empty string, or else an error.
    pub is_required: bool,
    /// Whether an empty text is `""`, and not null.
    pub keeps_empty_text: bool,
    pub has_nulls: bool,
    /// Fields that are null only in a column of numbers or booleans, such as `NA` or a space.
    has_gaps: bool,
    has_inexact_ints: bool,
}

impl Column {
    pub fn new(name: String, declared: Option<Kind>) -> Column {
        let (kind, is_declared) = (declared.unwrap_or(Kind::Empty), declared.is_some());
        let [is_required, keeps_empty_text, has_nulls, has_gaps, has_inexact_ints] = [false; 5];
        Column { name, kind, is_declared, is_required, keeps_empty_text, has_nulls, has_gaps, has_inexact_ints }
    }

    pub fn kind(&self) -> Kind {
        if self.kind == Kind::Float && self.has_inexact_ints { Kind::Str } else { self.kind }
    }

    pub fn is_all_null(&self) -> bool {
        self.kind == Kind::Empty && !self.has_gaps && !(self.keeps_empty_text && self.has_nulls)
    }

    pub fn is_text(&self) -> bool {
        self.kind().ty() == Type::Str
    }

    pub fn ty(&self, trusts_nulls: bool) -> Type {
        let may_be_empty = !self.is_required && (self.has_nulls || !trusts_nulls);
        let is_nullable =
            if self.is_text() { may_be_empty && !self.keeps_empty_text } else { may_be_empty || self.has_gaps };
        if is_nullable { self.kind().ty().nullable() } else { self.kind().ty() }
    }

    /// Widens the guess to hold a field, which is `None` if null.
    pub fn observe(&mut self, text: Option<&str>) {
        match text {
            None => self.has_nulls = true,
            Some(_) if self.kind == Kind::Str || self.is_required => {}
            Some(text) if is_gap(text) => self.has_gaps = true,
            Some(_) if self.is_declared => {}
            Some(text) => {
                let kind = Kind::of(text);
                self.has_inexact_ints |= kind == Kind::Int && is_inexact(text);
                self.kind = self.kind.widened(kind);
            }
        }
    }

    pub fn merge(&mut self, other: &Column) {
        self.kind = self.kind.widened(other.kind);
        self.has_nulls |= other.has_nulls;
        self.has_gaps |= other.has_gaps;
        self.has_inexact_ints |= other.has_inexact_ints;
    }

    /// Whether a text column is still text with this field in it.
    pub fn holds_text(&self, text: &str) -> bool {
        self.kind != Kind::Empty || is_gap(text) || Kind::of(text) == Kind::Str
    }

    /// The word for a field of a number or boolean column, if it fits.
    pub fn word(&self, text: &str) -> Option<u64> {
        let text = text.trim_ascii();
        let found = if self.is_declared { self.kind } else { Kind::of(text) };
        match (self.kind, found) {
            (Kind::Int, Kind::Int) => text.parse().ok().map(i64::cast_unsigned),
            (Kind::Float, Kind::Int) if is_inexact(text) => None,
            (Kind::Float, Kind::Int | Kind::Float) => fast_float2::parse(text).ok().map(f64::to_bits),
            (Kind::Bool, Kind::Bool) if text == "1" || text.eq_ignore_ascii_case("true") => Some(1),
            (Kind::Bool, Kind::Bool) if text == "0" || text.eq_ignore_ascii_case("false") => Some(0),
            _ => None,
        }
    }
}

/// How exports mark a missing number.
pub fn is_gap(text: &str) -> bool {
    ["", "NA", "N/A", "#N/A", "null", "\\N"].iter().any(|gap| text.trim_ascii().eq_ignore_ascii_case(gap))
}

fn is_inexact(integer: &str) -> bool {
    integer.len() > 15 && integer.trim_ascii().parse::<i64>().is_ok_and(|number| number.unsigned_abs() > MAX_EXACT_INT)
}

/// The value of one to eight digits that end `word`, without a branch for each.
#[inline(always)]
fn digits(word: [u8; 8], len: usize) -> Option<u64> {
    const ONES: u64 = u64::MAX / 255;
    let digits = (u64::from_le_bytes(word) ^ (ONES * 0x30)) & (u64::MAX << (64 - 8 * len));
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00FF_00FF_00FF_00FF;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_FFFF_0000_FFFF;
    let are_digits = (digits | digits.wrapping_add(ONES * 6)) & (ONES * 0xF0) == 0;
    are_digits.then_some(fours.wrapping_mul(10_000 << 32 | 1) >> 32)
}

/// `text[start..end]` if it is up to sixteen plain digits. Whatever this refuses, [`Column::word`] decides.
#[inline(always)]
pub fn quick_int(text: &[u8], start: usize, end: usize) -> Option<u64> {
    let (len, window) = (end.wrapping_sub(start), text.get(..end)?.last_chunk::<16>()?);
    let (high, low) = (*window.first_chunk()?, *window.last_chunk()?);
    let value = match len {
        1..=8 => digits(low, len)?,
        9..=16 => digits(high, len - 8)? * 100_000_000 + digits(low, 8)?,
        _ => return None,
    };
    ((window[16 - len] != b'0') | (len == 1)).then_some(value)
}

/// As [`quick_int`], for a double that has no padding or leading zero and is too short to lose digits.
#[inline(always)]
pub fn quick_float(field: &[u8]) -> Option<u64> {
    match field.strip_prefix(b"-").unwrap_or(field) {
        [b'1'..=b'9', ..] | [b'0', b'.', ..] if field.len() < 16 || field.contains(&b'.') => {
            fast_float2::parse(field).ok().filter(|number: &f64| number.is_finite()).map(f64::to_bits)
        }
        _ => None,
    }
}
