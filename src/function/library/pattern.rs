//! Regular expressions. Each context compiles a pattern once.

use std::cell::RefCell;
use std::sync::LazyLock;

use regex::{CaptureLocations, Regex};
use regex_syntax::hir::{HirKind, Repetition};

use super::class::Class;
use super::declare_natives;
use super::pieces::Pieces;
use super::runs::Runs;
use super::word::ListOf;
use crate::error::{Error, Result};
use crate::function::Context;

/// More patterns than this are being computed from the data, and are not worth keeping.
const MAX_PATTERNS: usize = 256;

declare_natives! {
    /// The pieces between matches of `pattern`. Empty pieces at the end are dropped, as in Java.
    fn split_regex(cx, text: &'a str, pattern: &'a str) -> ListOf<'a, &'a str> {
        cx.patterns.with(pattern, |pattern| pattern.split(cx, text))?
    }
    /// Whether `pattern` matches anywhere in the text.
    fn matches(cx, text: &'a str, pattern: &'a str) -> bool {
        cx.patterns.with(pattern, |pattern| pattern.regex.is_match(text))?
    }
    /// The first match and then its groups, or null without a match. A group that took no part is empty.
    fn captures(cx, text: &'a str, pattern: &'a str) -> Option<ListOf<'a, &'a str>> {
        cx.patterns.with(pattern, |pattern| pattern.captures(cx, text))?
    }
    /// A group of each match of `pattern`, where 0 is the whole match.
    fn find_all(cx, text: &'a str, pattern: &'a str, group: i64) -> ListOf<'a, &'a str> {
        let of_match = |found: regex::Captures<'a>| found.get(group as usize).map_or("", |group| group.as_str());
        cx.patterns.with(pattern, |pattern| ListOf::new(cx, pattern.regex.captures_iter(text).map(of_match)))?
    }
    /// The text with every match of `pattern` replaced. `$1` and `${name}` stand for groups, and `$$` for `$`.
    fn replace_regex(cx, text: &'a str, pattern: &'a str, replacement: &'a str) -> &'a str {
        cx.patterns.with(pattern, |pattern| pattern.replace(cx, text, replacement, 0))??
    }
    /// The same, for at most `count` matches.
    fn replace_regex(cx, text: &'a str, pattern: &'a str, replacement: &'a str, count: i64) -> &'a str {
        let Ok(limit @ 1..) = usize::try_from(count) else { return Ok(text) };
        cx.patterns.with(pattern, |pattern| pattern.replace(cx, text, replacement, limit))??
    }
}

#[derive(Default)]
pub struct Patterns(RefCell<Vec<Pattern>>);

struct Pattern {
    regex: Regex,
    groups: CaptureLocations,
    /// Where the pattern is one class of characters, repeated, as in `\W+`: which ASCII characters are in it.
    separators: Option<Class>,
    runs: Option<Runs>,
    last_replacement: Replacement,
}

#[derive(Default)]
struct Replacement {
    given: String,
    /// As the regex crate is to read it.
    braced: String,
}

impl Patterns {
    #[inline]
    fn with<T>(&self, source: &str, action: impl FnOnce(&mut Pattern) -> T) -> Result<T> {
        let mut patterns = self.0.borrow_mut();
        if let Some(pattern) = patterns.iter_mut().find(|pattern| pattern.regex.as_str() == source) {
            return Ok(action(pattern));
        }
        if patterns.len() >= MAX_PATTERNS {
            patterns.clear();
        }
        Ok(action(patterns.push_mut(Pattern::new(source)?)))
    }
}

impl Pattern {
    fn new(source: &str) -> Result<Pattern> {
        let regex = Regex::new(source).map_err(|error| {
            let cause = error.to_string();
            let cause = cause.lines().last().unwrap_or_default().trim_start_matches("error: ");
            Error::new(format!("`{source}` is not a valid regular expression: {cause}"))
        })?;
        let parsed = regex_syntax::parse(source).map_err(|error| error.to_string())?;
        let separators = match parsed.kind() {
            HirKind::Repetition(Repetition { min: 1, max: None, greedy: true, sub }) => Class::of(sub),
            _ => None,
        };
        Ok(Pattern {
            groups: regex.capture_locations(),
            runs: Runs::new(&parsed, regex.captures_len()),
            regex,
            separators,
            last_replacement: Replacement::default(),
        })
    }

    #[inline]
    fn captures<'a>(&mut self, cx: &'a Context, text: &'a str) -> Option<ListOf<'a, &'a str>> {
        if let Some(runs) = &mut self.runs
            && let Some(is_match) = runs.is_match(text.as_bytes())
        {
            return is_match.then(|| ListOf::new(cx, runs.groups(text)));
        }
        self.regex.captures_read(&mut self.groups, text)?;
        let group = |number| self.groups.get(number).map_or("", |(start, end)| &text[start..end]);
        Some(ListOf::new(cx, (0..self.groups.len()).map(group)))
    }

    /// A `limit` of 0 is none.
    fn replace<'a>(&mut self, cx: &'a Context, text: &'a str, replacement: &str, limit: usize) -> Result<&'a str> {
        if self.last_replacement.given != replacement {
            self.last_replacement = Replacement { given: replacement.into(), braced: self.with_braces(replacement)? };
        }
        Ok(match self.pieces(text) {
            Some(pieces) if limit == 0 && !replacement.contains('$') => cx.join(pieces, replacement),
            _ => cx.arena.text(&self.regex.replacen(text, limit, &self.last_replacement.braced)),
        })
    }

    /// The pieces between matches, where they can be found the quick way.
    #[inline(always)]
    fn pieces<'a>(&self, text: &'a str) -> Option<Pieces<'a, '_>> {
        Pieces::of_ascii(text, self.separators.as_ref()?)
    }

    /// The regex crate would read `$1_old` as one name, and put nothing for a group that does not exist.
    fn with_braces(&self, replacement: &str) -> Result<String> {
        static REFERENCE: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\$(?:\$|[0-9]+|\{[^}]*\}|[A-Za-z_][0-9A-Za-z_]*)").expect("valid"));
        if !replacement.contains('$') {
            return Ok(replacement.into());
        }
        let mut braced = String::new();
        let mut copied = 0;
        for reference in REFERENCE.find_iter(replacement).filter(|found| found.as_str() != "$$") {
            let group = reference.as_str()[1..].trim_matches(['{', '}']);
            if !self.has_group(group) {
                let error = Error::new(format!("`{}` has no group `{group}`", self.regex.as_str()));
                return Err(error.note("write `$$` for a dollar sign, and `${1}0` for a group before a digit"));
            }
            braced.extend([&replacement[copied..reference.start()], "${", group, "}"]);
            copied = reference.end();
        }
        Ok(braced + &replacement[copied..])
    }

    fn has_group(&self, group: &str) -> bool {
        match group.parse::<usize>() {
            Ok(number) => number < self.regex.captures_len(),
            Err(_) => self.regex.capture_names().any(|name| name == Some(group)),
        }
    }

    #[inline]
    fn split<'a>(&self, cx: &'a Context, text: &'a str) -> ListOf<'a, &'a str> {
        if text.is_empty() {
            return ListOf::new(cx, [text]);
        }
        let pieces = match self.pieces(text) {
            Some(pieces) => ListOf::new(cx, pieces),
            None => {
                // Java makes no leading piece of an empty match at the start.
                let skipped = usize::from(self.regex.find(text).is_some_and(|first| first.end() == 0));
                ListOf::new(cx, self.regex.split(text).skip(skipped))
            }
        };
        pieces.without_trailing_empties()
    }
}
