//! Stdout and stderr. On a terminal, control characters in data are shown and not obeyed.

use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::Mutex;

use rustyline::ExternalPrinter;

use crate::cluster::Console;
use crate::error::{Cause, Error, Result};

pub struct Terminal {
    /// For stdout, then stderr.
    is_terminal: [bool; 2],
    /// While a line is being typed, this prints above it.
    above_prompt: Mutex<Option<Box<dyn ExternalPrinter + Send>>>,
}

/// `text` with each control character but line ends and tabs as its picture, such as ␛.
pub fn harmless(text: &str) -> String {
    let shown = |letter| match letter {
        '\n' | '\t' => letter,
        '\0'..='\x1F' => char::from_u32(0x2400 + letter as u32).unwrap_or_default(),
        '\x7F'..='\u{9F}' | '\u{202A}'..='\u{202E}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        other => other,
    };
    text.chars().map(shown).collect()
}

impl Terminal {
    pub fn new() -> Terminal {
        Terminal {
            is_terminal: [std::io::stdout().is_terminal(), std::io::stderr().is_terminal()],
            above_prompt: Mutex::new(None),
        }
    }

    pub fn print_above_prompt(&self, printer: Option<Box<dyn ExternalPrinter + Send>>) {
        *self.above_prompt.lock().expect("not poisoned") = printer;
    }

    pub fn has_colour(&self) -> bool {
        self.is_terminal[1]
            && std::env::var_os("NO_COLOR").is_none_or(|set| set.is_empty())
            && std::env::var("TERM").is_ok_and(|term| term != "dumb")
    }

    /// Writes text of the shell's own, which may have colours.
    pub fn write_raw(&self, text: &[u8], to_stderr: bool) -> Result<()> {
        let written = if to_stderr { std::io::stderr().write_all(text) } else { std::io::stdout().write_all(text) };
        written.map_err(|error| match error.kind() {
            ErrorKind::BrokenPipe => Error::new("the output was closed").because(Cause::OutputClosed),
            _ => Error::new(format!("cannot print: {error}")),
        })
    }
}

impl Console for Terminal {
    fn write(&self, text: &[u8], to_stderr: bool) -> Result<()> {
        if !self.is_terminal[usize::from(to_stderr)] || text.is_empty() {
            return self.write_raw(text, to_stderr);
        }
        let text = harmless(&String::from_utf8_lossy(text));
        match &mut *self.above_prompt.lock().expect("not poisoned") {
            Some(printer) => printer.print(text).map_err(|error| format!("cannot print: {error}").into()),
            None => self.write_raw(text.as_bytes(), to_stderr),
        }
    }
}
