//! Runs entries, from wherever they come, and shows their values and errors.
//!
//! A signal only sets flags, which the running entry notices, so that its job can clean up. Ctrl-C at the prompt ends
//! just that entry. Any other signal ends the shell, and at once if nothing runs.

use std::io::BufRead;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Instant;

use annotate_snippets::Level;
use rhai::Dynamic;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::flag;

use super::console::Terminal;
use super::entries::{Entry, Splitter};
use super::report::{self, Sources};
use super::{commands, habits, libraries};
use crate::cluster::Console;
use crate::error::{Cause, Error, Result};
use crate::script::{Echo, Runtime, Session};

/// Shells report a process that a signal has ended as this plus the signal's number.
const SIGNALLED: u8 = 128;
const NO_SIGNAL: usize = 0;

/// How many rows of a query are drawn.
const SQL_ROWS_ON_SCREEN: usize = 40;
const SQL_ROWS_ELSEWHERE: usize = 1000;

pub struct Runner {
    pub session: Session,
    pub terminal: Arc<Terminal>,
    pub is_interactive: bool,
    /// The entries that have succeeded since the last `:reset`, but for commands.
    pub succeeded: Vec<String>,
    /// Whether each entry's time is shown.
    pub times_entries: bool,
    /// The last entry, whatever became of it.
    pub last_entry: String,
    pub sources: Sources,
    /// While nothing runs there is nothing to clean up, so a signal ends the process at once.
    is_idle: Arc<AtomicBool>,
    last_signal: Arc<AtomicUsize>,
}

/// An idle shell ends at SIGTERM once its jobs in the background have had their last checkpoint.
fn handle_termination(runtime: &Arc<Runtime>, is_idle: Arc<AtomicBool>) -> std::io::Result<()> {
    flag::register(SIGTERM, runtime.is_terminating.clone())?;
    let mut signals = signal_hook::iterator::Signals::new([SIGTERM])?;
    let runtime = runtime.clone();
    std::thread::spawn(move || {
        if signals.forever().next().is_some() && is_idle.load(Ordering::Relaxed) {
            runtime.cancel_own_jobs();
            _ = signal_hook::low_level::emulate_default_handler(SIGTERM);
        }
    });
    Ok(())
}

impl Runner {
    pub fn new(session: Session, terminal: Arc<Terminal>, is_interactive: bool) -> Result<Runner> {
        let runner = Runner {
            session,
            terminal,
            is_interactive,
            succeeded: Vec::new(),
            times_entries: false,
            last_entry: String::new(),
            sources: Sources::default(),
            is_idle: Arc::new(AtomicBool::new(false)),
            last_signal: Arc::new(AtomicUsize::new(NO_SIGNAL)),
        };
        runner.handle_signals().map_err(|error| format!("cannot handle signals: {error}"))?;
        Ok(runner)
    }

    fn handle_signals(&self) -> std::io::Result<()> {
        handle_termination(&self.session.runtime, self.is_idle.clone())?;
        let interrupted = &self.session.runtime.interrupted;
        for signal in [SIGINT, SIGTERM, SIGHUP] {
            // SIGTERM may come twice, as from `timeout`, and must leave time for a last checkpoint.
            let may_end_at_once = signal == SIGHUP || (signal == SIGINT && !self.is_interactive);
            if may_end_at_once {
                flag::register_conditional_default(signal, self.is_idle.clone())?;
                // The second signal does not wait for whatever keeps the first from being noticed.
                flag::register_conditional_default(signal, interrupted.clone())?;
            }
            flag::register_usize(signal, self.last_signal.clone(), signal as usize)?;
            flag::register(signal, interrupted.clone())?;
        }
        Ok(())
    }

    /// The exit status after a signal.
    pub fn signal_status(&self) -> u8 {
        SIGNALLED + self.last_signal.load(Ordering::Relaxed) as u8
    }

    /// Whether the prompt carries on after this.
    pub fn survives(&self, error: &Error) -> bool {
        let signal = self.last_signal.load(Ordering::Relaxed);
        let is_told_to_end = signal != NO_SIGNAL && signal != SIGINT as usize;
        !matches!(error.cause, Cause::Exit(_) | Cause::OutputClosed) && !is_told_to_end
    }

    pub fn while_idle<T>(&self, wait: impl FnOnce() -> T) -> T {
        self.is_idle.store(true, Ordering::Relaxed);
        let result = wait();
        self.is_idle.store(false, Ordering::Relaxed);
        result
    }

    pub fn run_file(&mut self, path: &Path) -> Result<()> {
        let file = crate::connector::storage::open(path).map_err(|error| Error::io("read", path, error))?;
        self.run_lines(&path.display().to_string(), &mut std::io::BufReader::new(file).lines())
    }

    /// Stops at the first error.
    pub fn run_lines(&mut self, file: &str, lines: &mut dyn Iterator<Item = std::io::Result<String>>) -> Result<()> {
        let mut splitter = Splitter::of_file(file);
        while let Some(line) = self.while_idle(|| lines.next()) {
            let line = line.map_err(|error| Error::io("read", file.as_ref(), error))?;
            for entry in splitter.push(&line) {
                self.run(file, &entry)?;
            }
        }
        match splitter.finish() {
            Some(last) => self.run(file, &last),
            None => Ok(()),
        }
    }

    pub fn run(&mut self, file: &str, entry: &Entry) -> Result<()> {
        let line = self.sources.add(file, entry);
        let outcome = entry.check_comments_end().and_then(|()| match entry.source.trim().strip_prefix(':') {
            Some(command) => commands::run(self, command),
            None => self.evaluate(file, entry, line),
        });
        outcome.map_err(|error| error.at(entry.start(line)))?;
        if self.session.runtime.is_interrupted() { Err(Error::cancelled()) } else { Ok(()) }
    }

    fn value_of(&mut self, file: &str, entry: &Entry, line: usize) -> Result<Dynamic> {
        if entry.is_sql {
            let rows = if self.terminal.size(false).is_some() { SQL_ROWS_ON_SCREEN } else { SQL_ROWS_ELSEWHERE };
            return self.session.run_sql(&entry.source, line, rows).map(|()| Dynamic::UNIT);
        }
        let script =
            self.session.parse(&entry.source, line).map_err(|error| habits::with_hint(error, &entry.source))?;
        let imports = libraries::import(self, file, &script)?;
        self.session.imports.extend(imports);
        self.session.run_script(&script).map_err(|error| habits::with_hint(error, &entry.source))
    }

    fn evaluate(&mut self, file: &str, entry: &Entry, line: usize) -> Result<()> {
        let started = Instant::now();
        self.last_entry.clone_from(&entry.source);
        let value = self.value_of(file, entry, line)?;
        self.session.keep_result((!entry.is_silent).then_some(&value));
        if !entry.is_silent {
            self.show(self.session.echo(value)?)?;
        }
        self.succeeded.push(entry.source.clone());
        let advice = std::mem::take(&mut *self.session.runtime.advice.lock().expect("not poisoned"));
        for note in &advice {
            self.explain(Level::NOTE, note);
        }
        if self.times_entries {
            self.show(Echo::Remark(format!("took {:.1?}", started.elapsed())))?;
        }
        Ok(())
    }

    /// Runs whole entries, and stops at the first error.
    pub fn run_text(&mut self, file: &str, text: &str) -> Result<()> {
        self.run_lines(file, &mut text.lines().map(|line| Ok(line.into())))
    }

    pub fn show(&self, echo: Echo) -> Result<()> {
        match echo {
            Echo::Nothing => Ok(()),
            Echo::Result(text) => self.terminal.write_line(&text, false),
            Echo::Remark(text) => self.terminal.write_line(&text, true),
        }
    }

    pub fn report(&self, error: &Error) {
        match error.cause {
            Cause::Cancelled => _ = self.terminal.write_raw(b"cancelled\n", true),
            _ => self.explain(Level::ERROR, error),
        }
    }

    fn explain(&self, level: Level, error: &Error) {
        let has_colour = self.is_interactive && self.terminal.has_colour();
        let sql_line = self.session.runtime.sql_texts().find(error.span);
        let text = match &sql_line {
            Some(line) => self.sources.render_in_sql(level, error, line, has_colour),
            None => report::render(level, error, self.sources.find(error.span), has_colour),
        };
        _ = self.terminal.write_raw(format!("{text}\n").as_bytes(), true);
    }
}
