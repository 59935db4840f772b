//! Between a [`Value`] and its words.
//!
//! Invariant: the words of a string or list point to memory that lives as long as the words are in use. Whoever
//! hands out a block of rows keeps that memory alive for the call, and whoever keeps rows copies them.

use wide::u8x16;

use super::list::List;
use super::{Arena, Type, Value, json};
use crate::error::Result;
use crate::fail;

/// The bytes that a string's two words point to.
#[inline]
pub fn bytes(words: &[u64]) -> &[u8] {
    // SAFETY: the module's invariant. Zeroed words stand for the empty string.
    unsafe { std::slice::from_raw_parts(words[0].max(1) as *const u8, words[1] as usize) }
}

#[inline]
pub fn text(words: &[u64]) -> &str {
    // SAFETY: sources validate text, and the library keeps it valid.
    unsafe { std::str::from_utf8_unchecked(bytes(words)) }
}

#[inline]
pub fn of_bytes(bytes: &[u8]) -> [u64; 2] {
    [bytes.as_ptr() as u64, bytes.len() as u64]
}

/// Up to fifteen bytes and their count, as two words that are equal only for equal texts.
#[inline(always)]
pub fn short_text(text: &[u8]) -> Option<[u64; 2]> {
    const MASKS: [u128; 16] = {
        let (mut masks, mut len) = ([0; 16], 1);
        while len < 16 {
            masks[len] = masks[len - 1] << 8 | 0xFF;
            len += 1;
        }
        masks
    };
    let bytes = *MASKS.get(text.len())? & sixteen_bytes(text);
    Some([bytes as u64, (bytes >> 64) as u64 | (text.len() as u64) << 56])
}

/// A number of so many `bits` for a [`short_text`], to place it in a small cache.
#[inline(always)]
pub fn spread([low, high]: [u64; 2], bits: u32) -> usize {
    ((low ^ high.rotate_left(29)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> (64 - bits)) as usize
}

/// Compares short texts without a call.
#[inline(always)]
pub fn are_equal(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && short_text(a).map_or_else(|| a == b, |short| Some(short) == short_text(b))
}

/// A text's first sixteen bytes. Lanes past its end hold anything.
#[inline(always)]
pub fn lanes(text: &[u8]) -> u8x16 {
    if let Some(first) = text.first_chunk() {
        return u8x16::from_array(*first);
    }
    #[cfg(target_arch = "x86_64")]
    if can_read_sixteen(text) {
        let lanes: std::arch::x86_64::__m128i;
        // SAFETY: see `can_read_sixteen`. Both types are any sixteen bytes.
        return unsafe {
            std::arch::asm!("movdqu {0}, [{1}]", out(xmm_reg) lanes, in(reg) text.as_ptr(), options(pure, readonly, nostack, preserves_flags));
            std::mem::transmute::<std::arch::x86_64::__m128i, u8x16>(lanes)
        };
    }
    u8x16::from_array(padded(text))
}

/// Whether sixteen bytes from a text's start lie in one page. Rust may not look past the end of an allocation, but
/// the processor may.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn can_read_sixteen(text: &[u8]) -> bool {
    !text.is_empty() && text.as_ptr() as usize % 4096 <= 4096 - 16
}

#[cfg_attr(target_arch = "x86_64", cold)]
fn padded(text: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[..text.len()].copy_from_slice(text);
    bytes
}

/// A short text and whatever follows it. A copy of varying length would cost a mispredicted branch.
#[inline(always)]
fn sixteen_bytes(text: &[u8]) -> u128 {
    #[cfg(target_arch = "x86_64")]
    if can_read_sixteen(text) {
        let (low, high): (u64, u64);
        // SAFETY: see `can_read_sixteen`.
        unsafe {
            std::arch::asm!("mov {0}, [{2}]", "mov {1}, [{2} + 8]", out(reg) low, out(reg) high, in(reg) text.as_ptr(), options(pure, readonly, nostack, preserves_flags));
        }
        return u128::from(high) << 64 | u128::from(low);
    }
    u128::from_le_bytes(padded(text))
}

/// The member that a union holds, and its words. Any other type is returned as it is.
#[inline(always)]
pub fn member<'a>(ty: &'a Type, words: &'a [u64]) -> (&'a Type, &'a [u64]) {
    match ty {
        Type::Union(members) if words[0] == 0 => (&members[0], &words[1..]),
        Type::Union(_) => later_member(ty, words),
        _ => (ty, words),
    }
}

fn later_member<'a>(union: &'a Type, words: &'a [u64]) -> (&'a Type, &'a [u64]) {
    union.offsets().nth(words[0] as usize).map(|(at, ty)| (ty, &words[at..])).expect("a valid tag")
}

/// Unread fields are left out of a row, and are null in a tuple.
pub fn read(ty: &Type, words: &[u64]) -> Value {
    let (ty, words) = member(ty, words);
    let fields = || ty.offsets().map(|(at, field)| read(field, &words[at..]));
    match ty {
        Type::Bool => Value::Bool(words[0] != 0),
        Type::Int => Value::Int(words[0] as i64),
        Type::Float => Value::Float(f64::from_bits(words[0])),
        Type::Char => Value::Char(char::from_u32(words[0] as u32).unwrap_or_default()),
        Type::Time => Value::Time(words[0] as i64),
        Type::Duration => Value::Duration(words[0] as i64),
        Type::Str => Value::Str(text(words).to_owned()),
        Type::Any if json::is_json(bytes(words)) => json::parse(bytes(words)).expect("it was checked"),
        Type::Any => postcard::from_bytes(bytes(words)).expect("written by `write`"),
        Type::Tuple(_) => Value::Array(fields().collect()),
        Type::Row(names, types) if types.iter().any(|ty| matches!(ty, Type::Unread(_))) => {
            let all = names.iter().cloned().zip(fields()).zip(types.iter());
            let (names, fields): (Vec<_>, _) =
                all.filter(|(_, ty)| !matches!(ty, Type::Unread(_))).map(|(field, _)| field).unzip();
            Value::Row(names.into(), fields)
        }
        Type::Row(names, _) => Value::Row(names.clone(), fields().collect()),
        Type::List(element) => {
            Value::Array(List::from_words(words).iter(element.width()).map(|item| read(element, item)).collect())
        }
        Type::Map(value) => {
            let entries = List::from_words(words).iter(2 + value.width());
            Value::Map(entries.map(|entry| (text(entry).to_owned(), read(value, &entry[2..]))).collect())
        }
        Type::Null | Type::Never | Type::Unread(_) | Type::Handle(_) | Type::Union(_) => Value::Null,
    }
}

/// Appends the words of `value`, which must fit `ty`.
pub fn write(value: &Value, ty: &Type, arena: &Arena, out: &mut Vec<u64>) -> Result<()> {
    match (ty, value) {
        (Type::Unread(_), _) | (Type::Null, Value::Null) => {}
        (Type::Bool, Value::Bool(flag)) => out.push(u64::from(*flag)),
        (Type::Int, Value::Int(number))
        | (Type::Time, Value::Time(number))
        | (Type::Duration, Value::Duration(number)) => out.push(*number as u64),
        (Type::Float, Value::Float(number)) => out.push(number.to_bits()),
        (Type::Char, Value::Char(letter)) => out.push(u64::from(*letter)),
        (Type::Str, Value::Str(text)) => out.extend(of_bytes(arena.copy(text.as_bytes()))),
        (Type::Any, _) => out.extend(of_bytes(match postcard::to_slice(value, &mut [0; 64]) {
            Ok(short) => arena.copy(short),
            Err(_) => arena.copy(&postcard::to_stdvec(value).expect("values encode")),
        })),
        (Type::Tuple(types), Value::Array(fields)) | (Type::Row(_, types), Value::Row(_, fields))
            if types.len() == fields.len() && is_kind(value, ty) =>
        {
            fields.iter().zip(types.iter()).try_for_each(|(field, ty)| write(field, ty, arena, out))?;
        }
        (Type::Row(known, _), Value::Row(names, fields)) if names.iter().all(|name| known.contains(name)) => {
            let entries = names.iter().cloned().zip(fields.iter().cloned());
            write(&Value::Map(entries.collect()), ty, arena, out)?;
        }
        (Type::Row(names, types), Value::Map(entries)) => {
            if names.iter().filter(|name| entries.contains_key(*name)).count() < entries.len() {
                fail!("expected {ty}, but got the fields {:?}", Vec::from_iter(entries.keys()));
            }
            let fields = names.iter().map(|name| entries.get(name).unwrap_or(&Value::Null));
            fields.zip(types.iter()).try_for_each(|(field, ty)| write(field, ty, arena, out))?;
        }
        (Type::List(element), Value::Array(items)) => {
            let mut elements = Vec::with_capacity(items.len() * element.width());
            items.iter().try_for_each(|item| write(item, element, arena, &mut elements))?;
            out.extend(List::fixed(arena.copy(&elements), items.len()).to_words());
        }
        (Type::Map(element), Value::Map(map)) => {
            let mut entries = Vec::new();
            for (key, item) in map {
                entries.extend(of_bytes(arena.copy(key.as_bytes())));
                write(item, element, arena, &mut entries)?;
            }
            out.extend(List::fixed_map(arena.copy(&entries), map.len(), arena).to_words());
        }
        (Type::Union(members), _) if let Some(tag) = member_for(value, members) => {
            out.push(tag as u64);
            for (index, member) in members.iter().enumerate() {
                if index == tag {
                    write(value, member, arena, out)?;
                } else {
                    out.resize(out.len() + member.width(), 0);
                }
            }
        }
        _ => fail!("expected {ty}, but got {}", Type::of(value)),
    }
    Ok(())
}

/// A map, or a row with some of its fields, may stand in for a row.
fn member_for(value: &Value, members: &[Type]) -> Option<usize> {
    let takes_map = |member: &Type| matches!((value, member), (Value::Map(_) | Value::Row(..), Type::Row(..)));
    members.iter().position(|member| is_kind(value, member)).or_else(|| members.iter().position(takes_map))
}

fn is_kind(value: &Value, ty: &Type) -> bool {
    match (value, ty) {
        (Value::Row(a, _), Type::Row(b, _)) => a == b,
        _ => value.kind() == ty.kind(),
    }
}
