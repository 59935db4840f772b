//! Functions that a front end spells out as expressions, and the working out of constants.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Expr;
use crate::error::Span;
use crate::function::compile::type_name;
use crate::function::{self, Function};
use crate::value::Value;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Routine {
    /// How it reads in plans.
    pub name: String,
    /// Its record is the tuple of the operands, each computed once.
    pub body: Expr,
    /// Whether it gives null for a null operand, so that its body sees none.
    pub is_strict: bool,
    /// Where its failures are placed.
    pub span: Span,
}

/// The same call is equal wherever it is written.
impl PartialEq for Routine {
    fn eq(&self, other: &Routine) -> bool {
        self.name == other.name && self.is_strict == other.is_strict && self.body == other.body
    }
}

impl Routine {
    /// A strict call of an operator or a library function, under a name of its own.
    pub fn wrapping(name: &str, called: &str, arity: usize, span: Span) -> Routine {
        let operands: Vec<_> = (0..arity).map(|position| Expr::Record.at(position)).collect();
        Routine { name: name.into(), body: Expr::call(called, operands), is_strict: true, span }
    }

    /// Its call. Constant operands go into the body, since some functions' types depend on them.
    pub fn on(mut self, operands: impl Into<Vec<Expr>>) -> Expr {
        let operands = operands.into();
        if self.is_strict && operands.contains(&Expr::NULL) {
            return Expr::NULL;
        }
        if operands.is_empty() || operands.iter().any(Expr::is_literal) {
            let part = |(position, operand): (usize, &Expr)| match operand {
                Expr::Literal(_) => operand.clone(),
                _ => Expr::Record.at(position),
            };
            self.body = self.body.through(&Expr::Tuple(operands.iter().enumerate().map(part).collect())).folded();
        }
        if self.body.is_literal() && operands.iter().all(Expr::is_literal) {
            return self.body;
        }
        Expr::Routine(Arc::new(self), operands)
    }
}

impl Expr {
    pub fn is_literal(&self) -> bool {
        matches!(self, Expr::Literal(_))
    }

    /// The same value, whose failures are placed at `span` unless a nearer place is known.
    pub fn placed(self, span: Span) -> Expr {
        let routine = Routine { name: String::new(), body: Expr::Record.at(0), is_strict: false, span };
        Expr::Routine(Arc::new(routine), vec![self])
    }

    /// The first place within it.
    pub fn span(&self) -> Span {
        match self {
            Expr::Routine(routine, _) if routine.span != Span::NONE => routine.span,
            other => other.operands().iter().fold(Span::NONE, |found, operand| found.or(operand.span())),
        }
    }

    /// With literals for its constant scalars. What would fail is left to fail if a record gets there.
    pub fn folded(self) -> Expr {
        let all_folded = |operands: Vec<Expr>| operands.into_iter().map(Expr::folded).collect::<Vec<_>>();
        match self {
            Expr::If(parts) => {
                let [condition, then, otherwise] = *parts;
                match condition.folded() {
                    Expr::Literal(Value::Bool(holds)) => if holds { then } else { otherwise }.folded(),
                    condition => Expr::if_else(condition, then.folded(), otherwise.folded()),
                }
            }
            Expr::Routine(routine, operands) => Arc::unwrap_or_clone(routine).on(all_folded(operands)),
            Expr::Call(name, operands) => {
                let operands = all_folded(operands);
                constant(&name, &operands).map_or(Expr::Call(name, operands), Expr::Literal)
            }
            other => other,
        }
    }
}

fn constant(name: &str, operands: &[Expr]) -> Option<Value> {
    let value = |operand: &Expr| if let Expr::Literal(value) = operand { Some(value.clone()) } else { None };
    if let "&&" | "||" = name {
        // The first operand that is not neutral must be a constant, and is then the result.
        let neutral = Expr::flag(name == "&&");
        return value(operands.iter().find(|operand| **operand != neutral).unwrap_or(&neutral));
    }
    let values: Vec<_> = operands.iter().map(value).collect::<Option<_>>()?;
    match name {
        "??" => values.into_iter().find(|value| *value != Value::Null),
        "may_be$" => Some(Value::Bool(true)),
        "type_of" => Some(type_name(values.first()?.kind()).into()),
        _ if name.ends_with('$') || Function::VARYING.contains(&name) => None,
        // As a literal, null would lose its type, and a list would become a tuple.
        _ => function::evaluate(name, &values).filter(|result| !["null", "array", "map"].contains(&result.kind())),
    }
}
