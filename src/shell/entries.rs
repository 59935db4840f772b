//! Where one entry ends and the next begins. Typed, pasted and piped text is all cut here.

use super::syntax::Scanner;
use crate::script::Session;

#[derive(Clone)]
pub struct Entry {
    pub source: String,
    /// Its first line's number in its file, from 1.
    pub line: usize,
    /// Whether it ends in `;`, so that its value is not shown.
    pub is_silent: bool,
    /// To the parser, a comment that is never closed is fine. It would hide the rest of a script.
    pub is_in_comment: bool,
}

/// Whether a line carries on the entry before it.
pub fn continues(line: &str) -> bool {
    let line = line.trim_start();
    let word = line.split(|letter: char| !letter.is_alphanumeric() && letter != '_').next();
    line.starts_with('.') || line.starts_with("?.") || matches!(word, Some("else" | "catch"))
}

#[derive(Default)]
pub struct Splitter {
    source: String,
    scanner: Scanner,
    first_line: usize,
    lines: usize,
}

impl Splitter {
    /// Returns the entries that this line has shown to be complete.
    pub fn push(&mut self, line: &str) -> Vec<Entry> {
        self.lines += 1;
        let line = if self.lines == 1 && line.starts_with("#!") { "" } else { line.trim_start_matches('\u{FEFF}') };
        let (mut line, mut entries) = (line.to_owned(), Vec::new());
        if let Some(start) = self.scanner.start_of_code(&line).filter(|start| !continues(&line[*start..])) {
            // A comment before the code may have begun in an earlier line, so it stays with that.
            let comment: String = line.drain(..start).collect();
            line.insert_str(0, &" ".repeat(comment.chars().count()));
            if self.scanner.is_open() {
                self.scanner.scan_line(&comment);
                self.source.extend([&comment, " "]);
            }
            entries.extend((!Session::needs_more(&self.source)).then(|| self.finish()).flatten());
        }
        let line = line.as_str();
        if self.source.is_empty() {
            self.first_line = self.lines;
        }
        self.source.extend([line, "\n"]);
        if self.source.trim_start().starts_with(':') {
            self.scanner.last = Some(b';');
        } else {
            self.scanner.scan_line(line);
        }
        if !self.scanner.is_open() && matches!(self.scanner.last, None | Some(b';')) {
            entries.extend(self.finish());
        }
        entries
    }

    pub fn is_unfinished(&self) -> bool {
        self.scanner.is_open() || Session::needs_more(&self.source)
    }

    /// Takes what there is as an entry.
    pub fn finish(&mut self) -> Option<Entry> {
        let (mut source, scanner) = (std::mem::take(&mut self.source), std::mem::take(&mut self.scanner));
        source.pop();
        (scanner.last.is_some() || scanner.is_open()).then(|| Entry {
            source,
            line: self.first_line,
            is_silent: scanner.last == Some(b';'),
            is_in_comment: scanner.is_in_comment(),
        })
    }
}
