//! JSON text as values. A value of type `any` may be JSON that has not been parsed: see [`is_json`].

use jiter::{Jiter, JsonValue, Peek};

use super::Value;
use crate::error::{Error, Result};
use crate::fail;

/// How deep arrays, rows and maps may nest in a record.
pub const MAX_NESTING: usize = 64;

pub fn nested_too_deep() -> Error {
    Error::new(format!("a record cannot nest more than {MAX_NESTING} deep"))
}

pub fn reader(text: &[u8]) -> Jiter<'_> {
    Jiter::new(text).with_allow_inf_nan()
}

/// An encoded [`Value`] starts with its variant's number, which is below any byte that starts JSON.
pub fn is_json(any: &[u8]) -> bool {
    any[0] > b' '
}

pub fn to_value(json: &JsonValue, depth: usize) -> Result<Value> {
    Ok(match json {
        _ if depth > MAX_NESTING => return Err(nested_too_deep()),
        JsonValue::Null => Value::Null,
        JsonValue::Bool(flag) => Value::Bool(*flag),
        JsonValue::Int(number) => Value::Int(*number),
        JsonValue::BigInt(number) => fail!("{number} is an integer of more than 64 bits, which cannot be kept exactly"),
        JsonValue::Float(number) => Value::Float(*number),
        JsonValue::Str(text) => Value::Str(text.to_string()),
        JsonValue::Array(items) => {
            Value::Array(items.iter().map(|item| to_value(item, depth + 1)).collect::<Result<_>>()?)
        }
        JsonValue::Object(fields) => {
            let fields = fields.iter().map(|(name, field)| Ok((name.to_string(), to_value(field, depth + 1)?)));
            Value::Map(fields.collect::<Result<_>>()?)
        }
    })
}

pub fn parse(text: &[u8]) -> Result<Value> {
    let mut json = reader(text);
    let value = json.next_value().and_then(|value| json.finish().map(|()| value));
    to_value(&value.map_err(|error| format!("this is not JSON: {} at byte {}", error.error_type, error.index + 1))?, 0)
}

/// The text without white space around it, if [`parse`] would take it.
pub fn checked(text: &str) -> Result<&str> {
    let mut json = reader(text.as_bytes());
    let is_valid = json.next_skip().and_then(|()| json.finish()).is_ok();
    // Skipping does not notice these, and most texts can be seen not to have them.
    let may_nest_deep = memchr::memchr2_iter(b'[', b'{', text.as_bytes()).count() > MAX_NESTING;
    let may_be_inexact = text.as_bytes().chunks_exact(10).any(|run| run.iter().all(u8::is_ascii_digit));
    if !is_valid || may_nest_deep || may_be_inexact || text.contains("\\u") {
        parse(text.as_bytes())?;
    }
    Ok(text.trim_ascii())
}

/// The text of a checked object's field. Of several with one name, it is the last.
pub fn field<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut json, mut found) = (reader(object), None);
    let mut key = json.next_object().ok()?;
    while let Some(is_wanted) = key.map(|key| key == name) {
        let (peek, start): (Peek, _) = (json.peek().ok()?, json.current_index());
        json.known_skip(peek).ok()?;
        if is_wanted {
            found = Some(&object[start..json.current_index()]);
        }
        key = json.next_key().ok()?;
    }
    found
}
