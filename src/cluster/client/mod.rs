//! The shell's side of a job: it plans a graph, submits it, and gathers what comes back.
//!
//! `submission` takes a graph through its attempts, and `gathering` turns the events of one attempt into its outcome.

mod console;
mod gathering;
mod held_text;
mod outcome;
mod remote_job;
mod sinks;
mod submission;
mod target;

use std::sync::{Arc, Mutex};

pub use self::console::Console;
use self::gathering::Gathering;
pub use self::outcome::{Outcome, Progress};
pub use self::submission::Submission;
pub use self::target::{Cluster, Lease};
use crate::cluster::checkpoints;
use crate::cluster::config::Config;
use crate::cluster::job_manager::JobManager;
use crate::cluster::status::Ticket;
use crate::connector::Sink;
use crate::error::Result;
use crate::plan::{Graph, JobGraph, MAX_PARALLELISM, Node, Operator, Recovery, Settings};

pub struct Client {
    pub config: Config,
    pub console: Arc<dyn Console>,
    pub cluster: Cluster,
}

impl Client {
    pub fn local(config: Config, console: Arc<dyn Console>) -> Client {
        let job_manager = Arc::new(JobManager::mini_cluster(config.clone()));
        Client { config, console, cluster: Cluster::Local(job_manager) }
    }

    /// The parallelism of operators that set none.
    pub fn parallelism(&self, settings: &Settings) -> Result<usize> {
        if settings.follows_slots && matches!(self.cluster, Cluster::Remote(_)) {
            let slots = self.cluster.overview()?.slots();
            if slots > 0 {
                return Ok(slots.min(MAX_PARALLELISM));
            }
        }
        Ok(settings.parallelism)
    }

    /// Looks at the graph's sources, and plans it.
    pub fn plan(&self, graph: &mut Graph, settings: &Settings) -> Result<JobGraph> {
        if recovery_of(graph, settings).has_old_types {
            graph.round_long_fractions();
        }
        let mut tables = graph.prepare(settings)?;
        let plan = self.plan_prepared(graph, settings);
        if plan.is_ok() || !tables.have_skipped() {
            return plan;
        }
        // The job may need a column that only the skipped partitions have.
        let mut whole = graph.clone();
        if tables.choose_all(&mut whole).is_err() {
            return plan;
        }
        *graph = whole;
        self.plan_prepared(graph, settings)
    }

    /// Plans a graph whose sources have been looked at.
    pub fn plan_prepared(&self, graph: &Graph, settings: &Settings) -> Result<JobGraph> {
        let recovery = recovery_of(graph, settings);
        let parallelism = self.parallelism(settings)?;
        graph.clone().plan(&Settings { parallelism, recovery, ..settings.clone() })
    }

    /// Runs a planned job once.
    pub fn run_plan(&self, plan: JobGraph) -> Result<Outcome> {
        let progress = Mutex::default();
        let mut gathering = Gathering::new(self, &plan, &progress);
        gathering.run(Ticket::default(), plan, &|| false)
    }
}

fn recovery_of(graph: &Graph, settings: &Settings) -> Recovery {
    // A job whose results go to the shell cannot be taken up by another.
    let is_for_shell =
        |node: &Node| matches!(node.operator, Operator::Sink(Sink::Collect | Sink::Show { .. } | Sink::Drain));
    let can_recover = graph.is_stream && !settings.in_batch_mode && !graph.nodes.iter().any(is_for_shell);
    let mut recovery = if can_recover { settings.recovery.clone() } else { Recovery::default() };
    recovery.has_old_types = checkpoints::has_old_types(&recovery);
    recovery
}
