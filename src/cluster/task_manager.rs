//! Runs a job's slots as threads of this process.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::JoinHandle;

use crossbeam::channel::{Receiver, bounded};
use timely::communication::Hooks;
use timely::communication::allocator::{Allocator, ProcessBuilder};

use super::Config;
use crate::error::Result;
use crate::function::STACK_BYTES;
use crate::plan::JobGraph;
use crate::runtime::{self, Event, Job};

/// How many reports may wait for the shell before the workers do.
const WAITING_EVENTS: usize = 32;

/// Dropping it cancels the job, and waits until the slots are free.
pub struct Deployment {
    /// It disconnects when every slot has ended.
    pub events: Receiver<Event>,
    job: Arc<Job>,
    workers: Vec<JoinHandle<()>>,
}

impl Deployment {
    pub fn start(plan: JobGraph, config: &Config) -> Result<Deployment> {
        let ((reports, events), slots) = (bounded(WAITING_EVENTS), plan.slots);
        let job = Arc::new(Job::new(plan, config.spill_folder.clone()));
        let mut deployment = Deployment { events, job, workers: Vec::new() };
        for (slot, channels) in
            ProcessBuilder::new_typed_vector(slots, Hooks::default().refill, None).into_iter().enumerate()
        {
            let (job, reports) = (deployment.job.clone(), reports.clone());
            let thread = std::thread::Builder::new().name(format!("slot {}", slot + 1)).stack_size(STACK_BYTES);
            let worker =
                thread.spawn(move || runtime::run_worker(&job, || Allocator::Process(channels.build()), &reports));
            deployment.workers.push(worker.map_err(|error| format!("cannot start {slots} workers: {error}"))?);
        }
        Ok(deployment)
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        self.job.cancelled.store(true, Ordering::Relaxed);
        self.workers.iter().for_each(|worker| worker.thread().unpark());
        self.events.iter().for_each(drop);
        self.workers.drain(..).for_each(|worker| _ = worker.join());
    }
}
