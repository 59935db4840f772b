//! Finds out what a piece of an entry would be, for completion. It works on copies, and runs no job.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam::channel::{RecvTimeoutError, bounded};
use rhai::{AST, Dynamic};

use super::catalogue::{self, Method};
use super::flow::{Flow, State};
use super::sql::Tables;
use super::{Runtime, Session};
use crate::cluster::{Client, Config, Console};
use crate::error::Result;
use crate::function::dialect;
use crate::function::dialect::modules::{self, Imports};
use crate::plan::builder::Step;
use crate::value::Type;

/// An expression that takes longer than this is given up.
const PATIENCE: Duration = Duration::from_millis(200);

/// A session's variables and functions, as they were.
pub struct Inspector {
    pub(super) variables: Vec<(String, Dynamic)>,
    pub(super) functions: AST,
    pub(super) imports: Imports,
    pub(super) tables: Tables,
}

pub enum Receiver {
    /// With the records that a closure or key would be about, where those are known.
    Flow(Vec<&'static Method>, Option<Type>),
    Data(Type),
}

struct Silent;

impl Console for Silent {
    fn write(&self, _: &[u8], _: bool) -> Result<()> {
        Ok(())
    }
}

/// Setters change a flow's last step in place, so that is copied. Of other things, only data is.
fn copied(value: &Dynamic) -> Option<Dynamic> {
    let Some(mut flow) = value.flatten_clone().try_cast::<Flow>() else {
        return (value.is_fnptr() || dialect::to_value(value).is_ok()).then(|| value.flatten_clone());
    };
    for link in &mut flow.relation.feeders {
        let step = link.step.lock().clone();
        link.step = Step::of(step);
    }
    Some(Dynamic::from(flow))
}

impl Inspector {
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.variables
            .iter()
            .map(|(name, _)| name.as_str())
            .chain(self.function_names())
            .chain(self.imports.keys().map(String::as_str))
    }

    pub fn function_names(&self) -> impl Iterator<Item = &str> {
        self.functions.iter_functions().map(|function| function.name).filter(|name| modules::is_plain_name(name))
    }

    /// The names of what SQL can read.
    pub fn tables(&self) -> Vec<String> {
        self.tables.names()
    }

    /// Of a table as SQL names it. There are none if it is no table.
    pub fn columns_of_table(&self, table: &str) -> Vec<String> {
        let expression = format!("benv.sql({:?})", format!("FROM {table}"));
        let Some(Receiver::Flow(_, Some(record))) = self.receiver(&expression, true) else { return Vec::new() };
        record.columns().into_iter().map(|column| column.name).collect()
    }

    /// What may follow `alias::`.
    pub fn names_in_module(&self, alias: &str) -> impl Iterator<Item = &str> {
        self.imports.get(alias).into_iter().flat_map(|module| module.names())
    }

    /// The records' type is found only if it `is_wanted`, since that looks at files.
    pub fn receiver(&self, expression: &str, is_wanted: bool) -> Option<Receiver> {
        let mut runtime = Runtime::new(Client::local(Config::default(), Arc::new(Silent)), false);
        runtime.is_dry = true;
        let mut session = Session::new(runtime);
        session.functions = self.functions.clone();
        session.imports = self.imports.clone();
        session.runtime.tables().created.clone_from(&self.tables.created);
        let mentioned = self
            .variables
            .iter()
            .filter(|(name, _)| expression.contains(name.as_str()) || expression.contains(".sql("));
        for (name, value) in mentioned {
            if let Some(copy) = copied(value) {
                session.set_variable(name, copy);
            }
        }

        let (running, ended) = bounded::<()>(0);
        let interrupted = session.runtime.interrupted.clone();
        std::thread::spawn(move || {
            interrupted.store(ended.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout), Ordering::Relaxed)
        });
        let value = session.run(expression, 1).ok()?.flatten();
        drop(running);
        let Some(flow) = value.clone().try_cast::<Flow>() else {
            return Some(Receiver::Data(Type::of(&dialect::to_value(&value).ok()?)));
        };
        let records = match &flow.state {
            State::Pairing(pairing) => &pairing.sides[pairing.keys.len().min(1)],
            _ => &flow,
        };
        let record = (is_wanted && !records.feeders.is_empty())
            .then(|| session.runtime.schema(&records.with(State::Plain)).ok());
        Some(Receiver::Flow(catalogue::methods_of(&flow), record.flatten()))
    }
}
