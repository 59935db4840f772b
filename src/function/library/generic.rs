//! The library functions that take values of any type. Each is given its arguments' types beside their words.

use std::hash::BuildHasher;

use foldhash::HashSet;
use hashbrown::HashTable;

use crate::error::Result;
use crate::function::{Context, failure};
use crate::value::list::List;
use crate::value::ops::as_float;
use crate::value::{Collation, Rows, Type, Value, fetching_ahead, json, ordered_float, prefetch, words, write_json};

/// A type, and the words that start with a value of it.
pub type Argument<'a> = (&'a Type, &'a [u64]);

pub struct Generic {
    pub name: &'static str,
    pub params: &'static [&'static str],
    pub result: fn() -> Type,
    pub help: &'static str,
    /// Gives the result's words.
    pub(in crate::function) run: fn(&Context, &[Argument]) -> Result<[u64; 2]>,
}

pub static GENERICS: [Generic; 7] = [
    Generic {
        name: "parse_json",
        params: &["text"],
        result: || Type::Any,
        help: "The value that JSON text spells. Objects are maps, so a field that is missing is null.",
        run: |_, arguments| match words::member(arguments[0].0, arguments[0].1) {
            (Type::Str, text) => Ok(words::of_bytes(json::checked(words::text(text))?.as_bytes())),
            (Type::Null, _) => Ok(words::of_bytes(b"null")),
            (other, _) => Err(failure::no_function("parse_json", &[other.kind()])),
        },
    },
    Generic {
        name: "to_json",
        params: &["value"],
        result: || Type::Str,
        help: "The value as JSON text.",
        run: |cx, arguments| {
            let mut text = Vec::with_capacity(256);
            write_json(arguments[0].0, arguments[0].1, &mut text);
            Ok(words::of_bytes(cx.arena.copy(&text)))
        },
    },
    Generic {
        name: "median",
        params: &["numbers"],
        result: || Type::Float.nullable(),
        help: "The middle of an array's numbers, skipping nulls.",
        run: |cx, arguments| with_elements(cx, arguments[0], None, |ty, rows| quantile(ty, rows, 0.5)),
    },
    Generic {
        name: "quantile",
        params: &["numbers", "fraction"],
        result: || Type::Float.nullable(),
        help: "The number below which this fraction of an array's lie. It interpolates, and skips nulls.",
        run: |cx, arguments| {
            with_elements(cx, arguments[0], None, |ty, rows| quantile(ty, rows, fraction(arguments[1])?))
        },
    },
    Generic {
        name: "count_distinct",
        params: &["values"],
        result: || Type::Int,
        help: "How many different values an array holds, other than null.",
        run: |cx, arguments| with_elements(cx, arguments[0], None, count_distinct),
    },
    // As those, on one field of an array of tuples.
    Generic {
        name: "quantile_at",
        params: &["tuples", "position", "fraction"],
        result: || Type::Float.nullable(),
        help: "",
        run: |cx, arguments| {
            with_elements(cx, arguments[0], Some(arguments[1]), |ty, rows| quantile(ty, rows, fraction(arguments[2])?))
        },
    },
    Generic {
        name: "count_distinct_at",
        params: &["tuples", "position"],
        result: || Type::Int,
        help: "",
        run: |cx, arguments| with_elements(cx, arguments[0], Some(arguments[1]), count_distinct),
    },
];

impl Generic {
    pub(in crate::function) fn find(name: &str, arity: usize) -> Option<&'static Generic> {
        GENERICS.iter().find(|generic| generic.params.len() == arity && super::is_spelling(name, generic.name))
    }

    pub(in crate::function) fn call(&self, cx: &Context, arguments: &[Value]) -> Result<Value> {
        let (types, mut io) = (Type::tuple(arguments.iter().map(Type::of)), Vec::new());
        arguments.iter().zip(types.parts()).try_for_each(|(value, ty)| words::write(value, ty, &cx.arena, &mut io))?;
        let arguments: Vec<_> = types.offsets().map(|(at, ty)| (ty, &io[at..])).collect();
        Ok(words::read(&(self.result)(), &(self.run)(cx, &arguments)?))
    }
}

/// Hands on an array's elements, or the field of each that is at `position`.
fn with_elements(
    cx: &Context,
    (ty, array): Argument,
    position: Option<Argument>,
    action: impl FnOnce(&Type, &mut dyn ExactSizeIterator<Item = &[u64]>) -> Result<[u64; 2]>,
) -> Result<[u64; 2]> {
    let position = position.map(|(_, position)| position[0] as usize);
    if let (Type::List(element), list) = words::member(ty, array)
        && let Some((at, field)) = position.map_or(Some((0, &**element)), |position| {
            element.offsets().nth(position).filter(|_| matches!(**element, Type::Tuple(_)))
        })
    {
        return action(field, &mut List::from_words(list).iter(element.width()).map(|item| &item[at..]));
    }
    let items = match words::read(ty, array) {
        Value::Array(items) => items,
        other => return Err(failure::expected("an array", other.kind())),
    };
    let field = |item| match (item, position) {
        (Value::Array(mut fields), Some(position)) if position < fields.len() => fields.swap_remove(position),
        (item, _) => item,
    };
    let (items, mut laid_out): (Vec<_>, _) = (items.into_iter().map(field).collect(), Vec::new());
    let ty = Type::of_all(&items);
    items.iter().try_for_each(|item| words::write(item, &ty, &cx.arena, &mut laid_out))?;
    action(&ty, &mut Rows::new(&laid_out, ty.width(), items.len()).iter())
}

fn fraction((ty, value): Argument) -> Result<f64> {
    let fraction = as_float(&words::read(ty, value)).filter(|fraction| (0.0..=1.0).contains(fraction));
    fraction.ok_or_else(|| "a quantile's fraction must be from 0 to 1".into())
}

fn quantile(ty: &Type, items: &mut dyn ExactSizeIterator<Item = &[u64]>, fraction: f64) -> Result<[u64; 2]> {
    let mut numbers = Vec::with_capacity(items.len());
    for item in items {
        match words::member(ty, item) {
            (Type::Int, value) => numbers.push(value[0] as i64 as f64),
            (Type::Float, value) => numbers.push(f64::from_bits(value[0])),
            (ty, value) => match words::read(ty, value) {
                Value::Null => {}
                other => numbers.push(as_float(&other).ok_or_else(|| failure::expected("a number", other.kind()))?),
            },
        }
    }
    let Some(last) = numbers.len().checked_sub(1) else { return Ok([1, 0]) };
    // As in a sort, NaN is the greatest.
    numbers.iter_mut().filter(|number| number.is_nan()).for_each(|number| *number = number.abs());
    let place = fraction * last as f64;
    let (_, below, greater) = numbers.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = greater.iter().copied().min_by(f64::total_cmp).filter(|above| place.fract() > 0.0 && above != below);
    Ok([0, above.map_or(*below, |above| *below + (above - *below) * place.fract()).to_bits()])
}

fn count_distinct(ty: &Type, items: &mut dyn ExactSizeIterator<Item = &[u64]>) -> Result<[u64; 2]> {
    let is_plain = matches!(ty.members(), [_] | [_, Type::Null]);
    let (mut numbers, mut texts, mut others) = (HashSet::default(), Vec::new(), HashSet::default());
    for item in items {
        match words::member(ty, item) {
            (Type::Null, _) => {}
            (Type::Int | Type::Time, value) if is_plain => _ = numbers.insert(value[0]),
            (Type::Float, value) if is_plain => _ = numbers.insert(ordered_float(f64::from_bits(value[0]))),
            (Type::Str, text) if is_plain => texts.push(words::bytes(text)),
            (ty, value) => {
                let value = words::read(ty, value);
                others.extend((value != Value::Null).then(|| Collation::KEYS.rank(&value)));
            }
        }
    }
    Ok([(numbers.len() + distinct_texts(&texts) + others.len()) as u64, 0])
}

/// Texts lie all over memory. So all are hashed first, with those ahead being fetched, and only equal hashes compared.
fn distinct_texts(texts: &[&[u8]]) -> usize {
    let hasher = foldhash::fast::RandomState::default();
    let hashes = fetching_ahead(texts, |later| prefetch(later.as_ptr()))
        .map(|text| words::short_text(text).map_or_else(|| hasher.hash_one(text), |short| hasher.hash_one(short)));
    let (hashes, mut seen): (Vec<_>, _) = (hashes.collect(), HashTable::<u32>::new());
    for (position, hash) in hashes.iter().enumerate() {
        if seen.len() == 1024 {
            seen.reserve(texts.len() * 1024 / position, |known| hashes[*known as usize]);
        }
        let is_same =
            |known: &u32| hashes[*known as usize] == *hash && words::are_equal(texts[*known as usize], texts[position]);
        seen.entry(*hash, is_same, |known| hashes[*known as usize]).or_insert(position as u32);
    }
    seen.len()
}
