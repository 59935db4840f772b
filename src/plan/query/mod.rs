//! Queries: trees of relational steps whose columns have names, for a front end that says what it wants and not how.
//!
//! A query has no types and no operators of its own. [`correlation`] makes joins of its subqueries, [`pushdown`] moves its
//! terms to their tables, and [`lower`] hands it to the [builder](super::builder), after which it is a plan like any other.
//!
//! A column is a field of [`Expr::Record`], and its name is unique in the whole query. A column that a step uses and its
//! inputs lack belongs to a query around it. All terms are of three-valued [logic](super::logic).

mod correlation;
mod lower;
mod lower_joins;
mod pushdown;
mod terms;

use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;

pub use correlation::Uncorrelated;

use super::builder::Relation;
use super::{Aggregation, Analytic, Expr, Field, JoinKind};
use crate::error::Span;

/// A column's name within a query.
pub type Id = String;

pub type Ids = BTreeSet<Id>;

/// What to sort by, each with whether it descends.
pub type SortKeys = Vec<(Expr, bool)>;

/// Gives out ids.
#[derive(Default)]
pub struct Namer(Cell<usize>);

impl Namer {
    pub fn fresh(&self, hint: &str) -> Id {
        self.0.update(|count| count + 1);
        format!("{hint}#{}", self.0.get())
    }
}

pub fn column(id: &str) -> Expr {
    Expr::Record.named(id)
}

/// The column that an expression is.
pub fn id_of(expr: &Expr) -> Option<&Id> {
    if let Field::Name(id) = expr.as_column()? { Some(id) } else { None }
}

/// The columns that an expression reads.
pub fn ids_in(expr: &Expr) -> impl Iterator<Item = &Id> {
    let fields = expr.columns_read().unwrap_or_default();
    fields.into_iter().filter_map(|field| if let Field::Name(id) = field { Some(id) } else { None })
}

/// Each column under its own name.
pub fn unchanged<'a>(ids: impl IntoIterator<Item = &'a Id>) -> Vec<(Id, Expr)> {
    ids.into_iter().map(|id| (id.clone(), column(id))).collect()
}

#[derive(Clone)]
pub enum Op {
    /// It has no columns.
    OneRow,
    /// Its columns are expressions over the relation's records.
    Table(Relation, Vec<(Id, Expr)>),
    /// Its input runs once, however many steps read it.
    Shared,
    Select(Vec<(Id, Expr)>),
    Filter(Vec<Expr>),
    /// A right join is a left one with its inputs the other way round.
    Join(JoinKind, Vec<Expr>),
    /// A left join with the last right row, of those with equal keys, whose time is not after the left row's.
    AsOf {
        equalities: Vec<Expr>,
        times: [Expr; 2],
    },
    /// Without keys it gives one row, even of none.
    Aggregate {
        keys: Vec<(Id, Expr)>,
        values: Vec<(Id, Aggregation)>,
    },
    Window {
        partition: Vec<Expr>,
        order: SortKeys,
        columns: Vec<(Id, Analytic)>,
    },
    /// Its inputs have the same columns.
    Union,
    Sort(SortKeys),
    Limit {
        skipped: usize,
        count: Option<usize>,
    },
    /// A row for each item of the list. Positions count from 0.
    Unnest {
        list: Expr,
        item: Id,
        position: Id,
    },
    /// Its first input's rows, and round by round what its second makes of the last round's. Both have the same columns.
    Recursion {
        name: Id,
        is_distinct: bool,
    },
    /// The last round's rows, within the recursion of this name.
    Round {
        name: Id,
        columns: Vec<Id>,
    },
}

impl Op {
    /// Its expressions over its inputs' columns.
    fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Op::Select(columns) => columns.iter_mut().map(|(_, expr)| expr).collect(),
            Op::Filter(terms) | Op::Join(_, terms) => terms.iter_mut().collect(),
            Op::AsOf { equalities, times } => equalities.iter_mut().chain(times).collect(),
            Op::Aggregate { keys, values } => {
                let of_values = values.iter_mut().flat_map(|(_, aggregation)| aggregation.exprs_mut());
                keys.iter_mut().map(|(_, key)| key).chain(of_values).collect()
            }
            Op::Window { partition, order, columns } => {
                let of_columns = columns.iter_mut().flat_map(|(_, column)| column.exprs_mut());
                partition.iter_mut().chain(order.iter_mut().map(|(key, _)| key)).chain(of_columns).collect()
            }
            Op::Sort(keys) => keys.iter_mut().map(|(key, _)| key).collect(),
            Op::Unnest { list, .. } => vec![list],
            Op::OneRow
            | Op::Table(..)
            | Op::Shared
            | Op::Union
            | Op::Limit { .. }
            | Op::Recursion { .. }
            | Op::Round { .. } => Vec::new(),
        }
    }

    fn with_columns(mut self, replacement: &impl Fn(&Id) -> Option<Expr>) -> Op {
        for expr in self.exprs_mut() {
            *expr = substituted(expr, replacement);
        }
        self
    }

    fn reads(&mut self) -> Ids {
        self.exprs_mut().into_iter().flat_map(|expr| ids_in(expr).cloned()).collect()
    }

    fn columns(&self, inputs: &[Query]) -> Vec<Id> {
        fn ids<T>(named: &[(Id, T)]) -> impl Iterator<Item = Id> {
            named.iter().map(|(id, _)| id.clone())
        }
        let first = inputs.iter().take(1).flat_map(|input| input.columns.clone());
        match self {
            Op::Table(_, columns) | Op::Select(columns) => ids(columns).collect(),
            Op::Join(kind, _) if kind.is_filter() => first.collect(),
            Op::Join(..) | Op::AsOf { .. } => first.chain(inputs[1].columns.clone()).collect(),
            Op::Aggregate { keys, values } => ids(keys).chain(ids(values)).collect(),
            Op::Window { columns, .. } => first.chain(ids(columns)).collect(),
            Op::Unnest { item, position, .. } => first.chain([item.clone(), position.clone()]).collect(),
            Op::Round { columns, .. } => columns.clone(),
            _ => first.collect(),
        }
    }
}

/// With what `replacement` gives in the place of the columns for which it gives anything.
pub fn substituted(expr: &Expr, replacement: &impl Fn(&Id) -> Option<Expr>) -> Expr {
    expr.replaced(&|part| replacement(id_of(part)?))
}

#[derive(Clone)]
pub struct Query(Rc<Step>);

pub struct Step {
    op: Op,
    inputs: Vec<Query>,
    span: Span,
    pub columns: Vec<Id>,
    /// The columns of queries around it that it uses.
    pub outer: Ids,
}

impl std::ops::Deref for Query {
    type Target = Step;

    fn deref(&self) -> &Step {
        &self.0
    }
}

impl Query {
    pub fn new(mut op: Op, inputs: impl Into<Vec<Query>>, span: Span) -> Query {
        let inputs = inputs.into();
        let mut outer = op.reads();
        for id in inputs.iter().flat_map(|input| &input.columns) {
            outer.remove(id);
        }
        outer.extend(inputs.iter().flat_map(|input| input.outer.clone()));
        Query(Rc::new(Step { columns: op.columns(&inputs), op, inputs, span, outer }))
    }

    pub fn then(self, op: Op, span: Span) -> Query {
        Query::new(op, [self], span)
    }

    /// It has the place of its input.
    pub fn select(self, columns: Vec<(Id, Expr)>) -> Query {
        let span = self.span;
        self.then(Op::Select(columns), span)
    }

    /// With these columns after its own.
    pub fn extend(self, added: impl IntoIterator<Item = (Id, Expr)>) -> Query {
        let columns = unchanged(&self.columns).into_iter().chain(added).collect();
        self.select(columns)
    }

    pub fn filter(self, terms: Vec<Expr>) -> Query {
        let Some(first) = terms.first() else { return self };
        let span = first.span().or(self.span);
        self.then(Op::Filter(terms), span)
    }

    /// The different combinations of these values.
    pub fn distinct(self, keys: Vec<(Id, Expr)>) -> Query {
        let span = self.span;
        self.then(Op::Aggregate { keys, values: Vec::new() }, span)
    }

    /// Each step that reads the result must give its columns names of their own, unless it is the only one that shows them.
    pub fn shared(self) -> Query {
        if let Op::Shared = self.op {
            return self;
        }
        let span = self.span;
        self.then(Op::Shared, span)
    }

    pub fn join(self, kind: JoinKind, right: Query, terms: Vec<Expr>, span: Span) -> Query {
        Query::new(Op::Join(kind, terms), [self, right], span)
    }

    pub fn span(&self) -> Span {
        self.span
    }

    pub fn has_column(&self, id: &Id) -> bool {
        self.columns.contains(id)
    }

    /// Whether it gives one row, whatever its tables hold.
    pub fn has_one_row(&self) -> bool {
        match &self.op {
            Op::OneRow => true,
            Op::Aggregate { keys, .. } => keys.is_empty(),
            Op::Select(_) | Op::Shared | Op::Sort(_) | Op::Window { .. } => self.inputs[0].has_one_row(),
            _ => false,
        }
    }

    /// The same step on other inputs.
    fn with_inputs(&self, inputs: impl Into<Vec<Query>>) -> Query {
        Query::new(self.op.clone(), inputs, self.span)
    }

    fn identity(&self) -> *const Step {
        Rc::as_ptr(&self.0)
    }
}
