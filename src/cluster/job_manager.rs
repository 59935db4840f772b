//! Gives a job its slots, watches it to its end, and commits its files.

use std::sync::Mutex;
use std::time::Duration;

use crossbeam::channel::RecvTimeoutError;

use super::Config;
use super::task_manager::Deployment;
use crate::connector::{Sink, Staging};
use crate::error::{Error, Result};
use crate::plan::{JobGraph, Operator};
use crate::runtime::Event;

/// How soon a wish to cancel is noticed.
const PATIENCE: Duration = Duration::from_millis(100);

pub struct JobManager {
    config: Config,
    busy_slots: Mutex<usize>,
}

struct Slots<'a>(&'a JobManager, usize);

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        *self.0.busy_slots.lock().expect("not poisoned") -= self.1;
    }
}

impl JobManager {
    pub fn new(config: Config) -> JobManager {
        JobManager { config, busy_slots: Mutex::new(0) }
    }

    /// Fails if a job of `needed` slots could not start now.
    pub fn check_slots(&self, needed: usize) -> Result<()> {
        self.take_slots(needed).map(drop)
    }

    fn take_slots(&self, needed: usize) -> Result<Slots<'_>> {
        let mut busy = self.busy_slots.lock().expect("not poisoned");
        if let Some(total) = self.config.total_slots().filter(|total| *busy + needed > *total) {
            let taken = if *busy > 0 { format!(", of which other jobs hold {busy}") } else { String::new() };
            let error = Error::new(format!("the job needs {needed} slot(s), but the cluster has {total}{taken}"));
            return Err(error.note("raise `taskmanager.numberOfTaskSlots`, or lower the parallelism"));
        }
        *busy += needed;
        Ok(Slots(self, needed))
    }

    pub fn run(
        &self,
        mut plan: JobGraph,
        is_cancelled: &dyn Fn() -> bool,
        report: &mut dyn FnMut(Event) -> Result<()>,
    ) -> Result<()> {
        let _slots = self.take_slots(plan.slots)?;
        let staged = prepare_files(&mut plan)?;
        let deployment = Deployment::start(plan, &self.config)?;
        loop {
            match deployment.events.recv_timeout(PATIENCE) {
                _ if is_cancelled() => return Err(Error::cancelled()),
                Ok(Event::Failed(error)) => return Err(error),
                Ok(event) => report(event)?,
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return staged.into_iter().try_for_each(Staging::commit),
            }
        }
    }
}

fn prepare_files(plan: &mut JobGraph) -> Result<Vec<Staging>> {
    let (mut staged, mut paths) = (Vec::new(), Vec::new());
    for node in &mut plan.graph.nodes {
        let Operator::Sink(Sink::File { target, .. }) = &mut node.operator else { continue };
        let path =
            std::path::absolute(&target.path).map_err(|error| Error::io("write", &target.path, error).at(node.span))?;
        if paths.contains(&path) {
            return Err(Error::new(format!("two sinks write to {}", target.path.display())).at(node.span));
        }
        paths.push(path);
        match plan.graph.is_stream {
            true => target.prepare_in_place(node.subtasks),
            false => target.stage(node.subtasks).map(|staging| staged.push(staging)),
        }
        .map_err(|error| error.at(node.span))?;
    }
    Ok(staged)
}
