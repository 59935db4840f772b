//! What has been seen at each place of the records, and the type that holds it.

use indexmap::IndexMap;
use jiter::JsonValue;
use serde::{Deserialize, Serialize};

use crate::connector::MAX_EXACT_INT;
use crate::error::Result;
use crate::value::json::{MAX_NESTING, nested_too_deep};
use crate::value::{Reads, Type};

/// Objects with more names among them are maps, whose names are data.
const MAX_FIELDS: usize = 1000;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Shape {
    /// How many values there were, nulls included.
    count: usize,
    has: [bool; 6],
    elements: Option<Box<Shape>>,
    objects: usize,
    fields: IndexMap<String, Shape>,
    /// Takes the place of the fields once they are too many.
    entries: Option<Box<Shape>>,
}

enum Has {
    Null,
    Bool,
    Int,
    InexactInt,
    Float,
    Str,
}

impl Shape {
    pub fn observe(&mut self, value: &JsonValue, depth: usize) -> Result<()> {
        if depth > MAX_NESTING {
            return Err(nested_too_deep());
        }
        self.count += 1;
        let scalar = match value {
            JsonValue::Null => Has::Null,
            JsonValue::Bool(_) => Has::Bool,
            JsonValue::Int(number) if number.unsigned_abs() <= MAX_EXACT_INT => Has::Int,
            JsonValue::Int(_) | JsonValue::BigInt(_) => Has::InexactInt,
            JsonValue::Float(_) => Has::Float,
            JsonValue::Str(_) => Has::Str,
            JsonValue::Array(items) => {
                let elements = self.elements.get_or_insert_default();
                return items.iter().try_for_each(|item| elements.observe(item, depth + 1));
            }
            JsonValue::Object(fields) => {
                self.objects += 1;
                return fields.iter().try_for_each(|(name, field)| self.field(name).observe(field, depth + 1));
            }
        };
        self.has[scalar as usize] = true;
        Ok(())
    }

    fn field(&mut self, name: &str) -> &mut Shape {
        if self.fields.len() >= MAX_FIELDS || self.entries.is_some() {
            let entries = self.entries.get_or_insert_default();
            self.fields.drain(..).for_each(|(_, field)| entries.merge(field));
            return entries;
        }
        let index =
            self.fields.get_index_of(name).unwrap_or_else(|| self.fields.insert_full(name.into(), Shape::default()).0);
        &mut self.fields[index]
    }

    pub fn merge(&mut self, other: Shape) {
        (self.count, self.objects) = (self.count + other.count, self.objects + other.objects);
        self.has = std::array::from_fn(|at| self.has[at] || other.has[at]);
        other.elements.into_iter().for_each(|elements| self.elements.get_or_insert_default().merge(*elements));
        other.fields.into_iter().for_each(|(name, field)| self.field(&name).merge(field));
        if let Some(entries) = other.entries {
            self.entries.get_or_insert_default().merge(*entries);
            self.field("");
        }
    }

    /// Unless every record `is_known`, a job that cannot rerun takes every field to be optional.
    pub fn record_type(&self, is_known: bool, can_rerun: bool) -> Type {
        let expects_more = !is_known && !can_rerun;
        let inner = |shape: &Shape, is_optional: bool| match shape.record_type(is_known, can_rerun) {
            Type::Null | Type::Never if expects_more => Type::Any,
            ty if is_optional => ty.nullable(),
            ty => ty,
        };
        let [null, boolean, int, inexact, float, text] = self.has;
        let scalars = [
            (null, Type::Null),
            (boolean, Type::Bool),
            (inexact || int && !float, Type::Int),
            (float, Type::Float),
            (text, Type::Str),
        ];
        let list = self.elements.as_ref().map(|elements| Type::list(inner(elements, false)));
        let object = match &self.entries {
            Some(entries) => Type::Map(inner(entries, false).into()),
            None => {
                let fields =
                    self.fields.values().map(|field| inner(field, expects_more || field.count != self.objects));
                Type::Row(self.fields.keys().cloned().collect(), fields.collect())
            }
        };
        let members: Vec<_> = scalars
            .into_iter()
            .filter_map(|(is_seen, ty)| is_seen.then_some(ty))
            .chain(list)
            .chain((self.objects > 0).then_some(object))
            .collect();
        Type::unify_all(&members, &Reads::default())
    }
}
