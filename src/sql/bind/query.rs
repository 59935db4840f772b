//! What stands around a query's body: `WITH`, `ORDER BY` and `LIMIT`.

use sqlparser::ast::{self, LimitClause, OrderByKind, OrderBySort, SetExpr, SetOperator, SetQuantifier};

use super::items::Item;
use super::pending::Stage;
use super::scope::{Column, Scope};
use super::{Binder, Bound};
use crate::error::{Error, Result, Span};
use crate::plan::Expr;
use crate::plan::query::{Op, Query, SortKeys, column, unchanged};
use crate::sql::places::start_of_query;
use crate::sql::{named, refuse, unsupported};
use crate::value::Value;

/// A `WITH` query.
pub struct Defined {
    pub name: String,
    pub rows: Bound,
    pub is_used: bool,
}

/// Rows, and the order that they are to have. That may be by columns which are not shown.
pub struct Unsorted {
    pub rows: Bound,
    pub order: SortKeys,
}

#[derive(Clone, Copy)]
pub struct Direction {
    descends: bool,
    has_nulls_first: bool,
}

impl Direction {
    pub fn of(options: &ast::OrderByOptions) -> Result<Direction> {
        refuse(&[("ORDER BY … USING", matches!(options.sort, Some(OrderBySort::Using(_))))])?;
        let descends = matches!(options.sort, Some(OrderBySort::Desc));
        Ok(Direction { descends, has_nulls_first: options.nulls_first == Some(true) })
    }

    /// A sort has nulls last, whichever way it goes.
    pub fn keys(self, value: Expr) -> SortKeys {
        let nulls = self.has_nulls_first.then(|| (value.clone().present_test(), false));
        nulls.into_iter().chain([(value, self.descends)]).collect()
    }
}

pub fn column_names(alias: &ast::TableAlias) -> Result<Vec<String>> {
    let has_types = alias.columns.iter().any(|column| column.data_type.is_some());
    refuse(&[("a type among a table's column names", has_types), ("AT", alias.at.is_some())])?;
    Ok(alias.columns.iter().map(|column| column.name.value.clone()).collect())
}

impl Binder<'_> {
    pub fn query(&mut self, query: &ast::Query, outer: Scope) -> Result<Bound> {
        let span = self.span(start_of_query(&query.body));
        let visible = self.defined.len();
        let bound = self.nested(span, |binder| {
            refuse(&[
                ("a lock", !query.locks.is_empty()),
                ("FOR", query.for_clause.is_some()),
                ("SETTINGS", query.settings.is_some()),
                ("FORMAT", query.format_clause.is_some()),
                ("`|>`", !query.pipe_operators.is_empty()),
            ])?;
            binder.define_all(query.with.as_ref(), outer)?;
            let unsorted = match &*query.body {
                SetExpr::Select(select) => binder.select(select, query.order_by.as_ref(), outer)?,
                other => {
                    let rows = binder.set(other, outer)?;
                    binder.ordered_by_results(rows, query.order_by.as_ref(), outer)?
                }
            };
            let (skipped, count) = binder.limits(query)?;
            Ok(sorted(unsorted, skipped, count, span))
        });
        self.defined.truncate(visible);
        bound
    }

    fn define_all(&mut self, with: Option<&ast::With>, outer: Scope) -> Result<()> {
        let Some(with) = with else { return Ok(()) };
        let first = self.defined.len();
        for table in &with.cte_tables {
            let name = &table.alias.name;
            let span = self.span(name.span.start);
            if self.defined[first..].iter().any(|earlier| earlier.name == name.value) {
                return Err(Error::new(format!("WITH defines `{}` twice", name.value)).at(span));
            }
            let rows = self.nested(span, |binder| binder.definition(table, with.recursive, outer))?;
            let rows = Bound { query: rows.query.shared(), ..rows }.with_distinct_names();
            self.defined.push(Defined { name: name.value.clone(), rows, is_used: false });
        }
        Ok(())
    }

    fn definition(&mut self, table: &ast::Cte, may_recur: bool, outer: Scope) -> Result<Bound> {
        refuse(&[("FROM after a WITH query", table.from.is_some())])?;
        let names = column_names(&table.alias)?;
        let query = &table.query;
        let is_bare =
            query.with.is_none() && query.order_by.is_none() && query.limit_clause.is_none() && query.fetch.is_none();
        let SetExpr::SetOperation { left, op: SetOperator::Union, set_quantifier, right } = &*query.body else {
            return self.query(query, outer)?.renamed(&names);
        };
        let is_by_position =
            matches!(set_quantifier, SetQuantifier::All | SetQuantifier::Distinct | SetQuantifier::None);
        if !may_recur || !is_bare || !is_by_position {
            return self.query(query, outer)?.renamed(&names);
        }
        let first = self.set(left, outer)?.renamed(&names)?;
        let is_distinct = *set_quantifier != SetQuantifier::All;
        self.recursion(&table.alias.name, first, right, is_distinct, outer)
    }

    fn recursion(
        &mut self,
        name: &ast::Ident,
        first: Bound,
        step: &SetExpr,
        is_distinct: bool,
        outer: Scope,
    ) -> Result<Bound> {
        let span = self.span(name.span.start);
        let own = self.namer.fresh(&name.value);
        let round = Query::new(Op::Round { name: own.clone(), columns: first.ids() }, [], span);
        let rows = Bound { query: round, columns: first.columns.clone() };
        self.defined.push(Defined { name: name.value.clone(), rows, is_used: false });
        let next = self.set(step, outer);
        let recurs = self.defined.pop().is_some_and(|defined| defined.is_used);
        if !recurs {
            return self.union(vec![first, next?], is_distinct, span);
        }
        let inputs = [first.aligned_with(&first)?, next?.aligned_with(&first)?];
        Ok(Bound { query: Query::new(Op::Recursion { name: own, is_distinct }, inputs, span), ..first })
    }

    /// For rows whose order can name only their own columns.
    pub fn ordered_by_results(
        &mut self,
        rows: Bound,
        order_by: Option<&ast::OrderBy>,
        outer: Scope,
    ) -> Result<Unsorted> {
        let as_item = |own: &Column| Item { name: own.name.clone(), value: column(&own.id), span: Span::NONE };
        let items: Vec<_> = rows.columns.iter().map(as_item).collect();
        let mut stage = Stage::new(rows.query);
        let mut order = SortKeys::new();
        for (key, direction) in self.order_by(order_by, &items, outer.around(&rows.columns))? {
            order.extend(direction.keys(self.settle(&mut stage, &key.value, "this ORDER BY")?));
        }
        Ok(Unsorted { rows: Bound { query: stage.query, ..rows }, order })
    }

    pub fn order_by(
        &mut self,
        clause: Option<&ast::OrderBy>,
        items: &[Item],
        scope: Scope,
    ) -> Result<Vec<(Item, Direction)>> {
        let Some(clause) = clause else { return Ok(Vec::new()) };
        refuse(&[("INTERPOLATE", clause.interpolate.is_some())])?;
        match &clause.kind {
            OrderByKind::All(options) => items.iter().map(|item| Ok((item.clone(), Direction::of(options)?))).collect(),
            OrderByKind::Expressions(keys) => {
                let key = |key: &ast::OrderByExpr| {
                    Ok((self.result_or_expr(&key.expr, items, scope)?, Direction::of(&key.options)?))
                };
                keys.iter().map(key).collect()
            }
        }
    }

    /// A bare name means the result's column, if it has one of that name.
    pub fn result_or_expr(&mut self, expr: &ast::Expr, items: &[Item], scope: Scope) -> Result<Item> {
        if let ast::Expr::Identifier(name) = expr
            && let [first, others @ ..] = &named(&name.value, items, |item| &item.name)[..]
            && others.iter().all(|other| other.value == first.value)
        {
            return Ok(Item::clone(first));
        }
        self.position_or_expr(expr, items, scope)
    }

    /// A whole number counts the result's columns.
    pub fn position_or_expr(&mut self, expr: &ast::Expr, items: &[Item], scope: Scope) -> Result<Item> {
        let span = self.span_of(expr);
        match (expr, self.expr(expr, scope)?) {
            (
                ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(..), .. }),
                Expr::Literal(Value::Int(position)),
            ) => {
                let item = usize::try_from(position - 1).ok().and_then(|index| items.get(index));
                item.cloned()
                    .ok_or_else(|| Error::new(format!("there is no column {position} among {}", items.len())).at(span))
            }
            (ast::Expr::Value(_), Expr::Literal(Value::Str(name))) if items.iter().any(|item| item.name == name) => {
                Err(Error::new("this is a text, and not a column").note("a name is written in double quotes").at(span))
            }
            (_, value) => Ok(Item { name: "key".into(), value, span }),
        }
    }

    /// The keys of an aggregate's or a window's `ORDER BY`.
    pub fn sort_keys(&mut self, keys: &[ast::OrderByExpr], scope: Scope) -> Result<SortKeys> {
        let each = keys.iter().map(|key| Ok(Direction::of(&key.options)?.keys(self.expr(&key.expr, scope)?)));
        Ok(each.collect::<Result<Vec<_>>>()?.concat())
    }

    /// How many rows are skipped, and how many at most follow.
    fn limits(&mut self, query: &ast::Query) -> Result<(usize, Option<usize>)> {
        let (offset, limit) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty() => {
                return Err(unsupported("LIMIT BY"));
            }
            Some(LimitClause::LimitOffset { limit, offset, .. }) => {
                (offset.as_ref().map(|offset| &offset.value), limit.as_ref())
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(offset), Some(limit)),
            None => (None, None),
        };
        let skipped = self.row_count(offset)?.unwrap_or(0);
        let Some(fetch) = &query.fetch else { return Ok((skipped, self.row_count(limit)?)) };
        refuse(&[("WITH TIES", fetch.with_ties), ("PERCENT", fetch.percent), ("LIMIT beside FETCH", limit.is_some())])?;
        Ok((skipped, self.row_count(fetch.quantity.as_ref())?.or(Some(1))))
    }

    pub fn row_count(&mut self, count: Option<&ast::Expr>) -> Result<Option<usize>> {
        let Some(count) = count else { return Ok(None) };
        match self.expr(count, Scope::EMPTY)? {
            Expr::NULL => Ok(None),
            Expr::Literal(Value::Int(count @ 0..)) => Ok(Some(count as usize)),
            _ => Err(Error::new("a number of rows must be a constant integer, 0 or more").at(self.span_of(count))),
        }
    }
}

pub fn sorted(Unsorted { mut rows, order }: Unsorted, skipped: usize, count: Option<usize>, span: Span) -> Bound {
    if !order.is_empty() {
        rows.query = rows.query.then(Op::Sort(order), span);
    }
    if skipped > 0 || count.is_some() {
        rows.query = rows.query.then(Op::Limit { skipped, count }, span);
    }
    Bound { query: rows.query.clone().select(unchanged(&rows.ids())), ..rows }
}
