//! Lists and maps in generated code. [`crate::value::list`] explains how copies share their elements.

use std::mem::offset_of;

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::condcodes::IntCC;

use super::Emit;
use super::emitter::Emitter;
use super::val::{Val, Word};
use crate::function::{Context, failure};
use crate::value::list::{Buffer, List};
use crate::value::{KeyCodec, Layout, Rows, Type, order, words};

/// A tuple that grows wider than this becomes a list.
const MAX_GROWN_TUPLE: usize = 64;

/// An unshared copy of `list`. The lists in its elements are now held twice.
fn copied(list: List, element: &Layout, capacity: usize, is_map: bool, cx: &Context) -> List {
    if !element.pointers.is_empty() {
        list.iter(element.width).for_each(|item| element.lists(item).for_each(List::share));
    }
    list.copied(element.width, capacity, is_map, &cx.arena)
}

fn appended(list: List, item: &[u64], element: &Layout, is_map: bool, cx: &Context) -> List {
    let roomy = if list.can_append() { list } else { copied(list, element, (2 * list.len).max(4), is_map, cx) };
    roomy.append(item)
}

/// Whether any two values of this type can be compared.
pub fn is_comparable(ty: &Type) -> bool {
    let is_ordered = |ty: &Type| matches!(ty, Type::Int | Type::Float | Type::Str | Type::Time | Type::Duration);
    match ty {
        Type::Tuple(fields) => !fields.is_empty() && fields.iter().all(is_ordered),
        other => matches!(other.members(), [only] | [only, Type::Null] if is_ordered(only)),
    }
}

impl Emitter<'_, '_> {
    pub fn allocate(&mut self, words: Word) -> Word {
        let memory = self.host(&[words], &Type::Int, |cx, io| {
            io[0] = cx.arena.words(io[0] as usize) as u64;
            Ok(())
        });
        memory.words[0]
    }

    pub fn element_address(&mut self, list: &Val, index: Word) -> Word {
        let width = list.ty.element().expect("a list or map").width();
        let offset = self.ins().imul_imm_s(index, 8 * width as i64);
        self.ins().iadd(list.words[0], offset)
    }

    pub fn element(&mut self, list: &Val, index: Word) -> Val {
        let address = self.element_address(list, index);
        self.load(&list.ty.element().expect("a list or map"), address, 0)
    }

    /// The position that `index` means, counting from the end if negative. The code fails outside the list.
    pub fn position(&mut self, list: &Val, index: Word) -> Word {
        let len = list.words[1];
        let (negative, from_end) =
            (self.ins().icmp_imm_s(IntCC::SignedLessThan, index, 0), self.ins().iadd(index, len));
        let position = self.ins().select(negative, from_end, index);
        let outside = self.ins().icmp(IntCC::UnsignedGreaterThanOrEqual, position, len);
        self.trap_with(outside, &[index, len], |io| failure::out_of_bounds(io[0] as i64, io[1] as usize));
        position
    }

    /// Marks the lists in a value that is being copied.
    pub fn share(&mut self, value: &Val) {
        if !self.unit.lessons.overwrites_lists {
            return;
        }
        if value.ty.element().is_some() {
            let nowhere = self.stack(3);
            let (buffer, one) = (self.ins().select(value.words[2], value.words[2], nowhere), self.word(1));
            self.store(&[one], buffer, offset_of!(Buffer, shared) / 8);
        }
        Val::new(value.ty.clone(), &value.words[..]).parts().iter().for_each(|part| self.share(part));
    }

    /// A list or map that may be overwritten: itself, or a copy if others hold it.
    pub fn exclusive(&mut self, list: &Val) -> Val {
        self.unit.stale |= !std::mem::replace(&mut self.unit.lessons.overwrites_lists, true);
        let (element, is_map) = (Layout::new(&list.ty.element().expect("a list")), matches!(list.ty, Type::Map(_)));
        self.host(&list.words, &list.ty, move |cx, io| {
            let list = List::from_words(io);
            if !list.is_exclusive() {
                io.copy_from_slice(&copied(list, &element, list.len + list.len / 4, is_map, cx).to_words());
            }
            Ok(())
        })
    }

    /// The list or map widened to hold `item`, and the item as it is held.
    fn widened(&mut self, list: &Val, item: &Val) -> Emit<(Val, Val)> {
        let (Type::List(old) | Type::Map(old)) = &list.ty else { unreachable!("only called on lists and maps") };
        let new = self.unify([&**old, &item.ty])?;
        let ty = if let Type::Map(_) = list.ty { Type::Map(new.clone().into()) } else { Type::list(new.clone()) };
        Ok((self.coerce(list, &ty)?, self.coerce(item, &new)?))
    }

    pub fn set_element(&mut self, list: &Val, position: Word, item: &Val) -> Emit {
        let (list, item) = self.widened(list, item)?;
        let list = self.exclusive(&list);
        let address = self.element_address(&list, position);
        self.store(&item.words, address, 0);
        Ok(list)
    }

    pub fn push(&mut self, array: &Val, item: &Val) -> Emit {
        if matches!(&array.ty, Type::Tuple(fields) if fields.len() < MAX_GROWN_TUPLE) {
            return Ok(Val::record(None, &[array.parts(), vec![item.clone()]].concat()));
        }
        let list = self.as_list(array)?;
        let (list, item) = self.widened(&list, item)?;
        let has_room = self.has_room(&list);
        self.branch(has_room, &mut |emitter, has_room| {
            if has_room {
                let address = emitter.element_address(&list, list.words[1]);
                let len = emitter.ins().iadd_imm_s(list.words[1], 1);
                emitter.store(&item.words, address, 0);
                emitter.store(&[len], list.words[2], offset_of!(Buffer, used) / 8);
                return Ok(Val::new(list.ty.clone(), [list.words[0], len, list.words[2]]));
            }
            let element = Layout::new(&item.ty);
            Ok(emitter.host(&[&list.words[..], &item.words].concat(), &list.ty, move |cx, io| {
                let longer = appended(List::from_words(io), &io[3..], &element, false, cx);
                io[..3].copy_from_slice(&longer.to_words());
                Ok(())
            }))
        })
    }

    /// As [`List::can_append`].
    fn has_room(&mut self, list: &Val) -> Word {
        static NO_BUFFER: [u64; size_of::<Buffer>() / 8] = [0; _];
        let no_buffer = self.word(NO_BUFFER.as_ptr() as i64);
        let buffer = self.ins().select(list.words[2], list.words[2], no_buffer);
        let [used, capacity] = [offset_of!(Buffer, used), offset_of!(Buffer, capacity)]
            .map(|at| self.load(&Type::Int, buffer, at / 8).words[0]);
        let is_longest = self.ins().icmp(IntCC::Equal, used, list.words[1]);
        let fits = self.ins().icmp(IntCC::UnsignedLessThan, used, capacity);
        self.ins().band(is_longest, fits)
    }

    /// The list in order. Its elements are [comparable](is_comparable).
    pub fn sorted(&mut self, list: &Val, descending: bool) -> Val {
        let element = list.ty.element().expect("a list");
        let width = element.width();
        let codec = KeyCodec::of_values(&element, descending);
        self.host(&list.words, &list.ty, move |cx, io| {
            let list = List::from_words(io);
            let (rows, sorted) =
                (Rows::new(list.elements(width), width, list.len), cx.arena.copy(list.elements(width)));
            if rows.len > 1 {
                rows.gather_or(&order::sorted(rows, &codec), rows.get(0), sorted, width);
            }
            io.copy_from_slice(&List::fixed(sorted, list.len).to_words());
            Ok(())
        })
    }

    /// The first `len` elements, with the room behind them free again if nobody else holds it.
    pub fn shorten(&mut self, array: &Val, len: Word) -> Emit {
        let list = self.as_list(array)?;
        let list = self.exclusive(&list);
        self.store(&[len], list.words[2], offset_of!(Buffer, used) / 8);
        Ok(Val::new(list.ty, [list.words[0], len, list.words[2]]))
    }

    /// A view of some elements. The caller has shared the list.
    pub fn slice(&mut self, array: &Val, start: Word, len: Word) -> Emit {
        let list = self.as_list(array)?;
        let (start, no_buffer) = (self.element_address(&list, start), self.word(0));
        Ok(Val::new(list.ty, [start, len, no_buffer]))
    }

    /// The position of `key` in a map, or -1.
    pub fn find_key(&mut self, map: &Val, key: &Val) -> Word {
        let width = map.ty.element().expect("a map").width();
        let position = self.host(&[&map.words[..], &key.words].concat(), &Type::Int, move |_, io| {
            io[0] = List::from_words(io).find(words::bytes(&io[3..]), width).map_or(u64::MAX, |found| found as u64);
            Ok(())
        });
        position.words[0]
    }

    pub fn entry(&mut self, map: &Val, key: &Val) -> Emit {
        if map.ty == Type::Map(Type::Never.into()) {
            return Ok(Val::null());
        }
        let position = self.find_key(map, key);
        let found = self.ins().icmp_imm_s(IntCC::SignedGreaterThanOrEqual, position, 0);
        self.branch(found, &mut |emitter, found| {
            Ok(if found { emitter.element(map, position).parts().remove(1) } else { Val::null() })
        })
    }

    pub fn set_entry(&mut self, map: &Val, key: &Val, item: &Val) -> Emit {
        let (map, item) = self.widened(map, item)?;
        let (map, entry) = (self.exclusive(&map), Layout::new(&map.ty.element().expect("a map")));
        Ok(self.host(&[&map.words[..], &key.words, &item.words].concat(), &map.ty, move |cx, io| {
            let (map, new) = (List::from_words(io), &io[3..]);
            let map = match map.find(words::bytes(new), entry.width) {
                Some(position) => map.overwrite(position, new),
                None => appended(map, new, &entry, true, cx),
            };
            io[..3].copy_from_slice(&map.to_words());
            Ok(())
        }))
    }

    /// A map's keys, in order, as Rhai lists them.
    pub fn keys(&mut self, map: &Val) -> Val {
        let width = map.ty.element().expect("a map").width();
        self.host(&map.words, &Type::list(Type::Str), move |cx, io| {
            let entries = List::from_words(io).entries_by_key(width);
            let keys: Vec<_> = entries.iter().map(|entry| [entry[0], entry[1]]).collect();
            io.copy_from_slice(&List::fixed(cx.arena.copy(keys.as_flattened()), keys.len()).to_words());
            Ok(())
        })
    }
}
