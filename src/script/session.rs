//! Runs entries one after another, keeping their variables and functions.
//!
//! One Rhai engine, scope and set of functions last through the session. An entry is compiled with as many empty lines
//! before it as the session has had, so a place in any closure names one line of one entry.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use indexmap::IndexMap;
use rhai::{AST, Dynamic, Engine, Scope};

use super::catalogue::{On, Registry};
use super::flow::{Flow, State};
use super::inspector::Inspector;
use super::jobs::{self, Job, JobResult};
use super::sql::{Answer, Runner, Tables, Variables};
use super::{Runtime, globals, parameters};
use crate::cluster::JobState;
use crate::connector::Sink;
use crate::error::{Cause, Error, Result, Span};
use crate::function::dialect::modules::{self, Import, Imports, Module};
use crate::function::dialect::{self, underscore};
use crate::limits::{self, Guard};
use crate::plan::JobGraph;
use crate::plan::builder::Step;
use crate::sql::{self, Origin, Statement, Text};
use crate::value::{Type, Value};

pub struct Session {
    pub runtime: Arc<Runtime>,
    engine: Engine,
    methods: Registry,
    scope: Scope<'static>,
    pub(super) functions: AST,
    pub imports: Imports,
    /// Why `print` could not write, which it has no way to say itself.
    print_failure: Arc<Mutex<Option<Error>>>,
}

/// One or more entries, parsed.
#[derive(Default)]
pub struct Script(AST);

impl Script {
    /// What must be [loaded](Session::load_module) before it runs.
    pub fn imports(&self) -> Vec<Import> {
        modules::imports_of(&self.0)
    }

    pub fn append(&mut self, more: Script) {
        self.0 += more.0;
    }
}

/// How an entry's value is shown.
pub enum Echo {
    Nothing,
    Result(String),
    /// Not a result, and so not for a script's stdout.
    Remark(String),
}

/// A variable, as `:vars` lists it.
pub struct Variable<'a> {
    pub name: &'a str,
    pub ty: String,
    /// The size of the cache that it is.
    pub cached_bytes: Option<u64>,
}

/// The sinks that wait for each environment's `execute`.
struct PendingSinks {
    benv: Vec<Arc<Step>>,
    senv: Vec<Arc<Step>>,
}

/// A session as it was before an entry.
pub struct Snapshot {
    scope: Scope<'static>,
    pending: PendingSinks,
    jobs_started: usize,
}

impl Session {
    pub fn new(runtime: Runtime) -> Session {
        let runtime = Arc::new(runtime);
        let mut engine = dialect::engine();
        let print_failure = Arc::<Mutex<Option<Error>>>::default();
        let print = |to_stderr| {
            let runtime = runtime.clone();
            let failure = print_failure.clone();
            move |line: &str| {
                if let Err(error) = runtime.client.console.write_line(line, to_stderr) {
                    *failure.lock().expect("not poisoned") = Some(error);
                    runtime.interrupted.store(true, Ordering::Relaxed);
                }
            }
        };
        engine.on_print(print(false));
        dialect::register_eprint(&mut engine, print(true));
        engine.on_progress(|_| limits::check().err().map(Dynamic::from));
        engine.register_type_with_name::<Flow>("flow");
        let methods = Registry::new(&mut engine, &runtime);
        engine.on_var(|name, _, mut context| {
            unshare_flow(context.scope_mut(), name);
            Ok(None)
        });
        globals::register(&mut engine, &runtime);
        jobs::register(&mut engine, &runtime);
        parameters::register(&mut engine, &runtime);
        Session {
            runtime,
            engine,
            methods,
            scope: Scope::new(),
            functions: AST::empty(),
            imports: Imports::new(),
            print_failure,
        }
    }

    /// The job that would collect a data set or stream.
    pub fn plan(&self, value: &Dynamic) -> Result<JobGraph> {
        let flow = value.read_lock::<Flow>().ok_or("only a data set or stream has a plan")?;
        self.runtime.plan(&flow, Some(Sink::Collect))
    }

    pub fn set_variable(&mut self, name: &str, value: Dynamic) {
        self.scope.set_or_push(name, value);
    }

    /// Makes `_` what the entry gave, or else the records that it last showed.
    pub fn keep_result(&mut self, echoed: Option<&Dynamic>) {
        let shown = self.runtime.last_shown.lock().expect("not poisoned").take();
        let is_sink = |value: &Dynamic| value.read_lock::<Flow>().is_some_and(|flow| matches!(flow.state, State::Sink));
        let given = echoed.filter(|value| !value.is_unit() && !is_sink(value));
        if let Some(result) = given.map(Dynamic::flatten_clone).or(shown.map(Dynamic::from)) {
            self.set_variable(underscore::NAME, result);
        }
    }

    /// Where each function that a user has named starts, by its name and its number of parameters.
    pub fn definitions(&self) -> HashMap<(String, usize), Span> {
        let functions: &rhai::Module = self.functions.as_ref();
        let named = functions.iter_script_fn_info().filter(|(_, _, name, ..)| modules::is_plain_name(name));
        let place = |source: &rhai::ScriptFuncDef| dialect::span(source.body.start_position());
        named.map(|(_, _, name, arity, source)| ((name.to_owned(), arity), place(source))).collect()
    }

    pub fn variables(&self) -> Vec<Variable<'_>> {
        self.scope.iter_raw().map(|(name, _, value)| self.describe(name, value)).collect()
    }

    fn describe<'a>(&self, name: &'a str, value: &Dynamic) -> Variable<'a> {
        if let Some(flow) = value.read_lock::<Flow>() {
            let ty = match self.type_of(&flow) {
                Ok(Some(ty)) => ty,
                _ => flow.kinds()[0].name().into(),
            };
            return Variable { name, ty, cached_bytes: flow.cached_bytes() };
        }
        let ty = match dialect::to_value(value) {
            Ok(Value::Array(items)) => Type::list(Type::of_all(&items)).to_string(),
            Ok(data) => Type::of(&data).to_string(),
            Err(_) => self.engine.map_type_name(dialect::kind(value)).to_lowercase(),
        };
        Variable { name, ty, cached_bytes: None }
    }

    /// As in `DataSet<long>`, for a flow that has records.
    fn type_of(&self, flow: &Flow) -> Result<Option<String>> {
        let name = match flow.kinds()[..] {
            [.., On::DataSet] => "DataSet",
            [.., On::Stream] => "DataStream",
            [On::Groups] => "GroupedDataSet",
            _ => return Ok(None),
        };
        let record = self.runtime.schema(&flow.with(State::Plain))?;
        Ok(Some(format!("{name}<{record}>")))
    }

    pub fn inspector(&self) -> Inspector {
        let variables = self.scope.iter_raw().map(|(name, _, value)| (name.to_owned(), value.clone()));
        let tables = Tables { globals: Variables::of(&self.scope), ..self.runtime.tables().clone() };
        Inspector {
            variables: variables.collect(),
            functions: self.functions.clone(),
            imports: self.imports.clone(),
            tables,
        }
    }

    /// Forgets variables, functions, modules, and sinks that have not run.
    pub fn reset(&mut self) {
        self.scope = Scope::new();
        self.functions = AST::empty();
        self.imports.clear();
        self.runtime.tables().created.clear();
        self.set_pending(PendingSinks { benv: Vec::new(), senv: Vec::new() });
    }

    pub(super) fn environments() -> [(&'static str, Dynamic); 2] {
        [("benv", false), ("senv", true)].map(|(name, is_stream)| (name, Dynamic::from(Flow::environment(is_stream))))
    }

    /// Whether a text is the start of an entry, and not a whole one or a wrong one.
    pub fn needs_more(source: &str) -> bool {
        let error = |source: &str| underscore::compile(&dialect::shared_engine(), source).err();
        match error(source).as_ref().map(rhai::ParseError::err_type) {
            None => false,
            Some(rhai::ParseErrorType::FnMissingBody(_)) => source.trim_end().ends_with(')'),
            // A mistake stays where it is when a line is added. A missing piece is then looked for in that line.
            Some(_) => {
                let with_more = format!("{source}\n\n@");
                let failed_line = error(&with_more).and_then(|error| error.position().line());
                failed_line.is_some_and(|line| line > source.lines().count())
            }
        }
    }

    /// Parses an entry that starts on line `line` of the session.
    pub fn parse(&self, source: &str, line: usize) -> Result<Script> {
        let _guard = self.guard();
        let padded = "\n".repeat(line - 1) + source;
        underscore::compile(&self.engine, &padded).map(Script).map_err(|error| dialect::to_error(error.into()))
    }

    /// Parses and runs an entry that imports nothing.
    pub fn run(&mut self, source: &str, line: usize) -> Result<Dynamic> {
        self.run_script(&self.parse(source, line)?)
    }

    pub fn run_script(&mut self, Script(script): &Script) -> Result<Dynamic> {
        self.execute(&modules::link(script, &self.imports, None)?)
    }

    /// Runs a file's script, which sees none of the session's variables, and only its own `imports`.
    pub fn load_module(&mut self, path: &Path, Script(script): &Script, imports: &Imports) -> Result<Module> {
        let mut module = Module::new(path, script);
        let linked = modules::link(script, imports, Some(&module))?;
        let outer_scope = std::mem::take(&mut self.scope);
        let outcome = self.execute(&linked).map(drop);
        module.set_variables(std::mem::replace(&mut self.scope, outer_scope));
        outcome?;
        // Only now can its functions be given the values of its variables.
        let functions = modules::link(script, imports, Some(&module))?.clone_functions_only();
        self.execute(&functions).map(|_| module)
    }

    fn execute(&mut self, linked: &AST) -> Result<Dynamic> {
        let _guard = self.guard();
        let entry = dialect::admit_script(linked)?;
        self.methods.register_calls(&entry, &mut self.engine);
        self.functions += entry;
        let scripts: &Arc<rhai::Module> = self.functions.as_ref();
        self.runtime.set_scripts(scripts.clone());
        let pending_before = self.pending();
        self.runtime.tables().globals = Variables::of(&self.scope);
        let run = || {
            self.engine.eval_ast_with_scope(&mut self.scope, &self.functions).map_err(|error| dialect::to_error(*error))
        };
        let outcome = catch_unwind(AssertUnwindSafe(run)).unwrap_or_else(|panic| Err(Error::internal(panic)));
        self.functions.clear_statements();
        self.hide_variables_from_sql();
        self.forget_shadowed();
        if outcome.is_err() {
            self.runtime.last_shown.lock().expect("not poisoned").take();
            // What a failed entry defined is not to run with the next `execute`.
            let mut pending = self.pending();
            pending.benv.truncate(pending_before.benv.len());
            pending.senv.truncate(pending_before.senv.len());
            self.set_pending(pending);
        }
        match self.print_failure.lock().expect("not poisoned").take() {
            Some(failure) => Err(failure),
            None => outcome,
        }
    }

    /// Runs SQL that starts on line `line` of the session, and shows at most so many `rows` of each query.
    pub fn run_sql(&mut self, source: &str, line: usize, rows: usize) -> Result<()> {
        let _guard = self.guard();
        let text = Text { origin: Origin(line as u16), ..Text::default() };
        let run = |statement: Statement| {
            let runner = Runner { runtime: &self.runtime, text: &text, span: statement.span };
            match Runner::run(&self.runtime, statement, &text)? {
                Answer::Nothing => Ok(()),
                Answer::Text(text) => self.runtime.client.console.write_line(&text, false),
                Answer::Rows(all) => {
                    let limit = self.runtime.show_format.is_none().then(|| Dynamic::from(rows as i64));
                    runner.call(&all.into(), "show", limit).map(drop).map_err(|error| error.at(runner.span))
                }
            }
        };
        self.runtime.tables().globals = Variables::of(&self.scope);
        let run_all = || sql::parse(source, text.origin)?.into_iter().try_for_each(run);
        let outcome = catch_unwind(AssertUnwindSafe(run_all)).unwrap_or_else(|panic| Err(Error::internal(panic)));
        self.hide_variables_from_sql();
        if outcome.is_err() {
            self.runtime.last_shown.lock().expect("not poisoned").take();
        }
        outcome
    }

    /// Their copies would keep caches that the script has let go of.
    fn hide_variables_from_sql(&self) {
        let mut tables = self.runtime.tables();
        tables.globals = Variables::default();
        tables.locals = Variables::default();
    }

    fn guard(&self) -> Guard {
        let memory = self.runtime.settings(false).memory.max(Guard::LEAST_BYTES);
        Guard::new("this entry", memory, Some(self.runtime.interrupted.clone()))
    }

    /// Frees the values that newer variables have hidden.
    fn forget_shadowed(&mut self) {
        let names: HashSet<_> = self.scope.iter_raw().map(|(name, ..)| name).collect();
        if names.len() == self.scope.len() {
            return;
        }
        let variables = std::mem::take(&mut self.scope).into_iter();
        let latest: IndexMap<_, _> = variables.map(|(name, value, _)| (name, value)).collect();
        for (name, value) in latest {
            self.scope.push_dynamic(name, value);
        }
    }

    fn pending(&self) -> PendingSinks {
        let pending_in = |is_stream| self.runtime.environment(is_stream).pending.clone();
        PendingSinks { benv: pending_in(false), senv: pending_in(true) }
    }

    fn set_pending(&self, pending: PendingSinks) {
        self.runtime.environment(false).pending = pending.benv;
        self.runtime.environment(true).pending = pending.senv;
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            scope: self.scope.clone(),
            pending: self.pending(),
            jobs_started: self.runtime.jobs_started.load(Ordering::Relaxed),
        }
    }

    /// Undoes what has run since, unless that was a job. Returns whether it did.
    pub fn restore(&mut self, snapshot: Snapshot) -> bool {
        let ran_no_job = snapshot.jobs_started == self.runtime.jobs_started.load(Ordering::Relaxed);
        if ran_no_job {
            self.scope = snapshot.scope;
            self.set_pending(snapshot.pending);
        }
        ran_no_job
    }

    /// A data set or stream shows its record type, and runs nothing. Under `--format`, a data set shows its rows.
    pub fn echo(&self, value: Dynamic) -> Result<Echo> {
        let value = value.flatten();
        if let Some(flow) = value.read_lock::<Flow>() {
            if let Some(encoding) = &self.runtime.show_format
                && flow.kinds().contains(&On::DataSet)
            {
                self.runtime.show_as(encoding, &flow, None, Span::NONE)?;
                return Ok(Echo::Nothing);
            }
            return Ok(match self.type_of(&flow)? {
                Some(ty) if self.runtime.show_format.is_some() => Echo::Remark(ty),
                Some(ty) => Echo::Result(ty),
                None if let State::Sink = flow.state => Echo::Nothing,
                None => Echo::Remark(format!("{}; `:help` lists its methods", flow.kinds()[0].name())),
            });
        }
        if value.is_unit() {
            return Ok(Echo::Nothing);
        }
        let is_remark = value.is::<JobResult>() || value.is::<Job>();
        let text = self.text_of(value)?;
        Ok(if is_remark { Echo::Remark(text) } else { Echo::Result(text) })
    }

    fn text_of(&self, value: Dynamic) -> Result<String> {
        let _guard = self.guard();
        let mut scope = Scope::new();
        scope.push("value", value);
        let text = self.engine.eval_expression_with_scope(&mut scope, "value.to_string()");
        text.map_err(|error| dialect::to_error(*error))
    }

    /// Waits for the jobs in the background, or stops them, unless they are detached.
    pub fn finish(&self, waits: bool) -> Result<()> {
        if self.runtime.detaches() {
            return Ok(());
        }
        let jobs = self.runtime.jobs();
        let outcome = if waits { self.wait_for(&jobs) } else { Ok(()) };
        self.runtime.cancel_own_jobs();
        // A closed output interrupts the wait, but is the true cause.
        let mut failures = jobs.iter().filter_map(|job| job.wait(&|| true).err());
        match failures.find(|error| error.cause == Cause::OutputClosed) {
            Some(closed) => Err(closed),
            None => outcome,
        }
    }

    /// Stops at the first that fails. One that was cancelled has not failed.
    fn wait_for(&self, jobs: &[Job]) -> Result<()> {
        for job in jobs.iter().filter(|job| job.state() != JobState::Cancelled) {
            job.wait(&|| self.runtime.is_interrupted())?;
        }
        Ok(())
    }
}

/// Makes closures capture a flow by value. Rhai locks a captured variable for the whole of a chain that starts with
/// it, so `edges.iterate(9, |x| x.join(edges))` would otherwise fail.
fn unshare_flow(scope: &mut Scope, name: &str) {
    if let Some(variable) = scope.get_mut(name)
        && variable.is_shared()
        && variable.read_lock::<Flow>().is_some()
    {
        *variable = variable.flatten_clone();
    }
}

impl Runtime {
    pub(super) fn schema(&self, flow: &Flow) -> Result<Type> {
        Ok(self.plan(flow, Some(Sink::Collect))?.collected_type().clone())
    }
}
