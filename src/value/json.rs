//! JSON text as values. A value of type `any` may be JSON that has not been parsed: see [`is_json`].

use jiter::{Jiter, JsonValue, Peek};

use super::{Value, plain_json, words};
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
    if let Some((number, _)) = plain_json::integer(text, 0).filter(|(_, end)| *end == text.len()) {
        return Ok(Value::Int(number));
    }
    let mut json = reader(text);
    let value = json.next_value().and_then(|value| json.finish().map(|()| value));
    to_value(&value.map_err(|error| format!("this is not JSON: {} at byte {}", error.error_type, error.index + 1))?, 0)
}

/// The text without white space around it, if [`parse`] would take it.
pub fn checked(text: &str) -> Result<&str> {
    let trimmed = text.trim_matches([' ', '\t', '\r', '\n']);
    if plain_json::skip(trimmed.as_bytes(), 0, 0) != Some(trimmed.len()) {
        parse(text.as_bytes())?;
    }
    Ok(trimmed)
}

/// The text of a checked object's field. Of several with one name, it is the last.
pub fn field<'a>(object: &'a [u8], name: &str) -> Option<&'a [u8]> {
    let (mut found, mut is_sure) = (None, false);
    let plain_item = |at| {
        let (key, start) =
            plain_json::key(object, at).filter(|(key, _)| key.len() <= name.len() || !key.contains(&b'\\'))?;
        let end = plain_json::skip(object, start, 0)?;
        if words::are_equal(key, name.as_bytes()) {
            // SAFETY: JSON is text, and a value ends with a character.
            let rest = unsafe { std::str::from_utf8_unchecked(&object[end..]) };
            (found, is_sure) =
                (Some(&object[start..end]), !rest.contains(name) && memchr::memchr(b'\\', rest.as_bytes()).is_none());
        }
        (!is_sure).then_some(end)
    };
    if !name.contains('\\') && (plain_json::items(object, 0, b'}', plain_item).is_some() || is_sure) {
        return found;
    }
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

/// Hands on the text of each element, unless this is no plain array.
pub fn elements<'a>(any: &'a [u8], mut take: impl FnMut(&'a [u8])) -> Option<()> {
    let element = |at| plain_json::skip(any, at, 0).inspect(|end| take(&any[at..*end]));
    any.starts_with(b"[").then(|| plain_json::items(any, 0, b']', element))?.map(drop)
}

/// The text of a checked string that has no escapes.
pub fn plain_text(any: &[u8]) -> Option<&[u8]> {
    any.strip_prefix(b"\"")?.strip_suffix(b"\"").filter(|text| !text.contains(&b'\\'))
}
