//! What `agg` can compute. Each aggregator is a few expressions of Rhai's, so it compiles and fuses like a closure.

use std::any::TypeId;

use rhai::{Dynamic, Engine, FnPtr, ImmutableString, Module};

use crate::function::dialect::{self, raise};
use crate::value::ops::as_float;

/// A record becomes a tuple of parts, tuples are merged two at a time, and the last one is turned into the result.
pub struct Aggregator {
    pub signature: &'static str,
    pub help: &'static str,
    /// An argument, and what it gives on [`EXAMPLE_RECORDS`].
    pub example: (&'static str, &'static str),
    /// Of the field `x`.
    pub(super) parts: &'static [&'static str],
    /// Each part, of the parts `A0`, `A1`, … and `B0`, `B1`, …. Without any, the result needs all of its `records`.
    pub(super) merged: &'static [&'static str],
    /// Of the parts `A0`, `A1`, …, or of the `records` and the `POSITION` of its part in them.
    pub(super) result: &'static str,
    /// Without records.
    pub(super) empty: &'static str,
}

pub const EXAMPLE_RECORDS: &str = "benv.from_elements(#{ n: 1 }, #{ n: 1 }, #{ n: 4 }, #{ n: () })";

const PRESENT: &str = "if x == () { 0 } else { 1 }";
const AS_FLOAT: &str = "if x == () { 0.0 } else { x.to_float() }";

pub static AGGREGATORS: [Aggregator; 10] = [
    Aggregator {
        signature: "count([field])",
        help: "How many records there are, or how many have the field.",
        example: ("", "4"),
        parts: &[PRESENT],
        merged: &["A0 + B0"],
        result: "A0",
        empty: "0",
    },
    Aggregator {
        signature: "count_if(condition)",
        help: "For how many records it is true.",
        example: ("|r| r.n > 1", "1"),
        parts: &["if x ?? false { 1 } else { 0 }"],
        merged: &["A0 + B0"],
        result: "A0",
        empty: "0",
    },
    Aggregator {
        signature: "sum(field)",
        help: "The total.",
        example: ("\"n\"", "6"),
        parts: &["sum_of(x, ())"],
        merged: &["sum_of(A0, B0)"],
        result: "A0",
        empty: "()",
    },
    Aggregator {
        signature: "min(field)",
        help: "The least value.",
        example: ("\"n\"", "1"),
        parts: &["x"],
        merged: &["min_of(A0, B0)"],
        result: "A0",
        empty: "()",
    },
    Aggregator {
        signature: "max(field)",
        help: "The greatest value.",
        example: ("\"n\"", "4"),
        parts: &["x"],
        merged: &["max_of(A0, B0)"],
        result: "A0",
        empty: "()",
    },
    Aggregator {
        signature: "mean(field)",
        help: "The average.",
        example: ("\"n\"", "2.0"),
        parts: &[PRESENT, AS_FLOAT],
        merged: &["A0 + B0", "A1 + B1"],
        result: "if A0 > 0 { A1 / A0 }",
        empty: "()",
    },
    // The count, the mean, and the squares about the mean. Plain sums of squares would cancel.
    Aggregator {
        signature: "stddev(field)",
        help: "The standard deviation of a sample.",
        example: ("\"n\"", "1.7320508075688772"),
        parts: &[PRESENT, AS_FLOAT, "0.0"],
        merged: &[
            "A0 + B0",
            "A1 + (B1 - A1) * (B0.to_float() / max(A0 + B0, 1))",
            "A2 + B2 + (B1 - A1) * (B0.to_float() / max(A0 + B0, 1)) * A0 * (B1 - A1)",
        ],
        result: "if A0 > 1 { sqrt(A2 / (A0 - 1)) }",
        empty: "()",
    },
    Aggregator {
        signature: "median(field)",
        help: "The middle value. It holds each group's values.",
        example: ("\"n\"", "1.0"),
        parts: &["x"],
        merged: &[],
        result: "quantile_at(records, POSITION, 0.5)",
        empty: "()",
    },
    Aggregator {
        signature: "quantile(field, fraction)",
        help: "The value below which this fraction lie, exact and interpolated. It holds each group's values.",
        example: ("\"n\", 0.75", "2.5"),
        parts: &["x"],
        merged: &[],
        result: "quantile_at(records, POSITION, FRACTION)",
        empty: "()",
    },
    Aggregator {
        signature: "count_distinct(field)",
        help: "How many different values there are, exactly. It holds each group's values.",
        example: ("\"n\"", "2"),
        parts: &["x"],
        merged: &[],
        result: "count_distinct_at(records, POSITION)",
        empty: "0",
    },
];

impl Aggregator {
    pub fn name(&self) -> &'static str {
        self.signature.split('(').next().unwrap_or_default()
    }
}

/// What `sum("gold")` gives.
#[derive(Clone)]
pub struct Aggregation {
    pub aggregator: &'static Aggregator,
    /// A field or a closure.
    pub of: Option<Dynamic>,
    pub fraction: f64,
}

pub fn register(engine: &mut Engine) {
    let mut module = Module::new();
    module.set_custom_type::<Aggregation>("aggregate");
    for aggregator in &AGGREGATORS {
        let fields = [TypeId::of::<ImmutableString>(), TypeId::of::<i64>(), TypeId::of::<FnPtr>()];
        let rest = aggregator.signature.contains(',').then(TypeId::of::<Dynamic>);
        let mut signatures: Vec<Vec<_>> =
            fields.iter().map(|field| [*field].into_iter().chain(rest).collect()).collect();
        signatures.extend(aggregator.signature.contains('[').then(Vec::new));
        for name in [aggregator.name().to_owned(), heck::ToLowerCamelCase::to_lower_camel_case(aggregator.name())] {
            for params in &signatures {
                dialect::register_raw(&mut module, &name, params, move |_, arguments| {
                    let fraction =
                        arguments.get(1).map_or(Some(0.0), |given| as_float(&dialect::to_value(given).ok()?));
                    let fraction = fraction.filter(|fraction| (0.0..=1.0).contains(fraction));
                    let fraction = fraction.ok_or_else(|| raise("a quantile's fraction must be from 0 to 1".into()))?;
                    Ok(Dynamic::from(Aggregation {
                        aggregator,
                        of: arguments.first().map(|of| of.flatten_clone()),
                        fraction,
                    }))
                });
            }
        }
    }
    engine.register_global_module(module.into());
}
