//! Moving a value to a wider type, or to one that leaves fields unread.

use cranelift_codegen::ir::InstBuilder;

use super::Emit;
use super::emitter::Emitter;
use super::host::give;
use super::val::Val;
use crate::function::failure;
use crate::value::list::{self, List};
use crate::value::{Type, Value, words};

impl Emitter<'_, '_> {
    /// The code fails where the value does not fit.
    pub fn coerce(&mut self, value: &Val, target: &Type) -> Emit {
        let same = |words: &[_]| Ok(Val::new(target.clone(), words));
        match (&value.ty, target) {
            _ if value.ty == *target => Ok(value.clone()),
            (_, Type::Unread(_)) => same(&[]),
            (Type::Never, _) => Ok(self.zeros(target)),
            (Type::Unread(_), _) => {
                let value = self.reveal(value);
                self.coerce(&value, target)
            }
            (Type::Any, _) => self.convert_by_value(value, target),
            (_, Type::Any) => self.as_any(value),
            (Type::Union(_), _) => self.members(value, &mut |emitter, member| emitter.coerce(&member, target)),
            (_, Type::Union(members)) if let Some(tag) = members.iter().position(|m| m.same_kind(&value.ty)) => {
                let mut words = vec![self.word(tag as i64)];
                for (index, member) in members.iter().enumerate() {
                    let part = if index == tag { self.coerce(value, member)? } else { self.zeros(member) };
                    words.extend(part.words);
                }
                same(&words)
            }
            (Type::Decimal(_) | Type::Int, Type::Decimal(decimal))
                if let Some(widened) = self.widened_decimal(value, *decimal)? =>
            {
                Ok(widened)
            }
            (Type::Time(form), Type::Time(wider)) if form.covering(*wider) == *wider => {
                let words = [value.word(), self.nanos(value)];
                same(&words[..target.width()])
            }
            _ if target.members().iter().any(|member| value.ty.may_convert_to(member)) => {
                self.convert_by_value(value, target)
            }
            (Type::Tuple(a), Type::Tuple(b)) | (Type::Row(_, a), Type::Row(_, b))
                if a.len() == b.len() && value.ty.same_kind(target) =>
            {
                let fields = value.parts().into_iter().zip(b.iter()).map(|(field, ty)| self.coerce(&field, ty));
                same(&Val::tuple(&fields.collect::<Emit<Vec<_>>>()?).words)
            }
            (Type::Tuple(_), Type::List(_)) | (Type::Row(..), Type::Map(_)) if value.known.is_some() => {
                Ok(self.constant_as(value, target))
            }
            (Type::Tuple(_), Type::List(element)) => {
                let items = value.parts().iter().map(|item| self.coerce(item, element)).collect::<Emit<Vec<_>>>()?;
                let start = match items.len() * element.width() {
                    0 => self.word(0),
                    width => {
                        let width = self.word(width as i64);
                        self.allocate(width)
                    }
                };
                self.store(&Val::tuple(&items).words, start, 0);
                let len = self.word(items.len() as i64);
                Ok(self.fixed_list(target.clone(), start, len))
            }
            (Type::List(from), Type::List(_)) | (Type::Map(from), Type::Map(_)) if **from == Type::Never => {
                same(&value.words)
            }
            (Type::List(_), Type::List(_)) | (Type::Map(_), Type::Map(_)) => {
                self.convert_elements(value, target, Self::coerce)
            }
            (Type::List(_), Type::Tuple(_)) | (Type::Map(_), Type::Row(..)) => self.convert_by_value(value, target),
            _ => self.trap(failure::expected(&target.to_string(), &value.ty.to_string())),
        }
    }

    fn convert_by_value(&mut self, value: &Val, target: &Type) -> Emit {
        self.boxed(std::slice::from_ref(value), target, |_, mut values| Ok(values.remove(0)))
    }

    /// A constant array as a list, or a constant row as a map, laid out now and not on each use.
    fn constant_as(&mut self, value: &Val, target: &Type) -> Val {
        let known = match value.known.as_deref().expect("a constant") {
            Value::Row(names, fields) => Value::Map(names.iter().cloned().zip(fields.iter().cloned()).collect()),
            other => other.clone(),
        };
        let mut words = Vec::new();
        words::write(&known, target, &self.unit.constants, &mut words).expect("the target is wider");
        self.immediates(target.clone(), &words)
    }

    pub fn convert_elements(&mut self, list: &Val, target: &Type, convert: fn(&mut Self, &Val, &Type) -> Emit) -> Emit {
        let element = target.element().expect("a list or map");
        let len = list.length();
        let width = element.width();
        let total = self.ins().imul_imm_s(len, width as i64);
        let start = self.allocate(total);
        let converted = self.fixed_list(target.clone(), start, len);
        self.count_to(len, &mut |emitter, index| {
            let item = emitter.element(list, index);
            emitter.share(&item);
            let item = convert(emitter, &item, &element)?;
            let address = emitter.element_address(&converted, index);
            emitter.store(&item.words, address, 0);
            Ok(())
        })?;
        if matches!(target, Type::List(_)) {
            return Ok(converted);
        }
        Ok(self.host(&converted.words, target, move |cx, io| {
            // SAFETY: the argument is a list of a map's entries.
            let map = unsafe {
                let entries = List::from_words(io, width);
                list::fixed_map(entries.elements(), entries.len(), &cx.arena)
            };
            give(io, &map);
            Ok(())
        }))
    }

    /// An array as a list, whatever its layout.
    pub fn as_list(&mut self, array: &Val) -> Emit {
        let Type::Tuple(fields) = &array.ty else { return Ok(array.clone()) };
        let target = Type::list(self.unify(fields.iter())?);
        self.coerce(array, &target)
    }
}
