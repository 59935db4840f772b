//! Strings. Positions count characters, and negative ones count from the end.

use super::declare_natives;
use super::word::ListOf;
use crate::error::{Error, excerpt};
use crate::fail;
use crate::function::{Context, failure};

declare_natives! {
    /// The number of characters.
    fn len(_cx, text: &'a str) -> i64 { text.chars().count() as i64 }
    /// The text in lower case.
    fn to_lower(cx, text: &'a str) -> &'a str { with_case(cx, text, str::make_ascii_lowercase, str::to_lowercase) }
    /// The text in upper case.
    fn to_upper(cx, text: &'a str) -> &'a str { with_case(cx, text, str::make_ascii_uppercase, str::to_uppercase) }
    /// The text without white space at either end.
    fn trim(_cx, text: &'a str) -> &'a str { text.trim() }
    /// Whether `part` occurs in the text.
    fn contains(_cx, text: &'a str, part: &'a str) -> bool { text.contains(part) }
    /// Whether the text starts with `part`.
    fn starts_with(_cx, text: &'a str, part: &'a str) -> bool { text.starts_with(part) }
    /// Whether the text ends with `part`.
    fn ends_with(_cx, text: &'a str, part: &'a str) -> bool { text.ends_with(part) }
    /// The position of the first `part`, or -1.
    fn index_of(_cx, text: &'a str, part: &'a str) -> i64 {
        text.find(part).filter(|_| !text.is_empty()).map_or(-1, |at| text[..at].chars().count() as i64)
    }
    /// The text from `start` on.
    fn sub_string(_cx, text: &'a str, start: i64) -> &'a str { &text[offset(text, start)..] }
    /// At most `length` characters from `start` on.
    fn sub_string(_cx, text: &'a str, start: i64, length: i64) -> &'a str {
        let rest = &text[offset(text, start)..];
        &rest[..offset(rest, length.max(0))]
    }
    /// The text with every `from` replaced by `to`.
    fn replace(cx, text: &'a str, from: &'a str, to: &'a str) -> &'a str {
        if text.contains(from) && !text.is_empty() { cx.arena.text(&text.replace(from, to)) } else { text }
    }
    /// The words between white space.
    fn split(cx, text: &'a str) -> ListOf<&'a str> { ListOf::new(cx, text.split_whitespace()) }
    /// The pieces between each `separator`, empty ones included.
    fn split(cx, text: &'a str, separator: &'a str) -> ListOf<&'a str> {
        match separator.as_bytes() {
            [byte] => {
                let mut start = 0;
                let ends = memchr::memchr_iter(*byte, text.as_bytes()).chain([text.len()]);
                ListOf::new(cx, ends.map(|end| &text[std::mem::replace(&mut start, end + 1)..end]))
            }
            _ => ListOf::new(cx, text.split(separator)),
        }
    }
    /// At most `count` pieces; the last holds the rest.
    fn split(cx, text: &'a str, separator: &'a str, count: i64) -> ListOf<&'a str> {
        ListOf::new(cx, text.splitn(count.max(1) as usize, separator))
    }
    /// The characters, as an array.
    fn to_chars(cx, text: &'a str) -> ListOf<char> { ListOf::new(cx, text.chars()) }
    /// The integer that the text spells. Anything else is an error.
    fn parse_int(_cx, text: &'a str) -> i64 { to_int(text).ok_or_else(|| not_a("an integer", text, "try_int"))? }
    /// The number that the text spells. Anything else is an error.
    fn parse_float(_cx, text: &'a str) -> f64 { to_float(text).ok_or_else(|| not_a("a number", text, "try_float"))? }
    /// The integer that the text spells, or null.
    fn try_int(_cx, text: &'a str) -> Option<i64> { to_int(text) }
    /// The number that the text spells, or null.
    fn try_float(_cx, text: &'a str) -> Option<f64> { to_float(text) }
    /// The text with `%20` and `+` decoded.
    fn url_decode(cx, text: &'a str) -> &'a str {
        cx.arena.text(&percent_encoding::percent_decode_str(&text.replace('+', " ")).decode_utf8_lossy())
    }
    /// The number with `decimals` digits after the point.
    fn format_number(cx, number: f64, decimals: i64) -> &'a str {
        let Ok(decimals @ 0..=100) = usize::try_from(decimals) else { fail!("decimals must be from 0 to 100") };
        cx.arena.text(&format!("{number:.decimals$}"))
    }

    // What the compiler makes of operators and interpolation.
    fn "concat$"(cx, left: &'a str, right: &'a str) -> &'a str { cx.arena.concat(left, right) }
    fn "compare$"(_cx, left: &'a str, right: &'a str) -> i64 { left.cmp(right) as i64 }
    fn "text$"(cx, number: i64) -> &'a str { cx.arena.text(itoa::Buffer::new().format(number)) }
    fn "text$"(cx, number: f64) -> &'a str { cx.arena.text(&rhai::FloatWrapper::new(number).to_string()) }
    fn "text$"(_cx, flag: bool) -> &'a str { if flag { "true" } else { "false" } }
    fn "text$"(cx, letter: char) -> &'a str { cx.arena.text(letter.encode_utf8(&mut [0; 4])) }
    fn "char_at$"(_cx, text: &'a str, index: i64) -> char {
        let found = match usize::try_from(index) {
            Ok(index) => text.chars().nth(index),
            Err(_) => text.chars().nth_back(!index as usize),
        };
        found.ok_or_else(|| failure::out_of_bounds(index, text.chars().count()))?
    }
}

#[inline]
fn with_case<'a>(cx: &'a Context, text: &str, ascii: fn(&mut str), unicode: fn(&str) -> String) -> &'a str {
    if !text.is_ascii() {
        return cx.arena.text(&unicode(text));
    }
    let copy = cx.arena.text(text);
    ascii(copy);
    copy
}

/// The byte offset of a position, held within the text.
fn offset(text: &str, position: i64) -> usize {
    match usize::try_from(position) {
        Ok(position) => text.char_indices().nth(position).map_or(text.len(), |(at, _)| at),
        Err(_) => text.char_indices().nth_back(!position as usize).map_or(0, |(at, _)| at),
    }
}

fn to_int(text: &str) -> Option<i64> {
    text.trim().parse().ok()
}

fn to_float(text: &str) -> Option<f64> {
    fast_float2::parse(text.trim()).ok()
}

fn not_a(what: &str, text: &str, lenient: &str) -> Error {
    Error::new(format!("{:?} is not {what}", excerpt(text))).note(format!("`{lenient}` gives null instead"))
}
