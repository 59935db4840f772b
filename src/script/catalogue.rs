//! Every method of `benv`, `senv` and what they make, declared once. Registration under both spellings, help,
//! completion and the reference all come from here.

use std::any::TypeId;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock, Mutex};

use rhai::{AST, Dynamic, Engine, Module};

use super::arguments::Arguments;
use super::flow::Flow;
use super::{Runtime, methods};
use crate::error::{Error, Result, Span, nearest};
use crate::function::dialect::{self, PRINT_METHOD, raise, register_raw};
use crate::function::library;

/// Rhai matches at most this many arguments, besides the receiver, against `Dynamic`.
const MAX_REGISTERED_ARGUMENTS: usize = 15;

/// What a method can be called on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Benv,
    Senv,
    FileSource,
    CsvSource,
    DataSet,
    Groups,
    Aggregated,
    Pairing,
    Joined,
    Stream,
    KeyedStream,
    Connected,
    Windows,
    Interval,
    Sink,
}

impl On {
    pub fn name(self) -> &'static str {
        match self {
            On::Benv => "benv",
            On::Senv => "senv",
            On::FileSource => "a file source",
            On::CsvSource => "a CSV source",
            On::DataSet => "a data set",
            On::Groups => "groups",
            On::Aggregated => "an aggregate",
            On::Pairing => "two inputs",
            On::Joined => "a join",
            On::Stream => "a stream",
            On::KeyedStream => "a keyed stream",
            On::Connected => "connected streams",
            On::Windows => "windows",
            On::Interval => "an interval join",
            On::Sink => "a sink",
        }
    }
}

type Body = Box<dyn Fn(&Flow, &Arguments) -> Result<Dynamic> + Send + Sync>;

pub struct Method {
    pub name: &'static str,
    /// As in `first(count)`. `[x]` is optional, and `xs...` is any number.
    pub signature: &'static str,
    pub on: &'static [On],
    /// What it does, and what it costs.
    pub help: &'static str,
    pub example: &'static str,
    /// What the example prints at parallelism 1.
    pub output: &'static str,
    body: Body,
}

impl Method {
    pub(super) fn new<T: Clone + Send + Sync + 'static>(
        signature: &'static str,
        on: &'static [On],
        body: impl Fn(&Flow, &Arguments) -> Result<T> + Send + Sync + 'static,
    ) -> Method {
        let name = signature.split('(').next().unwrap_or(signature);
        let body = Box::new(move |flow: &Flow, arguments: &Arguments| body(flow, arguments).map(Dynamic::from));
        Method { name, signature, on, help: "", example: "", output: "", body }
    }

    pub(super) fn help(self, help: &'static str) -> Method {
        Method { help, ..self }
    }

    pub(super) fn example(self, example: &'static str, output: &'static str) -> Method {
        Method { example, output, ..self }
    }

    pub fn params(&self) -> impl Iterator<Item = &'static str> + Clone {
        self.signature[self.name.len()..].trim_matches(['(', ')']).split(", ").filter(|param| !param.is_empty())
    }

    fn arity(&self) -> RangeInclusive<usize> {
        let required = self.params().filter(|param| !param.starts_with('[')).count();
        required..=if self.signature.contains("...") { usize::MAX } else { self.params().count() }
    }

    pub fn is_called(&self, name: &str) -> bool {
        library::is_spelling(name, self.name)
    }
}

pub struct Topic {
    /// What `:help` calls it.
    pub key: &'static str,
    pub name: &'static str,
    pub methods: Vec<Method>,
}

pub static TOPICS: LazyLock<Vec<Topic>> = LazyLock::new(methods::topics);

pub fn all() -> impl Iterator<Item = &'static Method> + Clone {
    TOPICS.iter().flat_map(|topic| &topic.methods)
}

pub(super) fn methods_of(flow: &Flow) -> Vec<&'static Method> {
    let kinds = flow.kinds();
    all().filter(|method| kinds.iter().any(|kind| method.on.contains(kind))).collect()
}

fn find(name: &str, flow: &Flow) -> Result<&'static Method> {
    let (kinds, named) = (flow.kinds(), all().filter(|method| method.is_called(name)));
    if let Some(method) = kinds.iter().find_map(|kind| named.clone().find(|method| method.on.contains(kind))) {
        return Ok(method);
    }
    let error = Error::new(format!("there is no method `{name}` on {}", kinds[kinds.len() - 1].name()));
    let receivers: Vec<_> = named.flat_map(|method| method.on).map(|on| on.name()).collect();
    let own = methods_of(flow).into_iter().map(|method| method.name);
    Err(match nearest(&heck::ToSnakeCase::to_snake_case(name), own.clone()) {
        _ if !receivers.is_empty() => error.note(format!("it is a method of {}", receivers.join(", "))),
        Some(nearest) => error.note(format!("did you mean `{nearest}`?")),
        None if own.clone().count() < 16 => error.note(format!("there are {}", own.collect::<Vec<_>>().join(", "))),
        None => error.note("`:help` lists the methods"),
    })
}

type Callback<'a> = &'a dyn Fn(&rhai::FnPtr, Vec<Dynamic>) -> dialect::Outcome;

fn dispatch(
    name: &str,
    values: &[&mut Dynamic],
    span: Span,
    runtime: &Arc<Runtime>,
    call: Callback,
) -> dialect::Outcome {
    let (name, flow): (_, Flow) = (if name == PRINT_METHOD { "print" } else { name }, values[0].clone_cast());
    let run = || {
        let method = find(name, &flow)?;
        let values: Vec<_> = values[1..].iter().map(|value| value.flatten_clone()).collect();
        if !method.arity().contains(&values.len()) {
            let error = Error::new(format!("`{name}` does not take {} argument(s)", values.len()));
            return Err(error.note(format!("it is called as `{}`", method.signature)));
        }
        (method.body)(&flow, &Arguments { method, values, span, runtime, call })
    };
    run().map_err(|error| raise(error.at(span)))
}

/// Registers methods as entries come to call them, known or not, so that each call has its place in the script.
pub(super) struct Registry {
    runtime: Arc<Runtime>,
    /// By name and number of arguments.
    registered: Arc<Mutex<HashSet<(String, usize)>>>,
}

impl Registry {
    pub fn new(engine: &mut Engine, runtime: &Arc<Runtime>) -> Registry {
        let registry = Registry { runtime: runtime.clone(), registered: Arc::default() };
        let (runtime, registered) = (runtime.clone(), registry.registered.clone());
        // This takes the calls that cannot be registered. Rhai also comes here when a registered method has failed,
        // which must not then run twice.
        #[expect(deprecated, reason = "marked so because it is volatile")]
        engine.on_missing_function(move |name, values, _, _| {
            let is_registered = || registered.lock().expect("not poisoned").contains(&(name.into(), values.len() - 1));
            if !values.first().is_some_and(|receiver| receiver.is::<Flow>()) || is_registered() {
                return Ok(None);
            }
            let call = |_: &_, _| Err(raise("call this as a method, with a dot".into()));
            dispatch(name, values, Span::NONE, &runtime, &call).map(Some)
        });
        registry
    }

    pub fn register_calls(&self, entry: &AST, engine: &mut Engine) {
        let (mut module, mut registered) = (Module::new(), self.registered.lock().expect("not poisoned"));
        for (name, arity) in dialect::method_calls(entry) {
            if arity <= MAX_REGISTERED_ARGUMENTS && registered.insert((name.clone(), arity)) {
                let params = [vec![TypeId::of::<Flow>()], vec![TypeId::of::<Dynamic>(); arity]].concat();
                let runtime = self.runtime.clone();
                register_raw(&mut module, &name.clone(), &params, move |context, values| {
                    let call = |function: &rhai::FnPtr, arguments| function.call_raw(&context, None, arguments);
                    dispatch(&name, values, dialect::span(context.call_position()), &runtime, &call)
                });
            }
        }
        if !module.is_empty() {
            engine.register_global_module(module.into());
        }
    }
}
