//! Builds plans from relations, keys and expressions. It knows nothing of Rhai: any front end can call it.

mod conditions;
mod groups;
mod joins;
mod loops;
mod reshaping;
mod step;

pub use conditions::JoinTerms;
pub use groups::{Groups, Windowing};
pub use joins::Sides;
pub use loops::Loop;
pub use step::{Feeder, Relation, Step};

use super::{Exchange, Expr, Key, Node, Operator, Order, Parallelism, Projection};
use crate::connector::Source;
use crate::error::Span;
use crate::plan::{outlet, port};
use crate::value::Value;

/// Adds one operator, which may be several steps.
#[derive(Clone, Copy)]
pub struct Builder<'a> {
    /// What the operator is called in plans.
    pub name: &'a str,
    /// Where its errors are placed.
    pub span: Span,
    pub is_stream: bool,
}

impl Builder<'_> {
    pub fn named(self, name: &str) -> Builder<'_> {
        Builder { name, span: self.span, is_stream: self.is_stream }
    }

    /// For a step that plans do not show as an operator of its own.
    pub fn unnamed(self) -> Builder<'static> {
        self.named("")
    }

    pub fn add(self, operator: Operator, parallelism: Parallelism, feeders: Vec<Feeder>) -> Relation {
        let node = Node { is_stream: self.is_stream, ..Node::new(operator, self.name, parallelism, self.span) };
        Relation { feeders: vec![Step::new(node, feeders).outlet(outlet::MAIN)], is_stream: self.is_stream }
    }

    /// Adds a step that is only the first part of the next operator.
    pub fn prepare(self, operator: Operator, feeders: Vec<Feeder>) -> Relation {
        self.unnamed().add(operator, Parallelism::OfConsumer, feeders)
    }

    /// Adds an operator that takes records one at a time, wherever they are.
    pub fn then(self, input: &Relation, operator: Operator) -> Relation {
        let parallelism = if self.is_stream { Parallelism::Environment } else { Parallelism::OfInput };
        self.add(operator, parallelism, input.to_port(port::MAIN))
    }

    pub fn scan(self, source: Source, parallelism: Parallelism) -> Relation {
        self.add(Operator::scan(source), parallelism, Vec::new())
    }

    pub fn values(self, values: Vec<Value>) -> Relation {
        self.scan(Source::Values { values: values.into(), objects: None }, Parallelism::Single)
    }

    pub fn project(self, input: &Relation, projection: Projection) -> Relation {
        match projection {
            Projection::Computed(expr) => self.then(input, Operator::map(expr, self.name, self.span)),
            by_names => self.then(input, Operator::Project(by_names, None)),
        }
    }

    pub fn filter(self, input: &Relation, terms: Vec<Expr>) -> Relation {
        self.then(input, Operator::filter(terms, self.span))
    }

    /// As [`Self::project`], for a step that plans do not show as an operator.
    pub fn computed(self, input: &Relation, expr: Expr) -> Relation {
        self.unnamed().then(input, Operator::project(expr, self.name, self.span))
    }

    pub fn key(self, expr: Expr) -> Key {
        Key { expr, span: self.span }
    }

    /// Gives `(index, record)`, counting from 0 in order.
    pub fn index(self, input: &Relation) -> Relation {
        let tallies = self.unnamed().then(input, Operator::Tally);
        let feeders = [input.to_port(port::MAIN), tallies.sent(port::SIDE, None, Exchange::Broadcast)].concat();
        self.add(Operator::Index, Parallelism::OfInput, feeders)
    }

    pub fn union(self, inputs: &[&Relation]) -> Relation {
        let feeders = inputs.iter().flat_map(|input| input.to_port(port::MAIN)).collect();
        // As in Flink, a union of streams is no operator: the next one reads them all.
        if self.is_stream {
            return Relation { feeders, is_stream: true };
        }
        self.add(Operator::Pass, Parallelism::OfInput, feeders)
    }

    pub fn sort(self, input: &Relation, order: Order) -> Relation {
        let (keys, descending): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let feeders = input.sent(port::MAIN, Some(keys), Exchange::Range(descending.clone()));
        self.add(Operator::Sort { descending, limit: None, is_partial: false }, Parallelism::Environment, feeders)
    }

    /// Sorts each subtask's records.
    pub fn sort_partitions(self, input: &Relation, order: Order) -> Relation {
        let (keys, descending): (Vec<_>, Vec<_>) = order.into_iter().unzip();
        let feeders = input.sent(port::MAIN, Some(keys), Exchange::Any);
        self.add(Operator::Sort { descending, limit: None, is_partial: false }, Parallelism::OfInput, feeders)
    }

    pub fn first(self, input: &Relation, count: usize) -> Relation {
        self.add(Operator::Limit(count), Parallelism::Single, input.sent(port::MAIN, None, Exchange::Global))
    }
}
