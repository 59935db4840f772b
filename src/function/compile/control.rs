//! Where control splits and meets again: `if`, and the cases of a union.
//!
//! The types at a meeting point are only known once every way into it has been emitted. So each way ends in an
//! [`Edge`], an empty block, which [`Emitter::merge`] later fills with the conversions and the jump.

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Block, InstBuilder, JumpTableData};

use super::emitter::{Emitter, Slot, Speculation};
use super::val::{Val, Word, word_types};
use super::{Emit, Stop, reached, unsupported};
use crate::function::failure;
use crate::function::ir::{Access, Expr, Kind};
use crate::value::json::MAX_NESTING;
use crate::value::{Type, Value};

/// A type that a loop or recursion makes deeper than this is growing without end.
const MAX_GROWING_DEPTH: usize = 12;
/// Both arms of an `if` are computed only if they have at most this many expressions together.
const MAX_SPECULATED: usize = 24;

/// A way into a meeting point. Its block stays empty until the types at that point are known.
pub struct Edge {
    block: Block,
    slots: Vec<Slot>,
    value: Val,
}

impl Edge {
    /// One without a value, whose block the caller jumps to.
    pub fn at(block: Block, slots: Vec<Slot>) -> Edge {
        Edge { block, slots, value: Val::null() }
    }

    pub fn with(self, value: Val) -> Edge {
        Edge { value, ..self }
    }
}

/// What an expression is known by, from one attempt to the next.
pub fn address(expr: &Expr) -> usize {
    std::ptr::from_ref(expr) as usize
}

impl<'a> Emitter<'a, '_> {
    /// Leaves the current block, towards a later [`Self::merge`].
    pub fn edge(&mut self, value: Val) -> Edge {
        let block = self.block();
        self.jump(block, &[]);
        Edge { block, slots: self.slots.clone(), value }
    }

    pub fn unify<'t>(&self, types: impl IntoIterator<Item = &'t Type>) -> Emit<Type> {
        let ty = Type::unify_all(types, self.reads);
        if ty.contains(&|ty| matches!(ty, Type::Handle(_))) {
            return unsupported("a function or range that is chosen or stored at run time");
        }
        if ty.depth() > MAX_NESTING { unsupported("a value that nests too deeply") } else { Ok(ty) }
    }

    /// As [`Self::unify`], for what a loop or recursion is to try again with.
    pub fn widen(&self, old: &Type, new: &Type) -> Emit<Type> {
        let ty = self.unify([old, new])?;
        let is_growing = ty != *old && ty.depth() > MAX_GROWING_DEPTH;
        if is_growing { unsupported("a value that nests ever deeper") } else { Ok(ty) }
    }

    /// Joins edges, keeping the first `live` slots.
    pub fn merge(&mut self, mut edges: Vec<Edge>, live: usize) -> Emit {
        for edge in &mut edges {
            edge.slots.truncate(live);
            edge.slots.push(Slot::unnamed(edge.value.clone()));
        }
        let Some(first) = edges.first() else { return Err(Stop::Diverged) };
        let mut merged = first.slots.clone();
        let target = self.block();
        // For each slot that differs, the words that do.
        let mut changes = Vec::new();
        for (index, slot) in merged.iter_mut().enumerate() {
            let values = || edges.iter().map(|edge| &edge.slots[index].value);
            if values().all(|value| value.is_same(&slot.value)) {
                continue;
            }
            let ty = self.unify(values().map(|value| &value.ty))?;
            let mut words = Vec::new();
            let mut differing = Vec::new();
            let keeps_type = values().all(|value| value.ty == ty);
            for (at, kind) in word_types(&ty).into_iter().enumerate() {
                if keeps_type && values().all(|value| value.words[at] == slot.value.words[at]) {
                    words.push(slot.value.words[at]);
                } else {
                    words.push(self.builder.append_block_param(target, kind));
                    differing.push(at);
                }
            }
            slot.value = Val::new(ty, words);
            changes.push((index, differing));
        }
        for edge in edges {
            self.builder.switch_to_block(edge.block);
            self.slots.clear();
            let mut arguments = Vec::new();
            for (index, differing) in &changes {
                let value = self.coerce(&edge.slots[*index].value, &merged[*index].value.ty)?;
                arguments.extend(differing.iter().map(|at| value.words[*at]));
            }
            self.jump(target, &arguments);
        }
        self.builder.switch_to_block(target);
        let result = merged.pop().expect("pushed above").value;
        self.slots = merged;
        Ok(result)
    }

    /// Emits `arm` in each of `blocks`, and joins them.
    pub fn arms(&mut self, blocks: &[Block], arm: &mut dyn FnMut(&mut Self, usize) -> Emit) -> Emit {
        let before = self.slots.clone();
        let span = self.span;
        let was_cold = self.is_cold;
        let mut edges = Vec::new();
        for (index, block) in blocks.iter().enumerate() {
            self.builder.switch_to_block(*block);
            self.slots = before.clone();
            self.span = span;
            self.is_cold = self.builder.func.layout.is_cold(*block);
            if let Some(value) = reached(arm(self, index))? {
                edges.push(self.edge(value));
            }
        }
        self.is_cold = was_cold;
        self.merge(edges, before.len())
    }

    /// Emits `arm` for when `condition` holds, and for when it does not.
    pub fn branch(&mut self, condition: Word, arm: &mut dyn FnMut(&mut Self, bool) -> Emit) -> Emit {
        let then = self.block();
        let otherwise = self.block();
        self.ins().brif(condition, then, &[], otherwise, &[]);
        let blocks = [then, otherwise];
        self.arms(&blocks, &mut |emitter, index| arm(emitter, blocks[index] == then))
    }

    /// The one of `values` that is at `position`. Only that is converted to the type which holds them all.
    pub fn one_of(&mut self, values: &[Val], position: Word) -> Emit {
        let blocks: Vec<_> = values.iter().map(|_| self.block()).collect();
        let targets: Vec<_> = blocks.iter().map(|block| self.builder.func.dfg.block_call(*block, &[])).collect();
        let Some((last, others)) = targets.split_last() else { return Ok(Val::null()) };
        let table = self.builder.create_jump_table(JumpTableData::new(*last, others));
        let position = self.ins().ireduce(I32, position);
        self.ins().br_table(position, table);
        self.arms(&blocks, &mut |emitter, index| Ok(emitter.reveal(&values[index])))
    }

    /// Emits `case` for each type that `value` may have.
    pub fn cases(&mut self, value: &Val, case: &mut dyn FnMut(&mut Self, Val) -> Emit) -> Emit {
        let value = self.reveal(value);
        match value.ty {
            Type::Any => unsupported("a value of type any"),
            Type::Never => self.trap("internal error: a value of no type".into()),
            _ => self.members(&value, case),
        }
    }

    /// As [`Self::cases`], but without looking into anything other than a union.
    pub fn members(&mut self, value: &Val, case: &mut dyn FnMut(&mut Self, Val) -> Emit) -> Emit {
        let Type::Union(_) = value.ty else { return case(self, value.clone()) };
        let members = value.parts();
        let blocks: Vec<_> = members
            .iter()
            .map(|member| if member.ty == Type::Null { self.cold_block() } else { self.block() })
            .collect();
        let (last, tested) = blocks.split_last().expect("a union has members");
        for (tag, block) in tested.iter().enumerate() {
            let matches = self.ins().icmp_imm_s(IntCC::Equal, value.tag(), tag as i64);
            self.leave_if(matches, *block, &[]);
        }
        self.jump(*last, &[]);
        self.arms(&blocks, &mut |emitter, index| case(emitter, members[index].clone()))
    }

    /// [`Self::cases`] over several values.
    pub fn all_cases(&mut self, values: &[Val], case: &mut dyn FnMut(&mut Self, &[Val]) -> Emit) -> Emit {
        let is_open = |value: &Val| matches!(value.ty, Type::Union(_) | Type::Unread(_) | Type::Any | Type::Never);
        let Some(open) = values.iter().position(is_open) else { return case(self, values) };
        self.cases(&values[open], &mut |emitter, member| {
            let mut values = values.to_vec();
            values[open] = member;
            emitter.all_cases(&values, case)
        })
    }

    pub fn condition(&mut self, expr: &'a Expr) -> Emit {
        let value = self.expression(expr)?;
        if self.is_any(&value) {
            return self.boxed(&[value], &Type::Bool, |_, mut values| match values.remove(0) {
                flag @ Value::Bool(_) => Ok(flag),
                other => Err(failure::expected("boolean", other.kind())),
            });
        }
        self.cases(&value, &mut |emitter, value| match value.ty {
            Type::Bool => Ok(value),
            _ => emitter.trap(failure::expected("boolean", value.ty.kind())),
        })
    }

    /// As [`Self::branch`], on a boolean that may be known.
    pub fn choose(&mut self, condition: &Val, arm: &mut dyn FnMut(&mut Self, bool) -> Emit) -> Emit {
        match condition.known.as_deref() {
            Some(Value::Bool(holds)) => arm(self, *holds),
            _ => self.branch(condition.word(), arm),
        }
    }

    pub fn if_else(&mut self, [condition, then, otherwise]: &'a [Expr; 3]) -> Emit {
        let test = self.condition(condition)?;
        let is_cheap = test.known.is_none() && !self.unit.assumptions.branching.contains(&address(then));
        // Null has another type than the other arm, and finding that out would start the whole function over.
        let gives_null =
            !self.is_users && [then, otherwise].iter().any(|arm| matches!(arm.kind, Kind::Constant(Value::Null)));
        if is_cheap && !gives_null && self.speculation.is_none() && is_simple([then, otherwise]) {
            return self.select(test.word(), then, otherwise);
        }
        // Cranelift lays the second arm out first, and a loop's body should follow its test.
        if let Kind::Break(_) = otherwise.kind {
            let ends = self.operator("!", &[test])?;
            return self.choose(&ends, &mut |emitter, ends| emitter.expression(if ends { otherwise } else { then }));
        }
        self.choose(&test, &mut |emitter, holds| emitter.expression(if holds { then } else { otherwise }))
    }

    /// Computes both arms and picks one without a branch, which the processor could mispredict.
    fn select(&mut self, condition: Word, then: &'a Expr, otherwise: &'a Expr) -> Emit {
        let before = self.slots.clone();
        let opposite = self.is_zero(condition);
        let Some(if_true) = self.speculate(then, condition, &before)? else { return self.needs_branch(address(then)) };
        let Some(if_false) = self.speculate(otherwise, opposite, &before)? else {
            return self.needs_branch(address(then));
        };
        let mut values = Vec::new();
        for (yes, no) in if_true.iter().zip(&if_false) {
            if yes.ty != no.ty {
                return self.needs_branch(address(then));
            }
            let pairs = yes.words.iter().zip(&no.words);
            let words = pairs.map(|(yes, no)| if yes == no { *yes } else { self.ins().select(condition, *yes, *no) });
            let words: Vec<_> = words.collect();
            values.push(if words == yes.words { yes.clone() } else { Val::new(yes.ty.clone(), words) });
        }
        let result = values.pop().expect("the arms' value is last");
        self.slots = before.into_iter().zip(values).map(|(slot, value)| Slot { value, ..slot }).collect();
        Ok(result)
    }

    /// The variables' values after `arm`, and then its own. `None` if it cannot run without being taken.
    fn speculate(&mut self, arm: &'a Expr, is_taken: Word, before: &[Slot]) -> Emit<Option<Vec<Val>>> {
        self.slots = before.to_vec();
        self.speculation = Some(Speculation { is_taken, needs_branch: false });
        let outcome = self.expression(arm);
        let needs_branch = self.speculation.take().is_some_and(|speculation| speculation.needs_branch);
        Ok(match reached(outcome)? {
            Some(value) if !needs_branch => Some(self.slots.drain(..).map(|slot| slot.value).chain([value]).collect()),
            _ => None,
        })
    }

    /// Gives up this attempt, so that the next emits a branch for this `if` or filter.
    pub fn needs_branch(&mut self, identity: usize) -> Emit {
        self.unit.assumptions.branching.insert(identity);
        self.unit.is_void = true;
        unsupported("an `if` that needs a branch")
    }
}

/// Whether these look like a little arithmetic. Emitting them tells for certain.
fn is_simple(arms: [&Expr; 2]) -> bool {
    let mut size = 0;
    let mut simple = true;
    for arm in arms {
        arm.walk(&mut |expr| {
            size += 1;
            simple &= expr.links().iter().all(|link| !matches!(link.access, Access::Method(_)));
            simple &= match &expr.kind {
                Kind::Call(name, _) => name == "field_at" || !name.starts_with(char::is_alphabetic),
                Kind::Constant(_) | Kind::Variable(_) | Kind::Chain(..) | Kind::Block(_) | Kind::Assign { .. } => true,
                _ => false,
            };
        });
    }
    simple && size <= MAX_SPECULATED
}
