//! Errors as users see them: the cause, the line of the script, and notes.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::entries::Entry;
use super::syntax::is_word;
use crate::connector::kafka;
use crate::error::{Error, Span};
use crate::script::SqlLine;
use crate::view::harmless;

/// Rhai counts lines in 16 bits, so the session's numbering starts over before that.
const MAX_FIRST_LINE: usize = 30_000;

/// The entries so far. Their lines are numbered through the whole session, so that a closure which fails long after
/// its entry can be found.
#[derive(Default)]
pub struct Sources {
    entries: Vec<Numbered>,
    lines: usize,
}

struct Numbered {
    entry: Entry,
    file: String,
    /// In the session.
    first_line: usize,
}

pub struct Place<'a> {
    pub file: &'a str,
    line: usize,
    text: &'a str,
    column: usize,
}

impl Sources {
    /// Returns the entry's first line in the session.
    pub fn add(&mut self, file: &str, entry: &Entry) -> usize {
        let first_line = if self.lines < MAX_FIRST_LINE { self.lines + 1 } else { 1 };
        self.lines = first_line + entry.source.matches('\n').count();
        self.entries.push(Numbered { entry: entry.clone(), file: file.into(), first_line });
        first_line
    }

    /// For an error in the text that a call of `sql` was given.
    pub fn render_in_sql(&self, level: Level, error: &Error, line: &SqlLine, has_colour: bool) -> String {
        let place = Place {
            file: "SQL",
            line: line.number,
            text: &line.text,
            column: usize::from(error.span.column).saturating_sub(1),
        };
        let error = match self.find(line.call) {
            Some(call) => &error.clone().note(format!("`sql` is called at {}:{}", call.file, call.line)),
            None => error,
        };
        render(level, error, Some(place), has_colour)
    }

    pub fn find(&self, span: Span) -> Option<Place<'_>> {
        self.entries.iter().rev().find_map(|Numbered { entry, file, first_line }| {
            let index = usize::from(span.line).checked_sub(*first_line)?;
            let text = entry.source.split('\n').nth(index)?;
            Some(Place { file, line: entry.line + index, text, column: usize::from(span.column).saturating_sub(1) })
        })
    }
}

/// A line of a script with the values of secret properties starred out, letter for letter.
fn without_secrets(line: &str) -> String {
    let property = regex::Regex::new(r#"([\w.]+)["\]]*\s*[:=]\s*"((?:[^"\\]|\\.)*)"#).expect("a valid pattern");
    let starred = property.replace_all(line, |found: &regex::Captures| {
        let (whole, [key, value]) = found.extract();
        if !kafka::is_secret(key) {
            return whole.to_owned();
        }
        let before_value = &whole[..whole.len() - value.len()];
        format!("{before_value}{}", "*".repeat(value.chars().count()))
    });
    starred.into_owned()
}

pub fn render(level: Level, error: &Error, place: Option<Place>, has_colour: bool) -> String {
    let mut group = Group::with_title(level.primary_title(harmless(&error.message)));
    if let Some(Place { file, line, text, column }) = place {
        let text = without_secrets(&harmless(text));
        let start = text.char_indices().nth(column).map_or(text.len(), |(at, _)| at);
        let word_len = text[start..].find(|letter| !is_word(letter)).unwrap_or(text.len() - start);
        let marked = AnnotationKind::Primary.span(start..start + word_len);
        group = group.element(Snippet::source(text).line_start(line).path(harmless(file)).annotation(marked));
    }
    let notes = error.notes.iter().map(String::as_str).chain(crate::limits::advice(&error.message));
    let group = group.elements(notes.map(|note| Level::NOTE.message(harmless(note))));
    let renderer = if has_colour { Renderer::styled() } else { Renderer::plain() };
    renderer.render(&[group])
}
