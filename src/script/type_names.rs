//! Types as users write them: `long`, `string?`, `(string, long)`, `[double]`, `{name: string}`, `map<long>`.

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::value::Type;
use crate::value::json::MAX_NESTING;

pub fn parse(text: &str) -> Result<Type> {
    let mut rest = text;
    let parsed = one(&mut rest, 0).filter(|_| rest.trim().is_empty());
    parsed.ok_or_else(|| {
        let error = Error::new(format!("`{text}` is not a type"));
        error.note("there are string, long, double, boolean, char, any, T?, (A, B), [T], {name: T} and map<T>")
    })
}

fn take(rest: &mut &str, symbol: char) -> Option<()> {
    *rest = rest.trim_start().strip_prefix(symbol)?;
    Some(())
}

fn one(rest: &mut &str, depth: usize) -> Option<Type> {
    let inner = |rest: &mut &str| (depth < MAX_NESTING).then(|| one(rest, depth + 1)).flatten();
    let ty = if take(rest, '(').is_some() {
        Type::tuple(several(rest, ')', inner)?)
    } else if take(rest, '[').is_some() {
        Type::list(inner(rest).filter(|_| take(rest, ']').is_some())?)
    } else if take(rest, '{').is_some() {
        let field = |rest: &mut &str| {
            let (name, after) = rest.split_once(':')?;
            *rest = after;
            Some((name.trim().to_owned(), inner(rest)?))
        };
        let (names, fields): (Vec<_>, Vec<_>) = several(rest, '}', field)?.into_iter().unzip();
        Type::Row(names.into(), fields.into())
    } else {
        let trimmed = rest.trim_start();
        let (word, after) = trimmed.split_at(trimmed.find(|c: char| !c.is_alphanumeric()).unwrap_or(trimmed.len()));
        *rest = after;
        match word.to_lowercase().as_str() {
            "string" => Type::Str,
            "long" | "int" | "integer" | "short" | "byte" => Type::Int,
            "double" | "float" => Type::Float,
            "boolean" | "bool" => Type::Bool,
            "char" => Type::Char,
            "time" => Type::Time,
            "duration" => Type::Duration,
            "any" => Type::Any,
            "map" => {
                Type::Map(Arc::new(take(rest, '<').and_then(|()| inner(rest)).filter(|_| take(rest, '>').is_some())?))
            }
            _ => return None,
        }
    };
    Some(if take(rest, '?').is_some() { ty.nullable() } else { ty })
}

fn several<T>(rest: &mut &str, end: char, item: impl Fn(&mut &str) -> Option<T>) -> Option<Vec<T>> {
    let mut items = vec![item(rest)?];
    while take(rest, ',').is_some() {
        items.push(item(rest)?);
    }
    take(rest, end).map(|()| items)
}
