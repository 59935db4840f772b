//! Every method of `benv`, `senv` and what they make, declared once. Registration under both spellings, help,
//! completion and the reference all come from here.

use std::any::TypeId;
use std::collections::HashSet;
use std::ops::RangeInclusive;
use std::sync::{Arc, LazyLock, Mutex};

use heck::ToSnakeCase;
use rhai::{AST, Dynamic, Engine, Module};

use super::arguments::Arguments;
use super::flow::{Flow, State};
use super::{Runtime, methods};
use crate::error::{Error, Result, Span, nearest};
use crate::function::dialect::{self, PRINT_METHOD, raise, register_raw};
use crate::function::library;

/// Rhai matches at most this many arguments, besides the receiver, against `Dynamic`.
const MAX_REGISTERED_ARGUMENTS: usize = 15;
/// An error lists the methods of a receiver that has no more than this.
const MAX_LISTED_METHODS: usize = 15;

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
        let most = if self.signature.contains("...") { usize::MAX } else { self.params().count() };
        required..=most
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

/// A flow is of several kinds, the most special first, and the first that has such a method wins.
fn find(name: &str, flow: &Flow) -> Result<&'static Method> {
    let kinds = flow.kinds();
    for kind in &kinds {
        if let Some(method) = all().find(|method| method.on.contains(kind) && method.is_called(name)) {
            return Ok(method);
        }
    }
    let most_general = kinds.last().expect("every flow has a kind");
    let error = Error::new(format!("there is no method `{name}` on {}", most_general.name()));
    Err(error.note(hint(name, flow)))
}

/// For a method that a flow does not have.
fn hint(name: &str, flow: &Flow) -> String {
    let of_others = all().filter(|method| method.is_called(name));
    let receivers: Vec<_> = of_others.flat_map(|method| method.on).map(|on| on.name()).collect();
    let own: Vec<_> = methods_of(flow).into_iter().map(|method| method.name).collect();
    if matches!(&flow.state, State::Pairing(pairing) if pairing.is_as_of) {
        "`asof_join` needs its times first, as `.at(left, right)`".into()
    } else if !receivers.is_empty() {
        format!("it is a method of {}", receivers.join(", "))
    } else if let Some(meant) = likely_meant(&name.to_snake_case(), &own) {
        format!("did you mean `{meant}`?")
    } else if own.len() <= MAX_LISTED_METHODS {
        format!("there are {}", own.join(", "))
    } else {
        "`:help` lists the methods".into()
    }
}

/// The method of which `name` is a slip, or SQL's short form.
fn likely_meant<'a>(name: &str, methods: &[&'a str]) -> Option<&'a str> {
    let as_outer_join = name.replace("_join", "_outer_join");
    let outer_join = methods.iter().copied().find(|method| *method == as_outer_join);
    nearest(name, methods.iter().copied()).or(outer_join)
}

/// Calls a script's closure in the shell.
type Callback<'a> = &'a dyn Fn(&rhai::FnPtr, Vec<Dynamic>) -> dialect::Outcome;

fn dispatch(
    name: &str,
    values: &[&mut Dynamic],
    span: Span,
    runtime: &Arc<Runtime>,
    call: Callback,
) -> dialect::Outcome {
    let name = if name == PRINT_METHOD { "print" } else { name };
    let flow: Flow = values[0].clone_cast();
    let values = values[1..].iter().map(|value| value.flatten_clone()).collect();
    call_with(&flow, name, values, span, runtime, call).map_err(|error| raise(error.at(span)))
}

/// Calls a method that takes no closure.
pub(super) fn call(
    flow: &Flow,
    name: &str,
    values: Vec<Dynamic>,
    span: Span,
    runtime: &Arc<Runtime>,
) -> Result<Dynamic> {
    call_with(flow, name, values, span, runtime, &|_, _| unreachable!("it is given no closure"))
}

fn call_with(
    flow: &Flow,
    name: &str,
    values: Vec<Dynamic>,
    span: Span,
    runtime: &Arc<Runtime>,
    call: Callback,
) -> Result<Dynamic> {
    let method = find(name, flow)?;
    if !method.arity().contains(&values.len()) {
        let error = Error::new(format!("`{name}` does not take {} argument(s)", values.len()));
        return Err(error.note(format!("it is called as `{}`", method.signature)));
    }
    (method.body)(flow, &Arguments { method, values, span, runtime, call })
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
        let runtime = runtime.clone();
        let registered = registry.registered.clone();
        // This takes the calls that cannot be registered. Rhai also comes here when a registered method has failed,
        // which must not then run twice.
        #[expect(deprecated, reason = "marked so because it is volatile")]
        engine.on_missing_function(move |name, values, _, _| {
            let Some((receiver, arguments)) = values.split_first() else { return Ok(None) };
            let is_registered = || registered.lock().expect("not poisoned").contains(&(name.into(), arguments.len()));
            if !receiver.is::<Flow>() || is_registered() {
                return Ok(None);
            }
            let call = |_: &_, _| Err(raise("call this as a method, with a dot".into()));
            dispatch(name, values, Span::NONE, &runtime, &call).map(Some)
        });
        registry
    }

    pub fn register_calls(&self, entry: &AST, engine: &mut Engine) {
        let mut module = Module::new();
        let mut registered = self.registered.lock().expect("not poisoned");
        for (name, arity) in dialect::method_calls(entry) {
            if arity <= MAX_REGISTERED_ARGUMENTS && registered.insert((name.clone(), arity)) {
                let mut params = vec![TypeId::of::<Flow>()];
                params.resize(1 + arity, TypeId::of::<Dynamic>());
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
