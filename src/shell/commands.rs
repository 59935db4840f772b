//! The shell's own commands, which start with a colon.

use comfy_table::{ContentArrangement, Table, presets};

use super::help;
use super::runner::Runner;
use crate::cluster::Ticket;
use crate::error::{Cause, Error, Result, nearest};
use crate::fail;
use crate::script::Echo;

/// This many digits of a job's id tell it from the others.
const SHORT_ID: usize = 8;

pub struct Command {
    pub name: &'static str,
    pub argument: &'static str,
    pub help: &'static str,
    run: fn(&mut Runner, &str) -> Result<()>,
}

pub const COMMANDS: [Command; 6] = [
    Command {
        name: "help",
        argument: "[NAME]",
        help: "List the methods, or explain one",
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
            let _: () = runner.session.reset();
            Ok(())
        },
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
        Echo::Result(table(rows))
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
        find_own(&job.ticket.id).map_or_else(
            || cluster.cancel(&job.ticket.id),
            |own| {
                let _: () = own.cancel();
                Ok(())
            },
        )?;
        runner.show(Echo::Remark(format!("{} is cancelled", job.ticket.name)))
    })
}

fn cluster(runner: &mut Runner, _: &str) -> Result<()> {
    let rows = runner.session.runtime.client.cluster.overview()?.task_managers.into_iter().map(|(known, busy)| {
        let slots = if known.slots == 0 { "as needed".into() } else { known.slots.to_string() };
        vec![known.name, slots, busy.to_string(), known.cores.to_string(), format!("{} MB", known.memory >> 20)]
    });
    let heading = ["TaskManager", "Slots", "In use", "Cores", "Memory"].map(String::from).into();
    runner.show(Echo::Result(table([heading].into_iter().chain(rows))))
}
