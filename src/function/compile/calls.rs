//! Calls of script functions and closures. They are inlined, unless they are recursive.
//!
//! A recursive function is *outlined*: it becomes a function of its own, once for each list of argument types. Its
//! result's type is assumed, from `Never` up, until emitting it gives no wider one.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{self, InstBuilder};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};

use super::access::Outcome;
use super::emitter::{Binding, Emitter, Frame, Handle, Instance, Outlined};
use super::host::signature;
use super::kernel::ENTRY_PARAMS;
use super::val::Val;
use super::{Emit, reached, unsupported};
use crate::error::Span;
use crate::function::capture::{Captured, Closure};
use crate::function::context::SUCCESS;
use crate::function::ir::{Definition, Expr, Kind};
use crate::function::{MAX_CALL_DEPTH, failure};
use crate::value::Type;

const MAX_INLINED_DEPTH: usize = 64;
const MAX_OUTLINED: usize = 64;

/// Where a function comes from.
#[derive(Clone, Copy, PartialEq)]
pub enum Written {
    InProgram,
    InPrelude,
}

/// What a parameter is bound to.
pub struct Argument {
    binding: Binding,
    /// What is captured is constant, unless it is a live variable.
    is_captured: bool,
}

impl<'a> Emitter<'a, '_> {
    /// A user's function. The prelude does not see them, except as closures that it is given.
    fn script_function(&mut self, name: &str, arity: usize) -> Option<&'a Definition> {
        let in_prelude = self.frames.last().is_some_and(|frame| frame.is_prelude);
        if in_prelude { None } else { self.program?.find(name, arity) }
    }

    /// `name(arguments)`.
    pub fn call(&mut self, name: &str, arguments: &'a [Expr], span: Span) -> Emit {
        let script = self.script_function(name, arguments.len());
        let is_operator = !name.starts_with(|first: char| first.is_alphabetic() || first == '_');
        // Rhai passes a function its leading variable by reference, after it has evaluated the other arguments.
        let slot = match arguments.first().map(|first| &first.kind) {
            Some(Kind::Variable(variable)) if !is_operator => self.slot_of(variable),
            _ => None,
        };
        let values = match slot {
            Some(slot) => {
                let others = self.expressions(&arguments[1..])?;
                let first = self.slots[slot].value.clone();
                if script.is_some() {
                    self.share(&first);
                }
                [vec![first], others].concat()
            }
            None => self.expressions(arguments)?,
        };
        self.locate(span);
        if let Some(definition) = script {
            return self.call_script(definition, values);
        }
        if is_operator {
            return self.operator(name, &values);
        }
        let Outcome { result, changed } = self.builtin(name, &values)?;
        self.put_back(slot, changed);
        Ok(result)
    }

    /// `receiver.name(arguments)`.
    pub fn method(&mut self, name: &str, receiver: &Val, arguments: &[Val]) -> Emit<Outcome> {
        if let Type::Row(names, _) = &receiver.ty
            && names.iter().zip(receiver.ty.parts()).any(|(field, ty)| field == name && matches!(ty, Type::Handle(_)))
        {
            return unsupported("a call of a row's field");
        }
        match self.script_function(name, arguments.len()) {
            // What it had done to `this` before it failed would be lost.
            Some(_) if self.is_in_try() => unsupported("a script's method within `try`"),
            Some(definition) => self.inline(definition, Some(receiver), bound(arguments), Written::InProgram),
            None => self.builtin(name, &[std::slice::from_ref(receiver), arguments].concat()),
        }
    }

    fn call_script(&mut self, definition: &'a Definition, arguments: Vec<Val>) -> Emit {
        if self.frames.iter().any(|frame| frame.name == definition.name) {
            return self.call_outlined(definition, &arguments);
        }
        Ok(self.inline(definition, None, bound(&arguments), Written::InProgram)?.result)
    }

    /// How many more arguments a closure can take, of `most` or fewer.
    pub fn arity(&self, closure: &Val, most: usize) -> Option<usize> {
        let Some(Handle::Closure { name, captured }) = self.handle_of(closure) else { return None };
        let program = self.program?;
        (1..=most).rev().find(|count| program.find(&name, captured.len() + count).is_some())
    }

    pub fn call_closure(&mut self, closure: &Val, arguments: &[Val]) -> Emit {
        let Some(Handle::Closure { name, captured }) = self.handle_of(closure) else {
            return unsupported(format!("a call of {}", closure.ty.kind()));
        };
        let arity = captured.len() + arguments.len();
        let Some(definition) = self.program.and_then(|program| program.find(&name, arity)) else {
            return unsupported("a call with the wrong number of arguments");
        };
        if captured.is_empty() && !definition.is_closure() {
            return self.call_script(definition, arguments.to_vec());
        }
        let captured = captured.into_iter().map(|binding| Argument { binding, is_captured: true });
        let arguments = captured.chain(bound(arguments)).collect();
        Ok(self.inline(definition, None, arguments, Written::InProgram)?.result)
    }

    pub fn captured_closure(&mut self, closure: &Closure) -> Val {
        let captured = closure.captured.iter().map(|captured| {
            Binding::Value(match captured {
                Captured::Value(value) => self.constant(value),
                Captured::Closure(inner) => self.captured_closure(inner),
                &Captured::Range { start, end, inclusive } => {
                    let start = self.word(start);
                    let end = self.word(end);
                    let step = self.word(1);
                    self.handle(Handle::Range { start, end, step, inclusive })
                }
            })
        });
        let captured = captured.collect();
        self.handle(Handle::Closure { name: closure.name.clone(), captured })
    }

    /// Emits a function's body in place.
    pub fn inline(
        &mut self,
        definition: &'a Definition,
        this: Option<&Val>,
        arguments: Vec<Argument>,
        written: Written,
    ) -> Emit<Outcome> {
        if self.frames.len() > MAX_INLINED_DEPTH {
            return unsupported("recursion through closures or methods");
        }
        let live = self.slots.len();
        let span = self.span;
        let is_prelude = written == Written::InPrelude;
        self.frames.push(Frame { name: &definition.name, is_prelude, ..Frame::default() });
        if let Some(this) = this {
            self.declare("this", this.clone(), false);
        }
        let kept = self.slots.len();
        for (name, Argument { binding, is_captured }) in definition.params.iter().zip(arguments) {
            match binding {
                Binding::Value(value) => self.declare(name, value, is_captured),
                Binding::Slot { index, identity }
                    if self.slots.get(index).is_some_and(|slot| slot.identity == identity) =>
                {
                    self.frame().names.push((name, index));
                }
                Binding::Slot { .. } => return unsupported("a closure that outlives its variables"),
            }
        }
        let end = reached(self.expression(&definition.body))?;
        let mut returns = self.frames.pop().expect("pushed above").returns;
        self.span = span;
        let result = match end {
            Some(value) if returns.is_empty() => value,
            _ => {
                returns.extend(end.map(|value| self.edge(value)));
                self.merge(returns, kept)?
            }
        };
        let changed = match this {
            Some(this) if !self.slots[live].value.is_same(this) => Some(self.slots[live].value.clone()),
            _ => None,
        };
        self.slots.truncate(live);
        Ok(Outcome { result, changed })
    }

    fn call_outlined(&mut self, definition: &'a Definition, arguments: &[Val]) -> Emit {
        // Rhai's methods wrap their closures' errors, so that there `catch` stops even calls that go too deep.
        if self.is_in_try() && self.frames.iter().any(|frame| frame.is_prelude) {
            return unsupported("recursion in a method's closure, within `try`");
        }
        let arguments = Val::tuple(arguments);
        self.widen(&Type::Never, &arguments.ty)?;
        let instance =
            Instance { address: std::ptr::from_ref(definition) as usize, types: arguments.ty.parts().to_vec() };
        let result = self.unit.assumptions.results.get(&instance).cloned().unwrap_or(Type::Never);
        let index = match self.unit.outlined.iter().position(|known| known.instance == instance) {
            Some(index) => index,
            None => self.outline(definition, instance, &arguments.ty, &result)?,
        };
        let depth = self.depth;
        let too_deep = self.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, depth, MAX_CALL_DEPTH as i64 - 1);
        let next = self.enter_if_rarely(too_deep);
        self.host(&[], &Type::Null, |cx, _| Err(cx.fatal(failure::too_deep())));
        self.jump(next, &[]);
        self.builder.switch_to_block(next);
        self.stop_if_cancelled();
        let io = self.stack(arguments.words.len().max(result.width()));
        self.store(&arguments.words, io, 0);
        let cell = self.word(self.unit.outlined[index].address.as_ptr() as i64);
        let address = self.load_word(cell, 0);
        let depth = self.ins().iadd_imm_s(depth, 1);
        let site = self.call_address(address, &[self.cx, self.invocation, depth, io]);
        let target = self.failure_target();
        self.leave_if(site, target, &[site]);
        if result == Type::Never {
            return self.trap("internal error: a function without a result returned".into());
        }
        Ok(self.load(&result, io, 0))
    }

    fn outline(&mut self, definition: &'a Definition, instance: Instance, params: &Type, result: &Type) -> Emit<usize> {
        let index = self.unit.outlined.len();
        if index >= MAX_OUTLINED {
            return unsupported("recursion whose types do not settle");
        }
        self.unit.outlined.push(Outlined { instance: instance.clone(), address: Box::default(), function: None });
        // One more parameter points to the arguments, in whose place the result goes.
        let mut function = ir::Function::with_name_signature(Default::default(), signature(ENTRY_PARAMS + 1));
        let mut scratch = FunctionBuilderContext::new();
        let (mut inner, others) =
            Emitter::new(FunctionBuilder::new(&mut function, &mut scratch), self.unit, self.reads);
        let io = others[0];
        inner.program = self.program;
        inner.is_users = self.is_users;
        inner.span = self.span;
        let arguments = inner.load(params, io, 0).parts();
        if let Some(Outcome { result: value, .. }) =
            reached(inner.inline(definition, None, bound(&arguments), Written::InProgram))?
        {
            let wider = inner.widen(result, &value.ty)?;
            if wider != *result {
                inner.unit.assumptions.results.insert(instance, wider);
                inner.unit.is_void = true;
                return unsupported("recursion whose types do not settle");
            }
            let value = inner.coerce(&value, result)?;
            let success = inner.word(SUCCESS as i64);
            inner.store(&value.words, io, 0);
            inner.ins().return_(&[success]);
        }
        inner.finish();
        self.unit.outlined[index].function = Some(function);
        Ok(index)
    }
}

pub fn bound(arguments: &[Val]) -> Vec<Argument> {
    arguments.iter().map(|value| Argument { binding: Binding::Value(value.clone()), is_captured: false }).collect()
}
