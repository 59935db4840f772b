//! Takes many fields out of a record, or names them, in one step. One at a time, wide rows would be quadratic.

use foldhash::HashMap;

use super::Emit;
use super::emitter::Emitter;
use super::val::Val;
use crate::function::dialect;
use crate::value::{Type, Value};

impl Emitter<'_, '_> {
    /// As [`dialect::pick`].
    pub fn pick(&mut self, record: &Val, fields: &[Value], passes_null: bool) -> Emit {
        if self.is_any(record) {
            let picked = Type::tuple(vec![Type::Any; fields.len()]);
            let fields = fields.to_vec();
            return self.boxed(std::slice::from_ref(record), &picked, move |_, values| {
                dialect::pick(&values[0], &fields, passes_null)
            });
        }
        self.share(record);
        self.cases(record, &mut |emitter, record| {
            let by_name: HashMap<&str, Val> = match &record.ty {
                Type::Null if passes_null => return Ok(Val::record(None, &vec![Val::null(); fields.len()])),
                Type::Row(names, _) => names.iter().map(String::as_str).zip(record.parts()).collect(),
                _ => HashMap::default(),
            };
            let picked = fields.iter().map(|field| match field {
                Value::Str(name) if let Some(found) = by_name.get(name.as_str()) => Ok(found.clone()),
                _ => emitter.field_at(&record, field, None),
            });
            Ok(Val::record(None, &picked.collect::<Emit<Vec<_>>>()?))
        })
    }
}

/// A tuple's fields as a row.
pub fn named(tuple: &Val, names: &[Value]) -> Val {
    Val::row(names.iter().map(Value::to_string).collect(), &tuple.parts())
}
