//! The functions that are not the user's: the library, the prelude, and those that the emitter writes itself.
//!
//! [`Emitter::builtin`] looks for a function in this order:
//!
//! 1. With an argument of type `any`: what [`dynamic`](super::dynamic) can do as the code runs.
//! 2. Those that take their arguments as they come, unions and unread fields too.
//! 3. For each case of the arguments' unions: the emitter's own, then the library's, then the prelude's.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;

use super::access::{Outcome, with_named_field};
use super::calls::{Written, bound};
use super::collections::is_comparable;
use super::dynamic::type_name;
use super::emitter::{Emitter, Handle};
use super::host::give;
use super::prelude::Method;
use super::val::Val;
use super::{Emit, Stop, unsupported};
use crate::error::Result;
use crate::function::library::Generic;
use crate::function::stream::STATE;
use crate::function::{dialect, failure};
use crate::value::compare::spelt_like;
use crate::value::ops::Comparison;
use crate::value::words::{self, TEXT_WORDS};
use crate::value::{Names, Type, Value};

impl Emitter<'_, '_> {
    pub fn builtin(&mut self, name: &str, arguments: &[Val]) -> Emit<Outcome> {
        if let ("plus_present$", [total, next]) = (name, arguments) {
            return self.plus_present(total, next).map(Outcome::of);
        }
        if let ("may_be$", [value, kind]) = (name, arguments) {
            let may_be = |ty: &Type| {
                matches!(ty, Type::Any | Type::Unread(_)) || kind.known_text() == Some(type_name(ty.kind()))
            };
            return Ok(Outcome::of(self.literal(Value::Bool(self.reads.peek(&value.ty).members().iter().any(may_be)))));
        }
        if let Some(result) = self.unifying_step(name, arguments)? {
            return Ok(Outcome::of(result));
        }
        if self.is_dynamic(name, arguments)
            && let Some(outcome) = self.dynamic_call(name, arguments)?
        {
            return Ok(outcome);
        }
        if let Some(result) = self.on_any_type(name, arguments)? {
            return Ok(Outcome::of(result));
        }
        if arguments.is_empty() {
            return self.on_plain_types(name, arguments);
        }
        // So many arguments are split into their cases. What is only stored or passed on need not be read.
        let opened = match (name, arguments) {
            ("push" | "set" | "reduce", _) => 1,
            ("pad", [_, _, _]) => 2,
            ("contains" | "index_of", [items, wanted]) if items.ty.is_array() && self.is_any(wanted) => 1,
            _ => arguments.len(),
        };
        self.changing_cases(&arguments[..opened], &mut |emitter, cases| {
            emitter.on_plain_types(name, &[cases, &arguments[opened..]].concat())
        })
    }

    /// Whether what a call does depends on what is in an argument of type `any`.
    fn is_dynamic(&self, name: &str, arguments: &[Val]) -> bool {
        match (name, arguments) {
            _ if Generic::find(name, arguments.len()).is_some() => false,
            // A new value for the field is only stored.
            (_, [record, ..]) if name.ends_with("field_at") => self.is_any(record),
            _ => arguments.iter().any(|argument| self.is_any(argument)),
        }
    }

    /// The functions that do not ask for their arguments' types, or do so themselves.
    fn on_any_type(&mut self, name: &str, arguments: &[Val]) -> Emit<Option<Val>> {
        let in_prelude = self.frame().is_prelude;
        Ok(Some(match (name, arguments) {
            ("call", [closure, rest @ ..]) => self.call_closure(closure, rest)?,
            ("Fn", [function]) if let Some(name) = function.known_text() => {
                self.handle(Handle::Closure { name: name.into(), captured: Vec::new() })
            }
            ("visit", [closure, rest @ ..]) if in_prelude => match self.arity(closure, rest.len()) {
                Some(count) if count + 1 >= rest.len() => self.call_closure(closure, &rest[..count])?,
                _ => return unsupported("a closure that takes its element as `this`"),
            },
            ("present", [value, Val { ty: Type::Map(held), .. }]) if in_prelude => self.coerce(value, held)?,
            ("field_at" | "with_field_at", [record, Val { known: Some(field), .. }, new @ ..]) => {
                self.share(record);
                self.cases(record, &mut |emitter, record| emitter.field_at(&record, field, new.first()))?
            }
            _ if !self.is_users
                && let Some(result) = self.reshaped(name, arguments)? =>
            {
                result
            }
            (dialect::receivers::COPY_METHOD, [receiver]) => {
                self.share(receiver);
                receiver.clone()
            }
            ("to_float", [number]) if let Some(result) = self.nullable_to_float(number) => result,
            ("sorts_before", [a, b, descending]) if descending.known.is_some() => {
                self.sorts_before(a, b, descending.is_known_true())?
            }
            _ if let Some(generic) = Generic::find(name, arguments.len()) => self.generic(generic, arguments)?,
            ("output", [context, tag, record]) if self.is_context(context) => self.side_output(tag, record)?,
            ("collect", [context, record]) if self.is_context(context) => {
                if self.destination.is_none() {
                    return self.trap(failure::no_collector());
                }
                self.uncaught(|emitter| emitter.collect(record))?;
                Val::null()
            }
            _ => return Ok(None),
        }))
    }

    fn on_plain_types(&mut self, name: &str, arguments: &[Val]) -> Emit<Outcome> {
        if let ("len" | "keys" | "values" | "contains", [Val { ty: Type::Row(names, _), .. }, ..]) = (name, arguments) {
            self.unit.whole_rows.push(names.clone());
        }
        if let Some(changed) = self.mutator(name, arguments)? {
            return Ok(Outcome::changing(changed));
        }
        if let ("remove", [row @ Val { ty: Type::Row(names, _), .. }, key]) = (name, arguments)
            && let Some(key) = key.known_text()
        {
            return Ok(self.remove_field(row, names, key));
        }
        if let ("extract" | "sub_string", [receiver, range]) = (name, arguments)
            && let Some(Handle::Range { start, end, inclusive, .. }) = self.handle_of(range)
        {
            let zero = self.word(0);
            // One more must still fit, for a range that includes its end.
            let greatest = self.word(i64::MAX - 1);
            let start = self.ins().smax(start, zero);
            let end = self.ins().smin(end, greatest);
            let end = self.ins().iadd_imm_s(end, i64::from(inclusive));
            let end = self.ins().smax(end, start);
            let len = self.ins().isub(end, start);
            return self.on_plain_types(name, &[receiver.clone(), Val::int(start), Val::int(len)]);
        }
        if let Some(result) = self.intrinsic(name, arguments)? {
            return Ok(Outcome::of(result));
        }
        if let Some((result, native)) = self.native(name, arguments) {
            return Ok(if native.updates_receiver() { Outcome::updating(result) } else { Outcome::of(result) });
        }
        let Some((receiver, rest)) = arguments.split_first() else { return self.no_function(name, arguments) };
        if receiver.ty.is_array()
            && rest.is_empty()
            && let Some(result) = self.rearranged(name, receiver)?
        {
            return Ok(Outcome::updating(result));
        }
        let Some(method) = Method::find(&receiver.ty, name, rest.len()) else {
            return self.no_function(name, arguments);
        };
        let types: Vec<_> = rest.iter().map(|argument| &argument.ty).collect();
        if !method.accepts(&types) {
            let kinds: Vec<_> = arguments.iter().map(|argument| argument.ty.kind()).collect();
            return self.trap(failure::no_function(name, &kinds));
        }
        // Rhai refuses at once a length that cannot fit, and `catch` sees that.
        if name == "pad" && self.is_in_try() {
            return unsupported("`pad` within `try`");
        }
        let outcome = self.inline(&method.definition, Some(receiver), bound(rest), Written::InPrelude)?;
        let takes_closure = types.iter().any(|ty| matches!(ty, Type::Handle(_)));
        if self.is_in_try() && takes_closure && outcome.changed.is_some() {
            return unsupported(format!("`{name}` within `try`, which may leave its array half changed"));
        }
        Ok(outcome)
    }

    fn remove_field(&mut self, row: &Val, names: &Names, key: &str) -> Outcome {
        let fields = names.iter().cloned().zip(row.parts());
        let (removed, kept): (Vec<_>, _) = fields.partition(|(name, _)| name == key);
        if removed.is_empty() {
            self.unit.whole_rows.push(names.clone());
        }
        let result = removed.into_iter().next().map_or_else(Val::null, |(_, field)| field);
        let (names, fields): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        Outcome { result, changed: Some(Val::row(names.into(), &fields)) }
    }

    /// An array after `sort`, `sort_desc` or `dedup`, unless the prelude has the method.
    fn rearranged(&mut self, name: &str, array: &Val) -> Emit<Option<Val>> {
        let rearrange: fn(Vec<Value>) -> Result<Vec<Value>> = match name {
            "sort" => |items| dialect::sort_values(items, false),
            "sort_desc" => |items| dialect::sort_values(items, true),
            "dedup" => dialect::dedup,
            _ => return Ok(None),
        };
        let list = self.as_list(array)?;
        let list = self.reveal_all(&list);
        if name != "dedup" {
            self.note_ordering(&list, &list);
        }
        if list.ty.element().is_some_and(|element| is_comparable(&element)) {
            return Ok(match name {
                "dedup" => None,
                _ => Some(self.sorted(&list, name == "sort_desc")),
            });
        }
        let result = self.boxed(std::slice::from_ref(&list), &list.ty, move |_, mut values| match values.remove(0) {
            Value::Array(items) => rearrange(items).map(Value::Array),
            _ => unreachable!("a list is read as an array"),
        });
        result.map(Some)
    }

    /// The methods that only change their receiver. Returns its new value.
    fn mutator(&mut self, name: &str, arguments: &[Val]) -> Emit<Option<Val>> {
        Ok(Some(match (name, arguments) {
            ("push", [array, item]) if array.ty.is_array() => self.push(array, item)?,
            ("shorten", [array, len]) if self.frame().is_prelude && len.ty == Type::Int => {
                self.shorten(array, len.word())?
            }
            ("set", [row @ Val { ty: Type::Row(..), .. }, key, value]) if let Some(name) = key.known_text() => {
                with_named_field(row, name, value.clone())
            }
            ("clear", [state @ Val { ty: Type::Row(_, fields), .. }])
                if self.scope.is_some() && state.is_same(&self.slots[STATE].value) =>
            {
                Val::shaped_like(&state.ty, &vec![Val::null(); fields.len()])
            }
            ("append", [_, other]) if !other.ty.is_array() => return self.no_function(name, arguments),
            ("mixin", [a @ Val { ty: Type::Row(..), .. }, b]) => self.binary("+", a, b)?,
            _ => return Ok(None),
        }))
    }

    fn intrinsic(&mut self, name: &str, arguments: &[Val]) -> Emit<Option<Val>> {
        let Some((first, rest)) = arguments.split_first() else { return Ok(None) };
        if let Some(handle) = self.handle_of(first) {
            return self.on_handle(name, handle, rest);
        }
        let in_prelude = self.frame().is_prelude;
        Ok(Some(match (name, &first.ty, rest) {
            ("len", Type::Tuple(fields) | Type::Row(_, fields), []) => self.literal(Value::Int(fields.len() as i64)),
            ("len", Type::List(_) | Type::Map(_), []) | ("bytes", Type::Str, []) => Val::int(first.length()),
            ("to_string", _, []) => self.text(first)?,
            ("type_of", ty, []) => self.literal(type_name(ty.kind())),
            ("print" | "eprint", _, []) => {
                let text = self.text(first)?;
                let to_stderr = name == "eprint";
                self.host(&text.words, &Type::Null, move |cx, io| {
                    // SAFETY: the argument is a string.
                    let line = unsafe { words::text(io) };
                    cx.host().print(line, to_stderr)
                })
            }
            ("holds", Type::Bool, []) if in_prelude => first.clone(),
            ("holds", _, []) if in_prelude => self.literal(Value::Bool(false)),
            ("slice", _, [start, len]) if in_prelude && start.ty == Type::Int && len.ty == Type::Int => {
                self.share(first);
                self.slice(first, start.word(), len.word())?
            }
            ("range", Type::Int, [end, step @ ..]) if step.len() < 2 && rest.iter().all(|v| v.ty == Type::Int) => {
                let step = match step.first() {
                    None => self.word(1),
                    Some(step) if step.known_int().is_some_and(|step| step != 0) => step.word(),
                    Some(_) => return unsupported("a range with a computed step"),
                };
                self.handle(Handle::Range { start: first.word(), end: end.word(), step, inclusive: false })
            }
            ("keys", Type::Map(_), []) => self.keys(first),
            ("keys", Type::Row(names, _), []) => {
                self.literal(Value::Array(names.iter().cloned().map(Value::Str).collect()))
            }
            ("values", Type::Row(..), []) => {
                self.share(first);
                Val::tuple(&first.parts())
            }
            ("get", Type::Row(..), [key @ Val { ty: Type::Str, .. }]) => {
                self.share(first);
                self.computed_field(first, key)?
            }
            ("contains", Type::Row(names, _), [key @ Val { ty: Type::Str, .. }]) => {
                let names = self.literal(Value::Map(names.iter().map(|name| (name.clone(), Value::Null)).collect()));
                self.has_key(&names, key)
            }
            ("contains", Type::Map(_), [key @ Val { ty: Type::Str, .. }]) => self.has_key(first, key),
            ("is_case$", ty, [case]) if ty.same_kind(&case.ty) => self.binary("==", first, case)?,
            ("is_case$", Type::Decimal(_), [case]) if case.ty.is_number() => self.binary("==", first, case)?,
            ("is_case$", ty, [case]) if case.known_text().is_some_and(|text| spelt_like(text, ty).is_some()) => {
                self.binary("==", first, case)?
            }
            ("in_case$", Type::Int | Type::Float | Type::Decimal(_), [start, end, inclusive]) => {
                let below = if inclusive.is_known_true() { "<=" } else { "<" };
                let above = self.binary(">=", first, start)?;
                let below = self.binary(below, first, end)?;
                self.binary("&", &above, &below)?
            }
            ("is_case$" | "in_case$", ..) => self.literal(Value::Bool(false)),
            _ => return Ok(None),
        }))
    }

    fn has_key(&mut self, map: &Val, key: &Val) -> Val {
        let position = self.find_key(map, key);
        let found = self.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, position, 0);
        self.flag(found)
    }

    fn on_handle(&mut self, name: &str, handle: Handle, arguments: &[Val]) -> Emit<Option<Val>> {
        Ok(Some(match (name, handle, arguments) {
            ("type_of", Handle::Closure { .. }, []) => self.literal("Fn"),
            ("contains", Handle::Range { start, end, inclusive, .. }, [number @ Val { ty: Type::Int, .. }]) => {
                let above = self.compare(Comparison::GreaterOrEqual, number, &Val::int(start))?;
                let to_end = if inclusive { Comparison::LessOrEqual } else { Comparison::Less };
                let below = self.compare(to_end, number, &Val::int(end))?;
                self.binary("&", &above, &below)?
            }
            (_, Handle::Context, _) if let Some(result) = self.on_stream_context(name, arguments)? => result,
            ("subtask", Handle::Context, []) => self.host(&[], &Type::Int, |cx, io| {
                io[0] = cx.host().subtask() as u64;
                Ok(())
            }),
            ("counter", Handle::Context, [name @ Val { ty: Type::Str, .. }]) => {
                self.handle(Handle::Counter(name.clone()))
            }
            ("add", Handle::Counter(name), [amount @ Val { ty: Type::Int, .. }]) => {
                let arguments = [&name.words[..], &amount.words].concat();
                self.host(&arguments, &Type::Null, |cx, io| {
                    // SAFETY: the first argument is a string.
                    let name = unsafe { words::text(io) };
                    cx.host().count(name, io[TEXT_WORDS] as i64)
                })
            }
            ("broadcast_variable" | "broadcastVariable" | "getBroadcastVariable", Handle::Context, [set])
                if let Some(name) = set.known_text() =>
            {
                let Some((name, record)) = self.broadcast_sets.iter().find(|(known, _)| known == name).cloned() else {
                    return Err(Stop::Invalid(failure::no_broadcast_set(name).at(self.span)));
                };
                self.host(&[], &Type::list(record), move |cx, io| {
                    let set = cx.broadcast_sets.iter().find(|set| set.name == name);
                    let set = set.ok_or_else(|| failure::no_broadcast_set(&name))?;
                    give(io, &set.list);
                    Ok(())
                })
            }
            _ => return Ok(None),
        }))
    }
}
