//! Values and errors, between Rhai's form and ours.

use rhai::{Array, Dynamic, EvalAltResult, ImmutableString, Map, Position};

use super::row::Row;
use crate::error::{Cause, Error, Result, Span, excerpt};
use crate::fail;
use crate::function::failure;
use crate::value::Value;
use crate::value::json::{MAX_NESTING, nested_too_deep};
use crate::value::time::{Duration, Time};

pub fn to_dynamic(value: &Value) -> Dynamic {
    match value {
        Value::Null => Dynamic::UNIT,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(number) => (*number).into(),
        Value::Float(number) => (*number).into(),
        Value::Char(letter) => (*letter).into(),
        Value::Str(text) => text.into(),
        Value::Time(micros) => Dynamic::from(Time(*micros)),
        Value::Duration(micros) => Dynamic::from(Duration(*micros)),
        Value::Array(items) => Dynamic::from_array(items.iter().map(to_dynamic).collect()),
        Value::Row(names, fields) => {
            Dynamic::from(Row { names: names.clone(), fields: fields.iter().map(to_dynamic).collect() })
        }
        Value::Map(entries) => Dynamic::from_map(entries.iter().map(|(key, v)| (key.into(), to_dynamic(v))).collect()),
    }
}

pub fn to_value(value: &Dynamic) -> Result<Value> {
    nested_value(value, 0)
}

fn nested_value(value: &Dynamic, depth: usize) -> Result<Value> {
    if depth > MAX_NESTING {
        return Err(nested_too_deep());
    }
    let inner = |value| nested_value(value, depth + 1);
    Ok(if let Ok(number) = value.as_int() {
        Value::Int(number)
    } else if let Some(text) = value.read_lock::<ImmutableString>() {
        // Rhai shares a string among its copies, and a `Value` does not.
        crate::limits::check_room(text.len())?;
        Value::Str(text.to_string())
    } else if let Ok(number) = value.as_float() {
        Value::Float(number)
    } else if let Ok(flag) = value.as_bool() {
        Value::Bool(flag)
    } else if let Ok(letter) = value.as_char() {
        Value::Char(letter)
    } else if value.is_unit() {
        Value::Null
    } else if let Some(items) = value.read_lock::<Array>() {
        Value::Array(items.iter().map(inner).collect::<Result<_>>()?)
    } else if let Some(row) = value.read_lock::<Row>() {
        Value::Row(row.names.clone(), row.fields.iter().map(|v| nested_value(v, depth + 1)).collect::<Result<_>>()?)
    } else if let Some(time) = value.read_lock::<Time>() {
        Value::Time(time.0)
    } else if let Some(duration) = value.read_lock::<Duration>() {
        Value::Duration(duration.0)
    } else if let Some(map) = value.read_lock::<Map>() {
        let entries = map.iter().map(|(key, v)| Ok((key.to_string(), nested_value(v, depth + 1)?)));
        Value::Map(entries.collect::<Result<_>>()?)
    } else {
        fail!("a value of type {} cannot be data in a job", kind(value))
    })
}

/// As [`Value::kind`].
pub fn kind(value: &Dynamic) -> &'static str {
    kind_of_name(value.type_name())
}

fn kind_of_name(name: &str) -> &str {
    match name.rsplit("::").next().unwrap_or(name) {
        "()" => "null",
        "bool" => "boolean",
        "i64" => "long",
        "f64" => "double",
        "Row" => "row",
        "Time" => "time",
        "Duration" => "duration",
        "Fn" => "function",
        "Flow" => "data set or stream",
        "&str | ImmutableString | String" => "string",
        other => other,
    }
}

pub fn span(position: Position) -> Span {
    Span { line: position.line().unwrap_or(0) as u16, column: position.position().unwrap_or(0) as u16 }
}

/// Carries `error` through Rhai. `catch` sees it, unless it ends the script.
pub fn raise(error: Error) -> Box<EvalAltResult> {
    Box::new(match error.cause {
        Cause::Cancelled | Cause::OutputClosed | Cause::Exit(_) => {
            EvalAltResult::ErrorTerminated(Dynamic::from(error), Position::NONE)
        }
        _ => EvalAltResult::ErrorRuntime(Dynamic::from(error), Position::NONE),
    })
}

pub fn to_error(mut error: EvalAltResult) -> Error {
    use EvalAltResult::*;
    let place = span(error.take_position());
    let error = match error {
        ErrorInFunctionCall(_, _, inner, _) => to_error(*inner),
        ErrorRuntime(value, _) | ErrorTerminated(value, _) => {
            value.clone().try_cast().unwrap_or_else(|| Error::new(excerpt(&thrown(&value))))
        }
        ErrorFunctionNotFound(signature, _) => match signature.split_once(" (") {
            Some((name, types)) => {
                let types = types.strip_suffix(')').unwrap_or(types).split(", ");
                failure::no_function(name, &types.map(kind_of_name).collect::<Vec<_>>())
            }
            None => Error::new(format!("there is no function `{signature}`")),
        },
        ErrorDotExpr(ref message, _) if let [_, name, _, ty, ..] = message.split('\'').collect::<Vec<_>>()[..] => {
            failure::no_property(name, kind_of_name(ty))
        }
        ErrorIndexingType(types, _) => failure::not_indexable(kind_of_name(types.split(" [").next().unwrap_or(""))),
        ErrorArrayBounds(len, index, _) | ErrorStringBounds(len, index, _) => failure::out_of_bounds(index, len),
        ErrorMismatchDataType(wanted, got, _) | ErrorMismatchOutputType(wanted, got, _) if !wanted.is_empty() => {
            failure::expected(kind_of_name(&wanted), kind_of_name(&got))
        }
        ErrorDataRace(..) => {
            let error = Error::new("a closure uses the variable that its method is called on, which Rhai has locked");
            error.note("call the method on a copy, as in `let items = r.items; items.map(...)`")
        }
        ErrorStackOverflow(_) => failure::too_deep(),
        ErrorVariableNotFound(name, _) => Error::new(format!("there is no variable `{name}`")),
        ErrorParsing(cause, _) => {
            Error::new(cause.to_string().replace(super::ROW_LITERAL, "#{")).because(Cause::Syntax)
        }
        other => Error::new(other.to_string()),
    };
    error.at(place)
}

fn thrown(value: &Dynamic) -> String {
    to_value(value).map_or_else(|_| value.to_string(), |value| value.to_string())
}
