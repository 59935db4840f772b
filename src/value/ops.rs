//! What arithmetic and comparison mean. The interpreter calls these; generated code is tested against them.

use std::cmp::Ordering;

use serde::{Deserialize, Serialize};

use super::Value;
use super::time::Time;
use crate::error::{Error, Result};
use crate::fail;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
}

impl Arithmetic {
    pub const ALL: [(&str, Arithmetic); 6] = [
        ("+", Self::Add),
        ("-", Self::Subtract),
        ("*", Self::Multiply),
        ("/", Self::Divide),
        ("%", Self::Remainder),
        ("**", Self::Power),
    ];

    pub fn symbol(self) -> &'static str {
        Self::ALL[self as usize].0
    }

    pub fn overflow(self) -> Error {
        Error::new(format!("integer overflow in `{}`", self.symbol()))
    }

    pub fn division_by_zero() -> Error {
        Error::new("division by zero")
    }

    pub fn on_ints(self, a: i64, b: i64) -> Result<i64> {
        let result = match self {
            Self::Divide | Self::Remainder if b == 0 => return Err(Self::division_by_zero()),
            Self::Power if b < 0 => fail!("an integer cannot be raised to a negative power; use a double"),
            Self::Add => a.checked_add(b),
            Self::Subtract => a.checked_sub(b),
            Self::Multiply => a.checked_mul(b),
            Self::Divide => a.checked_div(b),
            Self::Remainder => a.checked_rem(b),
            Self::Power => u32::try_from(b).ok().and_then(|b| a.checked_pow(b)),
        };
        result.ok_or_else(|| self.overflow())
    }

    pub fn on_floats(self, a: f64, b: f64) -> f64 {
        match self {
            Self::Add => a + b,
            Self::Subtract => a - b,
            Self::Multiply => a * b,
            Self::Divide => a / b,
            Self::Remainder => a % b,
            Self::Power => a.powf(b),
        }
    }

    /// For numbers and null.
    pub fn apply(self, a: &Value, b: &Value) -> Result<Value> {
        Ok(match (a, b, as_float(a).zip(as_float(b))) {
            (Value::Int(a), Value::Int(b), _) => Value::Int(self.on_ints(*a, *b)?),
            (_, _, Some((a, b))) => Value::Float(self.on_floats(a, b)),
            _ => Value::Null,
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

impl Comparison {
    pub const ALL: [(&str, Comparison); 6] = [
        ("==", Self::Equal),
        ("!=", Self::NotEqual),
        ("<", Self::Less),
        ("<=", Self::LessOrEqual),
        (">", Self::Greater),
        (">=", Self::GreaterOrEqual),
    ];

    pub fn is_equality(self) -> bool {
        matches!(self, Self::Equal | Self::NotEqual)
    }

    /// The outcome where at least one side is null.
    pub fn with_null(self, both: bool) -> bool {
        self.is_equality() && both == (self == Self::Equal)
    }

    pub fn apply(self, a: &Value, b: &Value) -> Result<bool> {
        Ok(match self {
            Self::Equal => equal(a, b)?,
            Self::NotEqual => !equal(a, b)?,
            Self::Less => order(a, b)?.is_some_and(Ordering::is_lt),
            Self::LessOrEqual => order(a, b)?.is_some_and(Ordering::is_le),
            Self::Greater => order(a, b)?.is_some_and(Ordering::is_gt),
            Self::GreaterOrEqual => order(a, b)?.is_some_and(Ordering::is_ge),
        })
    }
}

pub fn as_float(value: &Value) -> Option<f64> {
    match value {
        Value::Int(number) => Some(*number as f64),
        Value::Float(number) => Some(*number),
        _ => None,
    }
}

/// A timestamp, from a time or an integer.
pub fn as_millis(value: &Value) -> Option<i64> {
    match value {
        Value::Int(millis) => Some(*millis),
        Value::Time(micros) => Some(Time(*micros).millis()),
        _ => None,
    }
}

fn named(value: &Value) -> Option<Vec<(&String, &Value)>> {
    let mut fields: Vec<_> = match value {
        Value::Row(names, fields) => names.iter().zip(fields).collect(),
        Value::Map(entries) => entries.iter().collect(),
        _ => return None,
    };
    fields.sort_by_key(|(name, _)| *name);
    Some(fields)
}

fn all_equal<'a>(pairs: impl Iterator<Item = (&'a Value, &'a Value)>) -> Result<bool> {
    pairs.map(|(a, b)| equal(a, b)).find(|same| !matches!(same, Ok(true))).unwrap_or(Ok(true))
}

fn equal(a: &Value, b: &Value) -> Result<bool> {
    let is_composite = |value: &Value| matches!(value, Value::Array(_) | Value::Row(..) | Value::Map(_));
    Ok(match (a, b) {
        (Value::Null, _) | (_, Value::Null) => a == b,
        (Value::Array(a), Value::Array(b)) => a.len() == b.len() && all_equal(a.iter().zip(b))?,
        _ if let Some((a, b)) = named(a).zip(named(b)) => {
            a.iter().map(|field| field.0).eq(b.iter().map(|field| field.0))
                && all_equal(a.iter().zip(&b).map(|(a, b)| (a.1, b.1)))?
        }
        _ if is_composite(a) || is_composite(b) => false,
        _ => order(a, b)? == Some(Ordering::Equal),
    })
}

/// `None` where null or NaN decides.
pub fn order(a: &Value, b: &Value) -> Result<Option<Ordering>> {
    Ok(match (a, b) {
        (Value::Null, _) | (_, Value::Null) => None,
        (Value::Bool(a), Value::Bool(b)) => Some(a.cmp(b)),
        (Value::Int(a), Value::Int(b))
        | (Value::Time(a), Value::Time(b))
        | (Value::Duration(a), Value::Duration(b)) => Some(a.cmp(b)),
        (Value::Str(a), Value::Str(b)) => Some(a.cmp(b)),
        (Value::Time(a), Value::Str(text)) if let Some(b) = Time::spelt(text) => Some(a.cmp(&b.0)),
        (Value::Str(_), Value::Time(_)) => order(b, a)?.map(Ordering::reverse),
        (Value::Char(a), Value::Str(_) | Value::Char(_)) => order(&Value::Str(a.to_string()), b)?,
        (Value::Str(_), Value::Char(b)) => order(a, &Value::Str(b.to_string()))?,
        (Value::Array(a), Value::Array(b)) => {
            let mut orders = a.iter().zip(b).map(|(a, b)| order(a, b));
            orders
                .find(|order| !matches!(order, Ok(Some(Ordering::Equal))))
                .unwrap_or(Ok(Some(a.len().cmp(&b.len()))))?
        }
        _ if let Some((a, b)) = as_float(a).zip(as_float(b)) => a.partial_cmp(&b),
        _ => return Err(incomparable(a.kind(), b.kind())),
    })
}

pub fn incomparable(a: &str, b: &str) -> Error {
    let error = Error::new(format!("cannot compare {a} with {b}"));
    if [a, b] == ["time", "string"] {
        error.note("a string must spell a time, as \"2026-03-01\" does")
    } else if a == "string" || b == "string" {
        error.note("convert one side with parse_int, parse_float or to_string")
    } else {
        error
    }
}
