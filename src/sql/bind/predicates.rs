//! Expressions that are true, false or null.

use sqlparser::ast::{self, BinaryOperator, InTarget, UnaryOperator};

use super::Binder;
use super::expression::{check_copied, text};
use super::literals::number;
use super::pending::{Pending, Subquery, Test};
use super::scope::Scope;
use crate::error::{Result, Span};
use crate::fail;
use crate::plan::logic::{AND, OR};
use crate::plan::{Expr, Routine};
use crate::sql::{refuse, unsupported};
use crate::value::{Type, Value};

/// A longer list of constants after `IN` is joined as a table.
const MAX_COMPARED_ITEMS: usize = 200;

/// A comparison's name, and that of its negation.
fn comparison(operator: &BinaryOperator) -> Option<(&'static str, &'static str)> {
    Some(match operator {
        BinaryOperator::Eq => ("=", "<>"),
        BinaryOperator::NotEq => ("<>", "="),
        BinaryOperator::Lt => ("<", ">="),
        BinaryOperator::LtEq => ("<=", ">"),
        BinaryOperator::Gt => (">", "<="),
        BinaryOperator::GtEq => (">=", "<"),
        _ => return None,
    })
}

/// Rows are equal where all their values are, and in order by the first that differ.
pub fn compare_rows(name: &str, left: &[Expr], right: &[Expr], span: Span) -> Result<Expr> {
    if left.len() != right.len() || left.is_empty() {
        fail!("a row of {} values cannot be compared with one of {}", left.len(), right.len());
    }
    let by = |name, position: usize| Expr::compare(name, left[position].clone(), right[position].clone(), span);
    let last = left.len() - 1;
    Ok(match name {
        "=" | "<>" => Expr::connect(if name == "=" { AND } else { OR }, (0..=last).map(|position| by(name, position))),
        _ => (0..last).rfold(by(name, last), |on_a_tie, position| {
            Expr::connect(OR, [by(&name[..1], position), Expr::connect(AND, [by("=", position), on_a_tie])])
        }),
    })
}

/// The operands of a chain such as `a OR b OR c`, which may be too long to recurse into.
fn chain<'a>(mut expr: &'a ast::Expr, connective: &BinaryOperator) -> Vec<&'a ast::Expr> {
    let mut operands = Vec::new();
    while let ast::Expr::BinaryOp { left, op, right } = expr
        && op == connective
    {
        operands.push(&**right);
        expr = left;
    }
    operands.push(expr);
    operands.reverse();
    operands
}

/// A constant as a value of a type that it only spells.
fn respelt(constant: &Expr, ty: &Type) -> Option<Expr> {
    match (constant, ty) {
        (Expr::Literal(Value::Str(digits)), _) if ty.is_number() => number(digits.trim()).ok(),
        (Expr::Literal(Value::Str(word)), Type::Bool) => word.to_lowercase().parse().ok().map(Expr::flag),
        (Expr::Literal(Value::Int(bit @ (0 | 1))), Type::Bool) => Some(Expr::flag(*bit == 1)),
        _ => None,
    }
}

fn values_of(row: Expr) -> Vec<Expr> {
    if let Expr::Tuple(values) = row { values } else { vec![row] }
}

impl Binder<'_> {
    /// None for any other expression.
    pub fn predicate(&mut self, expr: &ast::Expr, scope: Scope, span: Span) -> Result<Option<Expr>> {
        use ast::Expr as Sql;
        let mut is = |operand, value| Ok::<_, crate::error::Error>(self.expr(operand, scope)?.same_as(value));
        let (test, is_negated) = match expr {
            Sql::IsNull(operand) | Sql::IsUnknown(operand) => (is(operand, Expr::NULL)?, false),
            Sql::IsNotNull(operand) | Sql::IsNotUnknown(operand) => (is(operand, Expr::NULL)?, true),
            Sql::IsTrue(operand) => (is(operand, Expr::flag(true))?, false),
            Sql::IsNotTrue(operand) => (is(operand, Expr::flag(true))?, true),
            Sql::IsFalse(operand) => (is(operand, Expr::flag(false))?, false),
            Sql::IsNotFalse(operand) => (is(operand, Expr::flag(false))?, true),
            Sql::IsNotDistinctFrom(a, b) => (self.expr(a, scope)?.same_as(self.expr(b, scope)?), false),
            Sql::IsDistinctFrom(a, b) => (self.expr(a, scope)?.same_as(self.expr(b, scope)?), true),
            Sql::UnaryOp { op: UnaryOperator::Not, expr } => (self.expr(expr, scope)?, true),
            Sql::BinaryOp { op: op @ BinaryOperator::And, .. } => {
                (Expr::connect(AND, self.exprs(chain(expr, op), scope)?), false)
            }
            Sql::BinaryOp { op: op @ BinaryOperator::Or, .. } => {
                (Expr::connect(OR, self.exprs(chain(expr, op), scope)?), false)
            }
            Sql::BinaryOp { left, op, right } => return self.binary_test(op, [left, right], scope, span),
            Sql::Between { expr, negated, low, high } => (self.between(expr, [low, high], scope, span)?, *negated),
            Sql::In { expr, target, negated, global: false } => (self.member(expr, target, scope, span)?, *negated),
            Sql::Exists { subquery, negated } => (self.subquery(subquery, Test::Exists, Vec::new(), scope)?, *negated),
            Sql::AnyOp { left, compare_op, right, .. } if let Some((name, _)) = comparison(compare_op) => {
                (self.any(left, name, right, scope, span)?, false)
            }
            Sql::AllOp { left, compare_op, right } if let Some((_, opposite)) = comparison(compare_op) => {
                (self.any(left, opposite, right, scope, span)?, true)
            }
            Sql::Like { negated, any: false, expr, pattern, escape_char } => {
                (self.like([expr, pattern], escape_char.as_deref(), false, scope, span)?, *negated)
            }
            Sql::ILike { negated, any: false, expr, pattern, escape_char } => {
                (self.like([expr, pattern], escape_char.as_deref(), true, scope, span)?, *negated)
            }
            Sql::SimilarTo { negated, expr, pattern, escape_char: None } => {
                (self.call("regexp_full_match", [&**expr, pattern], scope, span)?, *negated)
            }
            Sql::RLike { negated, expr, pattern, .. } => {
                (self.call("regexp", [&**expr, pattern], scope, span)?, *negated)
            }
            _ => return Ok(None),
        };
        Ok(Some(if is_negated { test.negated(span) } else { test }))
    }

    fn binary_test(
        &mut self,
        operator: &BinaryOperator,
        operands: [&ast::Expr; 2],
        scope: Scope,
        span: Span,
    ) -> Result<Option<Expr>> {
        use BinaryOperator::*;
        let test = match operator {
            _ if let Some((name, _)) = comparison(operator) => {
                let [a, b] = [self.expr(operands[0], scope)?, self.expr(operands[1], scope)?];
                self.compare(name, a, b, span)?
            }
            PGRegexMatch | PGRegexNotMatch => self.call("regexp", operands, scope, span)?,
            PGLikeMatch | PGNotLikeMatch => self.like(operands, None, false, scope, span)?,
            PGILikeMatch | PGNotILikeMatch => self.like(operands, None, true, scope, span)?,
            _ => return Ok(None),
        };
        let is_negated = matches!(operator, PGRegexNotMatch | PGNotLikeMatch | PGNotILikeMatch);
        Ok(Some(if is_negated { test.negated(span) } else { test }))
    }

    pub fn compare(&self, name: &str, a: Expr, b: Expr, span: Span) -> Result<Expr> {
        if let (Expr::Tuple(left), Expr::Tuple(right)) = (&a, &b) {
            return compare_rows(name, left, right, span);
        }
        let [a, b] = [self.spelt_like(a.clone(), &b), self.spelt_like(b, &a)];
        Ok(Expr::compare(name, a, b, span))
    }

    /// A number in quotes is a number beside a column of them. It stays as it is if the column proves to hold texts.
    pub fn spelt_like(&self, value: Expr, other: &Expr) -> Expr {
        match self.hint(other).and_then(|ty| respelt(&value, &ty)) {
            Some(respelt) => Expr::if_else(other.kind_test(&["string"]), value, respelt),
            None => value,
        }
    }

    fn between(&mut self, subject: &ast::Expr, [low, high]: [&ast::Expr; 2], scope: Scope, span: Span) -> Result<Expr> {
        let subject = self.expr(subject, scope)?;
        check_copied(&subject)?;
        let [low, high] = [self.expr(low, scope)?, self.expr(high, scope)?];
        Ok(Expr::connect(
            AND,
            [self.compare(">=", subject.clone(), low, span)?, self.compare("<=", subject, high, span)?],
        ))
    }

    fn member(&mut self, subject: &ast::Expr, target: &InTarget, scope: Scope, span: Span) -> Result<Expr> {
        let subject = self.expr(subject, scope)?;
        let written = match target {
            InTarget::List(items) => items,
            InTarget::Subquery(query) => return self.subquery(query, Test::Any("="), values_of(subject), scope),
            _ => return Err(unsupported("IN without a list or a subquery")),
        };
        let items = match &self.exprs(written, scope)?[..] {
            [Expr::Literal(Value::Array(bound))] => bound.iter().cloned().map(Expr::Literal).collect(),
            items => items.to_vec(),
        };
        let are_constants = items.iter().all(Expr::is_literal);
        if are_constants && items.len() > MAX_COMPARED_ITEMS && scope.takes_subqueries {
            return self.member_of_table(subject, items, span);
        }
        check_copied(&subject)?;
        // A column stays in sight of the scans. Anything else is computed once.
        let is_copied = !are_constants || items.is_empty() || matches!(subject, Expr::Field(..) | Expr::Tuple(_));
        let compared = if is_copied { subject.clone() } else { Expr::Record.at(0) };
        let tests = items.into_iter().map(|item| self.compare("=", compared.clone(), item, span));
        let any = Expr::connect(OR, tests.collect::<Result<Vec<_>>>()?);
        Ok(if is_copied { any } else { Routine { name: "in".into(), body: any, is_strict: true, span }.on([subject]) })
    }

    fn member_of_table(&mut self, subject: Expr, items: Vec<Expr>, span: Span) -> Result<Expr> {
        let hint = self.hint(&subject);
        let mut rows = Vec::new();
        for item in items {
            rows.push(vec![match &hint {
                Some(ty) if ty.is_time() => self.defined_call("time of", vec![item], span)?,
                Some(ty) => respelt(&item, ty).unwrap_or(item),
                None => item,
            }]);
        }
        let table = self.table_of(rows, span)?;
        let subquery = Subquery { test: Test::Any("="), columns: table.ids(), query: table.query };
        Ok(self.marker("subquery", Pending::Subquery(subquery, vec![subject]), span))
    }

    /// Whether the comparison is true for any row of a subquery, or any item of a list.
    fn any(
        &mut self,
        subject: &ast::Expr,
        name: &'static str,
        among: &ast::Expr,
        scope: Scope,
        span: Span,
    ) -> Result<Expr> {
        let subject = self.expr(subject, scope)?;
        if let ast::Expr::Subquery(query) = among {
            return self.subquery(query, Test::Any(name), values_of(subject), scope);
        }
        let triples = Expr::Paired(Box::new([Expr::Record.at(0), Expr::Record.at(1)]));
        let outcomes = triples.each(Expr::compare(name, Expr::Record.at(0).at(0), Expr::Record.at(1), span));
        let has = |outcome| Expr::call("contains", [Expr::Record, outcome]);
        let unless_true = Expr::if_else(has(Expr::NULL), Expr::NULL, Expr::flag(false));
        let body = outcomes.then(Expr::if_else(has(Expr::flag(true)), Expr::flag(true), unless_true));
        let items = self.call("items of", [among], scope, span)?;
        Ok(Routine { name: "any".into(), body, is_strict: true, span }.on([Expr::Tuple(vec![subject]), items]))
    }

    fn like(
        &mut self,
        operands: [&ast::Expr; 2],
        escape: Option<&ast::Expr>,
        ignores_case: bool,
        scope: Scope,
        span: Span,
    ) -> Result<Expr> {
        let mut operands = self.exprs(operands.into_iter().chain(escape), scope)?;
        let is_long = |escape: &Expr| matches!(escape, Expr::Literal(Value::Str(escape)) if escape.chars().count() > 1);
        refuse(&[("an escape of several characters", operands.get(2).is_some_and(is_long))])?;
        if ignores_case {
            operands =
                operands.into_iter().map(|own| self.defined_call("lower", vec![own], span)).collect::<Result<_>>()?;
        }
        let mut name = "like";
        if let [_, Expr::Literal(Value::Str(pattern))] = &operands[..]
            && let Some((simpler, part)) = simpler_than_like(pattern)
        {
            name = simpler;
            operands[1] = text(part);
        }
        Ok(Routine::wrapping(name, name, operands.len(), span).on(operands))
    }
}

/// The function that tells the same for a pattern with wildcards only at its ends, and what it looks for.
fn simpler_than_like(pattern: &str) -> Option<(&'static str, &str)> {
    let part = pattern.trim_matches('%');
    let name = match (pattern.starts_with('%'), pattern.ends_with('%')) {
        (true, true) => "contains",
        (true, false) => "ends_with",
        (false, true) => "starts_with",
        (false, false) => return None,
    };
    (!part.contains(['%', '_'])).then_some((name, part))
}
