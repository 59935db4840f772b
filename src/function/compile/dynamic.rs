//! Values of type `any`, such as `parse_json` gives. Each step finds out from the value what it is to do.

use super::access::Outcome;
use super::emitter::Emitter;
use super::val::Val;
use super::{Emit, unsupported};
use crate::error::Result;
use crate::function::library::{self, Generic};
use crate::function::{dialect, failure};
use crate::value::ops::{Arithmetic, Comparison};
use crate::value::{Type, Value, json, words};

/// Rhai's own functions that neither change their arguments nor call a closure.
const PURE: [&str; 8] = ["keys", "values", "get", "is_empty", "extract", "join", "field_at", "with_field_at"];

fn is_null(any: &[u64]) -> bool {
    matches!(words::bytes(any), [0] | b"null")
}

impl Emitter<'_, '_> {
    pub fn is_any(&self, value: &Val) -> bool {
        self.reads.peek(&value.ty) == Type::Any
    }

    pub fn is_null_any(&mut self, value: &Val) -> Val {
        let value = self.reveal(value);
        self.host(&value.words, &Type::Bool, |_, io| {
            io[0] = u64::from(is_null(io));
            Ok(())
        })
    }

    /// `receiver[key]`, or with `is_property` `receiver.key`.
    pub fn dynamic_field(&mut self, receiver: &Val, key: &Val, is_literal: bool, is_property: bool) -> Val {
        let (receiver, key) = (self.reveal(receiver), self.reveal_all(key));
        self.host(&[receiver.words, key.words].concat(), &Type::Any, move |cx, io| {
            if let (object @ [b'{', ..], (Type::Str, name)) = (words::bytes(io), words::member(&key.ty, &io[2..])) {
                let field = words::of_bytes(json::field(object, words::text(name)).unwrap_or(b"null"));
                io[..2].copy_from_slice(&field);
                return Ok(());
            }
            let (receiver, key) = (words::read(&Type::Any, io), words::read(&key.ty, &io[2..]));
            let mut field = Vec::new();
            words::write(&field_of(receiver, key, is_literal, is_property)?, &Type::Any, &cx.arena, &mut field)?;
            io[..2].copy_from_slice(&field);
            Ok(())
        })
    }

    pub fn dynamic_operator(&mut self, symbol: &str, operands: &[Val]) -> Emit {
        if let ([value, Val { ty: Type::Null, .. }] | [Val { ty: Type::Null, .. }, value], "==" | "!=") =
            (operands, symbol)
        {
            let is_null = self.is_null_any(value);
            return if symbol == "==" { Ok(is_null) } else { self.operator("!", &[is_null]) };
        }
        if let ([value, Val { ty: Type::Str, .. }], "==" | "!=") = (operands, symbol) {
            let (is_equal, words) = (symbol == "==", [self.reveal(value).words, operands[1].words.clone()].concat());
            return Ok(self.host(&words, &Type::Bool, move |_, io| {
                let by_value = || Comparison::Equal.apply(&words::read(&Type::Any, io), &words::text(&io[2..]).into());
                let equals = json::plain_text(words::bytes(io))
                    .map_or_else(by_value, |text| Ok(text == words::bytes(&io[2..])))?;
                io[0] = u64::from(equals == is_equal);
                Ok(())
            }));
        }
        if let Some((_, comparison)) = Comparison::ALL.into_iter().find(|(known, _)| *known == symbol) {
            return self.boxed(operands, &Type::Bool, move |_, values| {
                comparison.apply(&values[0], &values[1]).map(Value::Bool)
            });
        }
        let Some((symbol, operator)) = Arithmetic::ALL.into_iter().find(|(known, _)| *known == symbol) else {
            return unsupported("a value of type any");
        };
        self.boxed(operands, &Type::Any, move |_, values| match &values[..] {
            [
                a @ (Value::Int(_) | Value::Float(_) | Value::Null),
                b @ (Value::Int(_) | Value::Float(_) | Value::Null),
            ] => operator.apply(a, b),
            [Value::Str(a), Value::Str(b)] if operator == Arithmetic::Add => Ok(Value::Str([a.as_str(), b].concat())),
            _ => dialect::call_standard(symbol, &values).map(|(result, _)| result),
        })
    }

    /// Calls a function with an argument of type `any`, unless it is one that only the interpreter can.
    pub fn dynamic_call(&mut self, name: &str, arguments: &[Val]) -> Emit<Option<Outcome>> {
        let result = match (name, arguments) {
            ("type_of", [_]) => {
                self.boxed(arguments, &Type::Str, |_, values| Ok(type_name(values[0].kind()).into()))?
            }
            ("holds", [_]) => {
                self.boxed(arguments, &Type::Bool, |_, values| Ok(Value::Bool(values[0] == Value::Bool(true))))?
            }
            ("is_case$", [_, _]) => {
                self.boxed(arguments, &Type::Bool, |_, values| Ok(Value::Bool(values[0] == values[1])))?
            }
            ("map" | "filter" | "some" | "all" | "find" | "reduce", [items, rest @ ..]) if self.is_any(items) => {
                let items = self.coerce(items, &Type::list(Type::Any))?;
                self.method(name, &items, rest)?.0
            }
            _ if PURE.contains(&name) || library::names().any(|known| library::is_spelling(name, known)) => {
                let result = if name == "len" { Type::Int } else { Type::Any };
                let (updates, name) = (["trim", "replace"].contains(&name), name.to_owned());
                let call =
                    move |_: &_, values: Vec<Value>| dialect::call_standard(&name, &values).map(|(result, _)| result);
                let result = self.boxed(arguments, &result, call)?;
                return Ok(Some((result.clone(), updates.then_some(result))));
            }
            ("to_string", [value]) => self.text(value)?,
            _ => return Ok(None),
        };
        Ok(Some((result, None)))
    }

    pub fn generic(&mut self, generic: &'static Generic, arguments: &[Val]) -> Emit {
        let result = (generic.result)();
        if arguments.iter().any(|argument| self.is_any(argument)) {
            return self.boxed(arguments, &result, |cx, values| generic.call(cx, &values));
        }
        let Val { ty: types, words, .. } = self.reveal_all(&Val::record(None, arguments));
        self.unify([&types])?;
        let (width, places): (_, Vec<_>) = (result.width(), types.offsets().map(|(at, ty)| (at, ty.clone())).collect());
        Ok(self.host(&words, &result, move |cx, io| {
            let arguments: [_; 3] = std::array::from_fn(|index| {
                places.get(index).map_or((&Type::Null, &io[..0]), |(at, ty)| (ty, &io[*at..]))
            });
            let result = (generic.run)(cx, &arguments[..places.len()])?;
            io[..width].copy_from_slice(&result[..width]);
            Ok(())
        }))
    }
}

/// What `type_of` gives for a kind of value.
pub fn type_name(kind: &'static str) -> &'static str {
    match kind {
        "null" => "()",
        "boolean" => "bool",
        "long" => "i64",
        "double" => "f64",
        other => other,
    }
}

fn field_of(receiver: Value, key: Value, is_literal: bool, is_property: bool) -> Result<Value> {
    let position = |index: i64, len: usize| {
        let position = usize::try_from(if index < 0 { index + len as i64 } else { index }).ok();
        position.filter(|position| *position < len).ok_or_else(|| failure::out_of_bounds(index, len))
    };
    Ok(match (receiver, key) {
        (Value::Map(mut entries), Value::Str(name)) => entries.remove(&name).unwrap_or_default(),
        (Value::Row(names, mut fields), Value::Str(name)) => match names.iter().position(|known| *known == name) {
            None if is_literal => return Err(failure::no_field(&name, &names)),
            position => position.map_or(Value::Null, |position| fields.swap_remove(position)),
        },
        (Value::Array(mut items), Value::Int(index)) => items.swap_remove(position(index, items.len())?),
        (Value::Str(text), Value::Int(index)) => {
            Value::Char(text.chars().nth(position(index, text.chars().count())?).unwrap_or_default())
        }
        (other, Value::Str(name)) if is_property => {
            let kind = other.kind();
            dialect::call_standard(&format!("get${name}"), &[other]).map_err(|_| failure::no_property(&name, kind))?.0
        }
        (Value::Array(_) | Value::Str(_), key) => return Err(failure::expected("long", key.kind())),
        (Value::Map(_), key) => return Err(failure::expected("string", key.kind())),
        (other, _) => return Err(failure::not_indexable(other.kind())),
    })
}
