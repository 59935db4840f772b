//! Loops. Their step is built once, and all of their rounds run within one job.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::{Builder, Feeder, Relation, Step};
use crate::function::compile::Call;
use crate::plan::{Exchange, Expr, Fold, Key, Operator, Parallelism, outlet, port};

pub struct Loop<'a> {
    builder: Builder<'a>,
    id: usize,
    rounds: usize,
    closings: Vec<(Arc<Step>, Feeder)>,
}

impl<'a> Loop<'a> {
    pub fn new(builder: Builder<'a>, rounds: usize) -> Loop<'a> {
        static LOOPS: AtomicUsize = AtomicUsize::new(0);
        Loop { builder, id: LOOPS.fetch_add(1, Ordering::Relaxed), rounds, closings: Vec::new() }
    }

    /// What each round works on. If it `gives_all`, its result is the records of all rounds, and else of the last.
    pub fn variable(&self, first: Vec<Feeder>, gives_all: bool) -> Relation {
        let operator = Operator::LoopVariable { id: self.id, rounds: self.rounds, gives_all };
        self.builder.add(operator, Parallelism::Environment, first)
    }

    pub fn feed(&mut self, variable: &Relation, feeders: Vec<Feeder>) {
        self.closings.extend(feeders.into_iter().map(|feeder| (variable.step().clone(), feeder)));
    }

    /// Makes the loop go on only while `criterion` has records.
    pub fn go_on_while(&mut self, criterion: &Relation, variables: &[&Relation]) {
        let any = self.builder.unnamed().then(criterion, Operator::Limit(1));
        variables.iter().for_each(|variable| self.feed(variable, any.sent(port::CRITERION, None, Exchange::Broadcast)));
    }

    /// The records that leave the loop through `variable`.
    pub fn result(self, variable: &Relation) -> Relation {
        let last_round = vec![variable.step().outlet(outlet::RESULT)];
        let result = self.builder.unnamed().add(Operator::Pass, Parallelism::OfInput, last_round);
        result.step().lock().closings = self.closings;
        result
    }
}

impl Builder<'_> {
    /// The latest record of each key among `changes`.
    pub fn solution_set(self, changes: &Relation, key: &Key, fold: Fold) -> Relation {
        let latest = Call::new(Expr::Record.at(1).function("latest", self.span), false);
        let reduce = Operator::reduce(latest, fold, true);
        self.named("solution set").add(reduce, Parallelism::Environment, changes.hashed(port::MAIN, key))
    }
}
