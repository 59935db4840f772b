//! What the line editor needs to know of Rhai: when an entry is complete, how it looks, and how it might go on.

use std::borrow::Cow;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::{Hinter, HistoryHinter};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, ConditionalEventHandler, Context, Event, EventContext, RepeatCount};

use super::completion::{self, Completion};
use super::entries::{Splitter, continues};
use super::highlight::{FAINT, highlight};
use super::{sql_completion, sql_syntax};
use crate::script::Inspector;
use crate::view::{fitted, harmless};

/// Longer text has been pasted, and colouring it after each byte would take long.
const MAX_COLOURED_BYTES: usize = 4096;
/// In the list of completions.
const MAX_CANDIDATE_WIDTH: usize = 60;

pub struct Assistant {
    pub inspector: Inspector,
    /// The entry that a line starting with `.` would carry on.
    pub previous: String,
    pub has_colour: bool,
    /// Whether the entry is being drawn for the last time.
    pub is_done: std::cell::Cell<bool>,
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let earlier = if continues(line) { format!("{}\n", self.previous) } else { String::new() };
        let typed = format!("{earlier}{}", &line[..position]);
        let completion = match sql_syntax::starts_statement(&typed) {
            true => sql_completion::complete(&typed, line, &self.inspector),
            false => completion::complete(&typed, &self.inspector),
        };
        match completion {
            Completion::Path => FilenameCompleter::new().complete_path(line, position),
            Completion::Words { start, words } => {
                let pair =
                    |word: String| Pair { display: fitted(&word, MAX_CANDIDATE_WIDTH), replacement: harmless(&word) };
                Ok((start.saturating_sub(earlier.len()), words.into_iter().map(pair).collect()))
            }
        }
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut splitter = Splitter::default();
        let earlier = if continues(context.input()) { self.previous.as_str() } else { "" };
        for line in earlier.lines().chain(context.input().split('\n')) {
            splitter.push(line);
        }
        Ok(if splitter.is_unfinished() { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl Hinter for Assistant {
    type Hint = String;

    /// Without colour, a hint could not be told from what has been typed.
    fn hint(&self, line: &str, position: usize, context: &Context) -> Option<String> {
        if !self.has_colour {
            return None;
        }
        HistoryHinter::new().hint(line, position, context).filter(|hint| !hint.contains('\n'))
    }
}

impl Highlighter for Assistant {
    fn highlight<'l>(&self, line: &'l str, position: usize) -> Cow<'l, str> {
        if line.len() > MAX_COLOURED_BYTES {
            return line.into();
        }
        // An entry that is done keeps no mark on a bracket.
        let cursor = if self.is_done.get() { None } else { Some(position) };
        highlight(line, cursor).into()
    }

    fn highlight_hint<'h>(&self, hint: &'h str) -> Cow<'h, str> {
        format!("{FAINT}{hint}{FAINT:#}").into()
    }

    fn highlight_char(&self, line: &str, _: usize, kind: CmdKind) -> bool {
        self.is_done.set(kind == CmdKind::ForcedRefresh);
        line.len() <= MAX_COLOURED_BYTES
    }
}

impl rustyline::Helper for Assistant {}

/// A tab indents where there is nothing to complete, and where it is part of a paste.
pub struct Tab;

impl ConditionalEventHandler for Tab {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let before = &context.line()[..context.pos()];
        let ends_in_name = before.ends_with(|letter: char| letter.is_alphanumeric() || "_.:/\"".contains(letter));
        let completes = ends_in_name || completion::is_in_spaced_name(before);
        (!completes).then(|| Cmd::Insert(1, "    ".into()))
    }
}
