//! What `benv` and `senv` remember between entries.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard};

use rhai::Module;

use super::Parameters;
use super::flow::Flow;
use super::jobs::{Job, JobResult};
use super::methods::SqlTexts;
use super::sql::Tables;
use crate::cluster::{Client, Config};
use crate::connector::{Encoding, Sink};
use crate::error::{Error, Result, Span, nearest};
use crate::fail;
use crate::function::Function;
use crate::function::compile::Role;
use crate::plan::builder::{Builder, Step};
use crate::plan::{Graph, JobGraph, Operator, Parallelism, Settings, port};

#[derive(Clone)]
pub struct Environment {
    pub config: Config,
    /// The sinks since the last `execute` and, for streams, the other operators too.
    pub pending: Vec<Arc<Step>>,
    pub last_result: Option<JobResult>,
    /// Whether `print`, `collect` or `count` has run since the last `execute`.
    pub has_run_eagerly: bool,
}

/// What a session's methods work with.
pub struct Runtime {
    pub client: Client,
    /// Set by Ctrl-C.
    pub interrupted: Arc<AtomicBool>,
    /// Set by SIGTERM, which gives streams time for a last checkpoint.
    pub is_terminating: Arc<AtomicBool>,
    /// Whether stdin is there for data, and not for the script.
    pub(super) stdin_is_free: bool,
    /// In which `show` prints all rows, and draws no table.
    pub show_format: Option<Encoding>,
    pub(super) has_shown_table: AtomicBool,
    /// The records that the running entry has last shown or printed.
    pub(super) last_shown: Mutex<Option<Flow>>,
    pub parameters: Parameters,
    /// Whether it only looks at what an entry would make, and refuses to run jobs.
    pub(super) is_dry: bool,
    /// Advice for the shell to show, each with its place.
    pub advice: Mutex<Vec<Error>>,
    pub(super) jobs_started: AtomicUsize,
    pub(super) background_jobs: Mutex<Vec<Job>>,
    /// `benv`, and then `senv`.
    environments: [Mutex<Environment>; 2],
    scripts: Mutex<Arc<Module>>,
    tables: Mutex<Tables>,
    sql_texts: Mutex<SqlTexts>,
}

pub fn is_sink(operator: &Operator) -> bool {
    matches!(operator, Operator::Sink(_) | Operator::Call(Role::Consume, _))
}

impl Runtime {
    pub fn new(client: Client, stdin_is_free: bool) -> Runtime {
        let environment = Environment {
            config: client.config.clone(),
            pending: Vec::new(),
            last_result: None,
            has_run_eagerly: false,
        };
        Runtime {
            client,
            interrupted: Arc::default(),
            stdin_is_free,
            is_terminating: Arc::default(),
            show_format: None,
            has_shown_table: AtomicBool::new(false),
            last_shown: Mutex::default(),
            parameters: Parameters::default(),
            is_dry: false,
            advice: Mutex::default(),
            jobs_started: AtomicUsize::new(0),
            background_jobs: Mutex::default(),
            environments: [environment.clone(), environment].map(Mutex::new),
            scripts: Mutex::default(),
            tables: Mutex::default(),
            sql_texts: Mutex::default(),
        }
    }

    pub(super) fn environment(&self, is_stream: bool) -> MutexGuard<'_, Environment> {
        self.environments[usize::from(is_stream)].lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    /// The script functions as they are now.
    pub(super) fn scripts(&self) -> Arc<Module> {
        self.scripts.lock().expect("not poisoned").clone()
    }

    pub(super) fn set_scripts(&self, scripts: Arc<Module>) {
        *self.scripts.lock().expect("not poisoned") = scripts;
    }

    /// A script's closure or function, for a job.
    pub(super) fn capture(&self, pointer: &rhai::FnPtr, span: Span) -> Result<Function> {
        let scripts = self.scripts();
        let function = Function::capture(pointer, &[&scripts], span)?;
        function.check_calls(&scripts)?;
        Ok(function)
    }

    pub(super) fn tables(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn sql_texts(&self) -> MutexGuard<'_, SqlTexts> {
        self.sql_texts.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub(super) fn note_shown(&self, records: &Flow) {
        *self.last_shown.lock().expect("not poisoned") = Some(records.clone());
    }

    pub(super) fn define(&self, step: &Arc<Step>, is_stream: bool) {
        let operator = &step.lock().node.operator;
        if is_sink(operator) || is_stream && !matches!(operator, Operator::Scan(_)) {
            self.environment(is_stream).pending.push(step.clone());
        }
    }

    /// Keeps a stream's last operator from running on its own, where another has taken its place.
    pub(super) fn undefine(&self, flow: &Flow) {
        self.environment(flow.is_stream).pending.retain(|step| !Arc::ptr_eq(step, flow.step()));
    }

    pub fn is_interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }

    pub(super) fn settings(&self, is_stream: bool) -> Settings {
        self.config(is_stream).settings()
    }

    pub fn config(&self, is_stream: bool) -> Config {
        self.environment(is_stream).config.clone()
    }

    /// Changes a setting of the jobs to come.
    pub fn set(&self, key: &str, value: &str) -> Result<()> {
        let keys = self.config(false).of_jobs().map(|(key, _)| key);
        if !keys.contains(&key) {
            let hint = nearest(key, keys).or(keys.into_iter().find(|known| known.contains(key)));
            let hint = hint.map_or("`:set` lists those".into(), |key| format!("did you mean `{key}`?"));
            return Err(Error::new(format!("`{key}` is not a setting that can change now")).note(hint));
        }
        for is_stream in [false, true] {
            self.environment(is_stream).config.set(key, value)?;
        }
        Ok(())
    }

    /// The job that would make all of a flow's records.
    pub(super) fn plan(&self, flow: &Flow, sink: Option<Sink>) -> Result<JobGraph> {
        let builder = Builder { name: "result", span: Span::NONE, is_stream: flow.is_stream };
        let end = match sink {
            Some(sink) => builder.add(Operator::Sink(sink), Parallelism::OfInput, flow.to_port(port::MAIN)),
            None => flow.relation.clone(),
        };
        let mut graph = Graph::ending_in(&[end.step().clone()], flow.is_stream);
        if self.is_dry && graph.reads_pipe() {
            fail!("a pipe cannot be looked at");
        }
        self.client.plan(&mut graph, &self.settings(flow.is_stream))
    }

    /// Takes what has been defined, as one graph.
    pub(super) fn take_pending(&self, is_stream: bool) -> Option<Graph> {
        let pending = std::mem::take(&mut self.environment(is_stream).pending);
        (!pending.is_empty()).then(|| Graph::ending_in(&pending, is_stream))
    }

    /// An error that names the sinks which have been defined and never run.
    pub fn check_sinks_ran(&self) -> Result<()> {
        for (is_stream, name) in [(false, "benv"), (true, "senv")] {
            let pending = self.environment(is_stream).pending.clone();
            let nodes = pending.iter().map(|step| step.lock().node.clone());
            let sinks: Vec<_> = nodes.filter(|node| is_sink(&node.operator)).collect();
            if let Some(first) = sinks.first() {
                let names: Vec<_> = sinks.iter().map(|node| format!("`{}`", node.name)).collect();
                let error = Error::new(format!("{} never ran", names.join(", "))).at(first.span);
                return Err(error.note(format!("sinks run at `{name}.execute()`")));
            }
        }
        Ok(())
    }
}
