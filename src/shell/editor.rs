//! What the line editor needs to know of Rhai: when an entry is complete, and how a word might go on.

use std::collections::BTreeSet;

use rustyline::completion::{Completer, FilenameCompleter, Pair};
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{Cmd, ConditionalEventHandler, Context, Event, EventContext, RepeatCount};

use super::commands::COMMANDS;
use super::entries::{Splitter, continues};
use super::help;
use super::syntax::{Class, Scanner};
use crate::script::{Session, catalogue};

pub struct Assistant {
    /// Variables and functions, each with its methods where it is one of ours.
    names: Vec<(String, Option<Vec<&'static str>>)>,
    /// The entry that a line starting with `.` would carry on.
    previous: String,
}

impl Assistant {
    pub fn new(session: &Session, previous: &str) -> Assistant {
        let methods =
            |value| catalogue::methods_of(value).map(|methods| methods.iter().map(|method| method.name).collect());
        let environments = Session::environments();
        let variables = environments.iter().map(|(name, value)| (*name, value)).chain(session.variables());
        let variables = variables.map(|(name, value)| (name.to_owned(), methods(value)));
        let names = variables.chain(session.function_names().map(|name| (name.to_owned(), None))).collect();
        Assistant { names, previous: previous.into() }
    }

    fn candidates(&self, before: &str) -> Vec<&str> {
        let (methods, functions) =
            (catalogue::all().map(|method| method.name), help::functions().map(|native| native.name));
        match before.trim_start() {
            ":" => return COMMANDS.iter().map(|command| command.name).collect(),
            command if command.starts_with(':') => return methods.chain(functions).collect(),
            _ => {}
        }
        let Some(receiver) = before.strip_suffix('.') else {
            return self.names.iter().map(|(name, _)| name.as_str()).chain(functions).collect();
        };
        match self.names.iter().find(|(name, _)| *name == receiver[word_start(receiver)..]) {
            Some((_, Some(own))) => own.clone(),
            _ => methods.chain(functions).collect(),
        }
    }
}

fn word_start(text: &str) -> usize {
    text.trim_end_matches(|letter: char| letter.is_alphanumeric() || letter == '_').len()
}

impl Completer for Assistant {
    type Candidate = Pair;

    fn complete(&self, line: &str, position: usize, _: &Context) -> rustyline::Result<(usize, Vec<Pair>)> {
        let mut scanner = Scanner::default();
        let classes = format!("{} ", &line[..position])
            .split('\n')
            .map(|line| scanner.scan_line(line))
            .last()
            .unwrap_or_default();
        if classes.last() == Some(&Class::Text) {
            return FilenameCompleter::new().complete_path(line, position);
        }
        let (before, word) = line[..position].split_at(word_start(&line[..position]));
        let spelt = |name: &str| {
            if word.contains(char::is_uppercase) {
                heck::ToLowerCamelCase::to_lower_camel_case(name)
            } else {
                name.into()
            }
        };
        let names: BTreeSet<_> =
            self.candidates(before).into_iter().map(spelt).filter(|name| name.starts_with(word)).collect();
        Ok((before.len(), names.into_iter().map(|name| Pair { display: name.clone(), replacement: name }).collect()))
    }
}

impl Validator for Assistant {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        let mut splitter = Splitter::default();
        let earlier = if continues(context.input()) { self.previous.as_str() } else { "" };
        earlier.lines().chain(context.input().split('\n')).for_each(|line| _ = splitter.push(line));
        Ok(if splitter.is_unfinished() { ValidationResult::Incomplete } else { ValidationResult::Valid(None) })
    }
}

impl rustyline::hint::Hinter for Assistant {
    type Hint = String;
}

impl rustyline::highlight::Highlighter for Assistant {}

impl rustyline::Helper for Assistant {}

/// A tab indents where there is nothing to complete, and where it is part of a paste.
pub struct Tab;

impl ConditionalEventHandler for Tab {
    fn handle(&self, _: &Event, _: RepeatCount, _: bool, context: &EventContext) -> Option<Cmd> {
        let before = context.line()[..context.pos()].chars().next_back();
        let completes = before.is_some_and(|letter| letter.is_alphanumeric() || "_.:/\"".contains(letter));
        (!completes).then(|| Cmd::Insert(1, "    ".into()))
    }
}
