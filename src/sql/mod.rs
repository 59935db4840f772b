//! SQL: its statements, and the binding of a query's names to a [`Query`](crate::plan::query::Query).
//!
//! The binder knows the names of columns, and leaves their types to the compiler. So a job that finds a CSV column to have
//! another type than was guessed is planned again like any other. What depends on a type is said in `functions.sql`.

mod bind;
mod dialect;
mod functions;
mod places;
mod statement;
mod tokens;

use std::sync::Arc;

pub use bind::{bind, function_names, type_named};
pub use dialect::{KEYWORDS, is_keyword};
pub use places::Origin;
pub use statement::{Action, Body, Create, Options, Statement, parse};

use crate::error::{Error, Result, Span, excerpt, nearest};
use crate::function::Function;
use crate::plan::builder::Relation;
use crate::value::{Type, Value};

/// What a query can name besides what it defines itself.
pub trait Catalog {
    /// The names of the session's tables and views.
    fn names(&self) -> Vec<String>;

    /// One of those.
    fn entry(&self, name: &str) -> Entry;

    /// A file, folder or glob. Without a `format`, its extension tells.
    fn read(&self, path: &str, format: Option<&str>, options: &Options, span: Span) -> Result<Relation>;

    /// Where that `is_exact`, sources that guess their fields are read whole to find them all.
    fn schema(&self, relation: &Relation, is_exact: bool) -> Result<Schema>;

    /// The value of a shell's variable.
    fn variable(&self, name: &str) -> Option<Value>;

    /// The names of the script's functions.
    fn functions(&self) -> Vec<String>;

    fn function(&self, name: &str, span: Span) -> Result<Function>;

    /// Runs a job now.
    fn collect(&self, relation: &Relation) -> Result<Vec<Value>>;
}

pub struct Schema {
    pub record: Type,
    /// Whether later records may have more fields.
    pub is_guessed: bool,
}

#[derive(Clone)]
pub enum Entry {
    Table(Relation),
    View(Arc<View>),
}

/// It is bound wherever it is used, so it sees its tables as they are then.
pub struct View {
    pub body: Body,
    pub columns: Vec<String>,
    pub text: Text,
}

/// What the statements of one text share.
#[derive(Clone, Default)]
pub struct Text {
    pub origin: Origin,
    pub bindings: Arc<Bindings>,
}

#[derive(Default)]
pub struct Bindings {
    pub tables: Vec<(String, Relation)>,
    pub values: Vec<(String, Value)>,
}

/// The candidates that have this name. Where none has it exactly, case does not count.
pub fn named<T>(name: &str, candidates: impl IntoIterator<Item = T>, name_of: impl Fn(&T) -> &str) -> Vec<T> {
    let folded = |name: &'_ str| name.chars().flat_map(char::to_lowercase).collect::<Vec<_>>();
    let is_alike = |own: &str| own.eq_ignore_ascii_case(name) || !name.is_ascii() && folded(own) == folded(name);
    let mut alike: Vec<_> = candidates.into_iter().filter(|candidate| is_alike(name_of(candidate))).collect();
    if alike.iter().any(|candidate| name_of(candidate) == name) {
        alike.retain(|candidate| name_of(candidate) == name);
    }
    alike
}

/// The one of `names` that is meant, if any is.
pub fn only_named<'a>(name: &str, names: impl IntoIterator<Item = &'a String>) -> Result<Option<&'a String>> {
    match named(name, names, |own| own)[..] {
        [a, b, ..] if a != b => Err(Error::new(format!("`{name}` could be `{a}` or `{b}`")).note("spell it exactly")),
        [first, ..] => Ok(Some(first)),
        [] => Ok(None),
    }
}

/// For a name that is none of `known`.
pub fn unknown<'a>(kind: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> Error {
    let known: Vec<_> = known.into_iter().collect();
    let error = Error::new(format!("there is no {kind} `{}`", excerpt(name)));
    match nearest(name, known.iter().copied()) {
        Some(meant) => error.note(format!("did you mean `{meant}`?")),
        None if known.is_empty() => error,
        None => error.note(format!("the {kind}s are {}", excerpt(&known.join(", ")))),
    }
}

fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(format!("{} is not supported", excerpt(&what.to_string())))
}

/// Refuses the first of these parts of a statement that is there.
fn refuse(parts: &[(&str, bool)]) -> Result<()> {
    parts.iter().find(|(_, is_there)| *is_there).map_or(Ok(()), |(name, _)| Err(unsupported(name)))
}
