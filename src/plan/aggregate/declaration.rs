//! What it takes to declare an aggregate function, and how a declaration is used.

use std::ops::Deref;

use serde::{Deserialize, Serialize};

use super::functions::{DECLARATIONS, sorts_before};
use crate::plan::Expr;
use crate::value::Value;

pub struct Declaration {
    pub signature: &'static str,
    pub help: &'static str,
    /// An argument, and what it gives on [`EXAMPLE_RECORDS`](super::EXAMPLE_RECORDS).
    pub example: (&'static str, &'static str),
    pub(super) takes: Takes,
    /// Whether its result depends on the order of the records, by more than a double's last digits.
    pub follows_order: bool,
    pub(super) method: Method,
    /// The result for no records at all.
    pub empty: Value,
}

/// The value that a function is given for each record. It skips the records for which that is null.
#[derive(PartialEq)]
pub(super) enum Takes {
    Value,
    /// A tuple of the one value, so that a null counts too.
    ValueOrNull,
    /// A tuple of two values, unless either is null.
    Pair,
}

pub(super) enum Method {
    /// It keeps a few parts for each group. To update those with a value is to merge them with that value's own.
    /// `result` is given the parameter too.
    Merging { state: fn(Expr) -> Vec<Expr>, merge: fn(&State, &State) -> Vec<Expr>, result: fn(&State, &Value) -> Expr },
    /// It keeps the value that sorts first.
    Picking { descending: bool },
    /// It needs all of a group's values. `result` is given a list of tuples, their position there, and the parameter.
    Holding { needs: Need, result: fn(Expr, usize, &Value) -> Expr },
}

/// What a function wants of the values that it holds. All but the last can be had without a list of them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Need {
    Quantile,
    DistinctCount,
    Mode,
    Values,
}

/// One function's parts, within the tuple of all.
pub(super) struct State {
    pub tuple: Expr,
    pub first: usize,
}

impl State {
    pub fn part(&self, index: usize) -> Expr {
        self.tuple.clone().at(self.first + index)
    }

    pub fn parts<const N: usize>(&self) -> [Expr; N] {
        std::array::from_fn(|index| self.part(index))
    }
}

/// One of the declarations.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregator(usize);

impl Deref for Aggregator {
    type Target = Declaration;

    fn deref(&self) -> &Declaration {
        &DECLARATIONS[self.0]
    }
}

impl Aggregator {
    pub fn all() -> impl Iterator<Item = Aggregator> {
        (0..DECLARATIONS.len()).map(Aggregator)
    }

    pub fn named(name: &str) -> Option<Aggregator> {
        Aggregator::all().find(|known| known.name() == name)
    }

    pub fn name(self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }

    /// For the planner's own use of a function.
    pub fn declared(name: &str) -> Aggregator {
        Aggregator::named(name).expect("it is declared")
    }

    /// How many fields or closures it is given at most. A parameter may follow them.
    pub fn fields(self) -> usize {
        if self.takes == Takes::Pair { 2 } else { 1 }
    }

    /// None unless it holds values.
    pub fn need(self) -> Option<Need> {
        if let Method::Holding { needs, .. } = self.method { Some(needs) } else { None }
    }

    /// The state of one value.
    pub(super) fn state(self, value: Expr) -> Vec<Expr> {
        match self.method {
            Method::Merging { state, .. } => state(value),
            Method::Picking { .. } | Method::Holding { .. } => vec![value],
        }
    }

    pub(super) fn merge(self, a: &State, b: &State) -> Vec<Expr> {
        match self.method {
            Method::Merging { merge, .. } => merge(a, b),
            Method::Picking { descending } => {
                vec![Expr::if_else(sorts_before(b.part(0), a.part(0), descending), b.part(0), a.part(0))]
            }
            // Its part only keeps its place.
            Method::Holding { .. } => vec![a.part(0)],
        }
    }

    /// `tuples` are the states of the group's single records, if they were held.
    pub(super) fn result(self, state: &State, tuples: &Expr, parameter: &Value) -> Expr {
        match self.method {
            Method::Merging { result, .. } => result(state, parameter),
            Method::Picking { .. } => state.part(0),
            Method::Holding { result, .. } => result(tuples.clone(), state.first, parameter),
        }
    }
}
