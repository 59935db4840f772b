//! The aggregate node: one result for each group, of a data set, of a stream so far, or of a window.
//!
//! Its groups are its inputs' keys. No worker runs it: [`expand`] spells it out as projections around a reducer.

mod declaration;
mod expand;
mod functions;
mod large;
mod moments;
mod sketches;
mod state;

use serde::{Deserialize, Serialize};

pub use declaration::{Aggregator, Need};
pub(super) use expand::expand;
pub use functions::EXAMPLE_RECORDS;
pub(super) use large::mark_large_groups;
pub(super) use state::GroupState;
pub use state::Lift;

use self::declaration::{Method, State, Takes};
use self::functions::sorts_before;
use super::{Expr, Field, Key, Window};
use crate::value::Value;
use crate::value::ops::as_float;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Aggregate {
    pub window: Option<Window>,
    pub shape: Shape,
    /// Whether a group may have more values than memory can hold.
    pub has_large_groups: bool,
}

/// How an aggregate's results look.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shape {
    /// Rows of the key's fields, a window's bounds, and these.
    Rows(Vec<(String, Aggregation)>),
    /// As in Flink: one of the group's records, with these fields aggregated in place.
    InPlace(Vec<(Aggregator, Field)>),
}

/// A function, and what it aggregates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Aggregation {
    pub function: Aggregator,
    /// Empty for the records themselves, which can only be counted.
    pub of: Vec<Expr>,
    /// Only the records for which it is true count.
    pub condition: Option<Expr>,
    /// A quantile's fraction, a separator, or null.
    pub parameter: Value,
}

impl Aggregation {
    pub fn new(function: &str, of: impl Into<Vec<Expr>>) -> Aggregation {
        Aggregation { function: Aggregator::declared(function), of: of.into(), condition: None, parameter: Value::Null }
    }

    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        self.of.iter_mut().chain(&mut self.condition).collect()
    }

    /// What its function [takes](Takes) of a record.
    pub(super) fn value(&self) -> Expr {
        let value = match self.function.takes {
            Takes::Value => self.of.first().cloned().unwrap_or(Expr::flag(true)),
            Takes::ValueOrNull => Expr::Tuple(self.of.clone()),
            Takes::Pair => {
                let has_both = Expr::all(pair().map(Expr::present_test).into());
                Expr::Tuple(self.of.clone()).then(Expr::if_else(has_both, Expr::Record, Expr::NULL))
            }
        };
        match &self.condition {
            Some(condition) => Expr::if_else(condition.clone().or_else(Expr::flag(false)), value, Expr::NULL),
            None => value,
        }
    }

    /// The same, of what `projection` makes its record of.
    fn through(&self, projection: &Expr) -> Aggregation {
        let of = self.of.iter().map(|of| of.through(projection)).collect();
        let condition = self.condition.as_ref().map(|condition| condition.through(projection));
        Aggregation { of, condition, ..self.clone() }
    }

    pub(super) fn label(&self) -> String {
        let of = self.of.iter().map(|of| match of.path().as_deref() {
            Some([Field::Name(name)]) => name.clone(),
            Some([Field::Position(position)]) => position.to_string(),
            _ => of.to_string(),
        });
        let call = format!("{}({})", self.function.name(), of.collect::<Vec<_>>().join(", "));
        match &self.condition {
            Some(condition) => format!("{call} where {condition}"),
            None => call,
        }
    }
}

/// That of a quantile. A median has no parameter.
pub(super) fn fraction(parameter: &Value) -> f64 {
    as_float(parameter).unwrap_or(0.5)
}

impl Shape {
    /// How it reads in plans. Checkpoints store this too.
    pub fn label(&self) -> String {
        match self {
            Shape::Rows(named) => {
                let labels: Vec<_> = named.iter().map(|(_, aggregation)| aggregation.label()).collect();
                format!("agg({})", labels.join(", "))
            }
            Shape::InPlace(fields) => {
                let labels: Vec<_> =
                    fields.iter().map(|(function, field)| format!("{}({field})", function.name())).collect();
                labels.join(", ")
            }
        }
    }

    fn aggregations(&self) -> impl Iterator<Item = &Aggregation> {
        let named = if let Shape::Rows(named) = self { &named[..] } else { &[] };
        named.iter().map(|(_, aggregation)| aggregation)
    }

    /// The first of its functions that holds values.
    pub fn holder(&self) -> Option<Aggregator> {
        self.aggregations().map(|aggregation| aggregation.function).find(|function| function.need().is_some())
    }

    pub fn follows_order(&self) -> bool {
        self.aggregations().any(|aggregation| aggregation.function.follows_order)
    }

    pub fn has_effects(&self) -> bool {
        self.aggregations().any(|aggregation| aggregation.value().has_effects())
    }
}

/// Whether aggregating these fields in place is sure to leave the key as it is.
pub(super) fn keeps_key(fields: &[(Aggregator, Field)], key: &Key) -> bool {
    let Some(keys) = key.fields().filter(|keys| !keys.is_empty()) else { return false };
    keys.iter().all(|key| fields.iter().all(|(_, field)| key.surely_differs(field)))
}

/// The two records of a reducer: what it has so far, and the next.
pub(super) fn pair() -> [Expr; 2] {
    [Expr::Record.at(0), Expr::Record.at(1)]
}

/// A reducer that aggregates these fields and keeps the first record's others. If it `keeps_winner`, a row's others are
/// instead those that came with the first field's least or greatest value.
fn in_place(fields: &[(Aggregator, Field)], keeps_winner: bool) -> Expr {
    let [a, b] = pair();
    let both = |field: &Field| pair().map(|record| record.field(field.clone()));
    let kept = match fields.first() {
        Some((function, field)) if keeps_winner && let Method::Picking { descending } = function.method => {
            let [own, next] = both(field);
            let b_wins = Expr::all(vec![a.kind_test(&["row", "map"]), sorts_before(next, own, descending)]);
            Expr::if_else(b_wins, b, a)
        }
        _ => a,
    };
    fields.iter().fold(kept, |kept, (function, field)| {
        // These functions' states are their values.
        let [own, next] = [0, 1].map(|first| State { tuple: Expr::Record, first });
        let merged = Expr::Tuple(both(field).into()).then(function.merge(&own, &next).remove(0));
        Expr::call("with_field_at", [kept, Expr::Literal(field.into()), merged])
    })
}

/// A reducer that keeps the whole record that sorts first by these fields.
pub(super) fn extreme(fields: &[Field], descending: bool, first_wins: bool) -> Expr {
    let [a, b] = pair();
    let on_a_tie = if first_wins { a.clone() } else { b.clone() };
    fields.iter().rfold(on_a_tie, |on_a_tie, field| {
        let [own, next] = pair().map(|record| record.field(field.clone()));
        let unless_b = Expr::if_else(sorts_before(own.clone(), next.clone(), descending), a.clone(), on_a_tie);
        Expr::if_else(sorts_before(next, own, descending), b.clone(), unless_b)
    })
}
