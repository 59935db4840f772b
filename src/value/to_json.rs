//! Records as JSON. Times are ISO 8601 strings. NaN and the infinities are written bare, as DuckDB does.

use super::list::List;
use super::text::write_record;
use super::{Arena, Type, words};

pub fn write_json(ty: &Type, row: &[u64], out: &mut Vec<u8>) {
    let (ty, row) = words::member(ty, row);
    let fields = || ty.offsets().map(|(at, field)| (field, &row[at..]));
    match ty {
        Type::Str => write_text(words::text(row), out),
        Type::Char | Type::Time | Type::Duration => write_text(&words::read(ty, row).to_string(), out),
        Type::Float if f64::from_bits(row[0]).is_finite() => {
            serde_json::to_writer(out, &f64::from_bits(row[0])).expect("writing to memory")
        }
        Type::Tuple(_) => write_all(*b"[]", fields().map(|field| (None, field)), out),
        Type::Row(names, _) => write_all(*b"{}", names.iter().map(|name| Some(name.as_str())).zip(fields()), out),
        Type::List(element) => {
            write_all(*b"[]", List::from_words(row).iter(element.width()).map(|item| (None, (&**element, item))), out)
        }
        Type::Map(value) => {
            let entries = List::from_words(row).entries_by_key(2 + value.width());
            write_all(
                *b"{}",
                entries.into_iter().map(|entry| (Some(words::text(entry)), (&**value, &entry[2..]))),
                out,
            );
        }
        Type::Any => {
            let (value, arena, mut typed) = (words::read(ty, row), Arena::default(), Vec::new());
            words::write(&value, &Type::of(&value), &arena, &mut typed).expect("a value fits its own type");
            write_json(&Type::of(&value), &typed, out);
        }
        _ => write_record(ty, row, out),
    }
}

fn write_text(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("writing to memory");
}

fn write_all<'a>(
    [open, close]: [u8; 2],
    items: impl Iterator<Item = (Option<&'a str>, (&'a Type, &'a [u64]))>,
    out: &mut Vec<u8>,
) {
    out.push(open);
    for (index, (name, (ty, item))) in items.enumerate() {
        out.extend((index > 0).then_some(b','));
        if let Some(name) = name {
            write_text(name, out);
            out.push(b':');
        }
        write_json(ty, item, out);
    }
    out.push(close);
}
