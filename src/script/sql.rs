//! Runs SQL's statements in a session: its tables are the shell's data sets, and its actions the methods that scripts have.

use std::sync::Arc;

use indexmap::IndexMap;
use rhai::Dynamic;

use super::catalogue::{self, On};
use super::environment::Runtime;
use super::flow::Flow;
use super::sql_files;
use crate::connector::{Sink, Source};
use crate::error::{Error, Result, Span};
use crate::fail;
use crate::function::Function;
use crate::function::dialect::{self, modules, underscore};
use crate::plan::builder::{Builder, Relation};
use crate::plan::{Graph, Operator, Parallelism, port};
use crate::sql::{self, Action, Body, Catalog, Create, Entry, Options, Schema, Statement, Text, View};
use crate::value::{Names, Type, Value};

/// What SQL can see of a session.
#[derive(Clone, Default)]
pub struct Tables {
    /// What `CREATE` has made. It hides a variable of its name.
    pub created: IndexMap<String, Entry>,
    /// The shell's variables as the running entry found them, and as they were where `benv` was last named.
    pub globals: Variables,
    pub locals: Variables,
}

/// A variable that holds an array or the like is there without its value, since copying that for each entry would take too long.
#[derive(Clone, Default)]
pub struct Variables(IndexMap<String, Option<Dynamic>>);

impl Variables {
    /// A later variable hides an earlier one of its name.
    pub fn of(scope: &rhai::Scope) -> Variables {
        let is_large =
            |value: &Dynamic| value.is_array() || value.is_map() || value.is_blob() || value.is::<dialect::Row>();
        let each = scope
            .iter_raw()
            .map(|(name, _, value)| (name.to_owned(), (!is_large(value)).then(|| value.flatten_clone())));
        Variables(each.collect())
    }
}

impl Tables {
    fn variable(&self, name: &str) -> Option<&Dynamic> {
        self.locals.0.get(name).or(self.globals.0.get(name))?.as_ref()
    }

    fn data_set(&self, name: &str) -> Option<Relation> {
        let flow = self.variable(name)?.read_lock::<Flow>()?;
        flow.kinds().contains(&On::DataSet).then(|| flow.relation.clone())
    }

    pub fn names(&self) -> Vec<String> {
        let variables = self.locals.0.keys().chain(self.globals.0.keys()).filter(|name| self.data_set(name).is_some());
        let names: std::collections::BTreeSet<_> = self.created.keys().chain(variables).cloned().collect();
        names.into_iter().collect()
    }
}

/// What a statement gives.
pub enum Answer {
    Nothing,
    Rows(Relation),
    Text(String),
}

/// Runs one statement.
pub struct Runner<'a> {
    pub runtime: &'a Arc<Runtime>,
    pub text: &'a Text,
    pub span: Span,
}

impl Runner<'_> {
    pub fn run(runtime: &Arc<Runtime>, statement: Statement, text: &Text) -> Result<Answer> {
        let span = statement.span;
        Runner { runtime, text, span }.act(statement.action).map_err(|error| error.at(span))
    }

    fn act(&self, action: Action) -> Result<Answer> {
        Ok(match action {
            Action::Query(body) => Answer::Rows(self.bind(&body, &[])?),
            Action::Describe(body) => {
                let columns = self.schema(&self.bind(&body, &[])?, false)?.record.columns();
                let row =
                    |column: crate::value::Column| vec![Value::Str(column.name), Value::Str(column.ty.to_string())];
                self.rows(["column", "type"], columns.into_iter().map(row))
            }
            Action::Summarize(body) => {
                Answer::Rows(self.step(&self.bind(&body, &[])?.into(), "describe_rows", [])?.relation)
            }
            Action::Explain { body, runs } => {
                let mode = runs.then(|| "analyze".into());
                Answer::Text(self.call(&self.bind(&body, &[])?.into(), "explain", mode)?.to_string())
            }
            Action::ShowTables => {
                let kind = |name: &str| if let Entry::View(_) = self.entry(name) { "view" } else { "table" };
                let names = self.names().into_iter().filter(|name| name != underscore::NAME);
                self.rows(["name", "kind"], names.map(|name| vec![name.as_str().into(), kind(&name).into()]))
            }
            Action::Create(create) => self.create(create).map(|()| Answer::Nothing)?,
            Action::Drop { names, may_be_missing } => self.drop(&names, may_be_missing).map(|()| Answer::Nothing)?,
            Action::Copy { body, path, options } => {
                sql_files::copy(self, &self.bind(&body, &[])?.into(), &path, &options).map(|()| Answer::Nothing)?
            }
        })
    }

    fn bind(&self, body: &Body, names: &[String]) -> Result<Relation> {
        sql::bind(body, names, self.text, self, self.runtime.settings(false).optimizes)
    }

    fn builder(&self, name: &'static str) -> Builder<'static> {
        Builder { name, span: self.span, is_stream: false }
    }

    fn rows<const N: usize>(&self, names: [&str; N], rows: impl Iterator<Item = Vec<Value>>) -> Answer {
        let names: Names = names.map(String::from).into();
        let values = self.builder("values").values(rows.map(|row| Value::Row(names.clone(), row)).collect());
        // Without rows, it still has its columns.
        let record = Type::Row(names.clone(), vec![Type::Str; N].into());
        Answer::Rows(self.builder("").then(&values, Operator::Cast(record)))
    }

    /// Calls one of the methods that scripts have.
    pub fn call(&self, flow: &Flow, method: &str, arguments: impl IntoIterator<Item = Dynamic>) -> Result<Dynamic> {
        catalogue::call(flow, method, arguments.into_iter().collect(), self.span, self.runtime)
    }

    pub fn step(&self, flow: &Flow, method: &str, arguments: impl IntoIterator<Item = Dynamic>) -> Result<Flow> {
        Ok(self.call(flow, method, arguments)?.cast())
    }

    fn created_name(&self, name: &str) -> Result<Option<String>> {
        Ok(sql::only_named(name, self.runtime.tables().created.keys())?.cloned())
    }

    fn create(&self, Create { name, columns, body, is_view, replaces, may_exist }: Create) -> Result<()> {
        let earlier = self.created_name(&name)?;
        let is_taken = earlier.is_some() || self.names().contains(&name);
        match (is_taken, replaces) {
            (true, false) if may_exist => return Ok(()),
            (true, false) => {
                return Err(Error::new(format!("`{name}` exists already")).note("CREATE OR REPLACE replaces it"));
            }
            _ => {}
        }
        let rows = self.bind(&body, &columns)?;
        let entry = if is_view {
            self.schema(&rows, false)?;
            Entry::View(Arc::new(View { body, columns, text: self.text.clone() }))
        } else {
            Entry::Table(self.step(&rows.into(), "cache", [])?.relation)
        };
        let mut tables = self.runtime.tables();
        tables.created.retain(|known, _| Some(known) != earlier.as_ref());
        tables.created.insert(name, entry);
        Ok(())
    }

    fn drop(&self, names: &[String], may_be_missing: bool) -> Result<()> {
        let mut dropped = Vec::new();
        for name in names {
            match self.created_name(name)? {
                Some(known) => dropped.push(known),
                None if self.names().contains(name) => {
                    fail!("`{name}` is a variable of the shell, and not made by CREATE")
                }
                None if may_be_missing => {}
                None => return Err(sql::unknown("table", name, self.names().iter().map(String::as_str))),
            }
        }
        self.runtime.tables().created.retain(|name, _| !dropped.contains(name));
        Ok(())
    }

    fn collecting(&self, relation: &Relation) -> Graph {
        let sink = self.builder("result").add(
            Operator::Sink(Sink::Collect),
            Parallelism::OfInput,
            relation.to_port(port::MAIN),
        );
        Graph::ending_in(&[sink.step().clone()], false)
    }
}

impl Catalog for Runner<'_> {
    fn names(&self) -> Vec<String> {
        self.runtime.tables().names()
    }

    fn entry(&self, name: &str) -> Entry {
        let tables = self.runtime.tables();
        tables
            .created
            .get(name)
            .cloned()
            .or_else(|| tables.data_set(name).map(Entry::Table))
            .expect("it has been listed")
    }

    fn read(&self, path: &str, format: Option<&str>, options: &Options, span: Span) -> Result<Relation> {
        sql_files::read(&Runner { span, ..*self }, path, format, options)
    }

    fn schema(&self, relation: &Relation, is_exact: bool) -> Result<Schema> {
        let mut graph = self.collecting(relation);
        if self.runtime.is_dry && graph.reads_pipe() {
            fail!("a pipe cannot be looked at");
        }
        let client = &self.runtime.client;
        // Without the optimizer, types are found in one pass.
        let settings = crate::plan::Settings { optimizes: false, ..self.runtime.settings(false) };
        let mut plan = client.plan(&mut graph, &settings)?;
        let may_grow = |source: &Source| source.guesses_fields() && source.has_guesses() && source.is_repeatable();
        let is_guessed = graph.sources().any(may_grow) && !self.runtime.is_dry;
        if is_guessed && is_exact {
            for source in
                graph.nodes.iter_mut().filter_map(|node| node.operator.source_mut()).filter(|own| may_grow(own))
            {
                source.settle_guesses(&|| self.runtime.is_interrupted())?;
            }
            plan = client.plan_prepared(&graph, &settings)?;
        }
        Ok(Schema { record: plan.collected_type().clone(), is_guessed })
    }

    fn variable(&self, name: &str) -> Option<Value> {
        dialect::to_value(self.runtime.tables().variable(name)?).ok()
    }

    fn functions(&self) -> Vec<String> {
        let scripts = self.runtime.scripts();
        let names = scripts.iter_script_fn_info().map(|(_, _, name, ..)| name);
        names.filter(|name| modules::is_plain_name(name)).map(String::from).collect()
    }

    fn function(&self, name: &str, span: Span) -> Result<Function> {
        self.runtime.capture(&rhai::FnPtr::new(name).map_err(|error| dialect::to_error(*error))?, span)
    }

    fn collect(&self, relation: &Relation) -> Result<Vec<Value>> {
        let (mut outcome, _) = self.runtime.run(self.collecting(relation), None)?;
        Ok(outcome.records(Value::clone))
    }
}
