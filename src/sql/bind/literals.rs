//! Constants: those that are written, and those that are bound.

use sqlparser::ast;

use super::Binder;
use super::expression::text;
use super::scope::Scope;
use crate::error::{Error, Result, Span, excerpt};
use crate::plan::Expr;
use crate::sql::{named, refuse, unknown, unsupported};
use crate::value::time::{Duration, MONTHS_PER_YEAR, Months};
use crate::value::{Decimal, Value};

/// A long if it can be, a double if it has an exponent, and else a decimal as far as that has digits.
pub fn number(written: &str) -> Result<Expr> {
    let digits = written.replace('_', "");
    let exact = || Decimal::parse(&digits).filter(|_| !digits.contains(['e', 'E'])).map(Value::Decimal);
    let rounded = || digits.parse().ok().filter(|number: &f64| number.is_finite()).map(Value::Float);
    let value = digits.parse().ok().map(Value::Int).or_else(exact).or_else(rounded);
    value.map(Expr::Literal).ok_or_else(|| Error::new(format!("`{}` is not a number", excerpt(written))))
}

/// A list, and not a tuple, whose items have one type.
pub fn list_of(items: Vec<Expr>) -> Expr {
    Expr::Tuple(items).each(Expr::Record.common())
}

/// As in `'2 days 12 hours'` and `'1 year'`.
pub fn spelt_interval(written: &str) -> Result<Value> {
    let unreadable =
        || Error::new(format!("{:?} is not an interval", excerpt(written))).note("write one like '3 days'");
    let span: jiff::Span = written.trim().to_lowercase().parse().map_err(|_| unreadable())?;
    let months = i64::from(span.get_years()) * MONTHS_PER_YEAR + i64::from(span.get_months());
    let fixed =
        span.years(0).months(0).to_duration(jiff::SpanRelativeTo::days_are_24_hours()).map_err(|_| unreadable())?;
    match (months, i64::try_from(fixed.as_micros()).map_err(|_| unreadable())?) {
        (0, micros) => Ok(Value::Duration(Duration::of_micros(micros))),
        (months, 0) => Ok(Value::Months(Months(months))),
        _ => Err(Error::new("an interval has either months or a fixed length")
            .note("add two intervals, one after the other")),
    }
}

impl Binder<'_> {
    pub fn literal(&mut self, value: &ast::Value) -> Result<Expr> {
        use ast::Value::*;
        match value {
            Number(digits, false) => number(digits),
            SingleQuotedString(own) | NationalStringLiteral(own) => Ok(text(own)),
            DollarQuotedString(own) => Ok(text(&own.value)),
            HexStringLiteral(digits) if let Ok(bytes) = hex::decode(digits) => Ok(Expr::Literal(Value::Bytes(bytes))),
            Boolean(flag) => Ok(Expr::flag(*flag)),
            Null => Ok(Expr::NULL),
            Placeholder(name) if let Some(name) = name.strip_prefix(['$', ':']) => {
                self.parameter(name).map(Expr::Literal)
            }
            Placeholder(_) => Err(Error::new("a parameter needs a name, as in `$limit`")),
            other => Err(unsupported(format!("`{other}`"))),
        }
    }

    fn parameter(&self, name: &str) -> Result<Value> {
        let values = &self.text.bindings.values;
        let bound = named(name, values, |(own, _)| own).pop().map(|(_, value)| value.clone());
        let hint = "an array or a row must be bound, as in `benv.sql(text, #{ ids: ids })`";
        let missing = || unknown("parameter", name, values.iter().map(|(own, _)| own.as_str())).note(hint);
        bound.or_else(|| self.catalog.variable(name)).ok_or_else(missing)
    }

    pub fn interval(&mut self, interval: &ast::Interval, scope: Scope, span: Span) -> Result<Expr> {
        refuse(&[("an interval from one unit TO another", interval.last_field.is_some())])?;
        match (self.expr(&interval.value, scope)?, &interval.leading_field) {
            (size, Some(unit)) => self.defined_call("interval of", vec![size, text(unit)], span),
            (Expr::Literal(Value::Str(written)), None) => spelt_interval(&written).map(Expr::Literal),
            _ => Err(Error::new("this interval needs a unit, as in `INTERVAL 3 DAY`")),
        }
    }
}
