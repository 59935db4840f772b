//! SQL's three-valued logic, and the two-valued terms that filters and joins make of it.

use super::{Expr, Routine};
use crate::error::Span;
use crate::value::Value;

/// Each comparison's name, and its operator in closures.
const COMPARISONS: [(&str, &str); 6] = [("=", "=="), ("<>", "!="), ("<", "<"), ("<=", "<="), (">", ">"), (">=", ">=")];

pub const AND: &str = "and";
pub const OR: &str = "or";
const NOT: &str = "not";

/// A term that a join can take for a key.
pub struct Equality<'a> {
    pub sides: [&'a Expr; 2],
    /// Whether two nulls are equal.
    pub matches_null: bool,
}

fn operator_of(name: &str) -> Option<&'static str> {
    COMPARISONS.iter().find(|(known, _)| *known == name).map(|(_, operator)| *operator)
}

/// A comparison's operator in closures, once its operands have changed places. None for any other operator.
pub fn mirrored(operator: &str) -> Option<&str> {
    match operator {
        "<" => Some(">"),
        "<=" => Some(">="),
        ">" => Some("<"),
        ">=" => Some("<="),
        "==" | "!=" => Some(operator),
        _ => None,
    }
}

impl Expr {
    /// It is null if either operand is. A literal goes to the right, where scans look for it.
    pub fn compare(name: &str, a: Expr, b: Expr, span: Span) -> Expr {
        let operator = operator_of(name).expect("it is a comparison");
        if a.is_literal() && !b.is_literal() {
            // Only `=` and `<>` have other names than in closures, and those stay as they are.
            return Expr::compare(mirrored(name).unwrap_or(name), b, a, span);
        }
        Routine::wrapping(name, operator, 2, span).on([a, b])
    }

    /// As `IS NOT DISTINCT FROM`.
    pub fn same_as(self, other: Expr) -> Expr {
        Expr::call("==", [self, other])
    }

    /// [`AND`] or [`OR`] of any number of terms.
    pub fn connect(connective: &str, terms: impl IntoIterator<Item = Expr>) -> Expr {
        let mut terms: Vec<_> = terms.into_iter().flat_map(|term| term.split(connective)).collect();
        match terms.len() {
            0 => Expr::flag(connective == AND),
            1 => terms.remove(0),
            _ => Expr::call(connective, terms),
        }
    }

    /// The terms that [`Self::connect`] would make it of.
    pub fn split(self, connective: &str) -> Vec<Expr> {
        match self {
            Expr::Call(name, terms) if name == connective => terms,
            other => vec![other],
        }
    }

    pub fn negated(self, span: Span) -> Expr {
        let each = |terms: Vec<Expr>| terms.into_iter().map(|term| term.negated(span));
        match self {
            Expr::Call(name, terms) if name == AND => Expr::connect(OR, each(terms)),
            Expr::Call(name, terms) if name == OR => Expr::connect(AND, each(terms)),
            Expr::Call(name, operands) if name == "==" => Expr::call("!=", operands),
            Expr::Call(name, operands) if name == "!=" => Expr::call("==", operands),
            _ if let Some((name @ ("=" | "<>"), [a, b])) = self.as_comparison() => {
                Expr::compare(if name == "=" { "<>" } else { "=" }, a.clone(), b.clone(), self.span())
            }
            other => Routine::wrapping(NOT, "!", 1, span).on([other]),
        }
    }

    /// What it is the negation of.
    pub fn as_negation(&self) -> Option<&Expr> {
        match self {
            Expr::Routine(routine, operands) if routine.name == NOT => operands.first(),
            _ => None,
        }
    }

    pub fn as_comparison(&self) -> Option<(&str, [&Expr; 2])> {
        let Expr::Routine(routine, operands) = self else { return None };
        let [a, b] = &operands[..] else { return None };
        operator_of(&routine.name).map(|_| (routine.name.as_str(), [a, b]))
    }

    pub fn as_equality(&self) -> Option<Equality<'_>> {
        match self {
            Expr::Call(name, operands) if name == "==" => {
                Some(Equality { sides: [&operands[0], &operands[1]], matches_null: true })
            }
            _ if let Some(("=", sides)) = self.as_comparison() => Some(Equality { sides, matches_null: false }),
            _ => None,
        }
    }

    /// True where it is, and false where it is false or null. The result has the operators that the optimizer knows.
    pub fn holds(&self) -> Expr {
        let each = |terms: &[Expr]| terms.iter().map(Expr::holds).collect::<Vec<_>>();
        match self {
            Expr::Literal(Value::Null) => Expr::flag(false),
            Expr::Literal(Value::Bool(_)) => self.clone(),
            Expr::Call(name, terms) if name == AND => Expr::call("&&", each(terms)),
            Expr::Call(name, terms) if name == OR => Expr::call("||", each(terms)),
            Expr::Call(name, _) if ["==", "!=", "&&", "||"].contains(&name.as_str()) => self.clone(),
            _ if let Some(term) = self.as_two_valued_comparison() => term,
            other => other.clone().or_else(Expr::flag(false)),
        }
    }

    /// In closures, null is in no order, but equals itself and differs from all else.
    fn as_two_valued_comparison(&self) -> Option<Expr> {
        let (name, [a, b]) = self.as_comparison()?;
        let operator = operator_of(name)?;
        let is_present = |side: &Expr| side.is_literal() && *side != Expr::NULL;
        let guarded = match name {
            "=" if is_present(a) || is_present(b) => Vec::new(),
            "=" => vec![a],
            "<>" => [a, b].into_iter().filter(|side| !is_present(side)).collect(),
            _ => Vec::new(),
        };
        // A guard would compute anything but a field twice.
        if guarded.iter().any(|side| side.path().is_none()) {
            return None;
        }
        let guards = guarded.into_iter().map(|side| side.clone().present_test());
        Some(Expr::all([Expr::call(operator, [a.clone(), b.clone()])].into_iter().chain(guards).collect()))
    }

    /// Whether it cannot be true for a record in which all of the parts that `is_null` picks out are null.
    pub fn rejects_null(&self, is_null: &impl Fn(&Expr) -> bool) -> bool {
        match self {
            Expr::Call(name, terms) if name == AND => terms.iter().any(|term| term.rejects_null(is_null)),
            Expr::Call(name, terms) if name == OR => terms.iter().all(|term| term.rejects_null(is_null)),
            Expr::Call(name, operands) if name == "!=" && operands[1] == Expr::NULL => {
                operands[0].is_null_with(is_null)
            }
            other => other.is_null_with(is_null),
        }
    }

    fn is_null_with(&self, is_null: &impl Fn(&Expr) -> bool) -> bool {
        match self {
            Expr::Routine(routine, operands) if routine.is_strict => {
                operands.iter().any(|operand| operand.is_null_with(is_null))
            }
            other => is_null(other),
        }
    }
}
