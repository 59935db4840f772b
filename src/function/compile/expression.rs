//! Expressions, statements and variables.

use super::emitter::{Binding, Emitter, Frame, Handle, Slot};
use super::val::Val;
use super::{Emit, Stop, unsupported};
use crate::error::{Error, Span, excerpt};
use crate::function::failure;
use crate::function::ir::{Expr, Kind};
use crate::value::{Names, Type, Value};

/// Past this many instructions, inlining has multiplied the code beyond what compiles quickly.
const MAX_INSTRUCTIONS: usize = 200_000;

impl<'a> Emitter<'a, '_> {
    pub fn frame(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("inside a function")
    }

    pub fn declare(&mut self, name: &'a str, value: Val, constant: bool) {
        self.identities += 1;
        let slot = self.slots.len();
        self.slots.push(Slot { identity: self.identities, value, constant });
        self.frame().names.push((name, slot));
    }

    pub fn slot_of(&mut self, name: &str) -> Option<usize> {
        self.frame().names.iter().rev().find(|(known, _)| *known == name).map(|(_, slot)| *slot)
    }

    pub fn locate(&mut self, span: Span) {
        if !self.frame().is_prelude {
            self.span = span.or(self.span);
        }
    }

    pub fn expressions(&mut self, all: &'a [Expr]) -> Emit<Vec<Val>> {
        all.iter().map(|expr| self.expression(expr)).collect()
    }

    pub fn expression(&mut self, expr: &'a Expr) -> Emit {
        if self.is_users && self.builder.func.dfg.num_insts() > MAX_INSTRUCTIONS {
            return unsupported("code that is too large once its calls are inlined");
        }
        crate::limits::check().map_err(Stop::Invalid)?;
        self.locate(expr.span);
        match &expr.kind {
            Kind::Constant(Value::Null) => Ok(Val::null()),
            Kind::Constant(value) => Ok(self.literal(value.clone())),
            Kind::Variable(name) => self.variable(name),
            Kind::Array(items) => self.record(None, items),
            Kind::Row(names, fields) => self.record(Some(names), fields),
            Kind::Interpolation(parts) => self.interpolation(parts),
            Kind::Closure { name, captures } => {
                let slots = captures.iter().map(|name| self.slot_of(name)).collect::<Option<Vec<_>>>();
                let Some(slots) = slots else { return unsupported("an unknown variable") };
                let binding = |index: usize| Binding::Slot { index, identity: self.slots[index].identity };
                let captured = slots.into_iter().map(binding).collect();
                Ok(self.handle(Handle::Closure { name: name.clone(), captured }))
            }
            Kind::Call(name, arguments) => self.call(name, arguments, expr.span),
            Kind::Chain(root, links) => self.chain(root, links),
            Kind::And(operands) => self.logical(operands, false),
            Kind::Or(operands) => self.logical(operands, true),
            Kind::Coalesce(operands) => self.coalesce(operands),
            Kind::Block(statements) => self.statements(statements),
            Kind::Let { name, value, constant } => {
                let value = self.expression(value)?;
                self.declare(name, value, *constant);
                Ok(Val::null())
            }
            Kind::Assign { root, path, operator, value } => {
                let value = self.expression(value)?;
                self.assign(root, path, operator.as_deref(), value, expr.span)
            }
            Kind::If(parts) => self.if_else(parts),
            Kind::Loop(body) => self.endless_loop(body),
            Kind::For { item, counter, iterable, body } => {
                let mut iterable = self.expression(iterable)?;
                if self.is_any(&iterable) {
                    iterable = self.dynamic_list(&iterable, |other| match other {
                        Value::Str(text) => Ok(Value::Array(text.chars().map(Value::Char).collect())),
                        _ => Err(failure::not_iterable()),
                    })?;
                }
                self.cases(&iterable, &mut |emitter, iterable| {
                    emitter.for_loop(item, counter.as_deref(), &iterable, body)
                })
            }
            Kind::Break(value) => {
                let value = self.expression(value)?;
                self.break_with(value)
            }
            Kind::Continue => self.continue_loop(),
            Kind::Return(value) => {
                let value = self.expression(value)?;
                let edge = self.edge(value);
                self.frame().returns.push(edge);
                Err(Stop::Diverged)
            }
            Kind::Throw(value) => self.throw(value, expr.span),
            Kind::Try(blocks, variable) => self.try_catch(&blocks[0], variable.as_deref(), &blocks[1]),
            Kind::Embedded(position, arguments) => {
                let arguments = self.expressions(arguments)?;
                self.call_embedded(*position, arguments)
            }
            Kind::UnlessNull(parts, name) => self.unless_null(name, &parts[0], &parts[1]),
            Kind::Widen(value, ty) => {
                let value = self.expression(value)?;
                self.coerce(&value, ty)
            }
            Kind::Environment(what) | Kind::Unsupported(what, _) => unsupported(what),
        }
    }

    fn interpolation(&mut self, parts: &'a [Expr]) -> Emit {
        let mut whole = self.literal("");
        for part in parts {
            let part = self.expression(part)?;
            let text = if self.is_any(&part) {
                self.text(&part)?
            } else {
                self.cases(&part, &mut |emitter, part| emitter.text(&part))?
            };
            whole = self.concat(&whole, &text);
        }
        Ok(whole)
    }

    fn statements(&mut self, statements: &'a [Expr]) -> Emit {
        self.in_block(|emitter| statements.iter().try_fold(Val::null(), |_, statement| emitter.expression(statement)))
    }

    /// A block's variables end with it, even if control never gets to its end.
    pub fn in_block(&mut self, body: impl FnOnce(&mut Self) -> Emit) -> Emit {
        let live = self.slots.len();
        let names = self.frame().names.len();
        let last = body(self);
        self.slots.truncate(live);
        self.frame().names.truncate(names);
        last
    }

    fn throw(&mut self, value: &'a Expr, span: Span) -> Emit {
        let thrown = |value: &Value| Error::new(excerpt(&value.to_string()));
        let value = self.expression(value)?;
        self.locate(span);
        self.catch_thrown(&value)?;
        if let Some(known) = &value.known {
            return self.trap(thrown(known));
        }
        self.boxed(&[value], &Type::Null, move |_, values| Err(thrown(&values[0])))?;
        self.trap("internal error: `throw` returned".into())
    }

    fn variable(&mut self, name: &str) -> Emit {
        if let Some(slot) = self.slot_of(name) {
            let value = self.slots[slot].value.clone();
            self.share(&value);
            return Ok(value);
        }
        if self.program.is_some_and(|program| program.definitions.iter().any(|function| function.name == name)) {
            return Ok(self.handle(Handle::Closure { name: name.into(), captured: Vec::new() }));
        }
        if name == "this" {
            return unsupported("`this` in a closure");
        }
        Err(Stop::Invalid(Error::new(format!("there is no variable `{name}`")).at(self.span)))
    }

    /// A row, or without names a tuple.
    fn record(&mut self, names: Option<&Names>, fields: &'a [Expr]) -> Emit {
        let fields = self.expressions(fields)?;
        self.check_size(&Type::tuple(fields.iter().map(|field| field.ty.clone())))?;
        let known = fields.iter().map(|field| field.known.as_deref().cloned()).collect::<Option<Vec<_>>>();
        Ok(match (known, names) {
            (Some(known), Some(names)) => self.literal(Value::Row(names.clone(), known)),
            (Some(known), None) => self.literal(Value::Array(known)),
            (None, Some(names)) => Val::row(names.clone(), &fields),
            (None, None) => Val::tuple(&fields),
        })
    }

    pub fn check_size(&self, ty: &Type) -> Emit<()> {
        ty.check_size().map_err(|error| Stop::Invalid(error.at(self.span)))
    }

    /// `||` stops at true, and `&&` at false.
    fn logical(&mut self, operands: &'a [Expr], stop_at: bool) -> Emit {
        let first = self.condition(&operands[0])?;
        if operands.len() == 1 {
            return Ok(first);
        }
        self.choose(&first, &mut |emitter, holds| {
            if holds == stop_at {
                Ok(emitter.literal(Value::Bool(holds)))
            } else {
                emitter.logical(&operands[1..], stop_at)
            }
        })
    }

    fn coalesce(&mut self, operands: &'a [Expr]) -> Emit {
        let first = self.expression(&operands[0])?;
        if operands.len() == 1 {
            return Ok(first);
        }
        if self.is_any(&first) {
            let is_null = self.is_null_any(&first);
            return self.choose(&is_null, &mut |emitter, is_null| {
                if is_null { emitter.coalesce(&operands[1..]) } else { Ok(first.clone()) }
            });
        }
        if let [_, constant @ Expr { kind: Kind::Constant(Value::Int(_) | Value::Float(_)), .. }] = operands {
            let fallback = self.expression(constant)?;
            if let Some(result) = self.nullable_or(&first, &fallback) {
                return Ok(result);
            }
        }
        self.cases(&first, &mut |emitter, value| match value.ty {
            Type::Null => emitter.coalesce(&operands[1..]),
            _ => Ok(value),
        })
    }
}
