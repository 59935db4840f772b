//! Records as text, in Flink's format: `(to,4)`, `1.0E7`, `null`, `{country: Kenya, gold: 1}`.

use std::fmt;
use std::io::Write;

use super::time::{Duration, Time};
use super::{Type, Value, words};

/// Lines of one type of record. What is the same in each is written once.
pub struct Template {
    text: Vec<u8>,
    /// Where in the text each value goes, with its offset and type.
    holes: Vec<(usize, usize, Type)>,
}

impl Template {
    pub fn new(prefix: &str, record: &Type) -> Template {
        fn lay_out(ty: &Type, at: usize, text: &mut Vec<u8>, holes: &mut Vec<(usize, usize, Type)>) {
            let field = |(offset, ty), text: &mut Vec<u8>| lay_out(ty, at + offset, text, holes);
            match ty {
                Type::Tuple(_) => write_tuple(ty.offsets(), text, field),
                Type::Row(names, _) => write_row(names.iter().zip(ty.offsets()), text, field),
                _ => holes.push((text.len(), at, ty.clone())),
            }
        }
        let (mut text, mut holes) = (prefix.as_bytes().to_vec(), Vec::new());
        lay_out(record, 0, &mut text, &mut holes);
        text.push(b'\n');
        Template { text, holes }
    }

    #[inline]
    pub fn write(&self, row: &[u64], out: &mut Vec<u8>) {
        let mut written = 0;
        for (place, at, ty) in &self.holes {
            append(&self.text[std::mem::replace(&mut written, *place)..*place], out);
            write_record(ty, &row[*at..], out);
        }
        append(&self.text[written..], out);
    }
}

/// A short text is copied without a call.
#[inline(always)]
fn append(text: &[u8], out: &mut Vec<u8>) {
    if text.len() > 16 {
        return out.extend_from_slice(text);
    }
    out.extend_from_slice(&words::lanes(text).to_array());
    out.truncate(out.len() - 16 + text.len());
}

/// Appends the record at the start of `row`.
#[inline(always)]
pub fn write_record(ty: &Type, row: &[u64], out: &mut Vec<u8>) {
    match words::member(ty, row) {
        (Type::Int, row) => write_int(row[0] as i64, out),
        (Type::Str, row) => append(words::bytes(row), out),
        (ty, row) => write_other(ty, row, out),
    }
}

fn write_other(ty: &Type, row: &[u64], out: &mut Vec<u8>) {
    let field = |(at, ty), out: &mut Vec<u8>| write_record(ty, &row[at..], out);
    match ty {
        Type::Tuple(_) => write_tuple(ty.offsets(), out, field),
        Type::Row(names, _) => write_row(names.iter().zip(ty.offsets()), out, field),
        _ => write_value(&words::read(ty, row), out),
    }
}

pub fn write_value(value: &Value, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.extend_from_slice(b"null"),
        Value::Bool(flag) => out.extend_from_slice(if *flag { b"true" } else { b"false" }),
        Value::Int(number) => write_int(*number, out),
        Value::Float(number) => write_float(*number, out),
        Value::Char(letter) => out.extend_from_slice(letter.encode_utf8(&mut [0; 4]).as_bytes()),
        Value::Time(micros) => write!(out, "{}", Time(*micros)).expect("writing to memory"),
        Value::Duration(micros) => write!(out, "{}", Duration(*micros)).expect("writing to memory"),
        Value::Str(text) => out.extend_from_slice(text.as_bytes()),
        Value::Array(items) => write_tuple(items.iter(), out, write_value),
        Value::Row(names, fields) => write_row(names.iter().zip(fields), out, write_value),
        Value::Map(entries) => write_row(entries.iter(), out, write_value),
    }
}

fn write_tuple<T>(items: impl Iterator<Item = T>, out: &mut Vec<u8>, mut write: impl FnMut(T, &mut Vec<u8>)) {
    out.push(b'(');
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(b')');
}

fn write_row<'a, T>(
    fields: impl Iterator<Item = (&'a String, T)>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(b'{');
    for (index, (name, field)) in fields.enumerate() {
        if index > 0 {
            out.extend_from_slice(b", ");
        }
        out.extend_from_slice(name.as_bytes());
        out.extend_from_slice(b": ");
        write(field, out);
    }
    out.push(b'}');
}

#[inline]
pub fn write_int(number: i64, out: &mut Vec<u8>) {
    let Ok(small @ ..100_000_000) = u64::try_from(number) else {
        return out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    };
    // All eight digits are made in one word, by halving, so that no branch or call depends on their number.
    let fours = (small / 10_000) | (small % 10_000) << 32;
    let high_pairs = (fours * 10_486) >> 20 & 0x7F_0000_007F;
    let pairs = high_pairs | (fours - 100 * high_pairs) << 16;
    let tens = (pairs * 103) >> 10 & 0x000F_000F_000F_000F;
    let digits = tens | (pairs - 10 * tens) << 8;
    let zeros = (digits | 1 << 56).trailing_zeros() as usize / 8;
    out.extend_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes());
    out.truncate(out.len() - zeros);
}

/// As `{:?}` spells a double of everyday size, but quicker.
#[inline]
pub fn plain_float(number: f64, buffer: &mut zmij::Buffer) -> Option<&str> {
    let text = (1e-4..1e12).contains(&number.abs()).then(|| buffer.format_finite(number))?;
    // A number of few binary places may lie halfway between two long spellings, and the two round that differently.
    let scaled = number * f64::from(1 << 22);
    (text.len() < 16 || scaled as i64 as f64 != scaled).then_some(text)
}

/// As `{:.decimals$}`. That is only needed where a product's rounding could decide the last digit.
pub fn write_fixed(number: f64, decimals: usize, out: &mut String) -> fmt::Result {
    let unit = 10u64.pow(decimals.min(9) as u32);
    let scaled = number.abs() * unit as f64;
    let rounded = (scaled + 0.5) as u64;
    if decimals > 9 || !(scaled < 1e12 && (scaled - rounded as f64).abs() < 0.499) {
        return fmt::Write::write_fmt(out, format_args!("{number:.decimals$}"));
    }
    out.extend(number.is_sign_negative().then_some('-'));
    out.push_str(itoa::Buffer::new().format(rounded / unit));
    if decimals > 0 {
        out.push('.');
        out.push_str(&itoa::Buffer::new().format(unit + rounded % unit)[1..]);
    }
    Ok(())
}

/// As Java prints a double.
fn write_float(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    if (1e-3..1e7).contains(&number.abs())
        && let Some(text) = plain_float(number, &mut zmij::Buffer::new())
    {
        append(text.as_bytes(), out);
    } else if number.is_infinite() {
        out.extend_from_slice(if number > 0.0 { b"Infinity" } else { b"-Infinity" });
    } else if number == 0.0 || number.is_nan() || (1e-3..1e7).contains(&number.abs()) {
        write!(out, "{number:?}").expect("writing to memory");
    } else {
        write!(out, "{number:E}").expect("writing to memory");
        if !out[start..].contains(&b'.') {
            let exponent = start + 1 + usize::from(number < 0.0);
            out.splice(exponent..exponent, *b".0");
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        write_value(self, &mut text);
        f.write_str(&String::from_utf8_lossy(&text))
    }
}
