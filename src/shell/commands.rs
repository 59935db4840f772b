//! The shell's own commands, which start with a colon.

use comfy_table::{ContentArrangement, Table, presets};

use super::help;
use super::runner::Runner;
use crate::error::{Cause, Error, Result, nearest};
use crate::fail;
use crate::script::Echo;

pub struct Command {
    pub name: &'static str,
    pub argument: &'static str,
    pub help: &'static str,
    run: fn(&mut Runner, &str) -> Result<()>,
}

pub const COMMANDS: [Command; 5] = [
    Command {
        name: "help",
        argument: "[NAME]",
        help: "List the methods, or explain one",
        run: |runner, name| runner.show(Echo::Result(help::about(name)?)),
    },
    Command { name: "jobs", argument: "", help: "List the jobs started with execute_async", run: jobs },
    Command { name: "cancel", argument: "[JOB]", help: "Stop a job by number, name or id, or else all", run: cancel },
    Command {
        name: "reset",
        argument: "",
        help: "Forget variables, functions and sinks that have not run",
        run: |runner, _| Ok(runner.session.reset()),
    },
    Command {
        name: "quit",
        argument: "",
        help: "Leave, as Ctrl-D does",
        run: |_, _| Err(Error::new("quit").because(Cause::Exit(0))),
    },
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

pub fn table(rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic).add_rows(rows);
    if table.width().is_none_or(|width| width < 40) {
        table.set_width(100);
    }
    table.trim_fmt()
}

fn jobs(runner: &mut Runner, _: &str) -> Result<()> {
    let jobs = runner.session.runtime.jobs();
    let rows = (1..).zip(&jobs).map(|(number, job)| {
        vec![
            format!("{number}"),
            job.id()[..8].into(),
            job.status().into(),
            job.name().into(),
            job.warnings().join("; "),
        ]
    });
    runner.show(if jobs.is_empty() {
        Echo::Remark("no jobs; `execute_async()` starts one".into())
    } else {
        Echo::Result(table(rows))
    })
}

fn cancel(runner: &mut Runner, wanted: &str) -> Result<()> {
    let jobs = (1..).zip(runner.session.runtime.jobs()).filter(|(_, job)| job.status() == "RUNNING");
    let is_id = |id: &str| wanted.len() >= 8 && id.starts_with(wanted);
    let jobs: Vec<_> = jobs
        .filter(|(number, job)| {
            wanted.is_empty() || wanted.parse() == Ok(*number) || job.name() == wanted || is_id(job.id())
        })
        .collect();
    if jobs.is_empty() {
        fail!("no such job is running; `:jobs` lists them");
    }
    jobs.into_iter().try_for_each(|(_, job)| {
        job.cancel();
        runner.show(Echo::Remark(job.to_string()))
    })
}
