//! The parts of an expression that need a step of their own, such as aggregates and subqueries.
//!
//! Until that step is added, each is a *marker*: a routine whose operands are the part's own expressions, and whose body
//! only says which part it is. So whatever rewrites an expression rewrites those too, and equal parts are equal markers.

use std::sync::Arc;

use super::Binder;
use crate::error::{Error, Result, Span};
use crate::plan::query::{Id, Query, SortKeys, column};
use crate::plan::{Aggregation, Analytic, Expr, Routine};
use crate::value::Value;

const MARK: &str = "pending$";

#[derive(Clone, PartialEq)]
pub enum Pending {
    Aggregate(AggregateCall),
    Grouping(Vec<Expr>),
    Window(Box<WindowCall>),
    Unnest(Expr),
    Subquery(Subquery, Vec<Expr>),
    /// A value that differs each time, and is computed once for each row under this id.
    Varying(Id, Expr),
}

#[derive(Clone, PartialEq)]
pub struct AggregateCall {
    pub aggregation: Aggregation,
    pub is_distinct: bool,
    pub order: SortKeys,
}

#[derive(Clone, PartialEq)]
pub struct WindowCall {
    pub analytic: Analytic,
    pub partition: Vec<Expr>,
    pub order: SortKeys,
}

#[derive(Clone)]
pub struct Subquery {
    pub test: Test,
    pub query: Query,
    pub columns: Vec<Id>,
}

/// What is wanted of a subquery.
#[derive(Clone, Copy, PartialEq)]
pub enum Test {
    Value,
    Exists,
    /// Whether this comparison of the marker's operands with any of its rows is true.
    Any(&'static str),
}

/// Its columns' ids are its own.
impl PartialEq for Subquery {
    fn eq(&self, other: &Subquery) -> bool {
        self.test == other.test && self.columns == other.columns
    }
}

impl Pending {
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        fn keys(order: &mut SortKeys) -> impl Iterator<Item = &mut Expr> {
            order.iter_mut().map(|(key, _)| key)
        }
        match self {
            Pending::Aggregate(call) => call.aggregation.exprs_mut().into_iter().chain(keys(&mut call.order)).collect(),
            Pending::Window(call) => {
                call.analytic.exprs_mut().into_iter().chain(&mut call.partition).chain(keys(&mut call.order)).collect()
            }
            Pending::Grouping(all) | Pending::Subquery(_, all) => all.iter_mut().collect(),
            Pending::Unnest(one) | Pending::Varying(_, one) => vec![one],
        }
    }

    pub fn needs_groups(&self) -> bool {
        matches!(self, Pending::Aggregate(_) | Pending::Grouping(_))
    }
}

/// Rows on their way through a query's clauses, with the markers that have become columns so far.
pub struct Stage {
    pub query: Query,
    pub done: Vec<(Expr, Expr)>,
}

impl Stage {
    pub fn new(query: Query) -> Stage {
        Stage { query, done: Vec::new() }
    }

    pub fn change(&mut self, step: impl FnOnce(Query) -> Query) {
        self.query = step(self.query.clone());
    }

    /// What a marker has become.
    pub fn result_of(&self, marker: &Expr) -> Option<Expr> {
        self.done.iter().find(|(known, _)| known == marker).map(|(_, result)| result.clone())
    }
}

impl Binder<'_> {
    pub fn marker(&mut self, name: &str, mut pending: Pending, span: Span) -> Expr {
        let operands = pending.exprs_mut().into_iter().map(|expr| std::mem::replace(expr, Expr::NULL)).collect();
        let index = self.pending.iter().position(|known| *known == pending).unwrap_or_else(|| {
            self.pending.push(pending);
            self.pending.len() - 1
        });
        let body = Expr::call(MARK, [Expr::int(index as i64)]);
        Expr::Routine(Arc::new(Routine { name: name.into(), body, is_strict: false, span }), operands)
    }

    /// What an expression is the marker of, without its operands.
    pub fn marked(&self, expr: &Expr) -> Option<&Pending> {
        let Expr::Routine(routine, _) = expr else { return None };
        let Expr::Call(name, index) = &routine.body else { return None };
        let [Expr::Literal(Value::Int(index))] = index[..] else { return None };
        (name == MARK).then(|| &self.pending[index as usize])
    }

    /// The same with its operands.
    pub fn opened(&self, expr: &Expr) -> Option<Pending> {
        let mut pending = self.marked(expr)?.clone();
        pending.exprs_mut().into_iter().zip(expr.operands()).for_each(|(own, operand)| own.clone_from(operand));
        Some(pending)
    }

    pub fn has_marker(&self, expr: &Expr, test: &impl Fn(&Pending) -> bool) -> bool {
        self.marked(expr).is_some_and(test) || expr.operands().iter().any(|operand| self.has_marker(operand, test))
    }

    /// The different markers in `expr` that `test` picks out, and that have no such marker within them.
    pub fn find_innermost(&self, expr: &Expr, test: &impl Fn(&Pending) -> bool, found: &mut Vec<Expr>) {
        let is_innermost = || !expr.operands().iter().any(|operand| self.has_marker(operand, test));
        if !self.marked(expr).is_some_and(test) || !is_innermost() {
            expr.operands().iter().for_each(|operand| self.find_innermost(operand, test, found));
        } else if !found.contains(expr) {
            found.push(expr.clone());
        }
    }

    /// An expression without markers, for which the stage gets its subqueries. Any other marker is out of place in `clause`.
    pub fn settle(&mut self, stage: &mut Stage, expr: &Expr, clause: &str) -> Result<Expr> {
        let mut settled = expr.clone();
        self.settle_in_place(stage, &mut settled, clause)?;
        Ok(settled)
    }

    pub fn settle_in_place(&mut self, stage: &mut Stage, expr: &mut Expr, clause: &str) -> Result<()> {
        for operand in expr.operands_mut() {
            self.settle_in_place(stage, operand, clause)?;
        }
        let Some(pending) = self.opened(expr) else { return Ok(()) };
        if let Some(result) = stage.result_of(expr) {
            *expr = result;
            return Ok(());
        }
        let span = expr.span();
        let result = match pending {
            Pending::Subquery(subquery, subjects) => {
                self.join_subquery(stage, &subquery, subjects, span).map_err(|error| error.at(span))?
            }
            Pending::Varying(id, value) => {
                stage.change(|query| query.extend([(id.clone(), value)]));
                column(&id)
            }
            other => return Err(misplaced(&other, clause).at(span)),
        };
        stage.done.push((std::mem::replace(expr, result.clone()), result));
        Ok(())
    }
}

fn misplaced(pending: &Pending, clause: &str) -> Error {
    let (what, advice) = match pending {
        Pending::Window(_) => ("a window function", "QUALIFY filters by one, and a subquery can give it a name"),
        Pending::Unnest(_) => ("UNNEST", "it belongs in FROM or SELECT"),
        _ => ("an aggregate", "HAVING filters by one, and a subquery can give it a name"),
    };
    Error::new(format!("{what} cannot be used in {clause}")).note(advice)
}
