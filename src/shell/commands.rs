//! The shell's own commands, which start with a colon.

use std::path::{Path, PathBuf};

use super::help;
use super::runner::Runner;
use crate::cluster::Ticket;
use crate::error::{Cause, Error, Result, nearest};
use crate::fail;
use crate::script::Echo;
use crate::view::listing;

/// This many digits of a job's id tell it from the others.
const SHORT_ID: usize = 8;

pub struct Command {
    pub name: &'static str,
    pub argument: &'static str,
    pub help: &'static str,
    run: fn(&mut Runner, &str) -> Result<()>,
}

pub const COMMANDS: [Command; 14] = [
    Command {
        name: "help",
        argument: "[NAME]",
        help: "List the methods, or explain a method, a function or a topic",
        run: |runner, name| runner.show(Echo::Result(help::about(name)?)),
    },
    Command {
        name: "jobs",
        argument: "",
        help: "List the jobs in the background, and those of other shells",
        run: jobs,
    },
    Command {
        name: "cancel",
        argument: "[JOB]",
        help: "Stop a job by its id or name, or else all of this shell's",
        run: cancel,
    },
    Command { name: "cluster", argument: "", help: "List the TaskManagers and their slots", run: cluster },
    Command {
        name: "reset",
        argument: "",
        help: "Forget variables, functions and sinks that have not run",
        run: |runner, _| {
            runner.session.reset();
            runner.succeeded.clear();
            Ok(())
        },
    },
    Command {
        name: "quit",
        argument: "",
        help: "Leave, as Ctrl-D does",
        run: |_, _| Err(Error::new("quit").because(Cause::Exit(0))),
    },
    Command {
        name: "vars",
        argument: "",
        help: "List the variables, with their types and the sizes of caches",
        run: variables,
    },
    Command { name: "load", argument: "FILE", help: "Run a script", run: |runner, path| runner.run_file(&file(path)?) },
    Command { name: "save", argument: "FILE", help: "Write the entries that succeeded as a script", run: save },
    Command {
        name: "edit",
        argument: "[FILE]",
        help: "Open a script, or else the last entry, in $EDITOR, and run it",
        run: edit,
    },
    Command { name: "paste", argument: "", help: "Take lines up to Ctrl-D, and run them together", run: paste },
    Command {
        name: "sh",
        argument: "COMMAND",
        help: "Run a command of the system's shell",
        run: |_, command| system(command, &[]),
    },
    Command {
        name: "time",
        argument: "[ENTRY]",
        help: "Time an entry, or turn the timing of all on or off",
        run: time,
    },
    Command { name: "set", argument: "[KEY VALUE]", help: "Change a setting, or list them", run: set },
];

/// A command may be cut short, as in `:q`.
pub fn run(runner: &mut Runner, line: &str) -> Result<()> {
    let (name, argument) =
        line.trim_end_matches(';').split_once(char::is_whitespace).unwrap_or((line.trim_end_matches(';'), ""));
    if let Some(command) = COMMANDS.iter().find(|command| !name.is_empty() && command.name.starts_with(name)) {
        return (command.run)(runner, argument.trim());
    }
    let hint =
        nearest(name, COMMANDS.iter().map(|command| command.name)).map(|name| format!("did you mean `:{name}`?"));
    Err(Error::new(format!("there is no command `:{name}`")).note(hint.unwrap_or("`:help` lists them".into())))
}

fn jobs(runner: &mut Runner, _: &str) -> Result<()> {
    let (own, cluster) = (runner.session.runtime.jobs(), runner.session.runtime.client.cluster.overview()?);
    let others =
        cluster.jobs.iter().filter(|job| !job.state().has_ended() && own.iter().all(|own| own.id() != job.ticket.id));
    let others = others.map(|job| {
        [&job.ticket.id[..SHORT_ID], job.state().name(), &job.ticket.name, "from another shell"].map(String::from)
    });
    let rows = own
        .iter()
        .map(|job| [&job.id()[..SHORT_ID], job.status(), job.name(), &job.warnings().join("; ")].map(String::from));
    let rows: Vec<_> = rows.chain(others).map(Vec::from).collect();
    runner.show(if rows.is_empty() {
        Echo::Remark("no jobs; `execute_async()` starts one".into())
    } else {
        Echo::Result(listing(rows))
    })
}

fn cancel(runner: &mut Runner, wanted: &str) -> Result<()> {
    let (own, cluster) = (runner.session.runtime.jobs(), &runner.session.runtime.client.cluster);
    let find_own = |id: &str| own.iter().find(|own| own.id() == id);
    let is_meant = |ticket: &Ticket| match wanted {
        "" => find_own(&ticket.id).is_some(),
        _ => ticket.name == wanted || wanted.len() >= SHORT_ID && ticket.id.starts_with(wanted),
    };
    let jobs: Vec<_> =
        cluster.overview()?.jobs.into_iter().filter(|job| !job.state().has_ended() && is_meant(&job.ticket)).collect();
    if jobs.is_empty() {
        fail!("no such job is running; `:jobs` lists them");
    }
    jobs.iter().try_for_each(|job| {
        match find_own(&job.ticket.id) {
            Some(own) => own.cancel(),
            None => cluster.cancel(&job.ticket.id)?,
        }
        runner.show(Echo::Remark(format!("{} is cancelled", job.ticket.name)))
    })
}

fn cluster(runner: &mut Runner, _: &str) -> Result<()> {
    let rows = runner.session.runtime.client.cluster.overview()?.task_managers.into_iter().map(|(known, busy)| {
        let slots = if known.slots == 0 { "as needed".into() } else { known.slots.to_string() };
        vec![known.name, slots, busy.to_string(), known.cores.to_string(), format!("{} MB", known.memory >> 20)]
    });
    let heading = ["TaskManager", "Slots", "In use", "Cores", "Memory"].map(String::from).into();
    runner.show(Echo::Result(listing([heading].into_iter().chain(rows))))
}

fn variables(runner: &mut Runner, _: &str) -> Result<()> {
    let rows = runner.session.variables().into_iter().filter(|(name, ty, _)| *name != "args" || ty != "[nothing]");
    let rows = rows.map(|(name, ty, bytes)| {
        vec![
            name.into(),
            ty,
            bytes.map_or(String::new(), |bytes| format!("cached, {}", indicatif::DecimalBytes(bytes))),
        ]
    });
    let rows: Vec<_> = rows.collect();
    runner.show(if rows.is_empty() {
        Echo::Remark("no variables; `let` makes one".into())
    } else {
        Echo::Result(listing(rows))
    })
}

fn file(argument: &str) -> Result<PathBuf> {
    match argument.trim_matches('"') {
        "" => fail!("this command needs a file"),
        path => Ok(crate::script::expand_path(path)),
    }
}

/// Only a file that `:save` wrote is replaced.
fn save(runner: &mut Runner, argument: &str) -> Result<()> {
    const HEADING: &str = "// Saved from a Millrace session.\n";
    let path = file(argument)?;
    if std::fs::read(&path).is_ok_and(|old| !old.is_empty() && !old.starts_with(HEADING.as_bytes())) {
        fail!("{} already exists, and `:save` did not write it", path.display());
    }
    let script: String = runner.succeeded.iter().map(|entry| format!("{}\n", entry.trim_end())).collect();
    std::fs::write(&path, HEADING.to_owned() + script.as_str()).map_err(|error| Error::io("write", &path, error))?;
    runner.show(Echo::Remark(format!("saved to {}", path.display())))
}

/// `arguments` are `$1` and so on, so that they stay text.
fn system(command: &str, arguments: &[&Path]) -> Result<()> {
    let status = std::process::Command::new("sh").args(["-c", command, "sh"]).args(arguments).status();
    match status.map_err(|error| format!("cannot start the command: {error}"))? {
        status if status.success() => Ok(()),
        status => fail!("the command ended with {status}"),
    }
}

fn edit(runner: &mut Runner, argument: &str) -> Result<()> {
    let draft = tempfile::Builder::new()
        .suffix(".rhai")
        .tempfile()
        .and_then(|draft| std::fs::write(&draft, format!("{}\n", runner.last_entry)).map(|()| draft));
    let draft = draft.map_err(|error| format!("cannot make a file to edit: {error}"))?;
    let path = if argument.is_empty() { draft.path().into() } else { file(argument)? };
    system("${VISUAL:-${EDITOR:-vi}} \"$1\"", &[&path])?;
    runner.run_file(&path)
}

/// In a script it does nothing, since the lines that follow run anyway.
fn paste(runner: &mut Runner, _: &str) -> Result<()> {
    if !runner.is_interactive {
        return Ok(());
    }
    runner.show(Echo::Remark("paste, and end with Ctrl-D".into()))?;
    let text =
        std::io::read_to_string(std::io::stdin()).map_err(|error| format!("cannot read from the terminal: {error}"))?;
    if runner.session.runtime.is_interrupted() { Ok(()) } else { runner.run_text("paste", &text) }
}

fn time(runner: &mut Runner, entry: &str) -> Result<()> {
    if let "" | "on" | "off" = entry {
        runner.times_entries = entry == "on" || entry.is_empty() && !runner.times_entries;
        return runner.show(Echo::Remark(format!("timing is {}", if runner.times_entries { "on" } else { "off" })));
    }
    let before = std::mem::replace(&mut runner.times_entries, true);
    let outcome = runner.run_text("prompt", entry);
    runner.times_entries = before;
    outcome
}

fn set(runner: &mut Runner, setting: &str) -> Result<()> {
    let runtime = &runner.session.runtime;
    let Some((key, value)) = setting.split_once([' ', '=']) else {
        let all = runtime.config(false).of_jobs().into_iter().filter(|(key, _)| key.contains(setting));
        return runner.show(Echo::Result(listing(all.map(|(key, value)| vec![key.into(), value]))));
    };
    runtime.set(key, value.trim_start_matches([' ', '=']))?;
    runner.succeeded.push(format!(":set {setting}"));
    Ok(())
}
