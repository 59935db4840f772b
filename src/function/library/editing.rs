//! Functions that pad, trim and repeat texts, or hold them against SQL's patterns. Null gives null.

use super::declare_natives;
use super::pieces::find;
use crate::error::{Result, excerpt};
use crate::fail;
use crate::function::Context;

declare_natives! {
    /// Whether the whole text fits a pattern of SQL, where `%` is any text and `_` any one character.
    fn like(_cx, text: &'a str, pattern: &'a str) -> bool {
        if pattern.contains('_') { fits(text, &symbols(pattern, None)) } else { has_parts(text, pattern) }
    }
    /// The same, where a character after `escape` stands for itself.
    fn like(_cx, text: &'a str, pattern: &'a str, escape: &'a str) -> bool {
        fits(text, &symbols(pattern, escape.chars().next()))
    }
    /// The text without any of `characters` at its start.
    fn trim_start(_cx, text: &'a str, characters: &'a str) -> &'a str {
        text.trim_start_matches(|letter| characters.contains(letter))
    }
    /// The text without any of `characters` at its end.
    fn trim_end(_cx, text: &'a str, characters: &'a str) -> &'a str {
        text.trim_end_matches(|letter| characters.contains(letter))
    }
    /// The text, `count` times over.
    fn repeat(cx, text: &'a str, count: i64) -> &'a str { repeated(cx, text, count) }
    /// The text's characters, the last first.
    fn reversed(cx, text: &'a str) -> &'a str { cx.arena.text(&text.chars().rev().collect::<String>()) }
    /// The text with each character of `from` replaced by the one at its place in `to`, or dropped if that has none.
    fn translate(cx, text: &'a str, from: &'a str, to: &'a str) -> &'a str {
        let translated = text.chars().filter_map(|letter| match from.chars().position(|known| known == letter) {
            Some(place) => to.chars().nth(place),
            None => Some(letter),
        });
        cx.arena.text(&translated.collect::<String>())
    }
    /// The text with each word's first letter in upper case, and the others in lower case.
    fn capitalize(cx, text: &'a str) -> &'a str { cx.arena.text(&capitalized(text)) }
    /// The text of the one character that has this code point.
    fn from_code_point(cx, code: i64) -> &'a str {
        let Some(letter) = u32::try_from(code).ok().and_then(char::from_u32) else {
            fail!("no character has the code point {code}")
        };
        cx.arena.text(letter.encode_utf8(&mut [0; 4]))
    }
    /// The strftime format that means what a pattern of Java does, such as `yyyy-MM-dd`.
    fn from_java_format(cx, pattern: &'a str) -> &'a str { cx.arena.text(&strftime_of(pattern)?) }
}

fn repeated<'a>(cx: &'a Context, text: &str, count: i64) -> &'a str {
    let count = if text.is_empty() { 0 } else { count.max(0) as usize };
    cx.arena.check_fits(text.len().saturating_mul(count));
    cx.arena.text(&text.repeat(count))
}

fn capitalized(text: &str) -> String {
    let mut result = String::new();
    let mut is_within_word = false;
    for letter in text.chars() {
        if is_within_word {
            result.extend(letter.to_lowercase());
        } else {
            result.extend(letter.to_uppercase());
        }
        is_within_word = letter.is_alphanumeric();
    }
    result
}

/// For a pattern whose only wildcard is `%`.
fn has_parts(text: &str, pattern: &str) -> bool {
    let mut parts = pattern.as_bytes().split(|byte| *byte == b'%');
    let first = parts.next().unwrap_or_default();
    let Some(last) = parts.next_back() else { return text == pattern };
    let between = text.as_bytes().strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
    let after_all =
        |between| parts.try_fold(between, |rest: &[u8], part| Some(&rest[find(rest, part)? + part.len()..]));
    between.and_then(after_all).is_some()
}

#[derive(Clone, Copy, PartialEq)]
enum Symbol {
    AnyText,
    AnyLetter,
    Letter(char),
}

fn symbols(pattern: &str, escape: Option<char>) -> Vec<Symbol> {
    let mut letters = pattern.chars();
    let next = || {
        Some(match letters.next()? {
            letter if Some(letter) == escape => Symbol::Letter(letters.next().unwrap_or(letter)),
            '%' => Symbol::AnyText,
            '_' => Symbol::AnyLetter,
            letter => Symbol::Letter(letter),
        })
    };
    std::iter::from_fn(next).collect()
}

/// After a mismatch only the last `%` takes more, so the time is at most the product of the lengths.
fn fits(text: &str, pattern: &[Symbol]) -> bool {
    let mut letters = text.chars();
    let mut position = 0;
    let mut retry = None;
    loop {
        if pattern.get(position) == Some(&Symbol::AnyText) {
            position += 1;
            retry = Some((position, letters.clone()));
            continue;
        }
        let Some(letter) = letters.next() else { return position == pattern.len() };
        if pattern.get(position).is_some_and(|symbol| [Symbol::AnyLetter, Symbol::Letter(letter)].contains(symbol)) {
            position += 1;
            continue;
        }
        let Some((after_wildcard, untaken)) = &mut retry else { return false };
        untaken.next();
        position = *after_wildcard;
        letters = untaken.clone();
    }
}

fn strftime_of(pattern: &str) -> Result<String> {
    let mut format = String::new();
    // What stands between quotes is text, and two quotes are one.
    for (index, piece) in pattern.replace("''", "\0").split('\'').enumerate() {
        let letters: Vec<_> = piece.chars().collect();
        for run in letters.chunk_by(|a, b| a == b) {
            let run = String::from_iter(run);
            let is_text = index % 2 == 1 || !run.starts_with(|letter: char| letter.is_ascii_alphabetic());
            match specifier(&run) {
                _ if is_text => format += &run.replace('%', "%%").replace('\0', "'"),
                Some(specifier) => format += specifier,
                None => fail!("`{run}` is not known in the pattern {:?}", excerpt(pattern)),
            }
        }
    }
    Ok(format)
}

fn specifier(run: &str) -> Option<&'static str> {
    const PAIRS: &str = "yyyy=%Y y=%Y yy=%y MMMM=%B MMM=%b MM=%m M=%-m dd=%d d=%-d DDD=%j D=%-j EEEE=%A EEE=%a E=%a \
        HH=%H H=%-H hh=%I h=%-I mm=%M m=%-M ss=%S s=%-S SSS=%3f SSSSSS=%6f SSSSSSSSS=%9f a=%p Z=%z XXX=%:z";
    PAIRS.split(' ').find_map(|pair| pair.strip_prefix(run)?.strip_prefix('='))
}
