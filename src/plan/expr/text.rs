//! Expressions as `explain` shows them.

use std::fmt;

use super::{Expr, Field};
use crate::error::excerpt;
use crate::value::Value;

fn is_operator(name: &str) -> bool {
    !name.starts_with(char::is_alphabetic)
}

fn list(items: &[Expr]) -> String {
    items.iter().map(Expr::to_string).collect::<Vec<_>>().join(", ")
}

/// In brackets, unless it binds more tightly than the operator `within`.
fn operand(expr: &Expr, within: &str) -> String {
    let is_logical = |symbol: &str| ["&&", "||"].contains(&symbol);
    match expr {
        Expr::Call(symbol, _) if is_logical(within) && !is_logical(symbol) => expr.to_string(),
        Expr::Call(symbol, operands) if is_operator(symbol) && operands.len() > 1 => format!("({expr})"),
        Expr::Routine(routine, operands) if is_operator(&routine.name) && operands.len() > 1 => format!("({expr})"),
        _ => expr.to_string(),
    }
}

fn field_name(field: &Field) -> String {
    match field {
        Field::Position(position) => format!("f{position}"),
        Field::Name(name) if name.chars().all(|letter| letter.is_alphanumeric() || letter == '_') => name.clone(),
        Field::Name(name) => format!("{name:?}"),
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Expr::Record => f.write_str("record"),
            Expr::Field(of, field) if matches!(**of, Expr::Record) => f.write_str(&field_name(field)),
            Expr::Field(of, field) => write!(f, "{}.{}", operand(of, "."), field_name(field)),
            Expr::FieldOrNull(of, field) => write!(f, "{}?.{}", operand(of, "."), field_name(field)),
            Expr::Literal(Value::Str(text)) => write!(f, "{:?}", excerpt(text)),
            Expr::Literal(value) => write!(f, "{}", excerpt(&value.to_string()).escape_debug()),
            Expr::Null(_) => f.write_str("null"),
            Expr::Cast(value, ty) => write!(f, "{ty}({value})"),
            Expr::If(parts) => write!(f, "if {} {{ {} }} else {{ {} }}", parts[0], parts[1], parts[2]),
            // These only steer the type.
            Expr::Call(name, operands) if ["common$", "unknown$", "nullable$"].contains(&name.as_str()) => {
                operands[0].fmt(f)
            }
            Expr::Call(name, arguments) if !is_operator(name) => write!(f, "{name}({})", list(arguments)),
            Expr::Call(symbol, operands) if operands.len() == 1 => write!(f, "{symbol}{}", operand(&operands[0], "!")),
            Expr::Call(symbol, operands) => {
                let operands: Vec<_> = operands.iter().map(|each| operand(each, symbol)).collect();
                f.write_str(&operands.join(&format!(" {symbol} ")))
            }
            Expr::Tuple(fields) => write!(f, "[{}]", list(fields)),
            Expr::Row(names, fields) => {
                let fields = names.iter().zip(fields).map(|(name, field)| format!("{name:?}: {field}"));
                write!(f, "#{{{}}}", fields.collect::<Vec<_>>().join(", "))
            }
            Expr::Then(pair) => write!(f, "then({})", list(&pair[..])),
            Expr::Fold(pair) => write!(f, "fold({})", list(&pair[..])),
            Expr::EachItem(pair) | Expr::EachValue(pair) => write!(f, "each({})", list(&pair[..])),
            Expr::Chosen(pair) => write!(f, "chosen({})", list(&pair[..])),
            Expr::Scatter(pair) => write!(f, "scatter({})", list(&pair[..])),
            Expr::Paired(pair) => write!(f, "paired({})", list(&pair[..])),
            Expr::OrNull(value) => write!(f, "try({value})"),
            Expr::Routine(routine, operands) if ["", "number of"].contains(&routine.name.as_str()) => {
                f.write_str(&list(operands))
            }
            Expr::Routine(routine, operands) => Expr::call(&routine.name, operands.clone()).fmt(f),
            Expr::Fail(message) => write!(f, "throw({message:?})"),
            Expr::Closure(..) | Expr::Unknown => f.write_str("a closure"),
        }
    }
}
