//! From a parsed query to a [`Query`], whose columns have ids where the text has names.

mod aggregates;
mod calls;
mod casts;
mod expression;
mod grouping;
mod items;
mod joins;
mod literals;
mod pending;
mod pivot;
mod predicates;
mod query;
mod scope;
mod select;
mod sets;
mod subqueries;
mod tables;
mod windows;

use foldhash::{HashMap, HashSet};
use sqlparser::ast;
use sqlparser::tokenizer::Location;

pub use calls::function_names;
pub use casts::type_named;

use self::pending::Pending;
use self::query::Defined;
use self::scope::{Column, Scope};
use super::places::start_of;
use super::{Body, Catalog, Text};
use crate::error::{Cause, Error, Result, Span};
use crate::function::Function;
use crate::plan::Expr;
use crate::plan::builder::Relation;
use crate::plan::query::{Id, Namer, Query, column, id_of};
use crate::value::Type;

/// How deep expressions, queries and views may lie in each other. Each operator of `a + b + c` counts.
const MAX_DEPTH: usize = 2000;

/// The rows of `body`. The first of its columns take `names`, if there are any.
pub fn bind(body: &Body, names: &[String], text: &Text, catalog: &dyn Catalog, optimizes: bool) -> Result<Relation> {
    let mut binder = Binder::new(catalog, text, optimizes);
    let mut bound = binder.body(body);
    let lacks_column = bound.as_ref().is_err_and(|error| error.cause == Cause::NoField);
    if !binder.guessed.is_empty() && (binder.takes_guessed_whole || lacks_column) {
        binder = Binder { is_exact: true, ..Binder::new(catalog, text, optimizes) };
        bound = binder.body(body);
    }
    binder.lower(&bound?.renamed(names)?)
}

struct Binder<'a> {
    catalog: &'a dyn Catalog,
    optimizes: bool,
    namer: Namer,
    /// Of the query or view at hand.
    text: Text,
    /// The `WITH` queries that can be seen, the innermost last.
    defined: Vec<Defined>,
    /// The session's tables and views, and the paths, that the query has named so far.
    opened: HashMap<String, Bound>,
    /// The views that the text at hand lies in.
    views: Vec<String>,
    functions: HashMap<String, Function>,
    pending: Vec<Pending>,
    /// What the tables' columns seem to hold. It only helps with spellings, since a guess may prove wrong.
    hints: HashMap<Id, Type>,
    /// The columns of tables whose later records may have more, and whether any such table is wanted whole.
    guessed: HashSet<Id>,
    takes_guessed_whole: bool,
    is_exact: bool,
    /// Whether the text at hand is from `functions.sql`. There `lib.f` is the library's, arithmetic is that of closures,
    /// `CASE` leaves its arms' types alone, and the script's functions are not seen.
    is_in_definition: bool,
    depth: usize,
    /// What `now()` is.
    started: jiff::Timestamp,
}

/// A query, and what its columns are called.
#[derive(Clone)]
struct Bound {
    query: Query,
    columns: Vec<Column>,
}

impl Bound {
    fn ids(&self) -> Vec<Id> {
        self.columns.iter().map(|column| column.id.clone()).collect()
    }

    fn renamed(mut self, names: &[String]) -> Result<Bound> {
        if names.len() > self.columns.len() {
            return Err(Error::new(format!("there are {} names for {} column(s)", names.len(), self.columns.len())));
        }
        self.columns.iter_mut().zip(names).for_each(|(column, name)| column.name.clone_from(name));
        Ok(self)
    }

    /// With a suffix for each name that an earlier column has.
    fn with_distinct_names(mut self) -> Bound {
        let written: HashSet<_> = self.columns.iter().map(|column| column.name.clone()).collect();
        let mut taken = HashSet::default();
        for column in &mut self.columns {
            if !taken.insert(column.name.clone()) {
                let mut suffixed = (1..).map(|number| format!("{}_{number}", column.name));
                let free = suffixed.find(|name| !written.contains(name) && !taken.contains(name));
                column.name = free.expect("numbers do not end");
                taken.insert(column.name.clone());
            }
        }
        self
    }
}

impl<'a> Binder<'a> {
    fn new(catalog: &'a dyn Catalog, text: &Text, optimizes: bool) -> Binder<'a> {
        Binder {
            catalog,
            optimizes,
            namer: Namer::default(),
            text: text.clone(),
            defined: Vec::new(),
            opened: HashMap::default(),
            views: Vec::new(),
            functions: HashMap::default(),
            pending: Vec::new(),
            hints: HashMap::default(),
            guessed: HashSet::default(),
            takes_guessed_whole: false,
            is_exact: false,
            is_in_definition: false,
            depth: 0,
            started: jiff::Timestamp::now(),
        }
    }

    fn body(&mut self, body: &Body) -> Result<Bound> {
        match body {
            Body::Query(query) => self.query(query, Scope::EMPTY),
            Body::Table(table) => {
                let bound = self.table(table, Scope::EMPTY)?;
                self.note_taken_whole(&bound.columns);
                Ok(bound)
            }
            Body::Reshaped(reshaped) => self.reshaped(reshaped),
        }
    }

    fn lower(&self, bound: &Bound) -> Result<Relation> {
        let Bound { query, columns } = bound.clone().with_distinct_names();
        let named: Vec<_> = columns.into_iter().map(|column| (column.name, column.id)).collect();
        query.lower(&named, self.optimizes)
    }

    fn span(&self, location: Location) -> Span {
        self.text.origin.span(location)
    }

    fn span_of(&self, expr: &ast::Expr) -> Span {
        self.span(start_of(expr))
    }

    /// Binds something that lies within something else. Its errors are placed at `span`, unless a nearer place is known.
    fn nested<T>(&mut self, span: Span, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Error::new("this query nests too deeply").at(span));
        }
        crate::limits::check()?;
        self.depth += 1;
        let bound = bind(self);
        self.depth -= 1;
        bound.map_err(|error| error.at(span))
    }

    /// A new column for a value. If that is a column itself, what is known of it carries over.
    fn column_for(&mut self, name: &str, value: &Expr) -> Column {
        let own = Column::new(name, self.namer.fresh(name));
        if let Some(hint) = self.hint(value) {
            self.hints.insert(own.id.clone(), hint);
        }
        own
    }

    /// A query of these values, each under its name.
    fn project(&mut self, query: Query, values: impl IntoIterator<Item = (String, Expr)>) -> Bound {
        let mut columns = Vec::new();
        let mut definitions = Vec::new();
        for (name, value) in values {
            let column = self.column_for(&name, &value);
            definitions.push((column.id.clone(), value));
            columns.push(column);
        }
        Bound { query: query.select(definitions), columns }
    }

    /// The same rows under new ids, for one of several places that name them.
    fn reference(&mut self, bound: &Bound) -> Bound {
        let values = bound.columns.iter().map(|own| (own.name.clone(), column(&own.id)));
        let reference = self.project(bound.query.clone(), values);
        if bound.columns.iter().any(|own| self.guessed.contains(&own.id)) {
            self.guessed.extend(reference.ids());
        }
        reference
    }

    fn note_taken_whole(&mut self, columns: &[Column]) {
        self.takes_guessed_whole |= columns.iter().any(|column| self.guessed.contains(&column.id));
    }

    /// Without null.
    fn hint(&self, value: &Expr) -> Option<Type> {
        let ty = match value {
            Expr::FieldOrNull(of, crate::plan::Field::Name(name)) => {
                self.hint(of)?.columns().into_iter().find(|field| field.name == *name)?.ty
            }
            _ => self.hints.get(id_of(value)?)?.clone(),
        };
        ty.members().first().cloned()
    }
}
