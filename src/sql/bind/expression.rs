//! Expressions: names, operators and the forms that have a syntax of their own.

use std::sync::LazyLock;

use regex::Regex;
use sqlparser::ast::{
    self, AccessExpr, BinaryOperator, CeilFloorKind, DateTimeField, Ident, Subscript, TrimWhereField, UnaryOperator,
};

use super::Binder;
use super::literals::list_of;
use super::pending::Test;
use super::scope::Scope;
use crate::error::{Cause, Error, Result, Span};
use crate::fail;
use crate::plan::{Expr, Field, Routine};
use crate::sql::{only_named, refuse, unknown, unsupported};
use crate::value::{Type, Value};

/// An alias is copied wherever it is used, so a chain of them could double again and again.
const MAX_COPIED_SIZE: usize = 20_000;

pub fn text(text: impl ToString) -> Expr {
    Expr::Literal(Value::Str(text.to_string()))
}

/// For a value that is about to be used in several places.
pub fn check_copied(value: &Expr) -> Result<()> {
    if value.size() > MAX_COPIED_SIZE {
        return Err(Error::new("this expression is too large once its parts are written out")
            .note("compute a part in a subquery"));
    }
    Ok(())
}

/// The keys and positions of a path such as `$.a[0]` or `/a/0`.
fn json_steps(path: &str) -> Result<Vec<Expr>> {
    static STEP: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"\."([^"]*)"|\['([^']*)'\]|[./]([^./\[*"~]+)|\[#?(-?\d+)\]"#).expect("valid"));
    let written = path.trim_start_matches('$');
    refuse(&[(&format!("the JSON path `{path}`"), !STEP.replace_all(written, "").is_empty())])?;
    let step = |found: regex::Captures| {
        let (whole, [name]) = found.extract();
        name.parse().ok().filter(|_| !whole.starts_with('.') && !whole.contains('\'')).map_or(text(name), Expr::int)
    };
    Ok(STEP.captures_iter(written).map(step).collect())
}

impl Binder<'_> {
    pub fn expr(&mut self, expr: &ast::Expr, scope: Scope) -> Result<Expr> {
        let span = self.span_of(expr);
        self.nested(span, |binder| match binder.predicate(expr, scope, span)? {
            Some(predicate) => Ok(predicate),
            None => binder.value(expr, scope, span),
        })
    }

    pub fn exprs<'e>(&mut self, all: impl IntoIterator<Item = &'e ast::Expr>, scope: Scope) -> Result<Vec<Expr>> {
        all.into_iter().map(|expr| self.expr(expr, scope)).collect()
    }

    /// Calls a function of `functions.sql`.
    pub fn call<'e>(
        &mut self,
        name: &str,
        arguments: impl IntoIterator<Item = &'e ast::Expr>,
        scope: Scope,
        span: Span,
    ) -> Result<Expr> {
        let arguments = self.exprs(arguments, scope)?;
        self.defined_call(name, arguments, span)
    }

    fn value(&mut self, expr: &ast::Expr, scope: Scope, span: Span) -> Result<Expr> {
        use ast::Expr as Sql;
        match expr {
            Sql::Identifier(name) => self.named_value(&[name], scope),
            Sql::CompoundIdentifier(path) => self.named_value(&path.iter().collect::<Vec<_>>(), scope),
            Sql::CompoundFieldAccess { root, access_chain } => self.access(root, access_chain, scope, span),
            Sql::Nested(inner) => self.expr(inner, scope),
            Sql::Value(value) => self.literal(&value.value),
            Sql::TypedString(typed) => {
                let text = self.literal(&typed.value.value)?;
                self.cast(text, &typed.data_type.to_string(), span)
            }
            Sql::Interval(interval) => self.interval(interval, scope, span),
            Sql::Cast { kind, expr, data_type, format } => {
                refuse(&[("FORMAT in a cast", format.is_some())])?;
                let value = self.expr(expr, scope)?;
                self.written_cast(kind, value, &data_type.to_string(), span)
            }
            Sql::UnaryOp { op, expr } => self.unary(op, expr, scope, span),
            Sql::BinaryOp { left, op, right } => self.binary(op, [left, right], scope, span),
            Sql::Case { operand, conditions, else_result, .. } => {
                self.case(operand.as_deref(), conditions, else_result.as_deref(), scope)
            }
            Sql::Function(function) => self.function(function, scope, span),
            Sql::Subquery(query) => self.subquery(query, Test::Value, Vec::new(), scope),
            Sql::Tuple(items) => Ok(Expr::Tuple(self.exprs(items, scope)?)),
            Sql::Array(array) => Ok(list_of(self.exprs(&array.elem, scope)?)),
            Sql::Dictionary(fields) => {
                self.row(fields.iter().map(|field| (&field.key, &*field.value)).collect(), scope)
            }
            other => self.call_with_keywords(other, scope, span),
        }
    }

    fn call_with_keywords(&mut self, expr: &ast::Expr, scope: Scope, span: Span) -> Result<Expr> {
        use ast::Expr as Sql;
        let mut with_unit = |name, unit: &DateTimeField, value| {
            let arguments = vec![text(unit.to_string().trim_matches('\'')), self.expr(value, scope)?];
            self.defined_call(name, arguments, span)
        };
        match expr {
            Sql::Extract { field, expr, .. } => with_unit("date_part", field, expr),
            Sql::Floor { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("floor", [&**expr], scope, span)
            }
            Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(DateTimeField::NoDateTime) } => {
                self.call("ceil", [&**expr], scope, span)
            }
            Sql::Floor { expr, field: CeilFloorKind::DateTimeField(unit) } => with_unit("date_trunc", unit, expr),
            Sql::Ceil { expr, field: CeilFloorKind::DateTimeField(unit) } => with_unit("rounded up", unit, expr),
            Sql::AtTimeZone { timestamp, time_zone } => self.call("timezone", [&**time_zone, timestamp], scope, span),
            Sql::Position { expr, r#in } => self.call("strpos", [&**r#in, expr], scope, span),
            Sql::Substring { expr, substring_from, substring_for, .. } => {
                let first = substring_from.as_ref().map_or(Ok(Expr::int(1)), |first| self.expr(first, scope))?;
                let arguments = [vec![self.expr(expr, scope)?, first], self.exprs(substring_for.as_deref(), scope)?];
                self.defined_call("substring", arguments.concat(), span)
            }
            Sql::Trim { trim_where, trim_what, expr, trim_characters }
                if trim_characters.as_ref().is_none_or(|all| all.len() == 1) =>
            {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    _ => "trim",
                };
                let letters = trim_what.as_deref().or(trim_characters.iter().flatten().next());
                self.call(name, [&**expr].into_iter().chain(letters), scope, span)
            }
            Sql::Overlay { expr, overlay_what, overlay_from, overlay_for } => self.call(
                "overlay",
                [&**expr, overlay_what, overlay_from].into_iter().chain(overlay_for.as_deref()),
                scope,
                span,
            ),
            other => Err(unsupported(format!("`{other}`"))),
        }
    }

    pub fn named_value(&mut self, path: &[&Ident], scope: Scope) -> Result<Expr> {
        let (value, fields) = scope.resolve(path).map_err(|error| error.at(self.span(path[0].span.start)))?;
        check_copied(&value)?;
        fields.iter().try_fold(value, |row, name| self.field(row, &name.value))
    }

    fn field(&self, row: Expr, name: &str) -> Result<Expr> {
        let name = match self.hint(&row) {
            Some(Type::Row(names, _)) => {
                let missing = || unknown("field", name, names.iter().map(String::as_str)).because(Cause::NoField);
                only_named(name, names.iter())?.ok_or_else(missing)?.clone()
            }
            _ => name.to_owned(),
        };
        Ok(Expr::FieldOrNull(row.into(), Field::Name(name)))
    }

    fn access(&mut self, root: &ast::Expr, chain: &[AccessExpr], scope: Scope, span: Span) -> Result<Expr> {
        fn name_in(step: &AccessExpr) -> Option<&Ident> {
            if let AccessExpr::Dot(ast::Expr::Identifier(name)) = step { Some(name) } else { None }
        }
        let (mut value, rest) = match root {
            ast::Expr::Identifier(first) => {
                let path: Vec<_> = [first].into_iter().chain(chain.iter().map_while(name_in)).collect();
                (self.named_value(&path, scope)?, &chain[path.len() - 1..])
            }
            other => (self.expr(other, scope)?, chain),
        };
        for step in rest {
            value = match step {
                _ if let Some(name) = name_in(step) => self.field(value, &name.value)?,
                AccessExpr::Subscript(Subscript::Index { index }) => match self.expr(index, scope)? {
                    Expr::Literal(Value::Str(name)) => self.field(value, &name)?,
                    index => self.defined_call("[]", vec![value, index], span)?,
                },
                AccessExpr::Subscript(Subscript::Slice { lower_bound, upper_bound, stride: None }) => {
                    let first = lower_bound.as_ref().map_or(Ok(Expr::int(1)), |first| self.expr(first, scope))?;
                    let last = upper_bound.as_ref().map_or(Ok(Expr::int(-1)), |last| self.expr(last, scope))?;
                    self.defined_call("[:]", vec![value, first, last], span)?
                }
                other => return Err(unsupported(format!("`{other}`"))),
            };
        }
        Ok(value)
    }

    /// The part of some JSON that a key, a position or a path such as `$.a[0]` leads to.
    pub fn json_at(&mut self, json: Expr, path: &Expr, is_text: bool, span: Span) -> Result<Expr> {
        let steps: Vec<_> = match path {
            Expr::Literal(Value::Str(path)) if path.starts_with(['$', '/']) => json_steps(path)?,
            other => vec![other.clone()],
        };
        // A part that is a string is no JSON text.
        let is_parsed = matches!(&json, Expr::Routine(routine, _) if routine.name == "part of json");
        let whole = if is_parsed { json } else { self.defined_call("as json", vec![json], span)? };
        let part = self.reduced("part of json", None, [vec![whole], steps].concat(), span)?;
        if is_text { self.defined_call("text of json", vec![part], span) } else { Ok(part) }
    }

    pub fn row(&mut self, written: Vec<(&Ident, &ast::Expr)>, scope: Scope) -> Result<Expr> {
        let mut fields = indexmap::IndexMap::new();
        for (name, value) in written {
            if fields.insert(name.value.clone(), self.expr(value, scope)?).is_some() {
                fail!("the row would have two fields `{}`", name.value);
            }
        }
        Ok(Expr::row(fields))
    }

    fn unary(&mut self, operator: &UnaryOperator, operand: &ast::Expr, scope: Scope, span: Span) -> Result<Expr> {
        match (operator, operand) {
            // The least long has no positive twin.
            (UnaryOperator::Minus, ast::Expr::Value(number)) if let ast::Value::Number(digits, _) = &number.value => {
                super::literals::number(&format!("-{digits}"))
            }
            (UnaryOperator::Plus, _) => self.expr(operand, scope),
            (UnaryOperator::Minus, _) if self.is_in_definition => Ok(Expr::call("-", [self.expr(operand, scope)?])),
            (UnaryOperator::Minus, _) => self.call("-", [operand], scope, span),
            (UnaryOperator::BitwiseNot, _) => {
                Ok(Routine::wrapping("xor", "^", 2, span).on([self.expr(operand, scope)?, Expr::int(-1)]))
            }
            (other, _) => Err(unsupported(format!("the operator `{other}`"))),
        }
    }

    fn binary(
        &mut self,
        operator: &BinaryOperator,
        operands: [&ast::Expr; 2],
        scope: Scope,
        span: Span,
    ) -> Result<Expr> {
        use BinaryOperator::*;
        let mut operands = self.exprs(operands, scope)?;
        let name = match operator {
            Plus | Minus | Multiply | Divide | Modulo | BitwiseAnd | BitwiseOr | PGBitwiseShiftLeft
            | PGBitwiseShiftRight => {
                if self.is_in_definition {
                    return Ok(Expr::call(&operator.to_string(), operands));
                }
                operator.to_string()
            }
            DuckIntegerDivide => "/".into(),
            StringConcat => "||".into(),
            BitwiseXor | PGExp => "power".into(),
            Arrow | LongArrow => return self.json_at(operands.remove(0), &operands[0], *operator == LongArrow, span),
            other => return Err(unsupported(format!("the operator `{other}`"))),
        };
        self.defined_call(&name, operands, span)
    }

    fn case(
        &mut self,
        subject: Option<&ast::Expr>,
        arms: &[ast::CaseWhen],
        otherwise: Option<&ast::Expr>,
        scope: Scope,
    ) -> Result<Expr> {
        let subject = subject.map(|subject| self.expr(subject, scope)).transpose()?;
        subject.iter().try_for_each(check_copied)?;
        let mut bound = Vec::new();
        for arm in arms {
            let mut condition = self.expr(&arm.condition, scope)?;
            if let Some(subject) = &subject {
                condition = self.compare("=", subject.clone(), condition, self.span_of(&arm.condition))?;
            }
            bound.push((condition, self.expr(&arm.result, scope)?));
        }
        let otherwise = otherwise.map_or(Ok(Expr::NULL), |otherwise| self.expr(otherwise, scope))?;
        Ok(self.choice(bound, otherwise))
    }

    /// The value of the first arm whose condition is true. All arms have a say in its type.
    pub fn choice(&self, arms: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
        let chosen = arms.into_iter().rfold(otherwise, |otherwise, (condition, value)| {
            let holds = condition.or_else(Expr::flag(false));
            Expr::if_else(if self.is_in_definition { holds } else { Expr::call("unknown$", [holds]) }, value, otherwise)
        });
        if self.is_in_definition { chosen } else { chosen.common() }
    }
}
