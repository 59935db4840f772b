//! `PIVOT` and `UNPIVOT`, as a table's clause and as a statement.

use sqlparser::ast::{self, NullInclusion, PivotValueSource, TableFactor};

use super::calls::coalesce;
use super::expression::text;
use super::items::{Item, default_name};
use super::pending::{AggregateCall, Pending, Stage};
use super::query::{Unsorted, sorted};
use super::scope::Scope;
use super::select::Results;
use super::{Binder, Bound};
use crate::error::{Error, Result, Span};
use crate::fail;
use crate::plan::logic::AND;
use crate::plan::query::{Ids, column, ids_in};
use crate::plan::{Aggregation, Expr};
use crate::sql::statement::{Reshaped, Shape};
use crate::sql::{refuse, unsupported};
use crate::value::Value;

const MAX_COLUMNS: usize = 1000;

struct Pivot {
    /// What tells the columns apart.
    on: Vec<Expr>,
    /// Each column's name, and its values of those.
    cases: Vec<(String, Vec<Expr>)>,
    /// Each with what it adds to a column's name.
    aggregates: Vec<(Option<String>, Expr)>,
    groups: Option<Vec<Item>>,
    default: Option<Expr>,
}

impl Binder<'_> {
    pub fn reshaped(&mut self, statement: &Reshaped) -> Result<Bound> {
        let rows = self.table(&statement.table, Scope::EMPTY)?;
        let span = rows.query.span();
        let reshaped = match &statement.shape {
            Shape::Pivot { on, using, groups } => {
                let pivot = self.pivot_statement(&rows, on, using, groups.as_deref())?;
                self.pivot(&rows, pivot)?
            }
            Shape::Unpivot { on, name, value } => self.unpivot(&rows, on, [name, value], false)?,
        };
        let unsorted = self.ordered_by_results(reshaped, statement.order_by.as_ref(), Scope::EMPTY)?;
        Ok(sorted(unsorted, 0, self.row_count(statement.limit.as_ref())?, span))
    }

    fn pivot_statement(
        &mut self,
        rows: &Bound,
        on: &[ast::Expr],
        using: &[ast::ExprWithAlias],
        groups: Option<&[ast::Expr]>,
    ) -> Result<Pivot> {
        let scope = Scope { columns: &rows.columns, ..Scope::EMPTY };
        let (on, cases) = match on {
            [ast::Expr::In { expr, target: ast::InTarget::List(values), negated: false, .. }] => {
                let cases = values.iter().map(|value| self.case_of(value, None)).collect::<Result<_>>()?;
                (vec![self.expr(expr, scope)?], cases)
            }
            _ => {
                refuse(&[(
                    "IN on one of several keys of a PIVOT",
                    on.iter().any(|key| matches!(key, ast::Expr::In { .. })),
                )])?;
                let on = self.exprs(on, scope)?;
                let cases = self.cases_in(rows, &on)?;
                (on, cases)
            }
        };
        let group = |key: &ast::Expr| {
            self.item(key, scope).map(|item| Item { name: default_name(key, &item.value, scope), ..item })
        };
        let groups = groups.map(|keys| keys.iter().map(group).collect()).transpose()?;
        Ok(Pivot { on, cases, aggregates: self.pivot_aggregates(using, scope)?, groups, default: None })
    }

    pub fn reshaped_table(&mut self, table: &TableFactor, outer: Scope) -> Result<Bound> {
        match table {
            TableFactor::Pivot { table, aggregate_functions, value_column, value_source, default_on_null, alias } => {
                let rows = self.table(table, outer)?;
                let scope = outer.around(&rows.columns);
                let on = self.exprs(value_column, scope)?;
                let cases = match value_source {
                    PivotValueSource::List(values) => {
                        values.iter().map(|own| self.case_of(&own.expr, own.alias.as_ref())).collect::<Result<_>>()?
                    }
                    PivotValueSource::Any(order) if order.is_empty() => self.cases_in(&rows, &on)?,
                    PivotValueSource::Subquery(query) => {
                        let values = self.query(query, Scope::EMPTY)?;
                        self.cases_in(&values, &values.ids().iter().map(|id| column(id)).collect::<Vec<_>>())?
                    }
                    other => return Err(unsupported(format!("`{other}`"))),
                };
                let default = default_on_null.as_ref().map(|default| self.expr(default, outer)).transpose()?;
                let aggregates = self.pivot_aggregates(aggregate_functions, scope)?;
                self.pivot(&rows, Pivot { on, cases, aggregates, groups: None, default })?.with_alias(alias.as_ref())
            }
            TableFactor::Unpivot {
                table,
                value: ast::Expr::Identifier(value),
                name,
                columns,
                null_inclusion,
                alias,
            } => {
                let rows = self.table(table, outer)?;
                let keeps_nulls = matches!(null_inclusion, Some(NullInclusion::IncludeNulls));
                self.unpivot(&rows, columns, [name, value], keeps_nulls)?.with_alias(alias.as_ref())
            }
            _ => Err(unsupported("UNPIVOT into several columns of values")),
        }
    }

    /// A bare word stands for that text.
    fn case_of(&mut self, written: &ast::Expr, alias: Option<&ast::Ident>) -> Result<(String, Vec<Expr>)> {
        let values = match written {
            ast::Expr::Identifier(word) => vec![text(&word.value)],
            ast::Expr::Tuple(values) => self.exprs(values, Scope::EMPTY)?,
            other => vec![self.expr(other, Scope::EMPTY)?],
        };
        Ok((alias.map_or_else(|| name_of(&values), |alias| alias.value.clone()), values))
    }

    /// Runs a job now, to find the values that the rows have.
    fn cases_in(&mut self, rows: &Bound, on: &[Expr]) -> Result<Vec<(String, Vec<Expr>)>> {
        let span = rows.query.span();
        let items = on.iter().map(|value| Item { name: "key".into(), value: value.clone(), span }).collect();
        let Unsorted { rows: values, .. } =
            self.finish(Stage::new(rows.query.clone()), Results::of(items), true, span)?;
        if !values.query.outer.is_empty() {
            fail!("a PIVOT that uses the columns of a query around it must list its values");
        }
        // As in DuckDB, null gets no column unless it is listed.
        let present = values.ids().iter().map(|id| column(id).present_test()).collect();
        let values = Bound { query: values.query.clone().filter(present), ..values };
        let order = values.ids().iter().map(|id| (column(id), false)).collect();
        let first = sorted(Unsorted { rows: values, order }, 0, Some(MAX_COLUMNS + 1), span);
        let case = |record: Value| {
            let Value::Row(_, values) = record else { unreachable!("a query gives rows") };
            let values: Vec<_> = values.into_iter().map(Expr::Literal).collect();
            (name_of(&values), values)
        };
        Ok(self.catalog.collect(&self.lower(&first)?)?.into_iter().map(case).collect())
    }

    fn pivot_aggregates(
        &mut self,
        written: &[ast::ExprWithAlias],
        scope: Scope,
    ) -> Result<Vec<(Option<String>, Expr)>> {
        let mut aggregates = Vec::new();
        for ast::ExprWithAlias { expr, alias } in written {
            let suffix =
                alias.as_ref().map(|alias| alias.value.clone()).or((written.len() > 1).then(|| expr.to_string()));
            let value = self.expr(expr, scope)?;
            if !self.has_marker(&value, &Pending::needs_groups) {
                return Err(Error::new("PIVOT needs an aggregate").at(self.span_of(expr)));
            }
            aggregates.push((suffix, value));
        }
        if written.is_empty() {
            let count =
                AggregateCall { aggregation: Aggregation::new("count", []), is_distinct: false, order: Vec::new() };
            aggregates.push((None, self.marker("count", Pending::Aggregate(count), Span::NONE)));
        }
        Ok(aggregates)
    }

    /// The columns that none of `used` reads.
    fn other_columns<'e>(&mut self, rows: &Bound, used: impl Iterator<Item = &'e Expr>) -> Vec<Item> {
        self.note_taken_whole(&rows.columns);
        let used: Ids = used.flat_map(ids_in).cloned().collect();
        let others = rows.columns.iter().filter(|own| !own.is_merged && !used.contains(&own.id));
        others.map(|own| Item { name: own.name.clone(), value: column(&own.id), span: rows.query.span() }).collect()
    }

    fn pivot(&mut self, rows: &Bound, Pivot { on, cases, aggregates, groups, default }: Pivot) -> Result<Bound> {
        let span = rows.query.span();
        if cases.len() * aggregates.len() > MAX_COLUMNS {
            return Err(Error::new(format!("PIVOT makes at most {MAX_COLUMNS} columns"))
                .note("filter first, or list the values"));
        }
        let used = on.iter().chain(aggregates.iter().map(|(_, value)| value));
        let mut items = groups.unwrap_or_else(|| self.other_columns(rows, used));
        let keys = items.iter().map(|item| item.value.clone()).collect();
        for (name, values) in cases {
            if values.len() != on.len() {
                fail!("each of this PIVOT's cases needs {} value(s)", on.len());
            }
            let is_own = Expr::connect(AND, on.iter().cloned().zip(values).map(|(key, value)| key.same_as(value)));
            for (suffix, aggregate) in &aggregates {
                let mut value = aggregate.clone();
                self.restrict(&mut value, &is_own);
                let name = suffix.as_ref().map_or(name.clone(), |suffix| format!("{name}_{suffix}"));
                items.push(Item {
                    name,
                    value: default.clone().map_or(value.clone(), |default| coalesce(vec![value, default])),
                    span,
                });
            }
        }
        let mut results = Results::of(items);
        let scope = Scope { columns: &rows.columns, ..Scope::EMPTY };
        let stage = self.group(Stage::new(rows.query.clone()), vec![keys], &mut results, scope, span)?;
        Ok(self.finish(stage, results, false, span)?.rows.with_distinct_names())
    }

    /// Lets each aggregate in `expr` take only the rows for which `condition` is true.
    fn restrict(&mut self, expr: &mut Expr, condition: &Expr) {
        let Some(Pending::Aggregate(mut call)) = self.opened(expr) else {
            return expr.operands_mut().iter_mut().for_each(|operand| self.restrict(operand, condition));
        };
        let own = call.aggregation.condition.take();
        call.aggregation.condition = Some(Expr::connect(AND, [condition.clone()].into_iter().chain(own)));
        *expr = self.marker(call.aggregation.function.name(), Pending::Aggregate(call), expr.span());
    }

    fn unpivot(
        &mut self,
        rows: &Bound,
        on: &[ast::ExprWithAlias],
        names: [&ast::Ident; 2],
        keeps_nulls: bool,
    ) -> Result<Bound> {
        let span = rows.query.span();
        let scope = Scope { columns: &rows.columns, ..Scope::EMPTY };
        let mut pairs = Vec::new();
        for ast::ExprWithAlias { expr, alias } in on {
            let value = self.expr(expr, scope)?;
            let name = alias.as_ref().map_or_else(|| default_name(expr, &value, scope), |alias| alias.value.clone());
            pairs.push(Expr::Tuple(vec![text(name), value]));
        }
        let kept = self.other_columns(rows, pairs.iter());
        let mut stage = Stage::new(rows.query.clone());
        let list = self.settle(&mut stage, &Expr::Tuple(pairs), "UNPIVOT")?;
        let (mut query, pair, _) = self.unnested(stage.query, list, span);
        if !keeps_nulls {
            query = query.filter(vec![pair.clone().at(1).present_test()]);
        }
        let added = names.map(|name| name.value.clone()).into_iter().zip([pair.clone().at(0), pair.at(1).common()]);
        Ok(self.project(query, kept.into_iter().map(|item| (item.name, item.value)).chain(added)).with_distinct_names())
    }
}

fn name_of(values: &[Expr]) -> String {
    let name = |value: &Expr| match value {
        Expr::Literal(Value::Null) => "NULL".into(),
        Expr::Literal(value) => value.to_string(),
        other => other.to_string(),
    };
    values.iter().map(name).collect::<Vec<_>>().join("_")
}
