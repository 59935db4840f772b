//! What a job's subtasks share, and how they report to the JobManager.

use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use crossbeam::channel::Sender;
use serde::{Deserialize, Serialize};

use super::memory::Memory;
use crate::connector::{Subtask, Waker};
use crate::error::{Error, Result};
use crate::function::compile::Kernel;
use crate::function::{Context, Host};
use crate::plan::JobGraph;
use crate::value::Batch;

/// However small the budget, one call may take this much.
const MIN_CALL_MEMORY: usize = 512 << 20;

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// The job has its slots.
    Started,
    /// Something for the user to know, from the JobManager.
    Noted(String),
    /// Whole lines from a print sink.
    Printed {
        sink: usize,
        subtask: usize,
        #[serde(with = "serde_bytes")]
        text: Vec<u8>,
        is_last: bool,
    },
    /// A line from a closure.
    Said {
        line: String,
        to_stderr: bool,
    },
    Collected {
        subtask: usize,
        batch: Batch,
    },
    Counted(u64),
    Accumulated(HashMap<String, i64>),
    Warned(String, u64),
    Failed(Error),
}

/// What a chain has taken from other chains, and sent to them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Traffic([u64; 4]);

impl Traffic {
    /// By Flink's names.
    pub fn named(self) -> [(&'static str, u64); 4] {
        std::array::from_fn(|at| (["read-bytes", "read-records", "write-bytes", "write-records"][at], self.0[at]))
    }

    pub(super) fn count(&mut self, batch: &Batch, is_written: bool) {
        let at = 2 * usize::from(is_written);
        self.0[at] += if batch.len > 0 { batch.bytes() as u64 } else { 0 };
        self.0[at + 1] += batch.len as u64;
    }
}

impl std::ops::Add for Traffic {
    type Output = Traffic;

    fn add(self, other: Traffic) -> Traffic {
        Traffic(std::array::from_fn(|at| self.0[at] + other.0[at]))
    }
}

/// One attempt at a job, in one process.
pub struct Job {
    pub plan: JobGraph,
    pub spill_folder: PathBuf,
    pub cancelled: AtomicBool,
    /// The timely worker of each slot.
    pub workers: Arc<[usize]>,
    traffic: Vec<Mutex<Traffic>>,
    kernels: Mutex<HashMap<(usize, usize), Kernel>>,
}

impl Job {
    pub fn new(plan: JobGraph, spill_folder: PathBuf) -> Job {
        let (workers, traffic) = ((0..plan.slots).collect(), plan.vertices.iter().map(|_| Mutex::default()).collect());
        Job { plan, spill_folder, workers, traffic, cancelled: AtomicBool::new(false), kernels: Mutex::default() }
    }

    /// For each vertex.
    pub fn traffic(&self) -> Vec<Traffic> {
        self.traffic.iter().map(|traffic| *traffic.lock().expect("not poisoned")).collect()
    }

    pub(super) fn add_traffic(&self, vertex: usize, more: Traffic) {
        let mut traffic = self.traffic[vertex].lock().expect("not poisoned");
        *traffic = *traffic + more;
    }

    /// A node's `nth` kernel, compiled by the first subtask that asks.
    pub(super) fn kernel(&self, node: usize, nth: usize, compile: impl FnOnce() -> Result<Kernel>) -> Result<Kernel> {
        let mut kernels = self.kernels.lock().map_err(|_| Error::cancelled())?;
        if let Some(kernel) = kernels.get(&(node, nth)) {
            return Ok(kernel.clone());
        }
        Ok(kernels.entry((node, nth)).or_insert(compile()?).clone())
    }
}

/// One subtask of one chain.
pub struct Task {
    pub job: Arc<Job>,
    pub subtask: Subtask,
    pub waker: Waker,
    events: Sender<Event>,
    counters: Mutex<HashMap<String, i64>>,
}

impl Task {
    pub fn new(job: Arc<Job>, subtask: Subtask, waker: Waker, events: Sender<Event>) -> Task {
        Task { job, subtask, waker, events, counters: Mutex::default() }
    }

    /// Waits while the shell is behind.
    pub fn report(&self, event: Event) -> Result<()> {
        self.events.send(event).map_err(|_| Error::cancelled())
    }

    /// Reports how often something has happened since the last time.
    pub fn warn(&self, warning: &str, count: &mut u64) -> Result<()> {
        if *count == 0 { Ok(()) } else { self.report(Event::Warned(warning.into(), std::mem::take(count))) }
    }

    pub fn report_counters(&self) -> Result<()> {
        let counters = std::mem::take(&mut *self.counters.lock().expect("not poisoned"));
        if counters.is_empty() { Ok(()) } else { self.report(Event::Accumulated(counters)) }
    }

    pub fn carry_on(&self) -> Result<()> {
        if self.job.cancelled.load(Ordering::Relaxed) { Err(Error::cancelled()) } else { Ok(()) }
    }
}

impl Host for Task {
    fn cancelled(&self) -> &AtomicBool {
        &self.job.cancelled
    }

    fn subtask(&self) -> usize {
        self.subtask.index
    }

    fn print(&self, line: &str, to_stderr: bool) -> Result<()> {
        self.report(Event::Said { line: line.into(), to_stderr })
    }

    fn count(&self, counter: &str, amount: i64) -> Result<()> {
        let mut counters = self.counters.lock().expect("not poisoned");
        let Some(total) = counters.get_mut(counter) else { return Ok(_ = counters.insert(counter.into(), amount)) };
        *total = total.checked_add(amount).ok_or_else(|| format!("the counter `{counter}` overflows"))?;
        Ok(())
    }

    fn call_memory(&self) -> usize {
        (self.job.plan.settings.memory / self.job.plan.slots).max(MIN_CALL_MEMORY)
    }
}

/// What an operator is built with.
#[derive(Clone)]
pub struct Site {
    pub task: Arc<Task>,
    pub memory: Rc<Memory>,
}

impl Site {
    pub fn context(&self) -> Context {
        Context::new(self.task.clone())
    }
}
