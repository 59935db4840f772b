//! Steps of built-in functions that give SQL's meaning: null in is null out, and a column has one type of number.

use super::Emit;
use super::emitter::Emitter;
use super::val::Val;
use crate::function::ir::Expr;
use crate::value::{Type, Value};

impl<'a> Emitter<'a, '_> {
    /// Null if `value` is. Otherwise `body`, in which the variable `name` has no null among its types.
    pub fn unless_null(&mut self, name: &'a str, value: &'a Expr, body: &'a Expr) -> Emit {
        let value = self.expression(value)?;
        let mut within = |emitter: &mut Self, value: Val| {
            if value.ty == Type::Null {
                return Ok(value);
            }
            emitter.in_block(|emitter| {
                emitter.declare(name, value, false);
                emitter.expression(body)
            })
        };
        if !self.is_any(&value) {
            return self.cases(&value, &mut within);
        }
        let is_null = self.is_null_any(&value);
        self.choose(&is_null, &mut |emitter, is_null| {
            within(emitter, if is_null { Val::null() } else { value.clone() })
        })
    }

    /// Calls the step of this name, if there is one.
    pub fn unifying_step(&mut self, name: &str, arguments: &[Val]) -> Emit<Option<Val>> {
        Ok(Some(match (name, arguments) {
            ("common$", [value]) => self.as_common_type(value)?,
            ("type_name$", [value]) => self.literal(Value::Str(self.reads.read_all(&value.ty).to_string())),
            // These two keep an arm that is never taken, since it still has a say in the common type.
            ("unknown$", [value]) => Val { known: None, ..value.clone() },
            ("nullable$", [value]) => {
                let value = self.reveal(value);
                self.coerce(&value, &value.ty.nullable())?
            }
            _ => return Ok(None),
        }))
    }
}
