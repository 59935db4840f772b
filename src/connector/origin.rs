//! `with_origin`: each record's file and line, as two more fields.

use crate::error::Result;
use crate::fail;
use crate::value::{Arena, Rows, Type, Value, words};

const NAMES: [&str; 2] = ["file", "line"];

/// A record that has no fields becomes the field `text`.
pub fn with_origin(record: &Type) -> Result<Type> {
    let (names, fields) = match record {
        Type::Any => return Ok(Type::Any),
        Type::Tuple(fields) => return Ok(Type::tuple(fields.iter().cloned().chain([Type::Str, Type::Int]))),
        Type::Row(names, fields) => (names.to_vec(), fields.to_vec()),
        other => (vec![if *other == Type::Str { "text" } else { "value" }.into()], vec![other.clone()]),
    };
    check_free(names.iter())?;
    Ok(Type::Row(
        names.into_iter().chain(NAMES.map(String::from)).collect(),
        fields.into_iter().chain([Type::Str, Type::Int]).collect(),
    ))
}

fn check_free<'a>(mut names: impl Iterator<Item = &'a String>) -> Result<()> {
    match names.find(|name| NAMES.contains(&name.as_str())) {
        Some(name) => fail!("`with_origin` cannot add `{name}`, since the records have a field of that name"),
        None => Ok(()),
    }
}

/// As [`with_origin`], for a record whose type is `any`.
fn value_with_origin(record: Value, origin: [Value; 2]) -> Result<Value> {
    let (names, fields) = match record {
        Value::Map(mut entries) => {
            check_free(entries.keys())?;
            entries.extend(NAMES.map(String::from).into_iter().zip(origin));
            return Ok(Value::Map(entries));
        }
        Value::Row(names, fields) => (names.to_vec(), fields),
        other => (vec!["value".into()], vec![other]),
    };
    check_free(names.iter())?;
    Ok(Value::Row(
        names.into_iter().chain(NAMES.map(String::from)).collect(),
        fields.into_iter().chain(origin).collect(),
    ))
}

pub struct Origins {
    /// What the format is to give.
    pub record: Type,
    /// Whether the file and the line are read.
    is_wanted: [bool; 2],
    words: Vec<u64>,
    arena: Arena,
}

impl Origins {
    /// `wanted` is `plain`, or that with its origin, with some fields unread.
    pub fn new(plain: &Type, wanted: &Type, has_origin: bool) -> Origins {
        let (record, is_wanted) = match wanted.parts().split_last_chunk().filter(|_| has_origin) {
            None => (wanted.clone(), [has_origin && *wanted == Type::Any; 2]),
            Some((fields, origin)) => {
                let has_fields = matches!(plain, Type::Tuple(_) | Type::Row(..));
                (
                    if has_fields { plain.with_fields(fields.iter().cloned()) } else { fields[0].clone() },
                    origin.each_ref().map(|ty| ty.width() > 0),
                )
            }
        };
        Origins { record, is_wanted, words: Vec::new(), arena: Arena::default() }
    }

    pub fn add<'a>(
        &'a mut self,
        rows: Rows<'a>,
        file: &str,
        line_of: &mut dyn FnMut(usize) -> usize,
    ) -> Result<Rows<'a>> {
        if self.is_wanted == [false; 2] || rows.len == 0 {
            return Ok(rows);
        }
        self.words.clear();
        self.arena.reset();
        for (index, row) in rows.iter().enumerate() {
            if self.record == Type::Any {
                let origin = [file.into(), Value::Int(line_of(index) as i64)];
                let record = value_with_origin(words::read(&Type::Any, row), origin)?;
                words::write(&record, &Type::Any, &self.arena, &mut self.words)?;
                continue;
            }
            self.words.extend(row);
            self.words.extend(self.is_wanted[0].then(|| words::of_bytes(file.as_bytes())).into_iter().flatten());
            self.words.extend(self.is_wanted[1].then(|| line_of(index) as u64));
        }
        Ok(Rows::new(&self.words, self.words.len() / rows.len, rows.len))
    }
}
