//! Where the parts of a SQL text lie among the session's lines.

use sqlparser::ast::{self, Expr, SetExpr};
use sqlparser::tokenizer::Location;

use crate::error::Span;

/// The session's line on which a text starts. The default is for text that no user has written, which has no places.
#[derive(Clone, Copy, Default)]
pub struct Origin(pub u16);

impl Origin {
    pub fn span(self, location: Location) -> Span {
        if self.0 == 0 || location.line == 0 {
            return Span::NONE;
        }
        let within = |number: u64| number.try_into().unwrap_or(u16::MAX);
        Span { line: within(u64::from(self.0) + location.line - 1), column: within(location.column) }
    }
}

pub fn start_of_name(name: &ast::ObjectName) -> Location {
    name.0[0].as_ident().map_or(Location::empty(), |first| first.span.start)
}

/// The first of its names and literals. The parser's own spans would walk all of it, at each level.
pub fn start_of(mut expr: &Expr) -> Location {
    loop {
        expr = match expr {
            Expr::Identifier(name) => return name.span.start,
            Expr::CompoundIdentifier(names) => return names[0].span.start,
            Expr::Value(value) | Expr::TypedString(ast::TypedString { value, .. }) => return value.span.start,
            Expr::Function(function) => return start_of_name(&function.name),
            Expr::Case { case_token, .. } => return case_token.0.span.start,
            Expr::Subquery(query) | Expr::Exists { subquery: query, .. } => return start_of_query(&query.body),
            Expr::Tuple(items) | Expr::Array(ast::Array { elem: items, .. }) if !items.is_empty() => &items[0],
            Expr::BinaryOp { left: first, .. }
            | Expr::AnyOp { left: first, .. }
            | Expr::AllOp { left: first, .. }
            | Expr::CompoundFieldAccess { root: first, .. }
            | Expr::AtTimeZone { timestamp: first, .. }
            | Expr::Interval(ast::Interval { value: first, .. })
            | Expr::IsDistinctFrom(first, _)
            | Expr::IsNotDistinctFrom(first, _)
            | Expr::IsNull(first)
            | Expr::IsNotNull(first)
            | Expr::Nested(first)
            | Expr::UnaryOp { expr: first, .. }
            | Expr::In { expr: first, .. }
            | Expr::Between { expr: first, .. }
            | Expr::Like { expr: first, .. }
            | Expr::ILike { expr: first, .. }
            | Expr::SimilarTo { expr: first, .. }
            | Expr::Cast { expr: first, .. }
            | Expr::Collate { expr: first, .. }
            | Expr::Extract { expr: first, .. }
            | Expr::Ceil { expr: first, .. }
            | Expr::Floor { expr: first, .. }
            | Expr::Position { expr: first, .. }
            | Expr::Substring { expr: first, .. }
            | Expr::Trim { expr: first, .. } => first,
            _ => return Location::empty(),
        };
    }
}

pub fn start_of_query(mut body: &SetExpr) -> Location {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span.start,
            SetExpr::Values(values) => return values.rows[0].opening_token.0.span.start,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return Location::empty(),
        };
    }
}
