//! SQL's aggregate functions, as the library's.

use super::Binder;
use super::calls::Call;
use super::pending::{AggregateCall, Pending};
use crate::error::{Error, Result};
use crate::fail;
use crate::plan::logic::AND;
use crate::plan::{Aggregation, Aggregator, Analytic, Expr};
use crate::sql::refuse;
use crate::value::Value;
use crate::value::ops::as_float;

/// SQL's names for the library's aggregates, which go by their own names too.
const SYNONYMS: &[(&str, &[&str])] = &[
    ("mean", &["avg"]),
    ("count_if", &["countif"]),
    ("stddev", &["stddev_samp"]),
    ("variance", &["var_samp"]),
    ("covar", &["covar_samp"]),
    ("quantile", &["quantile_cont", "percentile_cont", "percentile"]),
    ("first", &["first_value", "arbitrary"]),
    ("last", &["last_value"]),
    ("arg_min", &["argmin", "min_by"]),
    ("arg_max", &["argmax", "max_by"]),
    ("any", &["bool_or"]),
    ("all", &["bool_and", "every"]),
    ("list", &["array_agg", "collect"]),
    ("string_agg", &["listagg", "group_concat"]),
];

/// Those that are made of the library's.
const DERIVED: [&str; 9] = [
    "any_value",
    "var_pop",
    "stddev_pop",
    "covar_pop",
    "regr_slope",
    "regr_intercept",
    "quantile_disc",
    "percentile_disc",
    "regr_r2",
];

pub fn names() -> impl Iterator<Item = &'static str> {
    let synonyms = SYNONYMS.iter().flat_map(|(_, names)| names.iter().copied());
    Aggregator::all().map(Aggregator::name).chain(synonyms).chain(DERIVED)
}

fn library_function(name: &str) -> Option<Aggregator> {
    Aggregator::named(SYNONYMS.iter().find(|(_, names)| names.contains(&name)).map_or(name, |(own, _)| own))
}

fn fraction(given: &Expr) -> Result<Value> {
    match given {
        Expr::Literal(value) if let Some(fraction @ 0.0..=1.0) = as_float(value) => Ok(Value::Float(fraction)),
        _ => fail!("a quantile's fraction must be a constant from 0 to 1"),
    }
}

impl Call {
    /// The same, for only the rows in which all of `values` are there.
    pub fn where_present(&self, values: &[Expr]) -> Call {
        let tests = values.iter().cloned().map(Expr::present_test);
        Call { filter: Some(Expr::connect(AND, self.filter.clone().into_iter().chain(tests))), ..self.clone() }
    }

    /// In `percentile_cont(0.5) WITHIN GROUP (ORDER BY x)`, the order says what is aggregated.
    fn with_ordered_value(mut self) -> Result<Call> {
        let wanted = if self.name == "mode" { 0 } else { 1 };
        let takes_order = self.name.contains("percentile") || self.name.contains("quantile") || self.name == "mode";
        if takes_order
            && self.arguments.len() == wanted
            && let Some((value, descends)) = self.order.pop()
        {
            // Only the key for `NULLS FIRST` may be left, and nulls do not count.
            refuse(&[(
                "more than one key here",
                self.order.iter().any(|(key, _)| *key != value.clone().present_test()),
            )])?;
            refuse(&[("DESC in this function", descends && !self.name.ends_with("_cont"))])?;
            if descends {
                self.arguments[0] = Expr::float(1.0 - as_float(&fraction(&self.arguments[0])?).unwrap_or_default());
            }
            self.arguments.insert(0, value);
        } else {
            refuse(&[("ORDER BY in `mode`", self.name == "mode" && !self.order.is_empty())])?;
        }
        Ok(self)
    }
}

impl Binder<'_> {
    pub fn aggregate(&mut self, call: Call) -> Result<Expr> {
        let mut call = call.with_ordered_value()?;
        if call.ignores_nulls || call.name == "any_value" {
            call = call.where_present(&call.arguments[..call.arguments.len().min(1)]);
        }
        let span = call.span;
        match (call.name.as_str(), &call.arguments[..]) {
            ("any_value", [value]) => self.apply("first", vec![value.clone()], &call),
            ("var_pop", [_]) => self.of_population("variance", &call),
            ("covar_pop", [_, _]) => self.of_population("covar", &call),
            ("stddev_pop", [_]) => Ok(Expr::call("sqrt", [self.of_population("variance", &call)?])),
            ("regr_r2", [_, _]) => {
                let correlation = self.apply("corr", call.arguments.clone(), &call)?;
                Ok(correlation.clone() * correlation)
            }
            ("regr_slope", [y, x]) => self.slope(y, x, &call),
            ("regr_intercept", [y, x]) => {
                let both = call.where_present(&call.arguments);
                let slope = self.slope(y, x, &call)?;
                Ok(self.apply("mean", vec![y.clone()], &both)? - slope * self.apply("mean", vec![x.clone()], &both)?)
            }
            ("quantile" | "quantile_disc" | "percentile_disc", [value, share]) => {
                let values = self.apply("list", vec![value.clone()], &call.where_present(&call.arguments[..1]))?;
                self.defined_call("nearest rank", vec![values, Expr::Literal(fraction(share)?)], span)
            }
            (name, _) => match library_function(name) {
                Some(function) => self.library_aggregate(function, &call),
                None => Err(call.wrong_arity()),
            },
        }
    }

    fn library_aggregate(&mut self, function: Aggregator, call: &Call) -> Result<Expr> {
        let (of, rest) = call.arguments.split_at(function.fields().min(call.arguments.len()));
        let mut aggregation = Aggregation::new(function.name(), of);
        aggregation.parameter = match (function.name(), rest) {
            (name, _) if of.len() < function.fields() && (name != "count" || call.is_distinct) => {
                return Err(call.wrong_arity());
            }
            ("quantile" | "approx_quantile", [share]) => fraction(share)?,
            ("string_agg", [Expr::Literal(separator @ Value::Str(_))]) => separator.clone(),
            ("string_agg", [_]) => fail!("the separator must be a constant text"),
            ("quantile" | "approx_quantile", _) | (_, [_, ..]) => return Err(call.wrong_arity()),
            (_, []) => Value::Null,
        };
        match function.name() {
            "sum" => aggregation.of = vec![self.defined_call("number of", aggregation.of, call.span)?],
            "string_agg" => aggregation.of = vec![self.defined_call("as text", aggregation.of, call.span)?],
            _ => {}
        }
        let result = self.over_rows(aggregation, call)?;
        if function.name() == "list" { self.defined_call("unless empty", vec![result], call.span) } else { Ok(result) }
    }

    fn of_population(&mut self, function: &str, call: &Call) -> Result<Expr> {
        let sample = self.apply(function, call.arguments.clone(), call)?;
        let count = self.apply("count", call.arguments[..1].to_vec(), &call.where_present(&call.arguments[1..]))?;
        self.defined_call("of population", vec![sample, count], call.span)
    }

    fn slope(&mut self, y: &Expr, x: &Expr, call: &Call) -> Result<Expr> {
        let covariance = self.apply("covar", vec![y.clone(), x.clone()], call)?;
        let variance = self.apply("variance", vec![x.clone()], &call.where_present(std::slice::from_ref(y)))?;
        Ok(covariance / self.defined_call("nullif", vec![variance, Expr::int(0)], call.span)?)
    }

    /// One of the library's aggregates, over the rows that `call` is about.
    pub fn apply(&mut self, function: &str, of: Vec<Expr>, call: &Call) -> Result<Expr> {
        self.over_rows(Aggregation::new(function, of), call)
    }

    fn over_rows(&mut self, mut aggregation: Aggregation, call: &Call) -> Result<Expr> {
        aggregation.condition.clone_from(&call.filter);
        let mut is_distinct = call.is_distinct;
        match aggregation.function.name() {
            "count" if is_distinct => {
                aggregation.function = Aggregator::declared("count_distinct");
                is_distinct = false;
            }
            "min" | "max" | "any" | "all" | "count_distinct" | "approx_count_distinct" => is_distinct = false,
            _ => {}
        }
        let order = if aggregation.function.follows_order { call.order.clone() } else { Vec::new() };
        let Some(window) = &call.window else {
            let name = aggregation.function.name();
            return Ok(self.marker(
                name,
                Pending::Aggregate(AggregateCall { aggregation, is_distinct, order }),
                call.span,
            ));
        };
        if is_distinct || !order.is_empty() && order != window.order {
            return Err(Error::new(format!(
                "over a window, `{}` takes neither DISTINCT nor an order of its own",
                call.name
            )));
        }
        Ok(self.over(Analytic::Aggregate(aggregation, Some(window.frame.clone())), window, call.span))
    }
}
