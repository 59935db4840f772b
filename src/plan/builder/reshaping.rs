//! The operators that add columns, turn rows into columns and back, or take data sets as sets.

use super::{Builder, Groups, Relation};
use crate::error::Result;
use crate::fail;
use crate::function::compile::{Call, Role};
use crate::plan::{Aggregation, Expr, Fold, Key, Operator, Order, Over, Parallelism, Projection, Shape, port};
use crate::value::Value;

/// The fields of a pivot's cells: where it lies, as `(key, column)`, and its value.
const PLACE: &str = "key";
const VALUE: &str = "value";

fn place_of_cell(half: usize) -> Expr {
    Expr::Record.named(PLACE).at(half)
}

impl Builder<'_> {
    /// Adds the columns of `over` to each row, under these names.
    pub fn over(self, input: &Relation, over: Over, names: Vec<String>) -> Result<Relation> {
        over.check(input.is_sorted())?;
        let parallelism = if over.key.is_some() { Parallelism::Environment } else { Parallelism::Single };
        let mut feeders = input.to_port(port::MAIN);
        feeders[0].input.keeps_order = over.order.is_empty() || input.is_sorted();
        let pairs = self.prepare(Operator::Over(over), feeders);
        Ok(self.add(Operator::Project(Projection::Extended(names), None), parallelism, pairs.to_port(port::MAIN)))
    }

    /// The first step of a pivot: one record for each key and column.
    pub fn cells(
        self,
        input: &Relation,
        key: Option<&Key>,
        order: Order,
        column: Expr,
        aggregation: Aggregation,
    ) -> Result<Relation> {
        let key = key.map_or(Expr::flag(true), |key| key.expr.clone());
        // As the one field of a row, the pair is not taken for a key of two fields.
        let place = Expr::row([(PLACE.into(), Expr::Tuple(vec![key, column]))]);
        let groups = Groups { order, ..Groups::new(input, Some(self.key(place))) };
        self.aggregate(&groups, Shape::Rows(vec![(VALUE.into(), aggregation)]))
    }

    /// The first of the columns that [cells](Self::cells) have, in their order.
    pub fn columns_of(self, cells: &Relation, count: usize) -> Result<Relation> {
        let columns = self.distinct(&self.computed(cells, place_of_cell(1)), self.key(Expr::Record))?;
        Ok(self.first(&self.sort(&columns, vec![(self.key(Expr::Record), false)]), count))
    }

    /// Makes a row of each key's [cells](Self::cells), with `empty` where it has none for one of `columns`.
    pub fn pivot(self, cells: &Relation, key: Option<&Key>, columns: Vec<Value>, empty: Value) -> Result<Relation> {
        let names: Vec<_> = columns.iter().map(Value::to_string).collect();
        if let Some(name) = names.iter().enumerate().find_map(|(at, name)| names[..at].contains(name).then_some(name)) {
            fail!("`pivot` would make two columns `{name}`, of different values");
        }
        let blank = Expr::Literal(Value::Array(vec![empty; columns.len()]));
        let position = Expr::call("index_of", [Expr::Literal(Value::Array(columns)), place_of_cell(1)]);
        let placed = Expr::Tuple(vec![position, Expr::Record.named(VALUE), place_of_cell(0)]);
        let by_key = self.computed(cells, placed).hashed(port::MAIN, &self.key(Expr::Record.at(2)));
        let lists = self.unnamed().add(Operator::group(Vec::new()), Parallelism::Environment, by_key);

        let named = Expr::row(names.into_iter().zip((0..).map(|position| Expr::Record.at(position))));
        let row = Expr::Scatter(Box::new([blank, Expr::Record])).then(named);
        let Some(key) = key else { return Ok(self.project(&lists, Projection::Computed(row))) };
        let keyed = self.computed(&lists, Expr::Tuple(vec![Expr::Record.at(0).at(2), row]));
        Ok(self.project(&keyed, Projection::Keyed(key.fields())))
    }

    /// Makes a row of each of the fields that `patterns` choose, with its name and value under `names`.
    pub fn unpivot(self, input: &Relation, patterns: Vec<String>, names: [String; 2]) -> Relation {
        let rows = self.unnamed().project(input, Projection::Unpivot { patterns, names });
        let each = Call::new(Expr::Record.function(self.name, self.span), false);
        self.then(&rows, Operator::Call(Role::FlatMap, Call { only_chooses: true, ..each }))
    }

    /// Gives `(record, item, position)` for each item of each record's `list`, which may be null.
    pub fn unnest(self, input: &Relation, list: Expr) -> Relation {
        let triples = Expr::Paired(Box::new([Expr::Record, list.or_else(Expr::Tuple(Vec::new()))]));
        self.then(input, Operator::Call(Role::FlatMap, Call::new(triples.function(self.name, self.span), false)))
    }

    /// The different records of `left` that `right` has too, or else those that it lacks. Nulls are equal.
    pub fn compare_sets(self, left: &Relation, right: &Relation, keeps_shared: bool) -> Relation {
        let [record, in_left, in_right] = [0, 1, 2];
        let tagged = |input, is_left: bool| {
            self.computed(input, Expr::Tuple(vec![Expr::Record, Expr::flag(is_left), Expr::flag(!is_left)]))
        };
        let both = self.unnamed().union(&[&tagged(left, true), &tagged(right, false)]);
        both.step().lock().feeders[1].input.is_compared = true;

        let [a, b] = [0, 1].map(|half| Expr::Record.at(half));
        let in_either = |side| Expr::call("||", [a.clone().at(side), b.clone().at(side)]);
        let of_left = Expr::if_else(a.clone().at(in_left), a.clone().at(record), b.clone().at(record));
        let reducer = Expr::Tuple(vec![of_left, in_either(in_left), in_either(in_right)]);
        let reduce = Operator::reduce(Call::new(reducer.function(self.name, self.span), false), Fold::Whole, false);
        let by_record = both.hashed(port::MAIN, &self.key(Expr::Record.at(record)));
        let each_once = self.add(reduce, Parallelism::Environment, by_record);

        let is_wanted = Expr::call("==", [Expr::Record.at(in_right), Expr::flag(keeps_shared)]);
        let kept = self.unnamed().filter(&each_once, vec![Expr::Record.at(in_left), is_wanted]);
        self.computed(&kept, Expr::Record.at(record))
    }
}
