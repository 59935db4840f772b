//! Jobs and their results, as scripts see them.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use std::time::{Duration, Instant};

use rhai::{Dynamic, Engine};

use super::Runtime;
use crate::cluster::{Cluster, Outcome, Progress, Ticket};
use crate::error::{Cause, Error, Result};
use crate::fail;
use crate::function::dialect::raise;
use crate::limits::stack_bytes;
use crate::plan::{Graph, Settings};

#[derive(Clone)]
pub struct JobResult {
    id: String,
    name: String,
    pub runtime: Duration,
    pub progress: Progress,
}

impl std::fmt::Display for JobResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} finished in {} ms (job {})", self.name, self.runtime.as_millis(), self.id)
    }
}

#[derive(Clone)]
pub struct Job(Arc<Shared>);

struct Shared {
    ticket: Ticket,
    progress: Mutex<Progress>,
    is_cancelled: AtomicBool,
    cluster: Cluster,
    /// When it was asked for a last checkpoint.
    stopping: OnceLock<Instant>,
    /// Set for a job in the background when it ends.
    end: (Mutex<Option<Result<JobResult>>>, Condvar),
}

impl Runtime {
    pub(super) fn new_job(&self, name: Option<String>) -> Result<Job> {
        if self.is_dry {
            fail!("no job may run now");
        }
        self.jobs_started.fetch_add(1, Ordering::Relaxed);
        let name = name.unwrap_or_else(|| format!("Job at {:.0}", jiff::Timestamp::now()));
        let (progress, is_cancelled, end) = Default::default();
        let (id, config) = (format!("{:032x}", fastrand::u128(..)), self.config(false));
        let ticket = Ticket { id, name, is_detached: config.detaches, memory: config.memory };
        Ok(Job(Arc::new(Shared {
            ticket,
            progress,
            is_cancelled,
            cluster: self.client.cluster.clone(),
            stopping: OnceLock::new(),
            end,
        })))
    }

    /// Runs a job in the background. It returns once the cluster has taken the job.
    pub(super) fn start(self: &Arc<Self>, graph: Graph, name: Option<String>) -> Result<Job> {
        let settings = self.settings(graph.is_stream);
        let (runtime, handle) = (self.clone(), self.new_job(name)?);
        let job = handle.clone();
        let run = move || {
            let end = job.run(&runtime, graph, &settings, &|| job.0.is_cancelled.load(Ordering::Relaxed));
            match &end {
                Err(error) if error.cause == Cause::OutputClosed => runtime.interrupted.store(true, Ordering::Relaxed),
                Err(error) if error.cause != Cause::Cancelled && job.is_accepted() => {
                    _ = runtime.client.console.write_line(&format!("{} failed: {error}", job.0.ticket.name), true);
                }
                _ => {}
            }
            *job.0.end.0.lock().expect("not poisoned") = Some(end.map(|(_, result)| result));
            job.0.end.1.notify_all();
        };
        std::thread::Builder::new()
            .stack_size(stack_bytes())
            .spawn(run)
            .map_err(|error| format!("cannot start the job: {error}"))?;
        while !handle.is_accepted() {
            if self.is_interrupted() {
                handle.cancel();
            }
            if let Some(Err(error)) =
                handle.0.end.0.lock().expect("not poisoned").clone().filter(|_| !handle.is_accepted())
            {
                return Err(error);
            }
            std::thread::sleep(Duration::from_micros(200));
        }
        self.background_jobs.lock().expect("not poisoned").push(handle.clone());
        Ok(handle)
    }

    /// Whether jobs in the background are to run on without the shell.
    pub(super) fn detaches(&self) -> bool {
        self.client.config.detaches && matches!(self.client.cluster, Cluster::Remote(_))
    }

    pub fn cancel_own_jobs(&self) {
        self.jobs().iter().filter(|_| !self.detaches()).for_each(Job::cancel);
    }

    /// The jobs that were started in the background.
    pub fn jobs(&self) -> Vec<Job> {
        self.background_jobs.lock().expect("not poisoned").clone()
    }
}

impl Job {
    pub(super) fn run(
        &self,
        runtime: &Runtime,
        graph: Graph,
        settings: &Settings,
        is_cancelled: &(dyn Fn() -> bool + Sync),
    ) -> Result<(Outcome, JobResult)> {
        let (mut graph, mut lost) = (graph, Vec::new());
        let is_cancelled = &|| is_cancelled() && !self.stops_by_itself(runtime);
        let outcome = loop {
            runtime.renew_caches(&mut graph, lost.last().copied())?;
            match runtime.client.run(&self.0.ticket, graph.clone(), settings, &self.0.progress, is_cancelled) {
                Err(error)
                    if let Cause::Uncached(id) = error.cause
                        && lost.len() < graph.nodes.len() =>
                {
                    lost.push(id)
                }
                outcome => break outcome,
            }
        };
        for warning in self.warnings() {
            runtime.client.console.write_line(&format!("warning: {warning}"), true)?;
        }
        let (outcome, progress) = (outcome?, self.progress());
        if let Some((_, folder)) = settings.recovery.checkpoints.as_ref().filter(|_| self.0.stopping.get().is_some()) {
            runtime
                .client
                .console
                .write_line(&format!("note: stopped, with a last checkpoint in {}", folder.display()), true)?;
        }
        let result = JobResult {
            id: self.0.ticket.id.clone(),
            name: self.0.ticket.name.clone(),
            runtime: outcome.runtime,
            progress,
        };
        Ok((outcome, result))
    }

    /// After SIGTERM, a job with checkpoints is asked for a last one, and has a while for that.
    fn stops_by_itself(&self, runtime: &Runtime) -> bool {
        const GRACE: Duration = Duration::from_secs(30);
        let ask = || {
            let job = self.clone();
            std::thread::spawn(move || job.0.cluster.save(job.id(), None, true));
            Instant::now()
        };
        let has_checkpoints = || self.progress().plan.is_some_and(|plan| plan.settings.recovery.checkpoints.is_some());
        runtime.is_terminating.load(Ordering::Relaxed)
            && has_checkpoints()
            && self.0.stopping.get_or_init(ask).elapsed() < GRACE
    }

    /// Gives the savepoint's path.
    fn save(&self, runtime: &Runtime, folder: Option<&str>, stops: bool) -> Result<String> {
        let (job, folder, (answer, answered)) =
            (self.clone(), folder.map(super::expand_path), crossbeam::channel::bounded(1));
        std::thread::spawn(move || answer.send(job.0.cluster.save(job.id(), folder, stops)));
        while !runtime.is_interrupted() {
            if let Ok(path) = answered.recv_timeout(Duration::from_millis(100)) {
                if stops && path.is_ok() {
                    self.wait(&|| runtime.is_interrupted())?;
                }
                return Ok(path?.display().to_string());
            }
        }
        Err(Error::cancelled())
    }

    pub(super) fn progress(&self) -> Progress {
        self.0.progress.lock().expect("not poisoned").clone()
    }

    fn is_accepted(&self) -> bool {
        self.0.progress.lock().expect("not poisoned").is_accepted
    }

    pub fn id(&self) -> &str {
        &self.0.ticket.id
    }

    pub fn name(&self) -> &str {
        &self.0.ticket.name
    }

    pub fn warnings(&self) -> Vec<String> {
        let progress = self.0.progress.lock().expect("not poisoned");
        progress.warnings.iter().map(|(warning, count)| format!("{count} {warning}")).collect()
    }

    /// In Flink's words.
    pub fn status(&self) -> &'static str {
        match &*self.0.end.0.lock().expect("not poisoned") {
            None => "RUNNING",
            Some(Ok(_)) => "FINISHED",
            Some(Err(error)) if error.cause == Cause::Cancelled => "CANCELED",
            Some(Err(_)) => "FAILED",
        }
    }

    /// Returns once the job has stopped.
    pub fn cancel(&self) {
        self.0.is_cancelled.store(true, Ordering::Relaxed);
        _ = self.wait(&|| false);
    }

    pub fn wait(&self, gives_up: &dyn Fn() -> bool) -> Result<JobResult> {
        let mut end = self.0.end.0.lock().expect("not poisoned");
        while end.is_none() && !gives_up() {
            end = self.0.end.1.wait_timeout(end, Duration::from_millis(100)).expect("not poisoned").0;
        }
        end.clone().unwrap_or_else(|| Err(Error::cancelled()))
    }
}

impl std::fmt::Display for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let warnings: String = self.warnings().iter().map(|warning| format!("; {warning}")).collect();
        write!(f, "{} is {} (job {}){warnings}", self.name(), self.status(), self.id())
    }
}

/// Registers `read` as a property and as a method, under each of `names`.
fn property<T: Clone + Send + Sync + 'static>(engine: &mut Engine, names: &[&str], read: fn(&mut T) -> Dynamic) {
    for name in names {
        engine.register_get(*name, read).register_fn(*name, read);
    }
}

pub fn register(engine: &mut Engine, runtime: &Arc<Runtime>) {
    engine.register_type_with_name::<JobResult>("result").register_type_with_name::<Job>("job");
    engine.register_fn("to_string", |result: JobResult| result.to_string());
    property(engine, &["job_id", "jobId", "getJobID"], |result: &mut JobResult| result.id.clone().into());
    property(engine, &["net_runtime", "netRuntime", "getNetRuntime"], |result: &mut JobResult| {
        (result.runtime.as_millis() as i64).into()
    });
    for name in ["accumulator", "getAccumulatorResult"] {
        engine.register_fn(name, |result: JobResult, name: &str| {
            result.progress.counters.get(name).map_or(Dynamic::UNIT, |total| (*total).into())
        });
    }
    engine.register_fn("to_string", |job: Job| job.to_string());
    property(engine, &["job_id", "jobId", "getJobID"], |job: &mut Job| job.id().into());
    property(engine, &["status"], |job: &mut Job| job.status().into());
    property(engine, &["warnings"], |job: &mut Job| job.warnings().into());
    engine.register_fn("cancel", |job: Job| job.cancel());
    for (name, stops) in [("savepoint", false), ("stop", true)] {
        let (with_folder, without) = (runtime.clone(), runtime.clone());
        engine.register_fn(name, move |job: Job, folder: &str| {
            job.save(&with_folder, Some(folder), stops).map_err(raise)
        });
        engine.register_fn(name, move |job: Job| job.save(&without, None, stops).map_err(raise));
    }
    for name in ["wait", "result"] {
        let runtime = runtime.clone();
        engine.register_fn(name, move |job: Job| {
            // Unlike Ctrl-C, a job that was cancelled does not end the script.
            job.wait(&|| runtime.is_interrupted()).map_err(|error| match error.cause {
                Cause::Cancelled if !runtime.is_interrupted() => raise(format!("{} was cancelled", job.name()).into()),
                _ => raise(error),
            })
        });
    }
}
