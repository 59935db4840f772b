//! The interactive loop.

use std::sync::atomic::Ordering;

use rustyline::error::ReadlineError;
use rustyline::history::FileHistory;
use rustyline::{ColorMode, CompletionType, Config, Editor, EventHandler, KeyEvent};

use super::editor::{Assistant, Tab};
use super::entries::{Entry, Splitter, continues};
use super::runner::Runner;
use crate::cluster::state_folder;
use crate::error::{Error, Result};
use crate::script::{Echo, Snapshot};

const BANNER: &str = concat!(
    "Millrace ",
    env!("CARGO_PKG_VERSION"),
    ". `benv` reads data that ends, and `senv` reads streams. Try:\n\n",
    r#"  benv.from_elements("to", "be", "to").group_by(0).agg(#{ n: count() }).show()"#,
    "\n\n`benv.read(path).describe()` sums up a file. Tab completes, `:help` explains,\nCtrl-C cancels a job, and Ctrl-D leaves.",
);

fn failed(error: ReadlineError) -> Error {
    Error::new(format!("cannot read from the terminal: {error}"))
}

pub fn run(runner: &mut Runner) -> Result<()> {
    let has_colour = runner.terminal.has_colour();
    let colours = if has_colour { ColorMode::Enabled } else { ColorMode::Disabled };
    let config = Config::builder()
        .color_mode(colours)
        .completion_type(CompletionType::List)
        .max_history_size(10_000)
        .map_err(failed)?
        .build();
    let mut editor = Editor::<Assistant, FileHistory>::with_config(config).map_err(failed)?;
    editor.bind_sequence(KeyEvent::from('\t'), EventHandler::Conditional(Box::new(Tab)));
    // The prompt works without a history file.
    let history = state_folder().map(|folder| folder.join("history"));
    history.iter().for_each(|path| _ = editor.load_history(path));
    runner.show(Echo::Remark(BANNER.into()))?;
    let (mut previous, mut has_reminded) = (None::<(Entry, Snapshot)>, false);
    loop {
        let carried_on = previous.as_ref().map_or(String::new(), |(entry, _)| entry.source.clone());
        editor.set_helper(Some(Assistant {
            inspector: runner.session.inspector(),
            previous: carried_on,
            has_colour,
            is_done: false.into(),
        }));
        let has_running_jobs = runner.session.runtime.jobs().iter().any(|job| job.status() == "RUNNING");
        let printer = has_running_jobs.then(|| editor.create_external_printer().ok()).flatten();
        runner.terminal.print_above_prompt(printer.map(|printer| Box::new(printer) as _));
        let line = runner.while_idle(|| editor.readline("millrace> "));
        runner.terminal.print_above_prompt(None);
        // Its copies of the variables would keep their caches.
        editor.set_helper(None);
        let text = match line {
            Ok(text) => text,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(()),
            Err(error) => return Err(failed(error)),
        };
        _ = editor.add_history_entry(&text);
        history.iter().for_each(|path| _ = editor.append_history(path));
        runner.session.runtime.interrupted.store(false, Ordering::Relaxed);
        match run_text(runner, text, &mut previous) {
            Err(error) if runner.survives(&error) => runner.report(&error),
            outcome => outcome?,
        }
        runner.session.runtime.interrupted.store(false, Ordering::Relaxed);
        let reminder = runner.session.runtime.check_sinks_ran().err();
        if let Some(reminder) = reminder.as_ref().filter(|_| !has_reminded) {
            runner.show(Echo::Remark(format!("note: {}", reminder.notes.concat())))?;
        }
        has_reminded = reminder.is_some();
    }
}

/// Runs what was typed or pasted. `previous` is the last entry, if a line may still carry it on.
fn run_text(runner: &mut Runner, mut text: String, previous: &mut Option<(Entry, Snapshot)>) -> Result<()> {
    if continues(&text) {
        let restored = previous.take().and_then(|(entry, before)| runner.session.restore(before).then_some(entry));
        let error = || {
            Error::new("there is no entry for this line to carry on")
                .note("one that ran a job or ended in `;` is closed")
        };
        let entry = restored.ok_or_else(error)?;
        runner.succeeded.pop_if(|last| *last == entry.source);
        text = format!("{}\n{text}", entry.source);
    }
    let mut splitter = Splitter::default();
    let mut entries: Vec<_> = text.lines().flat_map(|line| splitter.push(line)).collect();
    entries.extend(splitter.finish());
    for (position, entry) in entries.iter().enumerate() {
        *previous =
            (position + 1 == entries.len() && !entry.is_silent).then(|| (entry.clone(), runner.session.snapshot()));
        runner.run("prompt", entry).inspect_err(|_| *previous = None)?;
    }
    Ok(())
}
