//! Where one entry ends and the next begins. Typed, pasted and piped text is all cut here.
//!
//! An entry ends with a line that ends in `;`, outside all brackets, strings and comments. A command ends with its line.
//! Any other entry may be carried on, as by a line that starts with a dot. So it ends only when the next line of code
//! does not carry it on, and the parser needs no more of it. An entry that starts as SQL ends only with a `;`.

use super::sql_syntax;
use super::syntax::{Class, Scanner, is_word};
use crate::error::{Error, Result, Span};
use crate::script::Session;

const BYTE_ORDER_MARK: char = '\u{FEFF}';

#[derive(Clone)]
pub struct Entry {
    pub source: String,
    /// Its first line's number in its file, from 1.
    pub line: usize,
    /// Whether it ends in `;`, so that its value is not shown.
    pub is_silent: bool,
    pub is_sql: bool,
    /// To the parser, a comment that is never closed is fine. It would hide the rest of a script.
    is_in_comment: bool,
}

impl Entry {
    /// Where its text starts, if its first line is this one of the session.
    pub fn start(&self, line: usize) -> Span {
        let indentation = self.source.len() - self.source.trim_start().len();
        Span { line: line as u16, column: 1 + indentation as u16 }
    }

    pub fn check_comments_end(&self) -> Result<()> {
        if self.is_in_comment { Err(Error::new("a `/*` comment is never closed")) } else { Ok(()) }
    }
}

/// The entries of a whole text.
pub fn split(text: &str) -> Vec<Entry> {
    let mut splitter = Splitter::default();
    let mut entries: Vec<_> = text.lines().flat_map(|line| splitter.push(line)).collect();
    entries.extend(splitter.finish());
    entries
}

/// Whether a line carries on the entry before it.
pub fn continues(line: &str) -> bool {
    let line = line.trim_start();
    let word = line.split(|letter: char| !is_word(letter)).next();
    line.starts_with('.') || line.starts_with("?.") || matches!(word, Some("else" | "catch"))
}

#[derive(Default)]
pub struct Splitter {
    /// The entry so far, and the number of its first line.
    source: String,
    first_line: usize,
    scanner: Scanner,
    /// It takes the other's place while the entry is SQL.
    sql: Option<sql_syntax::Scanner>,
    is_all_sql: bool,
    /// Those of SQL's first words that the script has taken as names.
    declared: Vec<String>,
    /// How many lines have been pushed.
    lines: usize,
}

impl Splitter {
    /// For the lines of this file.
    pub fn of_file(name: &str) -> Splitter {
        Splitter { is_all_sql: name.to_lowercase().ends_with(".sql"), ..Splitter::default() }
    }

    /// Returns the entries that this line has shown to be complete.
    pub fn push(&mut self, line: &str) -> Vec<Entry> {
        self.lines += 1;
        let is_shebang = self.lines == 1 && line.starts_with("#!");
        let mut line = if is_shebang { String::new() } else { line.trim_start_matches(BYTE_ORDER_MARK).to_owned() };
        let mut entries = Vec::new();
        if self.sql.is_none()
            && let Some(start) = self.scanner.start_of_code(&line)
            && !continues(&line[start..])
        {
            line = self.take_leading_comment(&line, start);
            if !Session::needs_more(&self.source) {
                entries.extend(self.finish());
            }
        }
        if self.source.is_empty() {
            self.first_line = self.lines;
            let is_sql = self.is_all_sql || sql_syntax::starts_statement_beside(&line, &self.declared);
            self.sql = is_sql.then(sql_syntax::Scanner::default);
        }
        if let Some(sql) = &mut self.sql {
            let classes = sql.scan_line(&line);
            // The parser does not know such a comment.
            let starts_comment =
                |at: &usize| classes[*at] == Class::Comment && classes[..*at].last() != Some(&Class::Comment);
            let end = line.match_indices("//").map(|(at, _)| at).find(starts_comment).unwrap_or(line.len());
            self.source.extend([&line[..end], "\n"]);
            let has_ended = !sql.is_open() && matches!(sql.last, None | Some(b';'));
            return entries.into_iter().chain(has_ended.then(|| self.finish()).flatten()).collect();
        }
        self.source.extend([&line, "\n"]);
        self.declared.extend(sql_syntax::declared_words(&line));
        let is_command = self.source.trim_start().starts_with(':');
        if is_command {
            // It is not Rhai, and ends here whatever it holds.
            self.scanner.last = Some(b';');
        } else {
            self.scanner.scan_line(&line);
        }
        if !self.scanner.is_open() && matches!(self.scanner.last, None | Some(b';')) {
            entries.extend(self.finish());
        }
        entries
    }

    /// A comment before a line's code may have begun in an earlier line, so it stays with that. Returns the line with
    /// spaces in its place, which keep the code in its columns.
    fn take_leading_comment(&mut self, line: &str, code_start: usize) -> String {
        let (comment, code) = line.split_at(code_start);
        if self.scanner.is_open() {
            self.scanner.scan_line(comment);
            self.source.extend([comment, " "]);
        }
        " ".repeat(comment.chars().count()) + code
    }

    pub fn is_unfinished(&self) -> bool {
        self.sql.is_some() || self.scanner.is_open() || Session::needs_more(&self.source)
    }

    /// Takes what there is as an entry.
    pub fn finish(&mut self) -> Option<Entry> {
        let mut source = std::mem::take(&mut self.source);
        let scanner = std::mem::take(&mut self.scanner);
        let sql = self.sql.take();
        let is_blank = match &sql {
            Some(sql) => sql.last.is_none() && !sql.is_open(),
            None => scanner.last.is_none() && !scanner.is_open(),
        };
        if is_blank {
            return None;
        }
        // The end of its last line.
        source.pop();
        Some(Entry {
            source,
            line: self.first_line,
            is_silent: sql.is_some() || scanner.last == Some(b';'),
            is_sql: sql.is_some(),
            is_in_comment: scanner.is_in_comment(),
        })
    }
}
