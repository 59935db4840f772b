//! Records as text, in Flink's format: `(to,4)`, `1.0E7`, `null`, `{country: Kenya, gold: 1}`.

use std::fmt;
use std::io::Write;

use super::time::{Duration, Time};
use super::{Type, Value, words};

/// Appends the record at the start of `row`.
pub fn write_record(ty: &Type, row: &[u64], out: &mut Vec<u8>) {
    let (ty, row) = words::member(ty, row);
    let field = |(at, ty), out: &mut Vec<u8>| write_record(ty, &row[at..], out);
    match ty {
        Type::Int => write_int(row[0] as i64, out),
        Type::Str => out.extend_from_slice(words::bytes(row)),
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

fn write_tuple<T>(items: impl Iterator<Item = T>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
    out.push(b'(');
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        write(item, out);
    }
    out.push(b')');
}

fn write_row<'a, T>(fields: impl Iterator<Item = (&'a String, T)>, out: &mut Vec<u8>, write: impl Fn(T, &mut Vec<u8>)) {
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
    out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// As Java prints a double.
fn write_float(number: f64, out: &mut Vec<u8>) {
    let start = out.len();
    if number.is_infinite() {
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
