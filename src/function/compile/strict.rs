//! Steps of built-in functions that give SQL's meaning: null in is null out, and a column has one type of number.

use super::emitter::Emitter;
use super::val::Val;
use super::{Emit, unsupported};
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

    /// Numbers of several kinds become the widest. So do times, and texts beside them.
    fn as_common_type(&mut self, value: &Val) -> Emit {
        let ty = self.reads.peek(&value.ty);
        if ty.members().iter().filter(|member| **member != Type::Null).count() < 2 {
            return Ok(value.clone());
        }
        let has_doubles = ty.members().contains(&Type::Float);
        let time = ty.members().iter().find(|member| member.is_time()).cloned();
        let alike = self.cases(value, &mut |emitter, member| {
            let conversion = match (&member.ty, &time) {
                (number, _) if number.is_number() && has_doubles => "to_float",
                (Type::Str, Some(time)) if *time == Type::DATE => "parse_date",
                (Type::Str, Some(_)) => "parse_time",
                _ => return Ok(member),
            };
            let Some((converted, _)) = emitter.native(conversion, &[member]) else { return unsupported(conversion) };
            match time.as_ref().filter(|_| converted.ty.is_time()) {
                Some(time) => emitter.coerce(&converted, time),
                None => Ok(converted),
            }
        })?;
        self.coerce(&alike, &alike.ty.settled())
    }
}
