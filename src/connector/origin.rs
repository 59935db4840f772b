//! `with_origin`: each record's file and line, as two more fields.

use crate::error::Result;
use crate::fail;
use crate::value::{Rows, Type, words};

const NAMES: [&str; 2] = ["file", "line"];

/// A record that has no fields becomes the field `text`.
pub fn with_origin(record: &Type) -> Result<Type> {
    let (names, fields) = match record {
        Type::Tuple(fields) => return Ok(Type::tuple(fields.iter().cloned().chain([Type::Str, Type::Int]))),
        Type::Row(names, fields) => (names.to_vec(), fields.to_vec()),
        other => (vec![if *other == Type::Str { "text" } else { "value" }.into()], vec![other.clone()]),
    };
    if let Some(name) = names.iter().find(|name| NAMES.contains(&name.as_str())) {
        fail!("`with_origin` cannot add `{name}`, since the records have a field of that name");
    }
    Ok(Type::Row(
        names.into_iter().chain(NAMES.map(String::from)).collect(),
        fields.into_iter().chain([Type::Str, Type::Int]).collect(),
    ))
}

pub struct Origins {
    /// What the format is to give.
    pub record: Type,
    /// Whether the file and the line are read.
    is_wanted: [bool; 2],
    words: Vec<u64>,
}

impl Origins {
    /// `wanted` is `plain`, or that with its origin, with some fields unread.
    pub fn new(plain: &Type, wanted: &Type, has_origin: bool) -> Origins {
        let (record, is_wanted) = match wanted.parts().split_last_chunk().filter(|_| has_origin) {
            None => (wanted.clone(), [false; 2]),
            Some((fields, origin)) => {
                let has_fields = matches!(plain, Type::Tuple(_) | Type::Row(..));
                (
                    if has_fields { plain.with_fields(fields.iter().cloned()) } else { fields[0].clone() },
                    origin.each_ref().map(|ty| ty.width() > 0),
                )
            }
        };
        Origins { record, is_wanted, words: Vec::new() }
    }

    pub fn add<'a>(&'a mut self, rows: Rows<'a>, file: &str, line_of: &mut dyn FnMut(usize) -> usize) -> Rows<'a> {
        if self.is_wanted == [false; 2] || rows.len == 0 {
            return rows;
        }
        self.words.clear();
        for (index, row) in rows.iter().enumerate() {
            self.words.extend(row);
            self.words.extend(self.is_wanted[0].then(|| words::of_bytes(file.as_bytes())).into_iter().flatten());
            self.words.extend(self.is_wanted[1].then(|| line_of(index) as u64));
        }
        Rows::new(&self.words, self.words.len() / rows.len, rows.len)
    }
}
