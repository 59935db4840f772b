//! Values of type `any`, such as `parse_json` gives. Each step finds out from the value what it is to do.

use super::Emit;
use super::access::Outcome;
use super::any::{calculate, field_of, json_element, json_len, with_field};
use super::emitter::{Emitter, Handle};
use super::operators::find;
use super::val::Val;
use crate::error::Result;
use crate::function::library::{self, Generic};
use crate::function::{Context, dialect, failure};
use crate::value::list::List;
use crate::value::ops::{Arithmetic, Comparison};
use crate::value::{Type, Value, json, words};

/// Rhai's own functions that neither change their arguments nor call a closure.
const PURE: [&str; 8] = ["keys", "values", "get", "is_empty", "extract", "join", "field_at", "with_field_at"];

type Quick = fn(&Context, &mut [u64]) -> Option<()>;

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
    pub fn dynamic_field(&mut self, receiver: &Val, key: &Val, is_literal: bool, is_property: bool) -> Emit {
        let key_type = self.reads.read_all(&key.ty);
        let unparsed = move |_: &_, io: &mut [u64]| {
            let field = words::of_bytes(match (words::bytes(io), words::member(&key_type, &io[2..])) {
                (object @ [b'{', ..], (Type::Str, name)) => json::field(object, words::text(name)).unwrap_or(b"null"),
                (array, (Type::Int, position)) => json_element(array, position[0])?,
                _ => return None,
            });
            io[..2].copy_from_slice(&field);
            Some(())
        };
        self.boxed_unless(&[receiver.clone(), key.clone()], &Type::Any, unparsed, move |_, values| {
            let [receiver, key] = values.try_into().expect("two arguments");
            field_of(receiver, key, is_literal, is_property)
        })
    }

    /// The receiver with `new` in place of `old`. Mostly a text has been trimmed and is still the same.
    pub fn with_dynamic_field(&mut self, receiver: &Val, key: &Val, old: &Val, new: &Val) -> Emit {
        let arguments = [receiver.clone(), self.coerce(old, &Type::Any)?, self.coerce(new, &Type::Any)?, key.clone()];
        let stays = |_: &_, io: &mut [u64]| {
            let is_text = |old| matches!(words::read(&Type::Any, &io[4..]), Value::Str(new) if new.as_bytes() == old);
            (io[2..4] == io[4..6] || json::plain_text(words::bytes(&io[2..])).is_some_and(is_text)).then_some(())
        };
        self.boxed_unless(&arguments, &Type::Any, stays, |_, values| {
            let [receiver, _, new, key] = values.try_into().expect("four arguments");
            with_field(receiver, key, new)
        })
    }

    /// An index of type `any` as the type that `receiver` takes, if that is sure.
    pub fn as_index(&mut self, index: &Val, receiver: &Val) -> Emit {
        match self.reads.peek(&receiver.ty).members() {
            [Type::Map(_) | Type::Row(..)] => self.coerce(index, &Type::Str),
            [Type::List(_) | Type::Tuple(_) | Type::Str] => self.coerce(index, &Type::Int),
            _ => Ok(index.clone()),
        }
    }

    /// An array's elements. Those of JSON stay unparsed. `otherwise` makes an array of any other value, or fails.
    pub fn dynamic_list(&mut self, value: &Val, otherwise: fn(Value) -> Result<Value>) -> Emit {
        let unparsed = |cx: &Context, io: &mut [u64]| {
            let mut elements = cx.scratch.borrow_mut();
            elements.clear();
            json::elements(words::bytes(io), |element| elements.extend(words::of_bytes(element)))?;
            io.copy_from_slice(&List::fixed(cx.arena.copy(&elements), elements.len() / 2).to_words());
            Some(())
        };
        self.boxed_unless(std::slice::from_ref(value), &Type::list(Type::Any), unparsed, move |_, mut values| {
            match values.remove(0) {
                array @ Value::Array(_) => Ok(array),
                other => otherwise(other),
            }
        })
    }

    /// `target += value`, which differs from `+` only for an array.
    pub fn dynamic_addition(&mut self, target: &Val, value: &Val) -> Emit {
        let result = if target.ty == Type::Str { Type::Str } else { Type::Any };
        self.boxed(&[target.clone(), value.clone()], &result, |_, mut values| match &mut values[..] {
            [Value::Array(items), item] if !matches!(item, Value::Array(_)) => {
                items.push(std::mem::take(item));
                Ok(values.remove(0))
            }
            _ => calculate("+", Some(Arithmetic::Add), &values),
        })
    }

    pub fn dynamic_operator(&mut self, symbol: &str, operands: &[Val]) -> Emit {
        if let ([value, Val { ty: Type::Null, .. }] | [Val { ty: Type::Null, .. }, value], "==" | "!=") =
            (operands, symbol)
        {
            let is_null = self.is_null_any(value);
            return if symbol == "==" { Ok(is_null) } else { self.operator("!", &[is_null]) };
        }
        if let ([value, text @ Val { ty: Type::Str, .. }] | [text @ Val { ty: Type::Str, .. }, value], "==" | "!=") =
            (operands, symbol)
        {
            let (is_equal, words) = (symbol == "==", [self.reveal(value).words, text.words.clone()].concat());
            return Ok(self.host(&words, &Type::Bool, move |_, io| {
                let by_value = || Comparison::Equal.apply(&words::read(&Type::Any, io), &words::text(&io[2..]).into());
                let equals = json::plain_text(words::bytes(io))
                    .map_or_else(by_value, |text| Ok(text == words::bytes(&io[2..])))?;
                io[0] = u64::from(equals == is_equal);
                Ok(())
            }));
        }
        if let Some(comparison) = find(&Comparison::ALL, symbol) {
            return self.boxed(operands, &Type::Bool, move |_, values| {
                comparison.apply(&values[0], &values[1]).map(Value::Bool)
            });
        }
        let operator = find(&Arithmetic::ALL, symbol);
        let symbol = symbol.to_owned();
        self.boxed(operands, &Type::Any, move |_, values| calculate(&symbol, operator, &values))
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
                let items = self.dynamic_list(items, |other| Err(failure::expected("an array", other.kind())))?;
                self.method(name, &items, rest)?.0
            }
            ("contains", [range, number]) if matches!(self.handle_of(range), Some(Handle::Range { .. })) => {
                let number = self.coerce(number, &Type::Int)?;
                self.method(name, range, &[number])?.0
            }
            ("contains" | "index_of", [items, _]) if items.ty.is_array() => return Ok(None),
            ("in_case$", [_, _, _, _]) => self.boxed(arguments, &Type::Bool, |_, values| {
                let below = if values[3] == Value::Bool(true) { Comparison::LessOrEqual } else { Comparison::Less };
                let holds = |test: Comparison, bound| test.apply(&values[0], bound).unwrap_or(false);
                Ok(Value::Bool(holds(Comparison::GreaterOrEqual, &values[1]) && holds(below, &values[2])))
            })?,
            _ if PURE.contains(&name) || library::names().any(|known| library::is_spelling(name, known)) => {
                let (result, quick): (_, Quick) = match (name, arguments) {
                    ("len", [_]) => (Type::Int, |_, io| json_len(io).map(|len| io[0] = len)),
                    ("is_empty", [_]) => (Type::Bool, |_, io| json_len(io).map(|len| io[0] = u64::from(len == 0))),
                    ("contains", [_, Val { ty: Type::Str, .. }]) => (Type::Bool, |_, io| {
                        let object = Some(words::bytes(io)).filter(|any| any.starts_with(b"{"))?;
                        io[0] = u64::from(json::field(object, words::text(&io[2..])).is_some());
                        Some(())
                    }),
                    _ => (Type::Any, |_, _| None),
                };
                let (updates, name) = (dialect::receivers::UPDATING.contains(&name), name.to_owned());
                let call =
                    move |_: &_, values: Vec<Value>| dialect::call_standard(&name, &values).map(|(result, _)| result);
                let result = self.boxed_unless(arguments, &result, quick, call)?;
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
