//! Objects with exactly their own keys, for the jobs that look at keys: see [`Form`].

use jiter::JsonValue;

use super::shape::{Form, Has, Shape};
use crate::connector::MAX_EXACT_INT;
use crate::error::{Cause, Error, Result, excerpt};
use crate::value::Value;
use crate::value::json::{MAX_NESTING, nested_too_deep, to_value};

fn misfit(what: &str) -> Error {
    let error = Error::new(format!("a record has {what}, unlike those at the start of the file"));
    error.because(Cause::Misfit)
}

impl Shape {
    /// An object is a row where all have the same keys, and otherwise a map. Numbers are what they are in rows.
    pub fn own_value(&self, json: &JsonValue, depth: usize) -> Result<Value> {
        self.converted(json, depth, self.form == Form::Own { is_checked: true })
    }

    fn converted(&self, json: &JsonValue, depth: usize, is_checked: bool) -> Result<Value> {
        let inner = |shape: Option<&Shape>, json: &JsonValue| match shape {
            Some(shape) => shape.converted(json, depth + 1, is_checked),
            None => to_value(json, depth + 1),
        };
        Ok(match json {
            _ if depth > MAX_NESTING => return Err(nested_too_deep()),
            JsonValue::Int(number) if self.has_only_doubles() && number.unsigned_abs() <= MAX_EXACT_INT => {
                Value::Float(*number as f64)
            }
            JsonValue::Float(_) if is_checked && !self.has(Has::Float) => return Err(misfit("a double")),
            JsonValue::Array(items) => {
                Value::Array(items.iter().map(|item| inner(self.elements(), item)).collect::<Result<_>>()?)
            }
            JsonValue::Object(fields) => {
                let fields = fields.iter().map(|(name, field)| match self.known_field(name) {
                    None if is_checked => Err(misfit(&format!("a field `{}`", excerpt(name)))),
                    shape => Ok((name.to_string(), inner(shape, field)?)),
                });
                let mut entries: std::collections::BTreeMap<_, _> = fields.collect::<Result<_>>()?;
                let is_row = !self.keys_vary()
                    && self.names().len() == entries.len()
                    && self.names().all(|name| entries.contains_key(name));
                if is_row {
                    let fields = self.names().filter_map(|name| entries.remove(name));
                    Value::Row(self.names().cloned().collect(), fields.collect())
                } else {
                    Value::Map(entries)
                }
            }
            scalar => to_value(scalar, depth)?,
        })
    }
}
