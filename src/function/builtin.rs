//! The functions behind built-in operators. They are Rhai too, so they compile, fuse and fall back like any closure.

use std::fmt;

use rhai::{Dynamic, FnPtr, Module};
use serde::{Deserialize, Serialize};

use super::{Function, dialect};
use crate::error::{Result, Span};
use crate::value::Value;

const HELPERS: &str = r#"
    fn sum_of(a, b) {
        if type_of(a) == "string" || type_of(a) == "array" { throw "`sum` needs a field of numbers" }
        if b == () { a } else if a == () { b } else { a + b }
    }
    fn min_of(a, b) { if sorts_before(b, a, false) { b } else { a } }
    fn max_of(a, b) { if sorts_before(b, a, true) { b } else { a } }
"#;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Field {
    Position(i64),
    Name(String),
}

impl From<&Field> for Value {
    fn from(field: &Field) -> Value {
        match field {
            Field::Position(position) => Value::Int(*position),
            Field::Name(name) => Value::Str(name.clone()),
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Field::Position(position) => write!(f, "{position}"),
            Field::Name(name) => write!(f, "{name:?}"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Aggregate {
    Sum,
    Min,
    Max,
}

impl Aggregate {
    pub const ALL: [Aggregate; 3] = [Aggregate::Sum, Aggregate::Min, Aggregate::Max];

    pub fn name(self) -> &'static str {
        ["sum", "min", "max"][self as usize]
    }

    /// The condition that one record's field `f{index}` is less than another's, or for `Max` greater.
    fn prefers(self, winner: &str, loser: &str, index: usize) -> String {
        format!("sorts_before(field_at({winner}, f{index}), field_at({loser}, f{index}), {})", self == Aggregate::Max)
    }
}

/// What the part `f{index}`, which is a closure or a field, makes of `record`.
pub fn part_of_record(index: usize, part: &Dynamic) -> String {
    if part.is_fnptr() { format!("f{index}.call(record)") } else { format!("field_at(record, f{index})") }
}

/// `text` as a string literal of Rhai's.
pub fn literal(text: &str) -> String {
    let escaped =
        text.chars().map(|c| if c.is_alphanumeric() { c.to_string() } else { format!("\\U{:08X}", c as u32) });
    format!("\"{}\"", escaped.collect::<String>())
}

pub fn row(fields: impl IntoIterator<Item = (String, String)>) -> String {
    format!("#{{{}}}", joined(fields, ", ", |_, (name, value)| format!("{}: {value}", literal(&name))))
}

fn joined<T>(items: impl IntoIterator<Item = T>, separator: &str, text: impl Fn(usize, T) -> String) -> String {
    items.into_iter().enumerate().map(|(index, item)| text(index, item)).collect::<Vec<_>>().join(separator)
}

impl Function {
    /// A function of `params`. In `body`, `f0`, `f1`, … stand for `fields`.
    pub fn builtin(label: &str, fields: &[Field], params: &str, body: &str, span: Span) -> Result<Function> {
        let fields: Vec<_> = fields.iter().map(|field| dialect::to_dynamic(&field.into())).collect();
        Ok(Function { builtin: Some(label.into()), ..Function::around(&fields, &[], params, body, span)? })
    }

    /// As [`Self::builtin`], where `f0`, `f1`, … may be the user's closures, which call on `scripts`.
    pub fn around(parts: &[Dynamic], scripts: &[&Module], params: &str, body: &str, span: Span) -> Result<Function> {
        let leading = joined(parts, "", |index, _| format!("f{index}, "));
        let helpers = if body.contains("_of(") { HELPERS } else { "" };
        // Where the user's closures are among them, what goes wrong here is placed on the operator's line.
        let padding = "\n".repeat(if scripts.is_empty() { 0 } else { usize::from(span.line.saturating_sub(1)) });
        let source = format!("{padding}fn builtin_({leading}{params}) {{ {body} }} {helpers}");
        let script = dialect::shared_engine().compile(source).map_err(|error| error.to_string())?;
        let mut pointer = FnPtr::new("builtin_").map_err(|error| error.to_string())?;
        pointer.set_curry(parts.iter().cloned());
        Function::capture(&pointer, &[scripts, &[script.as_ref()]].concat(), span)
    }

    /// A function of the number of subtasks and a record. `key` is a closure or a field.
    pub fn partitioner(choose: &FnPtr, key: &Dynamic, scripts: &[&Module], span: Span) -> Result<Function> {
        let body = format!("f0.call({}, count)", part_of_record(1, key));
        Function::around(&[choose.clone().into(), key.clone()], scripts, "count, record", &body, span)
    }

    pub fn identity(span: Span) -> Result<Function> {
        Function::builtin("*", &[], "record", "record", span)
    }

    pub fn field(field: &Field, span: Span) -> Result<Function> {
        Function::builtin(&field.to_string(), std::slice::from_ref(field), "record", "field_at(record, f0)", span)
    }

    pub fn project(fields: &[Field], span: Span) -> Result<Function> {
        let body = format!("[{}]", joined(fields, ", ", |index, _| format!("field_at(record, f{index})")));
        Function::builtin(&joined(fields, ", ", |_, field| field.to_string()), fields, "record", &body, span)
    }

    /// A reducer that aggregates these fields and keeps the first record's others. If it `keeps_winner`, a row's
    /// others are instead those that came with the first field's least or greatest value.
    pub fn aggregate(aggregates: &[(Aggregate, Field)], keeps_winner: bool, span: Span) -> Result<Function> {
        let kept = match aggregates {
            [(which @ (Aggregate::Min | Aggregate::Max), _), ..] if keeps_winner => {
                let is_row = r#"(type_of(a) == "row" || type_of(a) == "map")"#;
                format!("if {is_row} && {} {{ b }} else {{ a }}", which.prefers("b", "a", 0))
            }
            _ => "a".into(),
        };
        let steps = joined(aggregates, "", |index, (aggregate, _)| {
            let value = format!("{}_of(field_at(a, f{index}), field_at(b, f{index}))", aggregate.name());
            format!("kept = with_field_at(kept, f{index}, {value}); ")
        });
        let label = joined(aggregates, ", ", |_, (aggregate, field)| format!("{}({field})", aggregate.name()));
        let fields: Vec<_> = aggregates.iter().map(|(_, field)| field.clone()).collect();
        Function::builtin(&label, &fields, "a, b", &format!("let kept = {kept}; {steps} kept"), span)
    }

    /// A reducer that keeps the record with the least or greatest of these fields.
    pub fn extreme(which: Aggregate, fields: &[Field], first_wins: bool, span: Span) -> Result<Function> {
        let name = which.name();
        let steps = joined(fields, "", |index, _| {
            let b_wins = which.prefers("b", "a", index);
            let a_wins = which.prefers("a", "b", index);
            format!("if {b_wins} {{ return b }} if {a_wins} {{ return a }} ")
        });
        let label = format!("{name}_by({})", joined(fields, ", ", |_, field| field.to_string()));
        Function::builtin(&label, fields, "a, b", &format!("{steps} {}", if first_wins { "a" } else { "b" }), span)
    }
}
